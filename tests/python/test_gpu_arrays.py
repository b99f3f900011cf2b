"""CUDA arrays on the emulated plug-in, with stand-ins for CuPy and PyTorch whose "device" is the host."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import EMULATOR, assert_same, gaussians

import fusegrad as fg

pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def as_cuda(capsule):
    ctypes.c_int32.from_address(pointer_of(capsule, b"dltensor") + 8).value = 2  # device.device_type
    return capsule


@pytest.fixture
def gpu(monkeypatch):
    if not EMULATOR.exists():
        pytest.skip("needs the CUDA toolkit")
    monkeypatch.setenv("FUSEGRAD_CUDA_PLUGIN", str(EMULATOR))
    context, held, fetches = fg.Context("cuda"), [], []
    probe = fg.Runtime(context)
    probe.set_var("probe", [0.0])

    class Array:
        def __init__(self, values, device=0):
            self.values, self.device = values, device
            self.shape, self.dtype, self.ndim, self.ravel = (
                values.shape,
                values.dtype,
                values.ndim,
                values.ravel,
            )
            held.append(values)  # As a pool would, until the stream is done with it

        def __len__(self):
            return len(self.values)

        def __dlpack_device__(self):
            return 2, self.device

        def __dlpack__(self, stream):
            return as_cuda(self.values.__dlpack__())

        def get(self):
            fetches.append(self.shape)
            probe.get_var("probe")  # Waits for the default stream, which is when the emulator runs its work.
            return self.values

    cupy = SimpleNamespace(
        ndarray=Array,
        asarray=lambda array, *how, **more: Array(np.asarray(getattr(array, "values", array), *how, **more)),
        stack=lambda arrays: Array(np.stack(arrays)),
        empty=lambda shape, dtype: Array(np.full(shape, 99, dtype)),
        cuda=SimpleNamespace(
            Device=lambda: SimpleNamespace(id=0), get_current_stream=lambda: SimpleNamespace(ptr=0)
        ),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    yield SimpleNamespace(
        Array=Array, context=context, held=held, fetches=fetches, wait=lambda: probe.get_var("probe")
    )
    probe.get_var("probe")


def fetched(result):
    return type(result)(*(None if array is None else array.get() for array in vars(result).values()))


@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_results_stay_on_the_device_and_have_the_bits_of_host_arrays(gpu, rng, real):
    (mean, cov), target, group = gaussians(rng, 40, 3), gaussians(rng, 5, 3), rng.permutation(40) % 5
    cov = cov.astype(real)
    for call in (
        lambda m, s, g: fg.fuse(m, s, g, "intersection", context=gpu.context),
        lambda m, s, g: fg.gradients(m, s, "kl", (m, target[1][0]), context=gpu.context),
        lambda m, s, g: fg.gradients(
            m, s, "nll", target, group=g, through="information", context=gpu.context
        ),
        lambda m, s, g: fg.pull_back(m, s, g, "mixture", *target, context=gpu.context),
    ):
        assert_same(fetched(call(*map(gpu.Array, (mean, cov, group)))), call(mean, cov, group))


@pytest.mark.parametrize(("group", "is_sorted"), [([0, 0, 2], True), ([0, 2, 0], False), ([2], True)])
def test_one_wait_tells_the_range_and_the_order_of_groups(gpu, group, is_sorted):
    group = gpu.Array(np.array(group, np.uint8))
    assert fg._base.arrays.device_of(group).groups("group", group)[1:] == (3, is_sorted)
    assert len(gpu.fetches) == 1


def test_it_warns_and_checks_groups_and_devices(gpu):
    mean, cov = gpu.Array(np.ones((2, 1))), gpu.Array(np.array([[[1.0]], [[-1.0]]]))
    with pytest.warns(fg.SetAsideWarning, match="negative-variance"):
        fg.gradients(mean, cov, "nll", context=gpu.context)
    with pytest.raises(ValueError, match="group holds -1"):
        fg.fuse(mean, cov, gpu.Array(np.array([0, -1])), "average")
    with pytest.raises(ValueError, match="mean is on GPU 1, but this call's arrays are on GPU 0"):
        fg.gradients(gpu.Array(mean.values, 1), cov, "nll")
    with pytest.raises(ValueError, match="mean is on a GPU"):
        fg.gradients(mean, cov.values, "nll")
    with pytest.raises(ValueError, match=r"out\.cost .* device"):
        fg.gradients(mean, cov, "nll", out=fg.gradients(np.ones((2, 1)), np.ones((2, 1, 1)), "nll"))


def test_tensors_get_the_same_gradients_there(gpu, rng, monkeypatch):
    torch = pytest.importorskip("torch")
    (mean, cov), target = (torch.tensor(array, requires_grad=True) for array in gaussians(rng, 9, 2)), [1, 2]

    def train():
        fused = fg.torch.fuse(mean, cov, [0, 1, 2] * 3, "intersection", context=gpu.context)
        costs = fg.torch.cost(fused.mean, fused.cov, "nll", target, context=gpu.context)
        return costs, *torch.autograd.grad(costs.sum(), (mean, cov))

    def on_the_host_after_the_stream(function):
        return lambda *arguments, device=None, **more: (gpu.wait(), function(*arguments, **more))[1]

    def exported(tensor, export=torch.utils.dlpack.to_dlpack):
        gpu.held.append(tensor)
        return as_cuda(export(tensor))

    want = train()
    for owner, name in (torch, "empty"), (torch, "tensor"), (torch, "as_tensor"), (torch.Tensor, "cpu"):
        monkeypatch.setattr(owner, name, on_the_host_after_the_stream(getattr(owner, name)))
    monkeypatch.setattr(torch.Tensor, "__dlpack_device__", lambda _: (2, 0))
    monkeypatch.setattr(torch.utils.dlpack, "to_dlpack", exported)
    event = SimpleNamespace(query=lambda: False, synchronize=lambda: None)
    stream = SimpleNamespace(cuda_stream=0, record_event=lambda: event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    plan, to = fg._core.Plan, torch.Tensor.to
    launch = plan.run_into
    monkeypatch.setattr(plan, "run_into", lambda *call: (launch(*call), gpu.wait())[0])  # As a stream's order
    monkeypatch.setattr(
        torch.Tensor, "to", lambda own, *how, **more: own if how == ("cuda:0",) else to(own, *how, **more)
    )
    assert all(map(torch.equal, train(), want))
    fg.torch.cost(mean, -cov, "nll", context=gpu.context)  # The warning must wait for the stream.
    with pytest.warns(fg.SetAsideWarning, match="negative-variance"):
        fg.torch._passes.read_statuses()
    assert gpu.held
