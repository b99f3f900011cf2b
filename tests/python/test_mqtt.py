import runpy
import subprocess
import threading
import uuid

import paho.mqtt.client
import pytest
from support import ROOT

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
    moving = {"motion": "random-walk", "process_noise": 1}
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
        for count, (name, time) in enumerate([("new", 1), ("old", None)], 2):
            with fg.MqttCommunicator(name, broker) as link:
                link.send_message(
                    fg.InfoMessage(name, "loss", name, fg.ExchangeVector([1], [[1]]), 1, time=time)
                )
            harness["until"](lambda count=count: node.step() or reader.loop(0.01) or len(heard) == count)
    assert heard[1:] == [b"FGF\2", b"FGF\1"]
