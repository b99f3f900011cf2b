"""Replays robots' sightings of each other through a broker: replay_fleet.py FOLDER BROKER

Start a node first, with `fusegrad serve --config examples/service/fleet.toml`. Each robot sends a range and a
bearing in its own frame, with the time and its own pose. The node brings the robots' newest sightings of an
object to one time and fuses them. Each reply is printed.

FOLDER has robots.csv (sender, object, time, range, bearing, std_range, std_bearing) and poses.csv (sender,
time, pose_0, pose_1, pose_2), as can be made from the UTIAS multi-robot cooperative localization dataset.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import fusegrad as fg


def pose_at(poses: pd.DataFrame, time: pd.Series) -> NDArray[np.float64]:
    columns = poses["pose_0"], poses["pose_1"], np.unwrap(poses["pose_2"])
    x, y, yaw = (np.interp(time, poses["time"], column) for column in columns)
    return np.transpose([x, y, np.angle(np.exp(1j * yaw))])


def read_sightings(folder: Path) -> pd.DataFrame:
    """In order of time. The last three columns have the sender's pose."""
    sightings = pd.read_csv(folder / "robots.csv", float_precision="round_trip")
    for name, poses in pd.read_csv(folder / "poses.csv").groupby("sender"):
        own = sightings["sender"] == name
        sightings.loc[own, ["x", "y", "yaw"]] = pose_at(poses, sightings.loc[own, "time"])
    return sightings.sort_values("time", kind="stable")


def main(folder: Path, broker: str) -> None:
    sightings = read_sightings(folder)
    robots, replies = {}, list[fg.GradientMessage]()
    for name, own in sightings.groupby("sender"):
        robots[name] = fg.NeighborClient(name, fg.MqttCommunicator(name, broker))
        for other in own["object"].unique():
            robots[name].add(other, backward=replies.append)

    print("receiver,object,time,pose_0,pose_1,pose_2,cost,grad_range,grad_bearing,grad_time")
    for row in sightings.itertuples():
        cov = np.diag([row.std_range, row.std_bearing]) ** 2
        robots[row.sender].set(row.object, [row.range, row.bearing], cov, time=row.time, pose=row[-3:])
        if not robots[row.sender].wait(row.object, timeout=10):
            sys.exit("no node answers")
        for reply in replies:
            numbers = row.time, *row[-3:], reply.cost, *reply.gradient, reply.grad_time
            print(row.sender, row.object, *numbers, sep=",")
        replies.clear()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
