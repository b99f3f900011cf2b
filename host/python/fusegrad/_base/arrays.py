"""Where a call's arrays are, and how to convert and make arrays there."""

import functools
import importlib
import importlib.util
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .times import in_seconds

#: Going in, a list or any library's array. Coming out, NumPy's on the host, and the caller's kind on a GPU.
Array: TypeAlias = Any
Reals: TypeAlias = NDArray[np.float64]
Shape: TypeAlias = tuple[int, ...]

_DLPACK_CUDA = (2, 13)  # Device and managed memory
_MOST_INDEX = 2**31 - 3
#: NumPy takes longer to look a name up than to make a small array.
_DTYPES = {name: np.dtype(name) for name in ("float64", "float32", "int32", "uint8")}


def is_tensor(array: Array) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def _gpu_of(array: Array) -> int | None:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return None
    if is_tensor(array) and array.is_cpu:
        return None
    kind, number = array.__dlpack_device__()
    return int(number) if kind in _DLPACK_CUDA else None


def on_host(name: str, array: Array) -> NDArray[Any]:
    """Returns a NumPy view of the array, or failing that a copy. Dates and durations become seconds."""
    if type(array) is np.ndarray:
        return in_seconds(array)
    if is_tensor(array) and array.is_cpu:
        array = array.float() if array.dtype == sys.modules["torch"].bfloat16 else array
        return array.numpy(force=True)  # type: ignore[no-any-return]
    if _gpu_of(array) is not None:
        raise ValueError(f"{name} is on a GPU, but this call's arrays are on the host")
    if isinstance(array, np.ma.MaskedArray) and np.any(array.mask):
        # As NaN, a masked number sets its item aside, and a masked index is refused.
        return np.where(array.mask, np.nan, in_seconds(array.data))
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        return np.from_dlpack(array)
    try:
        return in_seconds(np.asarray(array))
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None


def check_shape(name: str, array: Array, because: str, *allowed: Shape) -> None:
    if tuple(array.shape) not in allowed:
        shapes = " or ".join(map(str, allowed))
        raise ValueError(f"{name} has shape {tuple(array.shape)}, but {because}, so it must be {shapes}")


def type_name(array: Array) -> str:
    return _name_of(array.dtype)


@functools.cache
def _name_of(dtype: Any) -> str:
    return dtype.type.__name__ if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


class Device:
    """The host. The subclasses stand for a GPU, each through one array library."""

    device: int | None = None
    library: Any = np
    on_gpu = False

    def holds(self, array: Array) -> bool:
        return _gpu_of(array) == self.device

    def view(self, name: str, array: Array) -> Array:
        return on_host(name, array)

    def convert(self, array: Array, dtype: str) -> Array:
        """Returns the array contiguous and of that type, and copies only if it must."""
        array = np.asarray(array, _DTYPES.get(dtype, dtype), order="C")
        return array if array.flags.aligned else array.copy()

    def empty(self, shape: Shape, dtype: str) -> Array:
        return np.empty(shape, _DTYPES.get(dtype, dtype))

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def export(self, arrays: dict[str, Array]) -> dict[str, Array]:
        return arrays

    def runtime(self, runtime: _core.Runtime) -> _core.Runtime:
        return runtime

    def reals(self, name: str, array: Array, dtype: str) -> Array:
        if type(array) is np.ndarray and array.dtype.char in "fd" and not self.on_gpu:
            wanted = _DTYPES[dtype]
            return array if array.dtype is wanted and array.flags.carray else self.convert(array, dtype)
        array = self.view(name, array)
        if type_name(array).startswith("complex"):
            raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
        try:
            return self.convert(array, dtype)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold real numbers: {error}") from None

    def indices(self, name: str, array: Array) -> tuple[Array, int]:
        """Returns the numbers as int32, and their maximum + 1."""
        return self.groups(name, array)[:2]

    def groups(self, name: str, array: Array) -> tuple[Array, int, bool]:
        """Returns what `indices` does and, on a GPU, whether the numbers are sorted."""
        if self.on_gpu and _gpu_of(array) is None:  # Reading them on the host spares a wait.
            numbers, count = HOST.indices(name, array)
            return self.view(name, numbers), count, not (np.diff(numbers.ravel()) < 0).any()
        array = self.view(name, array)
        if 0 in array.shape:
            return self.convert(array, "int32"), 0, False
        if not type_name(array).startswith(("int", "uint", "long", "ulong")):
            raise ValueError(
                f"{name} must hold integers from 0, or names, not {array.dtype}; "
                "np.unique(ids, return_inverse=True) numbers other ids"
            )
        if not self.on_gpu and array.ndim == 1 and array.dtype == np.int64:
            narrowed = np.empty(len(array), np.int32)
            count = _core.narrow(self.convert(array, "int64"), narrowed)
            if 0 < count <= _MOST_INDEX + 1:
                return narrowed, count, False
        lowest, highest, is_sorted = self.survey(array)
        if lowest < 0 or highest > _MOST_INDEX:
            wrong = lowest if lowest < 0 else highest
            raise ValueError(f"{name} holds {wrong}; its numbers must be from 0 to {_MOST_INDEX}")
        return self.convert(array, "int32"), highest + 1, is_sorted

    def counted_groups(self, array: Array, count: int) -> tuple[Array, bool]:
        """Checks group numbers against their stated count. Returns them, and whether they are sorted."""
        numbers, needed, is_sorted = self.groups("group", array)
        if count < needed:
            raise ValueError(f"group holds {needed - 1}, but groups is {count}")
        return numbers, is_sorted

    def survey(self, numbers: Array) -> tuple[int, int, bool]:
        """Returns the minimum, the maximum, and whether the numbers are known to be sorted."""
        return int(numbers.min()), int(numbers.max()), False


class _Gpu(Device):
    """A GPU, on the present stream of an array library, which also allocates the results."""

    device: int
    on_gpu = True

    def __init__(self, library: str, device: int) -> None:
        self.library = importlib.import_module(library)
        self.device = device

    def is_here(self, name: str, array: Array) -> bool:
        device = _gpu_of(array)
        if device not in (None, self.device):
            raise ValueError(f"{name} is on GPU {device}, but this call's arrays are on GPU {self.device}")
        return device is not None

    def survey(self, numbers: Array) -> tuple[int, int, bool]:
        """Waits for the stream once."""
        flat = self.convert(numbers, "int64").ravel()
        facts = self.library.stack([flat.min(), flat.max(), (flat[1:] < flat[:-1]).sum()])
        lowest, highest, falls = self.to_host(facts).tolist()
        return lowest, highest, falls == 0

    def export(self, arrays: dict[str, Array]) -> dict[str, Array]:
        # No wait is asked for (−1), since the engine's work follows theirs on the same stream.
        return {name: array.__dlpack__(stream=-1) for name, array in arrays.items() if array is not None}


class _TorchGpu(_Gpu):
    def view(self, name: str, array: Array) -> Array:
        if not self.is_here(name, array):
            return self.library.tensor(on_host(name, array).copy()).to(
                f"cuda:{self.device}", non_blocking=True
            )
        return array.detach() if is_tensor(array) else self.library.from_dlpack(array)

    def counted_groups(self, array: Array, count: int) -> tuple[Array, bool]:
        """Does not wait for the stream."""
        if not (is_tensor(array) and array.is_cuda):
            return super().counted_groups(array, count)
        self.library._assert_async(((array >= 0) & (array < count)).all())
        return self.convert(array, "int32"), False

    def convert(self, array: Array, dtype: str) -> Array:
        return array.to(getattr(self.library, dtype)).contiguous()

    def empty(self, shape: Shape, dtype: str) -> Array:
        return self.library.empty(shape, dtype=getattr(self.library, dtype), device=f"cuda:{self.device}")

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.cpu())

    def export(self, arrays: dict[str, Array]) -> dict[str, Array]:
        to_dlpack = self.library.utils.dlpack.to_dlpack  # Not every version's `__dlpack__` takes −1.
        return {name: to_dlpack(array) for name, array in arrays.items() if array is not None}

    def runtime(self, runtime: _core.Runtime) -> _core.Runtime:
        return runtime.on(self.library.cuda.current_stream(self.device).cuda_stream, self.device)


class _CupyGpu(_Gpu):
    def __init__(self, device: int) -> None:
        super().__init__("cupy", device)
        if self.library.cuda.Device().id != device:
            raise ValueError(f"the arrays are on GPU {device}; call this inside cupy.cuda.Device({device})")

    def view(self, name: str, array: Array) -> Array:
        if not self.is_here(name, array):
            return self.library.asarray(on_host(name, array))
        return array if isinstance(array, self.library.ndarray) else self.library.from_dlpack(array)

    def convert(self, array: Array, dtype: str) -> Array:
        return self.library.asarray(array, dtype, order="C")

    def empty(self, shape: Shape, dtype: str) -> Array:
        return self.library.empty(shape, dtype)

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.get())

    def runtime(self, runtime: _core.Runtime) -> _core.Runtime:
        return runtime.on(self.library.cuda.get_current_stream().ptr, self.device)


HOST = Device()


def device_of(array: Array) -> Device:
    device = None if type(array) is np.ndarray else _gpu_of(array)
    if device is None:
        return HOST
    if not is_tensor(array) and ("cupy" in sys.modules or importlib.util.find_spec("cupy")):
        return _CupyGpu(device)
    if importlib.util.find_spec("torch"):
        return _TorchGpu("torch", device)
    raise ModuleNotFoundError("arrays on a GPU need CuPy or PyTorch, to hold the results")


def host_estimates(mean: Array, cov: Array) -> tuple[Array, Array]:
    """Returns means of shape [N, d] and covariances of shape [N, d, d], in float64."""
    mean, cov = HOST.reals("mean", mean, "float64"), HOST.reals("cov", cov, "float64")
    shape = tuple(mean.shape)
    if len(shape) != 2 or not 1 <= shape[1] <= _core.MAX_DIM:
        raise ValueError(
            f"mean has shape {shape} and cov {tuple(cov.shape)}, "
            f"but they must be (N, d) and (N, d, d), with d from 1 to {_core.MAX_DIM}"
        )
    check_shape("cov", cov, f"mean has shape {shape}", (*shape, shape[1]))
    return mean, cov


def check_not_sparse(name: str, count: int, estimates: int, bytes_each: int) -> None:
    """Refuses a result with a row for each of `count` numbers, if the unused rows would be too large."""
    if (count - estimates) * bytes_each > _core.MOST_EMPTY_BYTES:
        raise ValueError(
            f"{name} holds {count - 1} for only {estimates} estimates, and the rows of the unused numbers "
            f"would take over {_core.MOST_EMPTY_BYTES >> 20} MiB; number the {name}s from 0 without gaps"
        )


def one_index_each(name: str, array: Array, mean: Array) -> tuple[Array, int]:
    array, count = HOST.indices(name, array)
    check_shape(name, array, f"mean has shape {tuple(mean.shape)}", (len(mean),))
    return array, count
