"""The engine's operations for PyTorch, differentiable once in every real input.

They take the arguments of the plain calls, but for `out`, `wrt`, `every` and the gradients. `on_bad` says
what becomes of an item that is set aside. With "zero" it costs 0 and gets a gradient of 0, so one bad matrix
does not ruin a training step. With "nan" both are NaN, and "raise" raises `ValueError`. `groups`, the number
of groups, spares a GPU a wait and gives `torch.compile` a fixed shape.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _core
from .._arrays import Array
from .._batches import INNOVATION, RULE_OUTPUTS, Fused, Target, with_more
from .._libraries import from_extra
from .._operations import Results, as_estimates

with from_extra("torch"):
    from torch import Tensor

    from . import _arguments
    from ._arguments import estimates, gaussian

__all__ = ["apply", "cost", "fuse", "pairwise", "to_common", "track", "transform", "update"]


def apply(operation: str, arrays: Mapping[str, Array | None], **keywords: Any) -> dict[str, Tensor]:
    """As `fusegrad.apply`, with tensors. A mean that it gives has the type of `mean`, if that is float32."""
    if operation == "through":
        raise ValueError("for a cost through a rule, call fusegrad.torch.cost")
    return _arguments.apply(operation, dict(arrays), keywords, [])


def transform(
    mean: Array,
    cov: Array = None,
    matrix: Array | None = None,
    offset: Array | None = None,
    noise: Array | None = None,
    **keywords: Any,
) -> Results:
    """As `fusegrad.transform`, with tensors."""
    arrays = {**estimates(mean, cov, keywords), "matrix": matrix, "offset": offset, "noise": noise}
    return as_estimates(_arguments.apply("transform", arrays, keywords, []))


def update(
    mean: Array, cov: Array = None, measured: Target = None, matrix: Array | None = None, **keywords: Any
) -> Results:
    """As `fusegrad.update`, with tensors."""
    arrays = {**estimates(mean, cov, keywords), **gaussian("measured", measured), "matrix": matrix}
    return as_estimates(_arguments.apply("update", arrays, keywords, []))


def _with_names(operation: str, arrays: dict[str, Any], keywords: dict[str, Any]) -> Results:
    results = _arguments.apply(operation, arrays, keywords, [])
    return as_estimates({**results, "names": _arguments.axis_names(operation, keywords)})


def to_common(mean: Array, cov: Array = None, names: Sequence[str] | None = None, **keywords: Any) -> Results:
    """As `fusegrad.to_common`, with tensors."""
    keywords["names"] = names
    return _with_names("to_common", estimates(mean, cov, keywords), keywords)


def track(
    mean: Array, cov: Array = None, time: Array | None = None, group: Array | None = None, **keywords: Any
) -> Results:
    """As `fusegrad.track`, with tensors."""
    return _with_names("track", {**estimates(mean, cov, keywords), "time": time, "group": group}, keywords)


def pairwise(
    estimates: Any, targets: Target, cost: str | _core.Cost | None = None, **keywords: Any
) -> Tensor:
    """The [N, M] costs of `fusegrad.pairwise`. A pair that is set aside is NaN, since 0 is a match."""
    arrays = {**gaussian("estimates", estimates), **gaussian("targets", targets)}
    return _arguments.apply("pairwise", arrays, {"cost": cost, **keywords}, [])["cost"]


def fuse(
    mean: Array, cov: Array = None, group: Array = None, rule: str = "information", **keywords: Any
) -> Fused:
    """As `fusegrad.fuse`, with tensors. The fused mean has the type of `mean`, if that is float32."""
    if group is None and keywords.get("dim") is None:
        raise ValueError("a rule needs group, the number of each estimate's group, or dim")
    arrays, at = {**estimates(mean, cov, keywords), "group": group}, keywords.get("at")
    results = _arguments.apply("fuse", arrays, {"rule": rule, **keywords}, [*RULE_OUTPUTS.get(rule, [])])
    return with_more(
        {"agreement": results.get("agreement"), "time": results.get("fused_time", at)},
        *[
            results.get(name)
            for name in ("fused_mean", "fused_cov", "count", "fused_status", "member_status", "weight")
        ],
    )


def cost(
    mean: Array,
    cov: Array = None,
    cost: str | _core.Cost | None = None,
    target: Target = None,
    *,
    group: Array | None = None,
    through: str | None = None,
    **keywords: Any,
) -> Tensor:
    """The cost of each estimate or, with `group` or `dim`, of each group."""
    if isinstance(cost, str) and cost == INNOVATION:
        raise ValueError("for the innovation, take the cost of fusegrad.torch.track")
    arrays = {**estimates(mean, cov, keywords), **gaussian("target", target), "group": group}
    operation = "cost" if group is None and keywords.get("dim") is None else "through"
    return _arguments.apply(operation, arrays, {"cost": cost, "rule": through, **keywords}, [])["cost"]
