import runpy
import subprocess
import threading
import uuid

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
