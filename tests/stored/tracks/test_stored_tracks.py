"""Stored tracks go on as a tracker that had the same messages does. README.md has their origin."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "python"))

import support  # noqa: E402, F401  (It puts the build's package on the path.)

import fusegrad as fg  # noqa: E402

SETTINGS = {
    "ids": {"process_noise": 0.5, "lag": 1},
    "drift": {"process_noise": 0.5, "lag": 1, "drift": 0.5, "drift_time": 2, "names": ["x", "y"], "scale": 2},
    "no-ids": {"process_noise": 0.5, "lag": 1, "associate": 0.999, "max_age": 5, "initial_variance": 9},
}
CHANNEL = fg.LossChannel("tracks", fg.FuturePastProbe.PROBE)


def add(tracker, time):
    return tracker.add([[time, 2], [90, -time]], np.eye(2), time, [0, 1], sender=round(2 * time) % 2)


def new_tracker(name):
    tracker = fg.Tracker(**SETTINGS[name])
    for time in 0, 1, 1.5, 2, 3:
        add(tracker, time)
    return tracker


@pytest.mark.parametrize("name", SETTINGS)
def test_a_trackers_file_of_version_1(name):
    stored, expected = fg.Tracker.load(HERE / f"{name}-1.tracks", **SETTINGS[name]), new_tracker(name)
    for time in 2.5, 4:
        ours, theirs = add(stored, time), add(expected, time)
        assert (ours.object.tolist(), ours.status.tolist()) == ([0, 1], [fg.Status.OK] * 2)
        np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-12)
        np.testing.assert_allclose(ours.cov, theirs.cov, atol=1e-12)


def costs_of_a_node(times, **options):
    """Returns the cost of a message at each time."""
    network, costs = fg.InProcessNetwork(), []
    robot, link = network.connect("robot"), network.connect("loss")
    channels = [fg.Neighbor("*", {CHANNEL: fg.ChannelCost("innovation", **SETTINGS["ids"])})]
    node = fg.LossNode("loss", link, channels, switch_modes=False, **options)
    for time in times:
        robot.send_message(
            fg.InfoMessage("robot", "loss", "cart", fg.ExchangeVector([time**2], [[1]]), 1, time=time)
        )
        node.step()
        costs += [reply.cost for reply in robot.get_messages() if isinstance(reply, fg.GradientMessage)]
    return costs


def test_a_nodes_state_file_of_version_1(tmp_path):
    shutil.copy(HERE / "node-1.state", tmp_path)
    assert costs_of_a_node([4], state_file=tmp_path / "node-1.state") == pytest.approx(
        costs_of_a_node(range(5))[4:]
    )


if __name__ == "__main__":  # As a script, this file writes the samples of a new version.
    for sample in SETTINGS:
        new_tracker(sample).save(f"{sample}.tracks")
    for some in [0, 1], [2, 3]:
        costs_of_a_node(some, state_file="node.state")
