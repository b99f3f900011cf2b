"""What a training loop meets, in any PyTorch: coarse types, a diverged network, padding and distributions."""

import warnings

import pytest
from support import gaussians

import fusegrad as fg

torch = pytest.importorskip("torch")


def test_a_second_derivative_is_refused_by_name():
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.functional.hessian(
            lambda m: fg.torch.cost(m, torch.eye(2), "nll").sum(), torch.ones(1, 2)
        )


def test_boxes_that_were_turned_in_bfloat16_are_symmetric_enough():
    angle = torch.linspace(0.1, 3.0, 30)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], -1).reshape(-1, 2, 2)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        cov = turn @ torch.diag(torch.tensor([225.0, 49.0])) @ turn.mT
        cost = fg.torch.cost(torch.zeros(30, 2), cov, "wasserstein", ([0, 0], 100 * torch.eye(2)))
    assert cost.tolist() == pytest.approx([34] * 30, rel=0.03)
    with pytest.raises(ValueError, match="asymmetric"):
        fg.torch.cost(torch.zeros(2), torch.tensor([[1, 0.5], [0, 1]]).bfloat16(), "nll", on_bad="raise")


@pytest.mark.parametrize("grouped", [{}, {"group": [0, 1], "through": "information"}])
def test_on_bad(grouped):
    def step(on_bad):
        mean = torch.tensor([[torch.nan], [2.0]], requires_grad=True)
        cost = fg.torch.cost(mean, torch.eye(1), "quadratic", on_bad=on_bad, **grouped)
        return [*cost.tolist(), *torch.autograd.grad(cost.sum(), mean)[0].ravel().tolist()]

    with pytest.warns(fg.SetAsideWarning):
        assert step("zero") == [0, 2, 0, 2]
    with pytest.warns(fg.SetAsideWarning):
        assert step("nan") == pytest.approx([torch.nan, 2, torch.nan, 2], nan_ok=True)
    with pytest.raises(ValueError, match="1 of 2 estimates"):
        step("raise")
    with pytest.raises(ValueError, match="on_bad is"):
        step("skip")


@pytest.mark.parametrize(("bad", "count"), [(100, 3), (1, 1)])
def test_a_diverged_network_is_warned_of_each_time(bad, count):
    mean = torch.zeros(100, 1).index_fill(0, torch.arange(bad), torch.nan)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("default")
        for _ in range(3):
            fg.torch.cost(mean, torch.eye(1), "nll")
    assert len(seen) == count


def test_masked_padding_costs_nothing_even_under_raise():
    mean = torch.tensor([[torch.nan], [2.0]], requires_grad=True)
    cost = fg.torch.cost(mean, torch.eye(1), "quadratic", mask=torch.tensor([False, True]), on_bad="raise")
    cost.sum().backward()
    assert (cost.tolist(), mean.grad.tolist()) == ([0, 2], [[0], [2]])


def test_distributions_agree_with_pytorchs_own_divergence(rng):
    mean, cov = map(torch.tensor, gaussians(rng, 6, 3))
    root = torch.linalg.cholesky(cov).reshape(2, 3, 3, 3).requires_grad_()
    ours = torch.distributions.MultivariateNormal(mean.reshape(2, 3, 3), scale_tril=root.tril())
    theirs = torch.distributions.MultivariateNormal(mean[0], 2 * cov[0])
    costs = fg.torch.cost(ours, cost="kl", target=theirs), torch.distributions.kl_divergence(ours, theirs)
    torch.testing.assert_close(*costs)
    torch.testing.assert_close(*(torch.autograd.grad(own.sum(), root, retain_graph=True) for own in costs))


@pytest.mark.parametrize("form", ["scale_tril", "var", "information"])
def test_other_forms_have_the_right_gradients_through_a_fused_axis(rng, form):
    mean, cov = map(torch.tensor, gaussians(rng, 6, 2))

    def fused(free):
        spread = {"scale_tril": free, "var": free.diagonal(0, 1, 2), "information": free + free.mT}[form]
        return fg.torch.fuse(mean.reshape(2, 3, 2), dim=1, **{form: spread}).mean

    assert torch.autograd.gradcheck(fused, cov[:3].requires_grad_())


@pytest.mark.parametrize("form", ["scale_tril", "var", "information"])
@pytest.mark.parametrize(("on_bad", "want"), [("zero", 0), ("nan", torch.nan)])
def test_on_bad_holds_for_every_form(form, on_bad, want):
    spread = torch.tensor([torch.nan, 1]).reshape(2, *[1] * (1 if form == "var" else 2)).requires_grad_()
    with pytest.warns(fg.SetAsideWarning):
        fg.torch.cost(torch.zeros(2, 1), cost="nll", on_bad=on_bad, **{form: spread}).sum().backward()
    assert spread.grad[0].item() == pytest.approx(want, nan_ok=True)
    assert spread.grad[1].isfinite().all()
