import re
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from support import ROOT, assert_same, gaussians

import fusegrad as fg

EYE = np.eye(2)


def test_information_fusion_is_the_textbook_formula(rng):
    mean, cov = gaussians(rng, 30, 3)
    group = rng.permutation(30) % 4
    fused = fg.fuse(mean, cov, group, rule="information")
    for g in range(4):
        information = np.linalg.inv(cov[group == g])
        want = np.linalg.inv(information.sum(0))
        np.testing.assert_allclose(fused.cov[g], want, atol=1e-14)
        np.testing.assert_allclose(
            fused.mean[g], want @ np.einsum("nij,nj->i", information, mean[group == g])
        )
    assert fused.count.tolist() == [8, 8, 7, 7]
    assert fused.weight is None


def test_off_diagonal_gradients_are_not_doubled():
    result = fg.gradients([[1, 2]], [EYE], expr="k * dot(e, solve(S, e))", params={"k": 0.5})
    assert result.cost.tolist() == [2.5]
    assert result.grad_mean.tolist() == [[1, 2]]
    assert result.grad_cov.tolist() == [[[-0.5, -1], [-1, -2]]]


def test_targets_are_one_for_all_or_one_each(rng):
    (mean, cov), (t, big_t) = gaussians(rng, 2, 2), gaussians(rng, 2, 2)
    each = fg.gradients(mean, cov, cost="kl", target=(t, big_t))
    for row in range(2):
        assert fg.gradients(mean, cov, cost="kl", target=(t[row], big_t[row])).cost[row] == each.cost[row]
    assert_same(fg.gradients(mean, cov, "kl", t), fg.gradients(mean, cov, "kl", (t, None)))


@pytest.mark.parametrize("rule", ["average", "mixture", "information", "intersection"])
def test_going_through_a_rule_is_pulling_back_the_cost_of_the_fused(rng, rule):
    (mean, cov), target, group = gaussians(rng, 12, 3), gaussians(rng, 3, 3), np.arange(12) % 3
    fused = fg.fuse(mean, cov, group, rule)
    outer = fg.gradients(fused.mean, fused.cov, "nll", target)
    pulled_back = fg.pull_back(mean, cov, group, rule, outer.grad_mean, outer.grad_cov)
    through = fg.gradients(mean, cov, "nll", target, group=group, through=rule)
    np.testing.assert_allclose(through.cost, outer.cost[group], rtol=1e-13)
    np.testing.assert_allclose(through.grad_cov, pulled_back.grad_cov, atol=1e-13)


def test_every_flag_is_a_keyword():
    mean, cov = [[9, 3.1], [9, -3.1], [9, 3.1], [9, 0]], [np.zeros((2, 2))] * 4
    flags = {
        "axes": [1],
        "angles": [0],
        "gate": 0.99,
        "min_variance": 0.03,
        "backend": "reference",
        "threads": 1,
    }
    fused = fg.fuse(mean, cov, [0] * 4, "intersection", weights="equal", **flags)
    assert fused.member_status.tolist() == [0, 0, 0, fg.Status.GATED]
    assert fused.mean[0, 0] == pytest.approx((3.1 + 2 * np.pi) / 3)
    assert fused.cov[0, 0, 0] == pytest.approx(0.03)
    assert fused.weight == pytest.approx([1 / 3] * 3 + [0])


def test_newest_takes_all_64_bits_and_the_first_of_a_tie():
    assert fg.newest([1, 0, 1, 0], [0, 0, 0, 0], [2**64 - 2, 5, 2**64 - 1, 5]).tolist() == [2, 1]
    assert fg.newest([0, 0], [0, 0], [9, 1], epoch=[0, 1]).tolist() == [1]
    assert fg.newest([], [], []).tolist() == []


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def read_only(array):
    return np.broadcast_to(array, array.shape)


def misaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: array.astype(array.dtype.newbyteorder()),
        misaligned,
        read_only,
        OnlyDlpack,
    ],
)
def test_any_layout_gives_the_same_bits(rng, disguise):
    arrays = *gaussians(rng, 9, 3), np.arange(9) % 2
    assert_same(fg.fuse(*map(disguise, arrays), "mixture"), fg.fuse(*arrays, "mixture"))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4", "i8", "u8", "q", "Q"])
def test_groups_may_be_any_integers(dtype):
    assert fg.fuse([[1], [3], [5]], [[[1]]] * 3, np.array([1, 0, 1], dtype), "average").count.tolist() == [
        1,
        2,
    ]


def test_the_covariances_set_the_precision_unless_it_is_given(rng):
    mean, cov = (array.astype(np.float32) for array in gaussians(rng, 5, 3))
    single, double = fg.gradients(mean, cov, "kl"), fg.gradients(mean, cov, "kl", precision="f64")
    assert (single.grad_cov.dtype, double.grad_cov.dtype) == (np.float32, np.float64)
    np.testing.assert_allclose(single.cost, double.cost, rtol=1e-5)


@pytest.mark.parametrize("disguise", [np.asarray, read_only, OnlyDlpack])
def test_contiguous_arrays_and_out_are_not_copied(rng, disguise):
    mean, cov = gaussians(rng, 20_000, 3)
    out = fg.gradients(mean * 2, cov, "kl")
    tracemalloc.start()
    again = fg.gradients(disguise(mean), disguise(cov), "kl", out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000
    assert again is out
    assert_same(out, fg.gradients(mean, cov, "kl"))


def test_other_threads_run_during_a_call(rng):
    mean, cov = gaussians(rng, 2000, 6)
    ran = []
    gate = threading.Lock()
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    out = fg.gradients(mean, cov, "kl")
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So that only a call that releases the GIL lets it run
    try:
        other.start()
        gate.release()
        assert any(fg.gradients(mean, cov, "kl", out=out) and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(usual)
        other.join()


def test_items_set_aside_have_a_status_nan_results_and_one_warning():
    cov = [EYE, -EYE, [[1, 2], [2, 1]], -EYE]
    with pytest.warns(fg.SetAsideWarning) as caught:
        result = fg.gradients(np.ones((4, 2)), cov, "nll")
    assert [str(warning.message) for warning in caught] == [
        "3 of 4 estimates set aside: 2 negative-variance (first at index 1), "
        "1 not-positive-definite (first at index 2)"
    ]
    assert caught[0].filename == __file__
    assert [str(fg.Status(status)) for status in result.status[:2]] == ["ok", "negative-variance"]
    assert np.isnan(result.grad_cov).all(axis=(1, 2)).tolist() == [False, True, True, True]


def test_an_empty_group_is_too_few_and_an_empty_batch_is_fine():
    with pytest.warns(fg.SetAsideWarning, match="1 of 3 groups set aside: 1 too-few"):
        assert fg.fuse([[1], [2]], [[[1]]] * 2, [2, 0], "average").count.tolist() == [1, 0, 1]
    assert fg.fuse(np.empty((0, 2)), np.empty((0, 2, 2)), [], "intersection").cov.shape == (0, 2, 2)


def test_the_statuses_are_those_of_the_engine():
    header = (ROOT / "include/fusegrad/status.hpp").read_text()
    assert re.findall(r"^  (\w+),", header, re.M) == [status.name.lower() for status in fg.Status]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"cov": np.ones((3, 3, 3))},
            "cov has shape (3, 3, 3), but mean has shape (3, 2), so it must be (2, 2) or (3, 2, 2)",
        ),
        ({"mean": np.ones(6)}, "mean has shape (6,) and cov (3, 2, 2)"),
        ({"mean": [[1, 2], [3]]}, "mean is not an array"),
        ({"mean": [["a", "b"]] * 3}, "mean must hold real numbers"),
        ({"mean": np.ones((3, 2), complex)}, "mean must hold real numbers"),
        ({"target": (np.ones((2, 3)), None)}, "target_mean has shape (2, 3), but mean has shape (3, 2)"),
        (
            {"target": (np.ones((3, 2)), None), "group": [0, 0, 1], "through": "average"},
            "must be (2,) or (2, 2)",
        ),
        ({"group": [0, 0], "through": "average"}, "group has shape (2,), but mean has shape (3, 2)"),
        ({"group": [0, 0, -1], "through": "average"}, "group holds -1"),
        ({"group": [0, 0, 2**32], "through": "average"}, "group holds 4294967296"),
        ({"group": [0, 0, 0.5], "through": "average"}, "group must hold integers"),
        ({"group": [0, 0, 0]}, "no rule to go through"),
        ({"through": "average"}, "needs group"),
        ({"cost": "disagreement"}, "needs group"),
        ({"smoothing": 0.1}, "no rule was given"),
        ({"expr": "kl"}, "one of cost and expr"),
        ({"cost": "klx"}, "klx"),
        ({"params": {"nu": 1}}, "no parameter 'nu'"),
        ({"axes": [2]}, "dim = 2 lack"),
        ({"backend": "tpu"}, "no back end named 'tpu'"),
        ({"precision": "f16"}, "choose f64 or f32"),
    ],
)
def test_misuse_is_a_value_error_that_names_the_cause(changes, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        fg.gradients(**{"mean": np.ones((3, 2)), "cov": [EYE] * 3, "cost": "kl"} | changes)


def test_a_negative_counter_is_refused():
    with pytest.raises(ValueError, match="counter must hold integers from 0"):
        fg.newest([0], [0], [-1])


def test_out_must_fit_and_must_not_be_an_input(rng):
    mean, cov = gaussians(rng, 3, 2)
    out = fg.gradients(mean, cov, "trace")
    with pytest.raises(ValueError, match=r"out.cost is \(\(3,\), 'float64'\), but this call gives \(\(2,\)"):
        fg.gradients(mean[:2], cov[:2], "kl", out=out)
    with pytest.raises(ValueError, match=r"out\.grad_cov shares its memory"):
        fg.gradients(mean, out.grad_cov, "kl", out=out)
    out.grad_mean.flags.writeable = False
    with pytest.raises(ValueError, match=r"out\.grad_mean .* read-only"):
        fg.gradients(mean, cov, "kl", out=out)


def test_a_masked_entry_sets_its_item_aside():
    with pytest.warns(fg.SetAsideWarning):
        fused = fg.fuse(np.ma.masked_equal([[1], [-9999]], -9999), np.ones((2, 1, 1)), [0, 0])
    assert (fused.mean.tolist(), fused.count.tolist()) == ([[1]], [1])


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"angles": [False, True]}, "angles is a list of names or axis numbers"),
        ({"axes": 1}, "axes is a list of names or axis numbers"),
        ({"rule": "intersection", "weights": [0.3, 0.7]}, "weights must be 'det'"),
    ],
)
def test_a_keyword_of_another_kind_is_named(keywords, words):
    with pytest.raises(ValueError, match=words):
        fg.fuse([[0, 0]], [EYE], [0], **keywords)
