"""A user's calls on the Python package of release 0.1.0. This file is frozen: see README.md."""

import dataclasses
import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / os.environ.get("FUSEGRAD_BUILD", "build")
if "FUSEGRAD_PYTHON:BOOL=OFF" in (BUILD / "CMakeCache.txt").read_text():
    pytest.skip("needs a build with the Python package", allow_module_level=True)
sys.path.insert(0, str(BUILD / "python"))

import numpy as np  # noqa: E402

import fusegrad as fg  # noqa: E402

EYE = np.eye(2)
MEAN, COV, GROUP = np.array([[1.0, 2], [6, 7], [5, 5]]), np.array([EYE, 4 * EYE, EYE]), [0, 0, 1]
TARGET = ([1, 2], None)
FUSED_MEAN, FUSED_COV = [[2, 3], [5, 5]], [0.8 * EYE, EYE]

# The gradients of `quadratic` against the target: at the fused estimates, and through them at the members.
AT_FUSED = [[1, 1], [4, 3]], np.zeros((2, 2, 2))
GRAD_MEAN, GRAD_COV = [[0.8, 0.8], [0.2, 0.2], [4, 3]], np.multiply.outer([0.8, -0.2, 0], np.ones((2, 2)))

SENSORS = {"axes": [0, 1], "angles": [], "min_variance": 0.5}
ROUTING = {"backend": "cpu", "threads": 1, "context": None}
SETTINGS = {"weights": "det", "smoothing": 0, "gate": None, "precision": "f64", **SENSORS, **ROUTING}


def near(found, expected, tolerance=1e-9):
    return np.shape(found) == np.shape(expected) and np.allclose(found, expected, rtol=0, atol=tolerance)


def test_newest_compares_epochs_then_counters():
    assert near(fg.newest([0, 0, 1], GROUP, [1, 2, 1], [1, 0, 0]), [0, 2])
    assert near(fg.newest(sender=[0, 0, 1], object=GROUP, counter=[1, 2, 1], epoch=None, **ROUTING), [1, 2])


def test_fuse_gives_a_result_that_unpacks_and_can_be_built():
    mean, cov, count, status, member_status, weight = dataclasses.astuple(fg.fuse(MEAN, COV, GROUP))
    assert near(mean, FUSED_MEAN)
    assert near(cov, FUSED_COV)
    assert (list(count), list(status), list(member_status), weight) == ([2, 1], [0, 0], [0, 0, 0], None)
    out = fg.Fused(mean, cov, count, status, member_status, weight)
    assert fg.fuse(mean=MEAN, cov=COV, group=GROUP, rule="average", out=out, **SETTINGS) is out
    assert near(mean, [[3.5, 4.5], [5, 5]])
    out = fg.Fused(
        mean=mean, cov=cov, count=count, status=status, member_status=member_status, weight=np.empty(3)
    )
    assert near(fg.fuse(MEAN, COV, GROUP, "intersection", weights="equal", out=out).weight, [0.5, 0.5, 1])
    assert fg.fuse(MEAN, COV.astype(np.float32), GROUP).cov.dtype == np.float32


def test_gradients_give_a_result_that_unpacks_and_can_be_built():
    cost, grad_mean, grad_cov, status = vars(fg.gradients(MEAN, COV, "quadratic", TARGET)).values()
    assert near(cost, [0, 25, 12.5])
    out = fg.Gradients(cost, grad_mean, grad_cov, status)
    fg.gradients(
        mean=MEAN,
        cov=COV,
        cost="quadratic",
        target=TARGET,
        group=GROUP,
        through="information",
        out=out,
        **SETTINGS,
    )
    assert near(cost, [1, 1, 12.5])
    assert near(grad_mean, GRAD_MEAN)
    assert near(grad_cov, GRAD_COV)


def test_pull_back_reaches_the_members():
    back = fg.pull_back(MEAN, COV, GROUP, "information", *AT_FUSED)
    assert back.cost is None
    assert near(back.grad_cov, GRAD_COV)
    out = fg.Gradients(cost=None, grad_mean=np.empty((3, 2)), grad_cov=back.grad_cov, status=back.status)
    fg.pull_back(
        MEAN, COV, GROUP, rule="information", grad_mean=AT_FUSED[0], grad_cov=AT_FUSED[1], out=out, **SETTINGS
    )
    assert near(out.grad_mean, GRAD_MEAN)


def test_costs_take_parameters_expressions_and_wrappers():
    assert near(fg.gradients(MEAN, COV, expr="a*m[1]^2 + trace", params={"a": 2}).cost, [10, 106, 52])
    timer = fg.CostTimer()
    cost = fg.compile("a*m[0]", {"a": 1}).with_params({"a": 2}).scaled(2).clipped(limit=3).timed(timer)
    assert near(fg.gradients(MEAN, COV, cost).grad_mean, [[3, 0]] * 3)
    assert (timer.calls, timer.estimates, cost.is_wrapped(), cost.unwrap_all().name) == (1, 3, True, "expr")
    assert fg.Cost("huber", params={"delta": 3}).name in fg.costs()
    assert "sample" in fg.rules()
    with pytest.raises(fg.CompileError):
        fg.compile("1 +")


def test_stored_messages_open_and_a_bad_one_is_set_aside():
    read = fg.read_messages(HERE / "samples/messages.csv", keep="newest", dim=2)
    assert (read.sender_ids, read.object_ids, read.rejects) == (["a", "b", "c"], ["door", "pillar"], [])
    assert near([read.sender, read.counter, read.epoch], [[0, 1, 1, 2], [2, 1, 1, 1], [1, 0, 0, 0]])
    with pytest.warns(fg.SetAsideWarning):
        fused = fg.fuse(read.mean, read.cov, read.object)
    assert near(fused.mean, FUSED_MEAN)
    assert fused.member_status[3] == fg.Status.NEGATIVE_VARIANCE == 3


def test_variables_stay_between_runs():
    context = fg.Context("cpu", threads=1, device=0, instruction_set="", chunk_bytes=0)
    context.add_alias("careful", fuse="reference")
    with context.route("careful", threads=2, select="reference"):
        assert context.routes == fg.Routes("reference", "reference", "cpu", 2)
    with fg.route("debug"):
        assert fg.default_context().routes.cost == "reference"
    available, _ = fg.backends()["cpu"]
    assert available

    runtime = fg.Runtime(context)
    for name, values in {"mean": MEAN, "cov": COV, "group": GROUP}.items():
        runtime.set_var(name, values)
    runtime.run(rule="information", weights="det", smoothing=0, gate=None, **SENSORS)
    runtime.run("trace", bindings={"mean": "fused_mean", "cov": "fused_cov"})
    assert near(runtime.get_var("cost"), [1.6, 2])
    runtime.set_var(name="fused_grad_mean", values=AT_FUSED[0])
    runtime.set_var("fused_grad_cov", AT_FUSED[1])
    runtime.run(cost=None, rule="information", pull_back=True)
    assert near(runtime.get_var("grad_mean"), GRAD_MEAN)
    assert runtime.get_var_meta("cov") == ((3, 2, 2), np.float64, "host")
    runtime.del_var("mean")
    runtime.clear()
    with pytest.raises(ValueError, match="cov"):
        runtime.get_var("cov")


def test_consistency_and_calibrate_judge_the_senders():
    # In each group one of three senders is off by 3. About the group's mean the squares sum to 6, on two
    # degrees of freedom, so every factor is 3.
    mean, cov = np.tile(3 * np.eye(3).reshape(9, 1), (100, 1)), np.ones((900, 1, 1))
    sender, group = np.tile([0, 1, 2], 300), np.repeat(np.arange(300), 3)
    nees = fg.consistency(mean, cov, sender, group, np.zeros((300, 1)))
    assert (nees.statistic, nees.verdict) == ("NEES", ["overconfident"] * 3)
    assert near([nees.count, nees.average, nees.expected], [[300] * 3, [3] * 3, [1] * 3])
    nis = fg.consistency(
        mean=mean, cov=3 * cov, sender=sender, group=group, truth=None, confidence=0.9, **ROUTING
    )
    assert near(nis.average, [1, 1, 1])
    assert all(nis.lower < nis.upper)

    assert near(fg.calibrate(mean, cov, sender, group).scale, [3, 3, 3], 1e-3)
    found = fg.calibrate(
        mean + sender[:, None], cov, sender=sender, group=group, anchor=0, gate=None, **ROUTING
    )
    assert near(found.bias, [[0], [1], [2]], 1e-3)
    assert all(found.determined)
    assert (found.scale_error.shape, found.bias_error.shape, found.status.shape) == ((3,), (3, 1), (900,))


def test_shares_sum_to_the_total():
    ours, theirs = fg.make_shares([1.5, 2], 3), fg.make_shares(values=[1, 1], world_size=3, secret=False)
    sums = [one + other for one, other in zip(ours, theirs, strict=True)]
    assert near(fg.reconstruct(fg.Share(*dataclasses.astuple(share)) for share in sums), [2.5, 3])


def test_a_node_answers_a_client():
    network, channel = fg.InProcessNetwork(), fg.LossChannel("map", fg.FuturePastProbe.PROBE)
    node = fg.LossNode("loss", network.connect("loss"), [fg.Neighbor("a", {channel: lambda x: x.mean - 1})])
    node.add_neighbor("b", channel, fg.ChannelCost("quadratic", {"door": TARGET}, weight=2))
    robot, other, replies = fg.NeighborClient("a", network.connect("a")), network.connect("b"), []
    robot.add("door", backward=replies.append)
    robot.set("door", [1, 3], EYE)
    other.send_message(fg.InfoMessage("b", "loss", "door", fg.ExchangeVector(MEAN[1], COV[1]), 7))
    node.step(switch_modes=True)
    assert robot.wait("door", timeout=60)
    assert near(replies[0].gradient, [0, 2])
    (reply,) = (message for message in other.get_messages() if isinstance(message, fg.GradientMessage))
    assert (reply.object_id, reply.loss_channel, reply.counter, reply.cost) == ("door", channel, 7, 50)


def test_torch_differentiates_through_a_rule():
    torch = pytest.importorskip("torch")
    mean, cov = torch.tensor(MEAN, requires_grad=True), torch.tensor(COV, requires_grad=True)
    fused = fg.torch.fuse(mean, cov, GROUP, "information", weights="det", smoothing=0)
    fg.torch.cost(fused.mean, fused.cov, "quadratic", TARGET).sum().backward()
    assert near(mean.grad.numpy(), GRAD_MEAN)
    assert near(cov.grad.numpy(), GRAD_COV)
    each = fg.torch.cost(
        mean=mean, cov=cov, cost="quadratic", target=TARGET, group=GROUP, through="information"
    )
    assert near(each.detach().numpy(), [1, 12.5])
