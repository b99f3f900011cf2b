"""Writes the files of one of the guides in docs/guides into the current folder. It needs NumPy alone.

Every scene has a file of what the sensors report, and a file of the truth to score the results against.
"""

import argparse
import csv
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


def write(name: str, header: str, rows: Iterable[Iterable[object]], decimals: int = 3) -> None:
    with open(name, "w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(header.split(","))
        for row in rows:
            table.writerow(round(float(cell), decimals) if isinstance(cell, float) else cell for cell in row)


def rows_of(*columns: ArrayLike) -> list[tuple[Any, ...]]:
    """Returns the rows of these columns. A single value fills its column."""
    return list(zip(*np.broadcast_arrays(*columns), strict=True))


def wander(rng: Generator, time: Array, seconds: float) -> Array:
    """Returns Gauss-Markov noise of variance 1, whose correlation falls to 1/e in so many seconds."""
    noise = rng.normal(size=len(time))
    for k, kept in enumerate(np.exp(-np.diff(time) / seconds), 1):
        noise[k] = kept * noise[k - 1] + np.sqrt(1 - kept**2) * noise[k]
    return noise


def drive(rng: Generator, time: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Returns x, y, speed, yaw and turn of a vehicle that is steered at random, at about 5 m/s."""
    step = time[1] - time[0]
    speed, turn = 5 + wander(rng, time, 30), 0.1 * wander(rng, time, 10)

    def integral(rate: Array) -> Array:
        return np.concatenate([[0], np.cumsum(rate[1:] + rate[:-1]) * step / 2])

    yaw = 1 + integral(turn)
    return integral(speed * np.cos(yaw)), integral(speed * np.sin(yaw)), speed, yaw, turn


def fix(east: Array, north: Array) -> tuple[Array, Array]:
    """Returns the latitude and longitude of points so many metres from 48.1 N, 11.5 E."""
    return 48.1 + north / 111_192, 11.5 + east / 74_481


def gnss(rng: Generator) -> None:
    """Three receivers ride in one vehicle for ten minutes. Each claims 2 m, and has errors that persist."""
    time = np.arange(6011) / 10
    east, north, *_ = drive(rng, time)
    write("truth.csv", "object,time,latitude,longitude", rows_of("car", time, *fix(east, north)), 7)
    rows = []
    for first, (name, std, delay) in enumerate([("roof", 1.5, 0.0), ("dash", 2.0, 0.0), ("phone", 4.0, 0.5)]):
        at = np.arange(3 * first, 6000, 10)
        errors = [0.8**0.5 * wander(rng, time[at], 20) + 0.2**0.5 * rng.normal(size=len(at)) for _ in "xy"]
        fixes = fix(east[at] + std * errors[0], north[at] + std * errors[1])
        rows += rows_of(name, "car", time[at] + delay, *fixes, 2, 2)
    rows.sort(key=lambda row: row[2])
    write("fixes.csv", "sender,object,time,latitude,longitude,std_east,std_north", rows, 7)


def anchors(rng: Generator) -> None:
    """Four anchors take turns to range a tag. One reads 0.3 m long, and 2% of the ranges are echoes."""
    places = {"a": (0, 0), "b": (20, 0), "c": (20, 12), "d": (0, 12)}
    write("anchors.csv", "sender,mount_x,mount_y", ((name, *place) for name, place in places.items()))
    time = np.arange(1200) / 20
    x, y = 10 + 7 * np.sin(0.16 * time + 0.5), 6 + 4 * np.sin(0.25 * time + 1)
    write("truth.csv", "object,time,x,y", rows_of("tag", time, x, y))
    sender = np.resize(list(places), len(time))
    anchor_x, anchor_y = np.transpose([places[name] for name in sender])
    echo = rng.uniform(1, 4, len(time)) * (rng.random(len(time)) < 0.02)
    ranges = np.hypot(x - anchor_x, y - anchor_y) + rng.normal(0.3 * (sender == "c"), 0.1) + echo
    write("ranges.csv", "sender,object,time,range,std_range", rows_of(sender, "tag", time, ranges, 0.1))


def product(a: Array, b: Array) -> Array:
    """Returns the Hamilton products of quaternions, which are rows of x, y, z and w."""
    u, v, s, t = a[:, :3], b[:, :3], a[:, 3:], b[:, 3:]
    return np.hstack([s * v + t * u + np.cross(u, v), s * t - (u * v).sum(axis=1, keepdims=True)])


def pose(*values: float | Array) -> Array:
    """Returns rows of a position and a quaternion, from x, y, z, roll, pitch and yaw."""
    table = np.column_stack(np.broadcast_arrays(*values))
    roll, pitch, yaw = (
        np.column_stack([np.outer(np.sin(angle / 2), axis), np.cos(angle / 2)])
        for angle, axis in zip(table[:, 3:].T, np.eye(3), strict=True)
    )
    return np.hstack([table[:, :3], product(yaw, product(pitch, roll))])


def compose(a: Array, b: Array) -> Array:
    """Returns the poses b, which are given in the frames a, in the frame that a is given in."""
    twice = 2 * np.cross(a[:, 3:6], b[:, :3])
    turned = b[:, :3] + a[:, 6:] * twice + np.cross(a[:, 3:6], twice)
    return np.hstack([a[:, :3] + turned, product(a[:, 3:], b[:, 3:])])


def inverse(a: Array) -> Array:
    back = a * [0, 0, 0, -1, -1, -1, 1]
    return compose(back, a * [-1, -1, -1, 0, 0, 0, 0] + [0, 0, 0, 0, 0, 0, 1])


def hand_eye(rng: Generator) -> None:
    """A camera on a robot's hand sees a board for half a minute, and stamps its poses 0.08 s late."""
    lever, board = pose(0.05, -0.02, 0.1, 0.1, -0.2, 1.5), pose(0.8, 0.1, 0, 0, 0, 0.5)

    def hand(time: Array) -> Array:
        swing = np.sin(np.outer([0.7, 0.9, 1.1, 0.8, 1.3, 0.5], time) + np.arange(6)[:, None])
        return pose(*(0.5 + 0.2 * swing[0], 0.2 * swing[1], 0.6 + 0.1 * swing[2]), *(0.5 * swing[3:]))

    header, time = "time,x,y,z,qx,qy,qz,qw", np.arange(3101) / 100
    write("hand.csv", header, np.column_stack([time, hand(time)]), 4)
    time = 0.5 + np.arange(300) / 10
    seen = compose(inverse(board), compose(hand(time), lever))
    seen = compose(seen, pose(*rng.normal(0, 0.005, (6, len(time)))))
    write("eye.csv", header, np.column_stack([time + 0.08, seen]), 4)


def detections(rng: Generator) -> None:
    """Two radars scan six crossing objects for a minute. Each misses one in ten, and adds clutter."""
    time = np.arange(120) / 2
    heading = np.arange(6) + rng.uniform(0, 0.5, 6)
    velocity = rng.uniform(1.5, 2.5, (6, 1)) * np.column_stack([np.cos(heading), np.sin(heading)])
    velocity = velocity + 0.1 * rng.normal(size=(len(time), 6, 2)).cumsum(axis=0)
    place = velocity.cumsum(axis=0) / 2
    place += rng.uniform(-15, 15, (6, 2)) - place[len(time) // 2]
    rows, truth = [], []
    for k, now in enumerate(time):
        truth += [(f"boat{number}", now, *point) for number, point in enumerate(place[k])]
        seen = (place[k] + rng.normal(size=(6, 2)))[rng.random(6) < 0.9]
        scan = np.vstack([seen, rng.uniform(-100, 100, (rng.poisson(2), 2))])
        rows += [(("north", "south")[k % 2], now, *point, 1, 1) for point in rng.permutation(scan)]
    write("detections.csv", "sender,time,x,y,std_x,std_y", rows, 2)
    write("truth.csv", "object,time,x,y", truth, 2)


def wheels_and_gyro(rng: Generator) -> None:
    """A vehicle drives for two minutes, with no fix from 60 s to 90 s. Its gyro reads 0.01 rad/s too high."""
    time = np.arange(1201) / 10
    x, y, speed, yaw, turn = drive(rng, time)
    write("truth.csv", "object,time,x,y,yaw", rows_of("car", time, x, y, np.angle(np.exp(1j * yaw))))

    def sensor(name: str, at: NDArray[np.intp], std: float, **axes: Array) -> None:
        header = ",".join(["object", "time", *axes, *(f"std_{axis}" for axis in axes)])
        read = [rng.normal(values[at], std) for values in axes.values()]
        write(f"{name}.csv", header, rows_of("car", time[at], *read, *[std] * len(axes)), 4)

    sensor("gnss", np.r_[0:601:10, 900:1201:10], 1.5, x=x, y=y)
    sensor("wheels", np.arange(0, 1201, 4), 0.1, speed=speed)
    sensor("gyro", np.arange(1, 1201, 2), 0.005, turn=turn + 0.01)


def main() -> None:
    scenes = {
        scene.__name__.replace("_", "-"): scene
        for scene in (gnss, anchors, hand_eye, detections, wheels_and_gyro)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", choices=scenes)
    parser.add_argument("--seed", type=int, default=0, help="of the random numbers (default: 0)")
    arguments = parser.parse_args()
    scenes[arguments.scene](np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
