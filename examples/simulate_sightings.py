"""Writes the tutorial's sightings.csv, poses.csv and truth.csv. It needs nothing but Python.

Three robots drive in circles and sight two carts for a minute. Each robot's range has a bias.
"""

import math
import random
from pathlib import Path

RANGE_BIASES = {"red": 0.0, "green": 0.4, "blue": -0.25}
STD_RANGE, STD_BEARING = 0.05, 0.005


def robot_at(number: int, time: float) -> tuple[float, float, float]:
    angle = 0.1 * time + 2.1 * number
    return 8 * math.cos(angle), 8 * math.sin(angle), math.remainder(angle + math.pi, math.tau)


def cart_at(number: int, time: float) -> tuple[float, float]:
    return 3 * math.sin(0.1 * time + 2 * number), 2 * math.cos(0.07 * time + number)


def main() -> None:
    noise = random.Random(1)
    sightings = ["sender,object,time,range,bearing,std_range,std_bearing"]
    poses, truth = ["sender,time,pose_0,pose_1,pose_2"], ["object,time,x,y"]
    for step in range(300):
        time, number = step / 5, step % 3
        name, bias = list(RANGE_BIASES.items())[number]
        x, y, yaw = robot_at(number, time)
        poses.append(f"{name},{time},{x:.4f},{y:.4f},{yaw:.4f}")
        for cart in range(2):
            cart_x, cart_y = cart_at(cart, time)
            distance = math.hypot(cart_x - x, cart_y - y) + noise.gauss(bias, STD_RANGE)
            bearing = math.remainder(
                math.atan2(cart_y - y, cart_x - x) - noise.gauss(yaw, STD_BEARING), math.tau
            )
            sightings.append(
                f"{name},cart{cart},{time},{distance:.3f},{bearing:.4f},{STD_RANGE},{STD_BEARING}"
            )
            truth.append(f"cart{cart},{time},{cart_x:.4f},{cart_y:.4f}")
    for name, lines in ("sightings", sightings), ("poses", poses), ("truth", truth):
        Path(f"{name}.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
