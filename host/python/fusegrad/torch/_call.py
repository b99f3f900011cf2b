"""The call that each function of `fusegrad.torch` makes. `torch.compile` traces it.

In PyTorch 2.6, the compiler cannot trace `|` on types or dictionaries.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arguments import forms
from .._arguments.labels import number_labels
from .._arguments.normalise import PAIRS, Library, normalise, time_output
from .._base.arrays import HOST
from .._base.status import Status, warn_of
from .._engine.parameters import Tables
from .._engine.ports import Port, signature_of
from .._functions.found_tracks import find_tracks
from .._tables import Messages, unpacked
from ._autograd import Eager
from ._passes import Passes, Tensors

HAS_OPERATOR = hasattr(torch.library, "register_vmap")
if HAS_OPERATOR:
    from . import _operator

_TRACES_SYMBOLS = torch.__version__ >= "2.9"
_COARSE = {getattr(torch, name): spacing for name, spacing in forms.COARSE_TYPES.items()}


def _is_compiling() -> bool:
    return HAS_OPERATOR and torch.compiler.is_compiling()


def is_traced() -> bool:
    """Whether the compiler, a transform or a dispatch mode must see the call."""
    return _is_compiling() or (
        HAS_OPERATOR
        and (torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack() > 0)
    )


def is_autocast(device: str) -> bool:
    if HAS_OPERATOR:
        return bool(torch.is_autocast_enabled(device))
    return bool(torch.is_autocast_enabled() if device == "cuda" else torch.is_autocast_cpu_enabled())


def _describe(operation: str, /, **options: Any) -> tuple[Tables, tuple[str, ...], tuple[str, ...]]:
    """Returns the plan's parameters, the names of its results' axes, and its rule's optional outputs."""
    plan = Passes(operation, options).plan
    return plan.tables, tuple(plan.result_names), plan.rule_outputs()


if HAS_OPERATOR:  # The compiler calls it once, and does not look inside.
    _describe = torch.compiler.assume_constant_result(_describe)


def _spacing(tensor: Tensor) -> float:
    """Returns the spacing of a coarse type, or 0. Under autocast, float32 may hold coarser products."""
    if tensor.dtype != torch.float32:
        return _COARSE.get(tensor.dtype, 0)
    if not is_autocast(device := tensor.device.type):
        return 0
    return _COARSE.get(torch.get_autocast_dtype(device) if HAS_OPERATOR else torch.bfloat16, 0)


class _Tensors(Library):
    """Makes every array a tensor, and keeps each in its graph."""

    def __init__(self, spread: Any) -> None:
        self.xp = self.torch = torch
        self.like = spread

    def array(self, name: str, given: Any, port: Port) -> Tensor:
        if not isinstance(given, Tensor):
            is_real = port.dtype not in ("int32", "bool")
            if _is_compiling():
                given = torch.as_tensor(given, dtype=torch.float64 if is_real else None)
            else:
                real = "float32" if getattr(given, "dtype", "") == np.float32 else "float64"
                given = torch.tensor(HOST.reals(name, given, real) if is_real else HOST.view(name, given))
        spacing = _spacing(given) if port.is_covariance else 0
        return forms.symmetrised(torch, given.float(), spacing) if spacing else given

    def on_device(self, name: str, array: Tensor) -> Tensor:
        return array

    def covariance(self, form: str, spread: Any) -> Tensor:
        spread = self.spread(form, spread)
        real = torch.float64 if spread.dtype == torch.float64 else torch.float32
        if form == "scale_tril" and _spacing(spread.to(real)):  # Autocast leaves float64 alone.
            return forms.as_cov(torch, form, spread.double(), self.inverse).to(real)
        return forms.as_cov(torch, form, spread if form == "information" else spread.to(real), self.inverse)

    def inverse(self, matrices: Tensor) -> Tensor:
        inputs = {
            "mean": matrices.new_zeros(matrices.shape[-1]),
            "cov": matrices.reshape(-1, *matrices.shape[-2:]),
        }
        inverse = _run("invert", inputs, {"_quiet": True, "on_bad": "zero"}, (), 0)["new_cov"].reshape(
            matrices.shape
        )
        return inverse + 0 * matrices.nan_to_num()  # This carries the NaN of on_bad="nan" back.

    def arange(self, size: int) -> Tensor:
        return torch.arange(size, device=self.like.device if isinstance(self.like, Tensor) else None)

    def must_broadcast(self, counts: list[int]) -> bool:
        """The compiler may not know a count that depends on the data, such as a number of groups."""
        if not _is_compiling():
            return super().must_broadcast(counts)
        is_known = torch.fx.experimental.symbolic_shapes.statically_known_true if _TRACES_SYMBOLS else bool
        ones = [is_known(count == 1) for count in counts]
        return any(ones) and not all(ones)

    def tables(self, operation: str, options: dict[str, Any]) -> Tables:
        return _describe(operation, **options)[0]


def _run(
    operation: str, inputs: Tensors, options: dict[str, Any], optional: tuple[str, ...], groups: int
) -> Tensors:
    """Goes through the registered operator under the compiler and the transforms, and else straight on."""
    names = (*signature_of(operation).outputs, *optional)
    if is_traced():
        run = _operator.run if _is_compiling() else _operator.transformable
        text = _operator.text_of(operation, **options)
        values = run(text, " ".join(inputs), " ".join(names), groups, list(inputs.values()))
        return {
            name: own.detach() if name in optional else own for name, own in zip(names, values, strict=True)
        }
    job = Passes(operation, options), tuple(inputs), optional, groups, torch.is_grad_enabled()
    return dict(zip(names, Eager.apply(job, *inputs.values()), strict=True))


def _has_changing_setting(operation: str, keywords: dict[str, Any]) -> bool:
    """Whether a setting is a tensor or a NumPy number. A graph would keep its first value for ever."""
    for name, value in keywords.items():
        if name not in signature_of(operation).inputs and name not in (*forms.FORMS, *PAIRS):
            for part in value if isinstance(value, (list, tuple)) else [value]:
                if isinstance(part, (Tensor, np.ndarray, np.generic)):
                    return True
    return False


def _specialised(setting: Any) -> Any:
    """PyTorch 2.6 makes a symbol of a number that has changed. As a key, it is a guarded constant again."""
    return next(iter({setting: None})) if isinstance(setting, (int, float)) else setting


def call(
    operation: str, keywords: dict[str, Any], *, with_names: bool = False, with_rule_outputs: bool = False
) -> dict[str, Any]:
    """Runs an operation on a caller's tensors and options, and returns its outputs by port."""
    if isinstance(keywords.get("mean"), Messages):
        keywords = unpacked(operation, keywords)
    if _is_compiling() and _has_changing_setting(operation, keywords):
        return _call_eagerly(operation, keywords, with_names=with_names, with_rule_outputs=with_rule_outputs)  # type: ignore[no-any-return]
    signature, stated_groups = signature_of(operation), keywords.pop("groups", None) or 0
    ids, estimates = number_labels(keywords), forms.take_estimates(keywords)
    _, rows, options, leading, groups = normalise(signature, keywords, _Tensors(estimates[2]), estimates)
    if "group" in rows and keywords.get("group") is None:
        options["_regular"] = True
    else:
        groups = stated_groups
    if _is_compiling():
        options = {name: _specialised(value) for name, value in options.items()}
    optional = time_output(signature, rows)
    if with_rule_outputs:
        optional = (*_describe(operation, **options)[2], *optional)
    results = _run(operation, rows, options, optional, groups)
    if leading is not None:
        results = {
            name: leading.restored(own, signature.ports[name].gradient_rows) for name, own in results.items()
        }
    if with_names:
        results["names"] = list(_describe(operation, **options)[1]) or None if options.get("names") else None
    return {**results, **ids}


def _on_host(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().cpu().double().numpy() if value.is_floating_point() else value.cpu().numpy()
    if isinstance(value, dict):
        return {name: _on_host(own) for name, own in value.items()}
    return tuple(map(_on_host, value)) if isinstance(value, tuple) else value


def call_on_found_tracks(keywords: dict[str, Any]) -> dict[str, Any]:
    """Runs `track` on the tracks that `associate` finds, which are held fixed for the gradients."""
    if isinstance(keywords.get("mean"), Messages):
        keywords = unpacked("track", keywords)
    ids = number_labels(keywords)
    found = find_tracks(keywords, _on_host)
    if found is None:
        return call("track", keywords, with_names=True) | ids
    device = getattr(keywords["mean"], "device", None)
    keywords |= found.keywords()
    is_plain = found.counts | (found.status == Status.UNCONFIRMED) | (found.status == Status.MASKED)
    warn_of(estimates=np.where(is_plain, Status.OK, found.status))
    counts, status, keywords["group"] = (
        torch.as_tensor(own, device=device) for own in (found.counts, found.status, keywords["group"])
    )
    results = call("track", keywords | {"mask": counts}, with_names=True)
    labels = {name: torch.as_tensor(own, device=device) for name, own in found.labels(results).items()}
    return results | ids | labels | {"status": torch.where(counts, results["status"], status)}


if HAS_OPERATOR:
    _call_eagerly = torch.compiler.disable(call)
    call_on_found_tracks = torch.compiler.disable(call_on_found_tracks)
