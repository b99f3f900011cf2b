"""Leading axes, other forms of a Gaussian, masks, names and data frames, against plain rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from support import ROOT, assert_same, gaussians

import fusegrad as fg

close = np.testing.assert_allclose


def test_leading_axes_broadcast_and_a_shared_input_gets_the_sum(rng):
    mean, cov = gaussians(rng, 12, 2)
    rows = fg.gradients(mean, np.tile(cov[:3], (4, 1, 1)), "nll", ([1, 2], None))
    result = fg.gradients(mean.reshape(4, 3, 2), cov[:3], "nll", ([1, 2], None))
    close(result.cost, rows.cost.reshape(4, 3))
    close(result.grad_mean, rows.grad_mean.reshape(4, 3, 2))
    close(result.grad_cov, rows.grad_cov.reshape(4, 3, 2, 2).sum(0))
    assert fg.gradients(mean[0], cov[0], "nll", ([1, 2], None)).cost == rows.cost[0]
    assert fg.gradients(mean, cov[0], "nll").grad_cov.shape == (2, 2)


@pytest.mark.parametrize("dim", [0, 1, -2, -3])
def test_fuse_over_an_axis(rng, dim):
    mean, cov = gaussians(rng, 12, 2)
    group = np.arange(12) % 3 if dim in (0, -3) else np.arange(12) // 3
    rows, result = fg.fuse(mean, cov, group), fg.fuse(mean.reshape(4, 3, 2), cov.reshape(4, 3, 2, 2), dim=dim)
    close(result.mean, rows.mean)
    close(result.cov, rows.cov)
    assert result.member_status.shape == (4, 3)


def test_each_row_of_a_batch_is_a_track(rng):
    (mean, cov), motion = gaussians(rng, 10, 2), {"motion": "random-walk", "process_noise": 0.3}
    rows = fg.track(mean, cov, np.arange(10) % 5, np.arange(10) // 5, **motion)
    result = fg.track(mean.reshape(2, 5, 2), cov.reshape(2, 5, 2, 2), np.arange(5), **motion)
    close(result.mean, rows.mean.reshape(2, 5, 2))


FORMS = {
    "scale_tril": (np.linalg.cholesky, lambda root: root @ root.swapaxes(1, 2)),
    "var": (lambda cov: cov.diagonal(0, 1, 2), lambda var: var[:, None] * np.eye(3)),
    "information": (np.linalg.inv, np.linalg.inv),
}


@pytest.mark.parametrize("form", FORMS)
def test_another_form_gives_the_same_cost_and_its_own_gradient(rng, form):
    (mean, cov), (to_form, to_cov) = gaussians(rng, 4, 3), FORMS[form]
    spread, step = to_form(cov), 1e-6 * to_form(gaussians(rng, 4, 3)[1])
    result = fg.gradients(mean, cost="nll", **{form: spread})
    costs = [fg.gradients(mean, to_cov(spread + k * step), "nll").cost for k in (-1, 0, 1)]
    close(result.cost, costs[1])
    close(
        (getattr(result, f"grad_{form}") * step).reshape(4, -1).sum(1), (costs[2] - costs[0]) / 2, rtol=1e-6
    )


def test_an_axis_with_no_information_is_unmeasured():
    fused = fg.fuse([[1, 99], [3, 5]], information=[np.diag([1, 0]), np.eye(2)], group=[0, 0])
    close(fused.mean, [[2, 5]])


def test_a_distribution_stands_for_mean_and_cov(rng):
    mean, cov = gaussians(rng, 2, 2)
    ours, theirs = map(scipy.stats.multivariate_normal, mean, cov)
    want = fg.gradients(mean[:1], cov[:1], "kl", (mean[1], cov[1])).cost
    close(fg.gradients(ours, cost="kl", target=theirs).cost, want[0])


def test_masked_padding_is_left_out_with_no_warning(rng):
    (mean, cov), mask = gaussians(rng, 6, 2), np.array([1, 0, 1, 1, 1, 0], bool)
    mean[~mask], group = np.nan, np.arange(6) // 3
    fused = fg.fuse(mean, cov, group, mask=mask)
    close(fused.mean, fg.fuse(mean[mask], cov[mask], group[mask]).mean)
    assert (fused.member_status == fg.Status.MASKED).tolist() == (~mask).tolist()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"cov": np.ones((2, 2, 2)), "dim": 0}, "do not broadcast"),
        ({"cov": np.eye(2), "var": [1, 1], "dim": 0}, "give one of cov, scale_tril"),
        ({"var": [1, 1], "dim": 2}, "dim is 2"),
        ({"var": [1, 1], "dim": 0, "group": [0, 0, 0]}, "group or dim"),
        ({"var": [1, 1], "group": ["a", None, "a"]}, "empty cell, at index 1"),
    ],
)
def test_misuse_names_the_cause(keywords, words):
    with pytest.raises(ValueError, match=words):
        fg.fuse(np.ones((4, 3, 2))[0 if "group" in keywords else slice(None)], **keywords)


def test_senders_and_groups_go_by_their_names(rng):
    sender, group = np.tile(["north", "south", "west"], 50), [f"o{k // 3}" for k in range(150)]
    mean, cov = gaussians(rng, 150, 2)
    assert fg.fuse(mean, cov, group).group_ids == group[::3]
    report = fg.consistency(mean, cov, sender, group)
    assert "south" in str(report)
    assert report.to_frame()["sender"].tolist() == ["north", "south", "west"]
    found = fg.calibrate(mean, cov, sender, group, learn="bias", anchor="south")
    assert found.to_frame().set_index("sender").loc["south", "bias_0"] == 0


def test_a_data_frame_goes_in_and_one_comes_out():
    frame, messages = (
        pd.read_csv(ROOT / "examples/messages.csv"),
        fg.read_messages(ROOT / "examples/messages.csv"),
    )
    table = fg.fuse(frame)
    assert table["object"].tolist() == messages.object_ids
    close(table[["mean_0", "mean_1"]], fg.fuse(messages.mean, messages.cov, messages.object).mean)
    close(fg.gradients(frame, cost="nll")["cost"], fg.gradients(messages.mean, messages.cov, "nll").cost)


def test_costs_pickle(rng):
    arrays = gaussians(rng, 5, 2)
    for cost in fg.compile("kl + w*m[0]", {"w": 3}).scaled(2).clipped(4), fg.compile("trace"):
        assert_same(fg.gradients(*arrays, pickle.loads(pickle.dumps(cost))), fg.gradients(*arrays, cost))


def test_integers_in_a_categorical_column_keep_their_values():
    fused = fg.fuse([[7], [8], [9]], np.ones((3, 1, 1)), pd.Series([2, 0, 1], dtype="category"))
    assert fused.mean.ravel().tolist() == [8, 9, 7]
    with pytest.raises(ValueError, match="must hold"):
        fg.fuse([[7], [8]], np.ones((2, 1, 1)), np.array([1, 0], object))


def test_axes_are_refused_with_the_gradient_at_another_form():
    with pytest.raises(ValueError, match="axes does not go"):
        fg.gradients([[1, 2]], scale_tril=np.eye(2), cost="nll", axes=[1, 0])
