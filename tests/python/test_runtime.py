import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ROOT, gaussians, python

import fusegrad as fg


def test_variables_chain_one_run_into_the_next(rng):
    (mean, cov), group = gaussians(rng, 6, 2), [0, 1] * 3
    runtime = fg.Runtime()
    for name, values in {"mean": mean, "cov": cov.astype(np.float32), "group": group}.items():
        runtime.set_var(name, values)
    runtime.run(rule="information")
    runtime.run("nll", bindings={"mean": "fused_mean", "cov": "fused_cov"})
    fused = fg.fuse(mean, cov, group, "information", precision="f32")
    np.testing.assert_array_equal(
        runtime.get_var("grad_cov"), fg.gradients(fused.mean, fused.cov, "nll").grad_cov
    )
    assert runtime.get_var_meta("grad_cov") == ((2, 2, 2), np.float32, "host")
    assert runtime.get_var("count").tolist() == [3, 3]
    assert runtime.get_var("status").tolist() == [0, 0]
    runtime.del_var("cost")
    with pytest.raises(ValueError, match="no variable named 'cost'"):
        runtime.get_var("cost")


def test_wrappers_scale_clip_and_time_a_compiled_cost():
    plain, timer = fg.compile("k * m[0]", {"k": 1}).with_params({"k": 2}), fg.CostTimer()
    wrapped = plain.scaled(3).clipped(5).timed(timer)
    result = fg.gradients([[7]], [[[1]]], wrapped)
    assert (result.cost[0], result.grad_mean[0, 0]) == pytest.approx((42, 5))
    assert (timer.calls, timer.estimates) == (1, 1)
    assert wrapped.unwrap_all() == plain != wrapped.unwrap()


def test_a_mistake_in_an_expression_is_pointed_at():
    with pytest.raises(fg.CompileError, match=r"\^"):
        fg.compile("trace(S) + nonsense")


def test_route_scopes_nest_and_hold_on_one_thread():
    context = fg.Context("cpu")
    context.add_alias("checked", cost="reference", threads=1)
    with context.route("checked"), context.route(fuse="debug"), ThreadPoolExecutor() as pool:
        assert context.routes == ("cpu", "reference", "reference", 1)
        assert pool.submit(lambda: context.routes).result() == ("cpu", "cpu", "cpu", 0)
    assert context.routes == ("cpu", "cpu", "cpu", 0)


def test_a_scope_and_a_keyword_reach_the_back_end(monkeypatch):
    monkeypatch.setenv("FUSEGRAD_CUDA_PLUGIN", "no-such-plug-in.so")
    context = fg.Context()
    with context.route("cuda"):
        assert fg.gradients([[1]], [[[2]]], "trace", backend="cpu", context=context).cost == 2
        with pytest.raises(RuntimeError, match="no-such-plug-in"):
            fg.gradients([[1]], [[[2]]], "trace", context=context)
    assert not fg.backends()["cuda"][0]


def test_the_default_context_is_set_once_and_nothing_optional_is_imported():
    source = """
import sys, fusegrad as fg
fg.init("reference")
try:
    fg.init()
except RuntimeError:
    print(fg.default_context().routes.cost, {"torch", "scipy", "matplotlib", "dask"} & set(sys.modules))
sys.modules["matplotlib"] = None
try:
    fg.plot
except ImportError as error:
    print(error)
"""
    assert python(source).splitlines() == [
        "reference set()",
        "this part of fusegrad needs matplotlib: pip install 'fusegrad[plot]'",
    ]


def test_parties_add_shares_and_only_the_sum_comes_back():
    ours, theirs = fg.make_shares([[1.5, -2]], 3), fg.make_shares([[0.25, 1e20]], 3)
    sums = [pickle.loads(pickle.dumps(one + other)) for one, other in zip(ours, theirs, strict=True)]
    assert fg.reconstruct(reversed(sums)).tolist() == [[1.75, 1e20]]
    assert ours[0].values != fg.make_shares([[1.5, -2]], 3)[0].values
    for wrong in (sums[:2], [ours[0], *sums[1:]], [dataclasses.replace(sums[0], values=b"x"), *sums[1:]]):
        with pytest.raises(ValueError, match=r"share|part"):
            fg.reconstruct(wrong)


def test_read_messages_keeps_the_newest_and_accounts_for_the_rest(tmp_path):
    (tmp_path / "a.csv").write_text(
        "sender,object,counter,mean_0,cov_0_0\nr1,door,1,5,1\nr2,door,1,x,1\nr1,door,2,6,2\nr3,tür,1,7,3\n"
    )
    (tmp_path / "b.jsonl").write_text(
        '{"type":"info","sender":"r4","object":"door","counter":1,"mean":[1,2],"cov":[[1,0],[0,1]]}\n'
    )
    paths = sorted(tmp_path.iterdir())
    with pytest.warns(fg.SetAsideWarning, match=r"2 of the rows set aside.*a\.csv:3"):
        messages = fg.read_messages(paths)
    assert (messages.mean.tolist(), messages.cov.tolist()) == ([[6], [7]], [[[2]], [[3]]])
    assert (messages.sender_ids, messages.object_ids) == (["r1", "r3"], ["door", "tür"])
    assert (messages.sender.tolist(), messages.counter.tolist()) == ([0, 1], [2, 1])
    assert [(row.sender, str(row.reason)) for row in messages.rejects] == [
        ("r2", "malformed"),
        ("r4", "dimension-mismatch"),
    ]
    with pytest.warns(fg.SetAsideWarning):
        assert fg.read_messages(paths, dim=2).sender_ids == ["r4"]
    assert len(fg.read_messages(ROOT / "examples/messages.csv", keep="all").mean) == 4
    with pytest.raises(fg.InputError, match=r"absent\.csv"):
        fg.read_messages(tmp_path / "absent.csv")


def test_a_matrix_of_integers_is_a_variable_of_reals():
    runtime = fg.Runtime()
    runtime.set_var("mean", [[-1, 2]])
    runtime.set_var("cov", [[[1, 0], [0, 1]]])
    runtime.run("quadratic")
    assert runtime.get_var("cost").tolist() == [2.5]


def test_a_cost_says_whether_it_is_wrapped():
    assert [cost.is_wrapped() for cost in (fg.Cost("kl"), fg.Cost("kl").scaled(2))] == [False, True]


def test_shares_add_up_with_sum():
    parties = zip(fg.make_shares([1.5], 2), fg.make_shares([2], 2), strict=True)
    assert fg.reconstruct(map(sum, parties)).tolist() == [3.5]
