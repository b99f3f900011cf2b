"""Replays robots' sightings of each other to a node that tracks them: track_fleet.py FOLDER BROKER

Start the node first, with `fusegrad serve --config examples/service/tracks.toml`. It answers each sighting
with its innovation cost, and with the state of the robot that was seen. Those states are printed.

FOLDER is as for replay_fleet.py.
"""

import sys
import time
from pathlib import Path
from typing import Any

from replay_fleet import read_sightings

import fusegrad as fg


def answer(robot: fg.MqttCommunicator) -> Any:
    """Waits for the state that follows a gradient, or for a rejection."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        time.sleep(0.0002)
        for message in robot.get_messages():
            if isinstance(message, fg.InfoMessage | fg.RejectedMessage):
                return message
    sys.exit("no node answers")


def main(folder: Path, broker: str) -> None:
    sightings = read_sightings(folder)
    robots = {name: fg.MqttCommunicator(name, broker) for name in sightings["sender"].unique()}
    print("sender,object,time,x,y,vx,vy")
    for counter, row in enumerate(sightings.itertuples(), 1):
        seen = fg.ExchangeVector([row.range, row.bearing], [[row.std_range**2, 0], [0, row.std_bearing**2]])
        robots[row.sender].send_message(
            fg.InfoMessage(row.sender, "loss", row.object, seen, counter, time=row.time, pose=row[-3:])
        )
        if isinstance(state := answer(robots[row.sender]), fg.InfoMessage):
            print(row.sender, state.object_id, state.time, *state.state.mean, sep=",")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
