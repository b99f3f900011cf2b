"""`transform`, `update`, `pairwise` and `wrt`, against NumPy's formulas and PyTorch's finite differences."""

import re

import numpy as np
import pytest
from support import gaussians

import fusegrad as fg


def kalman(mean, cov, z, r, h):
    spread = h @ cov @ h.swapaxes(-1, -2) + r
    gain = np.linalg.solve(spread, h @ cov).swapaxes(-1, -2)
    error = z[..., None] - h @ mean[..., None]
    squared = (error * np.linalg.solve(spread, error)).sum((-1, -2))
    cost = (squared + np.linalg.slogdet(2 * np.pi * spread)[1]) / 2
    return mean + (gain @ error)[..., 0], cov - gain @ h @ cov, cost


@pytest.mark.parametrize(("d", "k"), [(4, 2), (2, 5), (40, 3), (3, 40), (512, 1), (1, 512), (300, 512)])
@pytest.mark.parametrize("shared", [False, True])
def test_transform_and_update_match_their_formulas(rng, d, k, shared):
    (mean, cov), (z, r), h = gaussians(rng, 2, d), gaussians(rng, 2, k), rng.normal(size=(2, k, d)) / d**0.5
    if shared:
        r, h = r[0], h[0]
    moved = fg.transform(mean, cov, h, z, r)
    np.testing.assert_allclose(moved.mean, (h @ mean[..., None])[..., 0] + z, atol=1e-12)
    np.testing.assert_allclose(moved.cov, h @ cov @ h.swapaxes(-1, -2) + r, atol=1e-12)
    updated = fg.update(mean, cov, measured=(z, r), matrix=h)
    for got, want in zip((updated.mean, updated.cov, updated.cost), kalman(mean, cov, z, r, h), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-10)


def test_one_item_needs_no_leading_axis_and_results_can_be_reused():
    moved = fg.transform([1, 2], np.eye(2, dtype="f4"), noise=np.eye(2))
    assert (moved.mean.tolist(), moved.cov.tolist(), moved.cov.dtype) == ([1, 2], [[2, 0], [0, 2]], "f4")
    assert fg.transform([3, 4], np.eye(2, dtype="f4"), out=moved).mean is moved.mean
    assert moved.mean.tolist() == [3, 4]


def test_wrt_names_the_gradients_and_shared_ones_are_summed():
    mean, cov = [[1.0], [3.0]], np.ones((2, 1, 1))
    result = fg.gradients(
        mean, cov, expr="a * e[0]^2 + b", target=[0.5], params={"b": 1, "a": 2}, wrt=("target_mean", "params")
    )
    assert result.grad_mean is result.grad_cov is result.grad_target_cov is None
    assert result.grad_target_mean.tolist() == [-12]
    assert result.grad_params == {"a": 6.5, "b": 2}
    assert fg.update(mean, cov, ([0], [[1]]), wrt="measured_mean").grad_measured_mean == pytest.approx([-2])
    assert fg.transform(mean, cov, [[2]], grad_mean=[1]).grad_mean.tolist() == [[2], [2]]


def test_pairwise_gives_a_table_and_warns_of_bad_pairs(rng):
    (mean, cov), (t, big_t) = gaussians(rng, 4, 2), gaussians(rng, 3, 2)
    big_t[2] = -1
    with pytest.warns(fg.SetAsideWarning, match="4 of 12 pairs set aside"):
        table = fg.pairwise((mean, cov), (t, big_t), "kl")
    assert table.shape == table.status.shape == (4, 3)
    np.testing.assert_array_equal(
        np.asarray(table)[:, 1], fg.gradients(mean, cov, "kl", (t[1], big_t[1])).cost
    )
    np.testing.assert_allclose(fg.pairwise((mean, cov), t, "linear").cost, mean @ t.T)


def test_any_operation_runs_by_name_on_arrays_and_variables():
    assert {"transform", "update", "pairwise", "invert"} <= set(fg.operations())
    assert fg.apply("invert", {"mean": [[6]], "cov": [[[2]]]})["new_mean"].tolist() == [[3]]
    runtime = fg.Runtime()
    for name, values in ("mean", [[1.0]]), ("cov", [[[2.0]]]), ("f", [[3.0]]):
        runtime.set_var(name, values)
    runtime.apply("transform", bindings={"matrix": "f", "new_cov": "cov"})
    assert runtime.get_var("cov").tolist() == [[[18]]]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"matrix": np.ones((2, 3))}, "matrix has shape (2, 3), but mean has shape (5, 2)"),
        ({"noise": np.ones((4, 2, 2))}, "it must be (2, 2) or (5, 2, 2)"),
        ({"matrix": np.ones((513, 2))}, "from 1 to 512"),
        ({"wrt": ["speed"]}, "no gradient with respect to 'speed'"),
        ({"wrt": ["mean"]}, "those of a loss at its outputs"),
        ({"gate": 0.9}, "transform takes no axes, angles, gate"),
    ],
)
def test_misuse_names_the_array(rng, keywords, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        fg.transform(*gaussians(rng, 5, 2), **keywords)


def gradcheck(function, *arrays):
    torch = pytest.importorskip("torch")
    return torch.autograd.gradcheck(function, [torch.tensor(array, requires_grad=True) for array in arrays])


@pytest.mark.parametrize("rows", [slice(None), 0])
def test_tensors_get_gradients_at_every_input(rng, rows):
    estimates, (z, r), h = gaussians(rng, 3, 3), gaussians(rng, 3, 2), rng.normal(size=(3, 2, 3))

    def transform(*inputs):
        moved = fg.torch.transform(*inputs)
        return moved.mean, moved.cov

    def update(mean, cov, z, r, h):
        updated = fg.torch.update(mean, cov, (z, r), h)
        return updated.mean, updated.cov, updated.cost

    def pairwise(m, s, t, big_t, nu):
        return fg.torch.pairwise((m, s), (t, big_t), "student-t", params={"nu": nu}, axes=[2, 0])

    assert gradcheck(transform, *estimates, h[rows], z[rows], r[rows])
    assert gradcheck(update, *estimates, z[rows], r[rows], h[rows])
    assert gradcheck(pairwise, *estimates, z, r[rows], np.array(3.0))


@pytest.mark.parametrize("keywords", [{}, {"group": [0, 1, 2, 0, 1, 2], "through": "mixture"}])
@pytest.mark.parametrize("rows", [slice(None), 0])
def test_a_cost_of_tensors_reaches_its_target_and_parameters(rng, keywords, rows):
    def cost(m, s, t, big_t, a):
        return fg.torch.cost(
            m, s, target=(t, big_t), expr="a * kl + b * huber", params={"a": a, "b": 2}, **keywords
        )

    target = gaussians(rng, 3 if keywords else 6, 2)
    assert gradcheck(cost, *gaussians(rng, 6, 2), target[0][rows], target[1][rows], np.array(0.5))


def test_a_bad_tensor_gets_no_gradient_and_spoils_no_sum(rng):
    torch = pytest.importorskip("torch")
    mean, cov, h = (torch.tensor(a, requires_grad=True) for a in (*gaussians(rng, 3, 2), np.ones((1, 2))))
    with torch.no_grad():
        cov[2] = np.nan
    with pytest.warns(fg.SetAsideWarning):
        spoilt = fg.torch.update(mean, cov, ([0], [[1]]), h, on_bad="zero").cost.sum()
    clean = fg.torch.update(mean[:2], cov[:2], ([0], [[1]]), h).cost.sum()
    for got, want in zip(
        *(torch.autograd.grad(total, (mean, cov, h)) for total in (spoilt, clean)), strict=True
    ):
        assert torch.equal(got, want)
