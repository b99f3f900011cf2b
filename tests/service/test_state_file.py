"""A node that is killed goes on from its state file."""

import pytest
from harness import PlainNeighbor, info

CHANNELS = """
[[channel]]
name = "tracks"
neighbors = ["*"]
cost = "innovation"
process_noise = 3
lag = 1
publish = "fused"

[[channel]]
name = "agree"
neighbors = ["*"]
cost = "disagreement"
"""
SETTINGS = 'switch_modes = false\nstate_file = "node.state"'


def test_tracks_and_groups_survive_a_kill(serve, start, broker):
    node = serve(broker.url, CHANNELS, SETTINGS).logs("connected to")
    gate, mast = (PlainNeighbor(start, broker, id) for id in ("gate", "mast"))
    gate.publish(info("cart", [0], time=0))
    assert gate.replies()[0]["cost"] == 0
    node.process.kill()
    node.process.wait()

    node = serve(broker.url, CHANNELS, SETTINGS).logs("connected to")
    assert node.metrics()["fusegrad_tracks"] == 1
    mast.publish(info("cart", [4], time=2))
    _, state, agreement = mast.replies()
    assert (state["object"], state["time"], state["mean"]) == ("cart", 2, pytest.approx([4, 2]))
    assert agreement["gradient"] == pytest.approx([2])


def test_a_node_does_not_start_on_the_tracks_of_other_settings(serve, broker):
    first = serve(broker.url, CHANNELS, SETTINGS).logs("connected to")
    first.process.terminate()
    first.process.wait()
    second = serve(broker.url, CHANNELS.replace("lag = 1", "lag = 2"), SETTINGS)
    assert second.process.wait(timeout=20) == 1
    second.logs("node.state: channel 'tracks': it was made under other settings")
