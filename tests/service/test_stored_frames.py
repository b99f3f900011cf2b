"""The frames in tests/stored, through `MqttCommunicator` and `fusegrad serve`."""

import json
import queue
import shutil

import pytest
from harness import BIN, CHANNEL, PATIENCE, ROOT, PlainNeighbor, info

STORED = ROOT / "tests/stored"
DOOR = {"object": "door", "counter": 7, "epoch": 3}
TUR = {"object": "tür", "counter": 2**40, "epoch": 3}
PAST = {"channel": "map", "mode": "past"}
ESTIMATE = {"type": "info", **DOOR, "mean": [1, 2], "cov": [[2, 1], [1, 3]]}
GRADIENT = {
    "type": "gradient",
    **DOOR,
    **PAST,
    "cost": 5,
    "gradient": [1, 2],
    "grad_cov": [[0.5, 0], [0, 0.5]],
}
MESSAGES = {
    "info-1": [ESTIMATE, {"type": "info", **TUR, "mean": [5], "cov": [[-1]]}],
    "replies-1": [GRADIENT, {"type": "rejected", **TUR, **PAST, "reason": "negative-variance"}],
    "control-1": [{"type": "control", "object": "00000000-0000-0000-0000-000000000000", "command": "UUI"}],
    "info-2": [
        ESTIMATE
        | {"time": 12.5, "pose": [4, 5, 0.25], "pose_cov": [[1, 0.5, 0], [0.5, 2, 0], [0, 0, 0.125]]},
        ESTIMATE | TUR | {"pose": [1, 2, 3, 0.25, -0.5, 0.75]},
        ESTIMATE | {"object": "pillar"},
    ],
    "replies-2": [
        GRADIENT | {"grad_time": -1.5},
        {"type": "gradient", **DOOR, "channel": "own", "mode": "future", "gradient": [3, 4]},
        {"type": "rejected", **TUR, **PAST, "reason": "no-pose"},
        {"type": "rejected", **TUR, **PAST, "object": "pillar", "reason": "expired"},
    ],
    "replies-3": [GRADIENT | {"grad_time": -1.5, "members": 4}, GRADIENT | TUR],
}


def frame(name):
    return (STORED / f"frames/{name}.frame").read_bytes()


@pytest.fixture
def reader(start, broker):
    return PlainNeighbor(start, broker, "reader")


@pytest.fixture
def relay(start, broker, reader):
    """Has the library read a payload, and returns the messages as it writes them in `format`."""

    def pass_on(payload, format, reader_version=1):
        lines = queue.Queue()
        start(BIN / "test_relay", broker.url, format, lines=lines)
        assert lines.get(timeout=PATIENCE) == "connected\n"
        if reader_version > 1:  # A party is answered in the version that it last sent.
            reader.publish(b"FGF" + bytes([reader_version]) + frame("info-2")[4:], "fusegrad/relay/reader")
            reader.next_payload(lambda found: found != b"here")
        reader.publish(payload, "fusegrad/relay/writer")
        return reader.next_payload(lambda found: found != b"here")

    return pass_on


def test_every_stored_frame_has_its_messages_listed():
    assert {file.stem for file in (STORED / "frames").iterdir()} == set(MESSAGES)


@pytest.mark.parametrize("name", MESSAGES)
def test_a_stored_frame_is_read_whole(relay, name):
    found = json.loads(relay(frame(name), "json"))
    assert (found if isinstance(found, list) else [found]) == MESSAGES[name]


@pytest.mark.parametrize("name", MESSAGES)
def test_the_same_messages_are_still_written_as_the_same_bytes(relay, name):
    assert relay(
        MESSAGES[name], "frames", reader_version=int(name[-1]) if name.startswith("replies") else 1
    ) == frame(name)


def test_a_node_answers_a_stored_frame_with_the_stored_replies(serve, broker, reader):
    channel = CHANNEL.replace('cost = "quadratic"', 'mode = "past"\nexpr = "quadratic + trace / 2"')
    serve(broker.url, channel).logs("connected to")
    reader.publish(frame("info-1"))
    assert reader.next_payload(lambda payload: b"map" in payload) == frame("replies-1")


def test_a_stored_channel_of_a_fleet_applies_its_senders_poses_and_motion(serve, broker, reader, tmp_path):
    shutil.copytree(STORED / "fleet", tmp_path, dirs_exist_ok=True)
    serve(broker.url, (tmp_path / "fleet.toml").read_text()).logs("connected to")
    # The fix of `a` is (2, 7) at time 1, with the variances 2 and 8. By time 3 they have grown to 8 and 14.
    # The reader's fix is (4, 4) with the variances 1.
    reader.publish(info("door", [3, 1], time=2), "fusegrad/loss/a")
    reader.publish(info("door", [5, 5], time=3))
    gradient, fused = reader.replies()
    x, y = (2 + 8 * 4) / 9, (7 + 14 * 4) / 15
    assert fused["mean"] == pytest.approx([x, y])
    assert gradient["gradient"] == pytest.approx([x * 8 / 9, y * 14 / 15])
    reader.publish(info("door", [5, 5], counter=2, time=9))
    assert reader.replies()[1]["mean"] == pytest.approx([4, 4])  # The fix of `a` has expired.
