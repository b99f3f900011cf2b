"""The registered operator under the compiler and `torch.func`, against eager calls."""

import io
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, gaussians

import fusegrad as fg

torch = pytest.importorskip("torch")
if not hasattr(torch.library, "register_vmap"):
    pytest.skip("needs PyTorch 2.5", allow_module_level=True)

GROUP = torch.tensor([0, 1, 2, 0, 1, 2])
CLIPPED = fg.compile("kl + w*trace", {"w": 0.5}).clipped(50)
ft = fg.torch

#: Each is a number, from means [6, 2], covariances [6, 2, 2] and a positive number.
LOSSES = {
    "kl": lambda m, s, w: ft.cost(m, s, "kl", (w * m.flip(0), s.flip(0))).sum(),
    "one target": lambda m, s, w: ft.cost(m, s, "wasserstein", (m[0] + w, 2 * s[0])).square().sum(),
    "a cost object": lambda m, s, w: ft.cost(m, s, CLIPPED, params={"w": w}).sum(),
    "expression": lambda m, s, w: ft.cost(m, s, expr="w*m[0]*S[1,1] + k", params={"w": w, "k": 2}).sum(),
    "through": lambda m, s, w: ft.cost(m, s * w, "nll", group=GROUP, groups=3, through="mixture").sum(),
    "fuse": lambda m, s, w: ft.fuse(m, s * w, GROUP, "intersection", smoothing=0.1, groups=3).mean.sum(),
    "dim": lambda m, s, w: ft.fuse(m.reshape(2, 3, 2), var=s[0].diagonal() * w, dim=0).cov.sum(),
    "mask": lambda m, s, w: ft.cost(m * w, scale_tril=s, cost="nll", mask=GROUP > 0).sum(),
    "transform": lambda m, s, w: ft.transform(m, s, w * s[0], m[1]).cov.sum(),
    "update": lambda m, s, w: ft.update(m, information=s, measured=(m.flip(0), w * s)).cost.sum(),
    "pairwise": lambda m, s, w: ft.pairwise((m, s), (w * m[:2], s[:2]), "kl").sum(),
    "predict": lambda m, s, w: ft.apply(
        "predict",
        {"mean": m, "cov": s, "time": m[:, 0], "at": 2 * w, "process_noise": w},
        motion="random-walk",
    )["new_cov"].sum(),
    "to_common": lambda m, s, w: ft.to_common(
        m + 3, s, ["range", "bearing"], sender=GROUP, bias=m[:3], correct="range = range / k", params={"k": w}
    ).cov.sum(),
    "one mean": lambda m, s, w: (
        ft.transform(m[0], w * s[0]).cov.sum() + ft.pairwise((m[0], s[0]), m, "nll").sum()
    ),
    "track": lambda m, s, w: ft.track(
        m, s, torch.arange(6.0), motion="constant-velocity", process_noise=w
    ).cost.sum(),
}


def tensors(rng, count=6):
    return *map(torch.tensor, gaussians(rng, count, 2)), torch.tensor(1.5, dtype=torch.float64)


def with_gradients(loss, inputs):
    leaves = [tensor.clone().requires_grad_() for tensor in inputs]
    value = loss(*leaves)
    return value.detach(), *torch.autograd.grad(value, leaves, materialize_grads=True)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("name", LOSSES)
def test_a_whole_graph_compiles(rng, name):
    if name == "a cost object" and torch.__version__ < "2.13":
        pytest.skip("needs PyTorch 2.13")
    inputs, compiled = tensors(rng), torch.compile(LOSSES[name], fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(with_gradients(compiled, inputs), with_gradients(LOSSES[name], inputs))


needs_headers = pytest.mark.skipif(
    not any(Path(folder, "include/ATen").is_dir() for folder in (*torch.__path__, sys.prefix, "/usr")),
    reason="needs PyTorch's headers",
)


@needs_headers
def test_the_default_compiler_takes_it_for_any_batch_size(rng):
    compiled = torch.compile(LOSSES["kl"], fullgraph=True, dynamic=True)
    for count in 6, 11:
        inputs = tensors(rng, count)
        torch.testing.assert_close(with_gradients(compiled, inputs), with_gradients(LOSSES["kl"], inputs))


@pytest.mark.parametrize("name", LOSSES)
def test_func_grad_and_vmap_equal_a_loop(rng, name):
    loss, each = LOSSES[name], [tensors(rng) for _ in range(3)]
    want = [torch.stack(parts) for parts in zip(*(with_gradients(loss, own) for own in each), strict=True)]
    mean, cov, weight = map(torch.stack, zip(*each, strict=True))
    torch.testing.assert_close(torch.vmap(loss)(mean, cov, weight), want[0])
    gradients = torch.vmap(torch.func.grad(loss, (0, 1, 2)), (0, 0, None))(mean, cov, weight[0])
    torch.testing.assert_close(list(gradients), want[1:])


@pytest.mark.parametrize("name", ["kl", "through", "fuse", "transform", "pairwise", "track", "to_common"])
def test_opcheck(rng, name):
    calls = []

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.fusegrad.run.default:
                calls.append(args)
            return function(*args, **kwargs or {})

    with Recorder():
        LOSSES[name](*tensors(rng))
    ((*settings, inputs),) = calls
    leaves = [tensor.detach().clone().requires_grad_(tensor.is_floating_point()) for tensor in inputs]
    assert set(torch.library.opcheck(torch.ops.fusegrad.run, (*settings, leaves)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("twice", ["hessian", "jacrev", "jacfwd"])
def test_a_second_derivative_or_forward_mode_is_refused_by_name(rng, twice):
    mean, cov, weight = tensors(rng)
    transform = getattr(torch.func, twice)
    with pytest.raises(RuntimeError, match="no second derivative and no forward mode"):
        transform(torch.func.grad(lambda m: LOSSES["kl"](m, cov, weight)))(mean)


def test_a_cost_loads_as_weights_do():
    stream = io.BytesIO()
    torch.save({"cost": CLIPPED}, stream)
    stream.seek(0)
    cost, arrays = torch.load(stream, weights_only=True)["cost"], ([[1.0], [90.0]], np.ones((2, 1, 1)))
    assert fg.gradients(*arrays, cost).cost.tolist() == fg.gradients(*arrays, CLIPPED).cost.tolist()


def test_a_cost_that_an_earlier_release_saved_loads_as_weights_do():
    cost = torch.load(ROOT / "tests/stored/pickles/cost-0.2.0.pt", weights_only=True)["cost"]
    assert fg.gradients([[1.0]], [[[2.0]]], cost).cost.tolist() == [2 * (3 * 1 + 2)]


@pytest.mark.parametrize("number", [float, np.float64, torch.tensor])
def test_a_setting_that_changes_is_not_frozen_by_the_compiler(number):
    mean, var = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[1.0, 4], [3, 0.5]])

    def fused(smoothing):
        return ft.fuse(mean, var=var, dim=0, rule="intersection", smoothing=smoothing).mean.sum()

    torch.compiler.reset()
    compiled = torch.compile(fused, backend="aot_eager")
    for smoothing in 1.0, 0.5, 0.1, 0.01:
        assert compiled(number(smoothing)) == fused(smoothing)


@pytest.mark.parametrize("stray", [-1, 2])
def test_vmap_keeps_a_stray_group_out_of_the_other_samples(stray):
    count = torch.vmap(lambda mean, group: ft.fuse(mean, torch.eye(2), group, groups=2).count)
    for groups in [[0, 0, 1, 1], [0, 0, 1, stray]], [[0, 0, 1, stray], [0, 0, 1, 1]]:
        with pytest.raises(ValueError, match="group holds"):
            count(torch.ones(2, 4, 2), torch.tensor(groups))


@pytest.mark.parametrize(
    "transform", ["aot_eager", pytest.param("inductor", marks=needs_headers), "vmap", "grad"]
)
@pytest.mark.parametrize("bad", [1, 20])
def test_no_transform_loses_a_warning(transform, bad):
    def loss(mean):
        return ft.cost(mean, torch.eye(2), "nll", on_bad="zero").sum()

    functions = {"vmap": torch.vmap(loss), "grad": torch.func.grad(loss)}
    transformed = functions.get(transform) or torch.compile(loss, backend=transform, fullgraph=True)
    mean = torch.zeros(3, 20, 2)
    transformed(mean)
    mean[1, :bad] = torch.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        transformed(mean)
    assert [(one.category, one.filename) for one in caught] == [(fg.SetAsideWarning, __file__)]
