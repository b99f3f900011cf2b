import os
import runpy
import socket
import subprocess
import threading
import uuid

import paho.mqtt.client
import pytest
from support import ROOT, python

import fusegrad as fg

harness = runpy.run_path(str(ROOT / "tests/service/harness.py"))


@pytest.fixture
def broker(tmp_path):
    started = harness["Broker"](
        lambda *command: subprocess.Popen(command), tmp_path, "allow_anonymous true\n"
    )
    yield started.url
    started.process.kill()
    started.process.wait()


@pytest.mark.parametrize("format", ["frames", "json"])
def test_a_client_and_a_node_talk_through_a_broker(broker, format):
    channel, door, stop = fg.LossChannel("map", fg.FuturePastProbe.PROBE), uuid.UUID(int=3), threading.Event()
    with (
        fg.MqttCommunicator("loss", broker) as hub,
        fg.MqttCommunicator("robot", broker, format=format) as link,
    ):
        node = fg.LossNode("loss", hub, [fg.Neighbor("robot", {channel: "trace"})], period=0.02)
        thread = threading.Thread(target=node.run, args=[stop], daemon=True)
        thread.start()
        robot = fg.NeighborClient("robot", link, resend_after=0.5, max_resends=1000)
        robot.add(door)
        robot.set(door, [1, 2], [[3, 0], [0, 4]])
        answered = robot.wait(door, timeout=20)
        stop.set()
        thread.join()
        assert answered
        assert link.stats()["connected"]
    (reply,) = robot.take_gradients(door)[channel]
    assert (reply.object_id, reply.cost, reply.grad_cov.tolist()) == (door, 7, [[1, 0], [0, 1]])
    with pytest.raises(ValueError, match="closed"):
        link.get_messages()


def test_an_id_that_no_topic_can_carry_is_refused(broker):
    with pytest.raises(ValueError, match="a/b"):
        fg.MqttCommunicator("a/b", broker)


def test_a_published_estimate_leaves_the_reply_in_its_receivers_version(broker):
    channel = fg.LossChannel("map", fg.FuturePastProbe.PROBE)
    moving = {"motion": "random-walk", "process_noise": 1, "names": "x,y"}
    costs = {"new": moving, "old": {}}
    neighbors = [
        fg.Neighbor(name, {channel: fg.ChannelCost("trace", through="average", publish="fused", **own)})
        for name, own in costs.items()
    ]
    heard, reader = [], paho.mqtt.client.Client(paho.mqtt.client.CallbackAPIVersion.VERSION2)
    reader.on_message = lambda _client, _data, message: heard.append(message.payload[:4])
    reader.on_subscribe = lambda *_: heard.append(b"")
    reader.connect("127.0.0.1", int(broker.rsplit(":", 1)[1]))
    reader.subscribe("fusegrad/+/loss")
    harness["until"](lambda: reader.loop(0.01) or heard)
    with fg.MqttCommunicator("loss", broker) as hub:
        node = fg.LossNode("loss", hub, neighbors, switch_modes=False)
        for count, (name, version) in enumerate([("new", 2), ("old", 1)], 2):
            reader.publish(
                f"fusegrad/loss/{name}", (ROOT / f"tests/stored/frames/info-{version}.frame").read_bytes()
            )
            harness["until"](lambda count=count: node.step() or reader.loop(0.01) or len(heard) == count)
    assert heard[1:] == [b"FGF\2", b"FGF\1"]


def test_a_loop_that_never_waits_gets_every_gradient(broker):
    channel, stop, replies = fg.LossChannel("map", fg.FuturePastProbe.PROBE), threading.Event(), []
    with fg.MqttCommunicator("loss", broker) as hub, fg.MqttCommunicator("robot", broker) as link:
        cost = fg.ChannelCost("quadratic", through="information", keep="all", max_age=0)
        node = fg.LossNode("loss", hub, [fg.Neighbor("robot", {channel: cost})], switch_modes=False)
        thread = threading.Thread(target=node.run, args=[stop], daemon=True)
        robot = fg.NeighborClient("robot", link)
        robot.add("door", replies.append)
        for x in range(10):
            robot.set("door", [x], [[1]])
            robot.poll()
        thread.start()
        answered = robot.wait(timeout=20)
        stop.set()
        thread.join()
    assert answered
    assert [(reply.counter, reply.stale) for reply in replies] == [(k, k < 10) for k in range(1, 11)]
    assert robot.stale_replies == 9
    assert min(reply.members for reply in replies) >= 1


def test_a_password_goes_to_another_host_only_over_tls():
    with pytest.raises(ValueError, match=r"in the clear.*allow_cleartext_password"):
        fg.MqttCommunicator("robot", "mqtt://broker.invalid", user="robot", password="secret")


def test_a_client_sends_again_as_soon_as_the_node_is_there(broker):
    channel = fg.LossChannel("map", fg.FuturePastProbe.PROBE)
    with fg.MqttCommunicator("robot", broker) as link:
        robot = fg.NeighborClient("robot", link, resend_after=1e6)
        robot.add("door")
        robot.set("door", [3], [[1]])
        assert not robot.wait(timeout=0.3)
        with fg.MqttCommunicator("loss", broker) as hub:
            node = fg.LossNode("loss", hub, [fg.Neighbor("robot", {channel: "trace"})], switch_modes=False)
            harness["until"](lambda: (node.step(), robot.wait(timeout=0))[1])


def test_a_recent_library_does_not_kill_its_process_when_a_tls_broker_stops(tmp_path):
    library = ROOT / "build/recent/lib/libmosquitto.so.1"
    if not library.exists():
        pytest.skip("needs a recent Mosquitto, which `make test-recent` installs")
    key, certificate = harness["make_certificate"](tmp_path, "broker")
    settings = f"allow_anonymous true\ncertfile {certificate}\nkeyfile {key}\n"
    started = harness["Broker"](lambda *command: subprocess.Popen(command), tmp_path, settings)
    source = f"""
import os, signal, fusegrad as fg
signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # As in a program in C++
link = fg.MqttCommunicator("robot", "mqtts://127.0.0.1:{started.port}", ca_file="{certificate}")
assert link.stats()["connected"]
os.kill({started.process.pid}, signal.SIGKILL)
while link.stats()["connected"]:
    link.send_message(fg.InfoMessage("robot", "loss", "door", fg.ExchangeVector([1], [[1]]), 1))
link.close()
print("alive")"""
    try:
        assert python(source, LD_PRELOAD=f"{os.environ.get('LD_PRELOAD', '')} {library}") == "alive\n"
    finally:
        started.process.kill()
        started.process.wait()


def test_closing_does_not_wait_for_a_host_that_never_answers():
    # Once a port's queue of connections is full, the next attempt gets no answer for minutes.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as server,
        socket.create_connection(server.getsockname()),
    ):
        link = fg.MqttCommunicator("robot", f"mqtt://127.0.0.1:{server.getsockname()[1]}")
        assert not link.stats()["connected"]
        closing = threading.Thread(target=link.close, daemon=True)
        closing.start()
        closing.join(harness["PATIENCE"])
        assert not closing.is_alive()
