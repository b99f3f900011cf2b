import enum
import gc
import json
import threading
import uuid
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from support import python

import fusegrad as fg

MAP = fg.LossChannel("map", fg.FuturePastProbe.PROBE)


class Wire:
    def __init__(self, *arriving):
        self.arriving, self.sent = list(arriving), []

    def get_messages(self):
        arrived, self.arriving = self.arriving, []
        return arrived

    def send_message(self, message):
        self.sent.append(message)


def info(mean=(1, 2), sender="robot", object_id="door", counter=1, cov=((1, 0), (0, 1))):
    return fg.InfoMessage(sender, "loss", object_id, fg.ExchangeVector(mean, cov), counter)


def replies(cost, *messages):
    wire = Wire(*messages)
    fg.LossNode("loss", wire, [fg.Neighbor("*", {MAP: cost})]).step(True)
    return [message for message in wire.sent if not isinstance(message, fg.ControlMessage)]


def cost_of(quadratic, built_in):
    if quadratic is None:
        return None
    if built_in:
        return fg.ChannelCost("quadratic", (quadratic["target"], None), weight=quadratic["weight"])
    return lambda estimate: quadratic["weight"] * (estimate.mean - quadratic["target"])


def from_record(record, make_id, node):
    if record["type"] != "info":
        return fg.ControlMessage(
            make_id(record["sender"]), node, uuid.UUID(int=0), fg.ControlCommand.GetNodeInfo
        )
    state = fg.ExchangeVector(record["mean"], record["cov"])
    return fg.InfoMessage(
        make_id(record["sender"]), node, make_id(record["object"]), state, record["counter"]
    )


def to_record(message):
    record = {"receiver": str(message.receiver), "object": str(message.object_id)}
    if isinstance(message, fg.ControlMessage):
        return record | {"type": "control", "command": message.command.name}
    channel = {"channel": message.loss_channel.name, "mode": message.loss_channel.mode.name.lower()}
    return record | channel | {"type": "gradient", "gradient": message.gradient.tolist()}


@pytest.mark.parametrize(("make_id", "built_in"), [(uuid.UUID, False), (str, True)])
def test_it_sends_every_recorded_message_in_order(shared, make_id, built_in):
    runs = [json.loads(line) for line in (shared / "cases/loss_node.jsonl").read_text().splitlines()]
    assert runs
    for run in runs:
        wire = Wire()
        node = fg.LossNode(make_id(run["node"]), wire, [])
        for step in run["steps"]:
            for entry in step["add_neighbor"]:
                channel = fg.LossChannel(entry["channel"], fg.FuturePastProbe[entry["mode"].upper()])
                arguments = make_id(entry["neighbor"]), channel, cost_of(entry["quadratic"], built_in)
                if entry.get("refused"):
                    with pytest.raises(ValueError, match="needs a cost"):
                        node.add_neighbor(*arguments)
                else:
                    node.add_neighbor(*arguments)
            arriving = [from_record(record, make_id, node.node_id) for record in step["received"]]
            wire.arriving, wire.sent = arriving, []
            node.step(step["switch_modes"])
            assert [to_record(message) for message in wire.sent] == step["sent"]
            assert {type(id) for m in wire.sent for id in (m.sender, m.receiver, m.object_id)} <= {make_id}
            assert node.mode.name == step["mode_after"].upper() + "_MODE"
            assert node.take_other_messages() == [m for m in arriving if isinstance(m, fg.ControlMessage)]


def test_a_hosts_own_classes_work_and_come_back():
    channel = SimpleNamespace(name="map", mode=enum.Enum("Mode", "PROBE").PROBE)
    robot, state = uuid.UUID(int=5), SimpleNamespace(mean=[3], covariance=[[1]])
    wire = Wire(
        SimpleNamespace(sender=robot, object_id=17, state=state, message_counter=np.uint64(2**63)), "hello"
    )
    node = fg.LossNode("loss", wire, [fg.Neighbor("idle", {})])
    node.step(False)
    node.add_neighbor(str(robot), channel, lambda estimate: estimate.mean)
    node.step(True)
    assert [message.receiver for message in wire.sent] == ["idle", str(robot), robot]
    reply = wire.sent[-1]
    assert (reply.object_id, reply.counter, reply.cost, reply.grad_cov) == (17, 2**63, None, None)
    assert reply.loss_channel is channel
    assert node.take_other_messages() == ["hello"]


def test_a_function_returns_the_mean_gradient_or_all_three():
    (short,) = replies(lambda _: (1, 2, 3), info([0, 0, 0], cov=np.eye(3)))
    (full,) = replies(fg.ChannelCost(lambda x: (4, x.mean, -x.covariance), weight=2), info())
    assert (short.cost, short.gradient.tolist()) == (None, [1, 2, 3])
    assert (full.cost, full.gradient.tolist(), full.grad_cov.tolist()) == (8, [2, 4], [[-2, 0], [0, -2]])


def test_a_function_that_raises_loses_one_reply_and_is_logged(caplog):
    answered = replies(lambda x: [1 / int(x.mean[0]), 0], info([0, 0]), info([2, 0], object_id="wall"))
    assert [reply.object_id for reply in answered] == ["wall"]
    assert "object 'door'" in caplog.text
    assert "ZeroDivisionError" in caplog.text


def test_ctrl_c_inside_a_function_is_not_swallowed():
    def interrupted(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replies(interrupted, info())


def test_bad_messages_never_stop_the_others(caplog):
    bad = info([[1], [2, 3]], object_id="a"), info(cov=-np.eye(2), object_id="b"), info(counter=-1)
    answered = replies("nll", *bad, info(object_id="c"))
    assert [str(getattr(reply, "reason", "ok")) for reply in answered] == [
        "malformed",
        "negative-variance",
        "ok",
    ]
    assert "counter must be an integer" in caplog.text


def test_a_channel_goes_through_a_rule_to_each_objects_target():
    cost = fg.ChannelCost("quadratic", {"door": ([1, 1], None)}, through="average")
    one, _, lost = replies(cost, info([1, 2]), info([5, 4], sender="other"), info(object_id="wall"))
    assert (one.cost, one.gradient.tolist(), lost.reason) == (4, [1, 1], fg.Status.NO_TARGET)


def test_estimates_outlive_a_communicator_that_raises_and_meet_the_new_target():
    door = uuid.UUID(int=1)
    wire = Wire(info(object_id=door))
    node = fg.LossNode("loss", wire, [fg.Neighbor("robot", {MAP: "quadratic"})])
    wire.send_message = lambda message: 1 / isinstance(message, fg.ControlMessage)
    with pytest.raises(ZeroDivisionError):
        node.step(True)
    del wire.send_message
    node.set_target(MAP, {("robot", door): ([1, 0], None)})
    node.step()
    assert [(reply.object_id, reply.gradient.tolist()) for reply in wire.sent] == [(door, [0, 2])]


def test_a_host_that_holds_its_node_is_freed():
    class Host(Wire):
        def __call__(self, estimate):
            return estimate.mean

    host = Host()
    host.node = fg.LossNode("loss", host, [fg.Neighbor("robot", {MAP: host})])
    left = weakref.ref(host)
    del host
    gc.collect()
    assert left() is None


@pytest.mark.parametrize("by_event", [True, False])
def test_a_client_learns_from_a_running_node_which_then_stops(by_event):
    network, context, stop, door = fg.InProcessNetwork(), fg.Context(), threading.Event(), uuid.UUID(int=9)
    neighbor = fg.Neighbor("robot", {MAP: fg.ChannelCost("quadratic", ([1, 1], None))})
    node = fg.LossNode("loss", network.connect("loss"), [neighbor], period=0.01, context=context)
    thread = threading.Thread(target=node.run, args=[stop], daemon=True)
    thread.start()
    robot, heard = fg.NeighborClient("robot", network.connect("robot")), []
    robot.add(door, heard.append)
    robot.add("wall")
    robot.set_many({door: ([3, 1], np.eye(2)), "wall": ([0, 0], -np.eye(2))})
    assert robot.wait(timeout=20)
    assert [(reply.object_id, reply.gradient.tolist()) for reply in heard] == [(door, [2, 0])]
    assert robot.take_gradients(door)[MAP][0].cost == 2
    assert robot.get("wall").rejections == {MAP: fg.Status.NEGATIVE_VARIANCE}
    assert context.running_nodes() == ["loss"]
    stop.set() if by_event else context.shutdown()
    thread.join(20)
    assert not thread.is_alive()


def test_a_client_can_keep_quiet_and_refuses_what_it_cannot_send():
    wire = Wire("hello")
    robot = fg.NeighborClient("robot", wire)
    robot.add("door")
    robot.set("door", [1], [[2]], publish=False)
    assert (robot.poll(), wire.sent, robot.take_other_messages()) == (0, [], ["hello"])
    assert robot.get("door").estimate.covariance.tolist() == [[2]]
    with pytest.raises(ValueError, match=r"shape \(1, 1\), but its mean has shape \(2,\)"):
        robot.set("door", [1, 2], [[2]])
    with pytest.raises(ValueError, match="wall"):
        robot.set("wall", [1], [[2]])


def test_ctrl_c_ends_a_run_and_a_daemon_thread_does_not_spoil_the_exit():
    source = """
import signal, threading, fusegrad as fg
signal.signal(signal.SIGINT, signal.default_int_handler)
network = fg.InProcessNetwork()
threading.Thread(target=fg.LossNode("a", network.connect("a"), period=1e-4).run, daemon=True).start()
node = fg.LossNode("b", network.connect("b"))
try:
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    node.run()
except KeyboardInterrupt:
    print(fg.default_context().running_nodes())
"""
    assert python(source) == "['a']\n"


def test_a_channel_fuses_moving_things_and_publishes_them():
    first, second = info((0, 0), "a"), info((1, 0), "b")
    first.time, second.time, second.pose = 0, 1, [3, 0, 0]
    moving = {"motion": "random-walk", "process_noise": 1, "through": "information", "publish": "fused"}
    cost = fg.ChannelCost("trace", names=["x", "y"], senders={"b": {"bias": [1, 0]}}, **moving)
    gradient, fused, *_ = replies(cost, first, second)
    assert (gradient.cost, gradient.grad_time) == pytest.approx((4 / 3, -2 / 9))
    assert (fused.time, *fused.state.mean) == pytest.approx((1, 2, 0))


def test_the_clock_and_the_limits():
    wire, now = Wire(info((2, 0), "a"), info(sender="a", object_id="no room")), [0.0]
    cost = fg.ChannelCost("quadratic", through="average", max_age=5)
    options = {"switch_modes": False, "clock": lambda: now[0], "max_pairs_per_sender": 1}
    node = fg.LossNode("loss", wire, [fg.Neighbor("*", {MAP: cost})], **options)
    node.step()
    for now[0], counter, want in (4, 1, 8), (6, 2, 18):
        wire.arriving = [info((6, 0), "b", counter=counter)]
        node.step()
        assert wire.sent[-1].cost == want
    assert node.stats()["over_limit"] == 1


def test_averages_and_announcements():
    wire = Wire(info((1, 2)), info((3, 4), object_id="pillar"))
    node = fg.LossNode("loss", wire, [fg.Neighbor("robot", {MAP: "nll"})])
    node.step()
    ((sender, count, estimate),) = node.average_per_sender()
    assert (sender, count, estimate.mean.tolist()) == ("robot", 2, [2, 3])
    node.announce_mode()
    assert [type(message) for message in wire.sent] == [fg.ControlMessage]


def test_check_gradient_names_a_wrong_entry():
    at, value = ([1, 2], np.eye(2)), lambda estimate: estimate.mean @ estimate.mean
    assert fg.check_gradient(lambda estimate: 2 * estimate.mean, at, value=value).ok
    check = fg.check_gradient(lambda estimate: [2, 3] * estimate.mean, at, value=value)
    assert not check.ok
    assert len(check.report.splitlines()) == 1


def test_wait_all_waits_for_every_answer():
    network = fg.InProcessNetwork()
    node = fg.LossNode(
        "loss", network.connect("loss"), [fg.Neighbor("robot", {MAP: "nll"})], switch_modes=False
    )
    robot = fg.NeighborClient("robot", network.connect("robot"))
    robot.add("door")
    robot.set("door", [1, 2], np.eye(2))
    assert not robot.wait_all(0)
    node.step()
    assert robot.wait_all(5)
