import contextlib

import numpy as np
import pytest
from support import gaussians

import fusegrad as fg

torch = pytest.importorskip("torch")
GROUP = [1, 0, 1, 0, 0, 1, 0, 1]


def leaves(rng, n, d=2, dtype=torch.float64):
    return tuple(torch.tensor(array, dtype=dtype, requires_grad=True) for array in gaussians(rng, n, d))


@pytest.mark.parametrize(
    "settings",
    [{"rule": rule} for rule in fg.rules()]
    + [
        {"rule": "intersection", **more}
        for more in ({"weights": "trace"}, {"weights": "equal"}, {"smoothing": 0.1})
    ]
    + [{"rule": "information", "axes": [1], "angles": [0]}],
    ids=str,
)
def test_every_rule_passes_gradcheck(rng, settings):
    def fuse(mean, cov):
        fused = fg.torch.fuse(mean, cov, torch.tensor(GROUP), **settings)
        return fused.mean, fused.cov

    assert torch.autograd.gradcheck(fuse, leaves(rng, 8))


@pytest.mark.parametrize("cost", [*fg.costs(), fg.compile("softplus(m[0] * S[0,1]) + kl")], ids=str)
@pytest.mark.parametrize("through", [None, "intersection"])
def test_every_cost_passes_gradcheck(rng, cost, through):
    if cost == "disagreement":
        keywords = {"group": GROUP, "axes": [1] if through else None}
    else:
        keywords = {"group": GROUP, "through": through} if through else {}
    count = 2 if keywords else 8
    target, inputs = tuple(map(torch.tensor, gaussians(rng, count, 2))), leaves(rng, 8)
    if cost == "disagreement":
        target = None
    assert fg.torch.cost(*inputs, cost, target, **keywords).shape == (count,)
    assert torch.autograd.gradcheck(lambda *x: fg.torch.cost(*x, cost, target, **keywords), inputs)


@pytest.mark.parametrize(
    "loss",
    [
        lambda m, s, group: fg.torch.cost(m, s, "nll", on_bad="zero"),
        lambda m, s, group: fg.torch.cost(m, s, "nll", group=group, through="information", on_bad="zero"),
        lambda m, s, group: fg.torch.cost(m, s, "disagreement", group=group, on_bad="zero"),
        lambda m, s, group: fg.torch.cost(
            *list(vars(fg.torch.fuse(m, s, group, "mixture", on_bad="zero")).values())[:2],
            "kl",
            on_bad="zero",
        ),
    ],
)
def test_bad_matrices_count_nothing_and_get_no_gradient(rng, loss):
    mean, cov = leaves(rng, 6)
    with torch.no_grad():
        cov[4], cov[5] = np.nan, -1
    with pytest.warns(fg.SetAsideWarning):
        spoilt = loss(mean, cov, [0, 1, 0, 1, 1, 2]).sum()
    clean = loss(mean[:4], cov[:4], [0, 1, 0, 1]).sum()
    assert spoilt == clean
    for got, want in zip(
        *(torch.autograd.grad(total, (mean, cov)) for total in (spoilt, clean)), strict=True
    ):
        assert torch.equal(got, want)


def test_float32_stays_float32_and_tensors_also_suit_the_plain_calls(rng):
    mean, cov = leaves(rng, 8, dtype=torch.float32)
    fused = fg.torch.fuse(mean, cov, GROUP, "average")
    fused.mean.sum().backward()
    assert fused.mean.dtype == fused.cov.dtype == mean.grad.dtype == torch.float32
    assert (mean.grad == 0.25).all()
    np.testing.assert_array_equal(fg.fuse(mean, cov, torch.tensor(GROUP), "average").cov, fused.cov.detach())


def test_what_would_give_a_wrong_gradient_is_refused(rng):
    mean, cov = leaves(rng, 8)
    doubled = 2 * cov
    fused = fg.torch.fuse(mean, doubled, GROUP, "information")
    doubled += 1
    with pytest.raises(RuntimeError, match="inplace"):
        fused.cov.sum().backward()


def test_groups_may_be_overwritten_before_the_backward_pass():
    mean, group = torch.tensor([[1.0], [2.0]], requires_grad=True), np.array([0, 1], np.int32)
    fused = fg.torch.fuse(mean, torch.ones(2, 1, 1), group)
    group[:] = 1, 0
    fused.mean[0].sum().backward()
    assert mean.grad.tolist() == [[1], [0]]


def test_a_network_that_has_diverged_gets_no_low_loss():
    with pytest.warns(fg.SetAsideWarning):
        assert fg.torch.cost(torch.full((20, 2), torch.nan), torch.eye(2), "nll").mean().isnan()


@pytest.mark.parametrize(
    "moved",
    [
        lambda mean, far: fg.torch.to_common(mean, torch.eye(2), ["x", "y"], pose=far),
        lambda mean, far: fg.torch.to_common(mean, torch.eye(2), ["x", "y"], mount=far),
        lambda mean, far: fg.torch.transform(mean, torch.eye(2), offset=far[:2]),
    ],
)
def test_float32_keeps_its_millimetres_through_a_float64_position(moved):
    mean, far = torch.tensor([[0.1, 0.1]]), torch.tensor([5400000.123, 0, 0], dtype=torch.float64)
    assert moved(mean, far).mean[0, 0].item() == pytest.approx(5400000.223, abs=1e-6)
    assert moved(mean, far.float()).mean.dtype == torch.float32


@pytest.mark.parametrize("real", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("kind", ["own targets", "one target", "groups", "groups with a gap", "a bad row"])
def test_a_small_cost_takes_the_short_way_to_the_same_bits(rng, real, kind):
    mean, cov = leaves(rng, 8, dtype=real)
    target = tuple(own.detach() for own in leaves(rng, 8, dtype=real))
    options = {"cost": "kl", "target": (target[0][0], target[1][0]) if kind == "one target" else target}
    if kind.startswith("groups"):
        group = torch.tensor(GROUP) * (2 if "gap" in kind else 1)
        options = {"cost": "nll", "group": group, "through": "information"}
    if kind == "a bad row":
        cov.data[3] *= -1

    def step(**more):
        cost = fg.torch.cost(mean, cov, **options, **more)
        factors = torch.arange(1, len(cost) + 1, dtype=real)
        return cost.grad_fn.name(), cost, *torch.autograd.grad(cost, (mean, cov), factors)

    with pytest.warns(match="1 of 8") if kind == "a bad row" else contextlib.nullcontext():
        (way, *short), (general_way, *general) = step(), step(on_bad="nan")
    assert (way == general_way) == (kind == "a bad row")
    torch.testing.assert_close(short, general, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("index", [torch.int16, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("stride", [1, 2])
def test_float32_gradients_of_groups_are_those_of_float64(rng, index, stride):
    group = torch.tensor(GROUP, dtype=index).repeat_interleave(stride)[::stride]
    doubles = leaves(rng, 8)

    def gradients(estimates):
        cost = fg.torch.cost(*estimates, "nll", group=group, through="information", on_bad="raise")
        return torch.autograd.grad(cost[0] + 3 * cost[1], estimates)

    singles = gradients([own.detach().float().requires_grad_() for own in doubles])
    torch.testing.assert_close(singles, [own.float() for own in gradients(doubles)], rtol=1e-4, atol=1e-5)
