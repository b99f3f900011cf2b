"""`fusegrad serve`, as a neighbour without the library sees it."""

import re
import signal
import socket
import struct
from pathlib import Path

import pytest
from harness import PlainNeighbor, info, until

NAMED = '[[channel]]\nname = "map"\nneighbors = ["robot"]\ncost = "quadratic"\n'


def text(value):
    return struct.pack("<I", len(value)) + value.encode()


def numbers(*values):
    return struct.pack(f"<I{len(values)}d", len(values), *values)


def info_record(object, x):
    return b"\0" + text(object) + struct.pack("<QQ", 7, 2) + numbers(x) + numbers(1)


@pytest.fixture
def robot(start, broker):
    return PlainNeighbor(start, broker, "robot")


def test_plain_mosquitto_tools_work_as_a_neighbour(serve, broker, robot):
    serve(broker.url).logs("connected to")
    robot.publish(info("lm6", [1, 2], counter=7, sender="someone else"))
    assert robot.replies() == [
        {
            "type": "gradient",
            "object": "lm6",
            "counter": 7,
            "channel": "map",
            "mode": "probe",
            "cost": 2.5,
            "gradient": [1, 2],
            "grad_cov": [[0, 0], [0, 0]],
        }
    ]


def test_a_frame_is_answered_by_a_frame_in_the_documented_layout(serve, broker, robot):
    serve(broker.url).logs("connected to")
    robot.publish(b"FGF\1" + info_record("a", 3) + info_record("b", float("nan")))
    head = struct.pack("<QQ", 7, 2) + text("map") + b"\2"
    gradient = b"\1" + text("a") + head + numbers(4.5) + numbers(3) + numbers(0)
    rejection = b"\2" + text("b") + head + b"\2"
    assert robot.next_payload(lambda payload: b"map" in payload) == b"FGF\1" + gradient + rejection


def test_each_version_of_a_frame_is_answered_in_that_version(serve, broker, robot):
    moving = NAMED + 'through = "average"\nmotion = "random-walk"\nprocess_noise = 1\nexpire_after = 5\n'
    serve(broker.url, moving + NAMED.replace("map", "still")).logs("connected to")
    head = text("a") + struct.pack("<QQ", 7, 2) + text("map") + b"\2"
    robot.publish(b"FGF\2" + info_record("a", 3) + numbers(12.5) + numbers() + numbers())
    gradient = b"\1" + head + numbers(4.5) + numbers(3) + numbers(0)
    payload = robot.next_payload(lambda payload: b"map" in payload)
    assert payload.startswith(b"FGF\2" + gradient)
    assert struct.unpack_from("<Id", payload, 4 + len(gradient)) == (1, 0)
    robot.publish(b"FGF\1" + info_record("b", 3))  # This message has no time.
    rejection = b"\2" + head.replace(text("a"), text("b")) + b"\1"
    assert robot.next_payload(lambda payload: b"map" in payload).startswith(b"FGF\1" + rejection)


def test_a_json_neighbour_that_sends_no_pose_is_told_the_true_reason(serve, broker, robot, tmp_path):
    (tmp_path / "poses.csv").write_text("sender,time,x,y,yaw\nother,0,0,0,0\nother,9,0,0,0\n")
    serve(broker.url, NAMED + 'names = ["x", "y"]\nposes = "poses.csv"\n').logs("connected to")
    robot.publish(info("a", [1, 2]))
    assert [reply["reason"] for reply in robot.replies()] == ["no-pose"]


def test_bad_messages_are_rejected_or_counted(serve, broker, robot):
    node = serve(broker.url).logs("connected to")
    for payload in [
        b"{",
        b"[" * 100_000,
        b"FGF\4",
        b"FGF\1" + info_record("a", 1)[:-1],
        b"FGF\1\0\xff\xff\xff\xff",
    ]:
        robot.publish(payload)
    robot.publish(info("a", [1]), "fusegrad/loss/")
    robot.publish(b" " * (17 << 20))
    robot.publish(
        [info("a", [1], cov=[[-1]]), info("b", [1], cov="none"), {"type": "gossip"}, info("c", [3])]
    )
    assert [reply.get("reason") for reply in robot.replies()] == ["negative-variance", "malformed", None]

    metrics = until(lambda: (found := node.metrics())["fusegrad_step_seconds_count"] and found)
    assert metrics["fusegrad_messages_total"] == 3
    assert metrics['fusegrad_dropped_total{reason="unreadable"}'] == 7
    assert metrics['fusegrad_rejects_total{channel="map",mode="probe",reason="malformed"}'] == 1
    assert metrics['fusegrad_replies_total{channel="map",mode="probe"}'] == 1
    assert metrics['fusegrad_cost_sum{channel="map",mode="probe"}'] == 4.5
    assert metrics["fusegrad_step_seconds_count"] == 1


def test_one_estimates_replies_travel_together(serve, broker, robot):
    serve(broker.url, NAMED + NAMED.replace("map", "second") + NAMED.replace("map", "third")).logs(
        "connected to"
    )
    robot.publish([info(str(k), [k]) for k in range(5000)])
    sizes = []
    while sum(sizes) < 15000:
        sizes.append(len(robot.replies()))
    assert 1 < len(sizes) < 20
    assert all(size % 3 == 0 for size in sizes)


def test_a_late_joiner_learns_the_mode(serve, start, broker):
    early = PlainNeighbor(start, broker, "robot")
    serve(broker.url, NAMED + NAMED.replace("robot", "*"), "period = 1000").logs("connected to")
    assert early.mode() == "UUI"
    assert PlainNeighbor(start, broker, "robot").mode() == "UUI"
    stranger = PlainNeighbor(start, broker, "stranger")
    stranger.publish(info("a", [1]))
    assert stranger.mode() == "UUI"
    stranger.publish({"type": "control", "object": "any", "command": "GetNodeInfo"})
    assert stranger.mode() == "UUI"


def test_one_neighbour_cannot_starve_another(serve, start, broker, robot):
    node = serve(broker.url, settings="period = 0.05\nmax_pairs = 20\nmax_pairs_per_sender = 10").logs(
        "connected to"
    )
    PlainNeighbor(start, broker, "greedy").publish([info(str(k), [k]) for k in range(1000)])
    robot.publish(info("a", [1]))
    assert robot.replies()[0]["gradient"] == [1]
    assert node.metrics()['fusegrad_dropped_total{reason="over-limit"}'] == 990


def test_sighup_reads_the_targets_again_unless_they_are_bad(serve, broker, robot, tmp_path):
    def gradient():
        robot.publish(info("a", [10]))
        return robot.replies()[0]["gradient"]

    survey = tmp_path / "survey.csv"
    survey.write_text("object,mean_0\na,1\n")
    node = serve(broker.url, NAMED + 'target = "survey.csv"').logs("connected to")
    assert gradient() == [9]
    for row, logged in [("a,2", "read the targets again"), ("a,x", "keeping the old targets")]:
        survey.write_text(f"object,mean_0\n{row}\n")
        node.process.send_signal(signal.SIGHUP)
        node.logs(logged)
        assert gradient() == [8]


def test_sigterm_finishes_the_step_and_exits_0(serve, broker, robot):
    slow = NAMED.replace("quadratic", "kl") + 'through = "average"\n'
    node = serve(broker.url, slow + NAMED.replace("map", "last")).logs("connected to")
    robot.publish([info(str(k), [k]) for k in range(50_000)])
    answered = len(robot.replies())
    node.process.terminate()
    assert node.process.wait(20) == 0
    node.logs("100000 gradients")
    while answered < 100_000:
        answered += len(robot.replies())


def test_sigterm_does_not_wait_for_a_broker_that_never_answers(serve):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as deaf,
        socket.create_connection(deaf.getsockname()),
    ):
        node = serve(f"mqtt://127.0.0.1:{deaf.getsockname()[1]}")
        until(
            lambda: int(
                re.findall(r"SigBlk:\s*(\w+)", Path(f"/proc/{node.process.pid}/status").read_text())[0], 16
            )
        )
        node.process.terminate()
        assert node.process.wait(20) == 0


def test_a_flood_of_questions_gets_few_answers_and_a_frame_has_a_limit(serve, broker, robot):
    node = serve(broker.url).logs("connected to")
    robot.publish(b"FGF\1" + (b"\3" + text("") + b"\2") * 200_001)
    node.logs("at most 200,000 messages")
    robot.publish(info("a", [1]))
    before_the_reply = []
    robot.next_payload(lambda payload: before_the_reply.append(payload) or b'"channel"' in payload)
    assert len(before_the_reply) < 100
