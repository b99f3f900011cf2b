"""The engine's operations for PyTorch, differentiable once in every real input.

They take the arguments of the plain calls, but for `out`, `wrt`, `every` and the gradients. `on_bad` says
what becomes of an item that is set aside. With "nan", the default, its cost and gradient are NaN, so that a
network cannot diverge unseen. With "zero" both are 0, and "raise" raises `ValueError`. `groups`, the number
of groups, spares a GPU a wait and gives `torch.compile` a fixed shape.

A new mean is float32 if `mean` is, unless a float64 position moved it: a pose, mount, offset, measurement or
prior.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _core
from .._arguments.normalise import check_ports, cost_operation
from .._base.arrays import Array
from .._base.libraries import from_extra
from .._engine.ports import signature_of
from .._functions.fusion import INNOVATION
from .._functions.results import Fused, Results, Target, fields_of
from .._tables import Messages, paired, unpacked

with from_extra("torch"):
    from torch import Tensor

    from ._call import call, call_on_found_tracks
    from ._small import small_cost

__all__ = ["apply", "cost", "fuse", "pairwise", "to_common", "track", "transform", "update"]


def apply(operation: str, arrays: Mapping[str, Array | None], **options: Any) -> dict[str, Tensor]:
    """As `fusegrad.apply`, with tensors."""
    if signature_of(operation).has_group_cost:
        raise ValueError("for a cost through a rule, call fusegrad.torch.cost")
    check_ports(signature_of(operation), arrays)
    return call(operation, {**arrays, **options})


def transform(
    mean: Array,
    cov: Array = None,
    matrix: Array | None = None,
    offset: Array | None = None,
    noise: Array | None = None,
    **options: Any,
) -> Results:
    """As `fusegrad.transform`, with tensors."""
    given = {"mean": mean, "cov": cov, "matrix": matrix, "offset": offset, "noise": noise, **options}
    return Results(**fields_of(call("transform", given)))


def update(
    mean: Array, cov: Array = None, measured: Target = None, matrix: Array | None = None, **options: Any
) -> Results:
    """As `fusegrad.update`, with tensors."""
    given = {"mean": mean, "cov": cov, "measured": measured, "matrix": matrix, **options}
    return Results(**fields_of(call("update", given)))


def to_common(mean: Array, cov: Array = None, names: Sequence[str] | None = None, **options: Any) -> Results:
    """As `fusegrad.to_common`, with tensors."""
    given = {"mean": mean, "cov": cov, "names": names, **options}
    return Results(**fields_of(call("to_common", given, with_names=True)))


def track(
    mean: Array, cov: Array = None, time: Array | None = None, group: Array | None = None, **options: Any
) -> Results:
    """As `fusegrad.track`, with tensors. Under `associate`, an unconfirmed message has a gradient of 0."""
    given = {"mean": mean, "cov": cov, "time": time, "group": group, **options}
    if "associate" not in given:
        return Results(**fields_of(call("track", given, with_names=True)))
    return Results(**fields_of(call_on_found_tracks(given)))


def pairwise(estimates: Any, targets: Target, cost: str | _core.Cost | None = None, **options: Any) -> Tensor:
    """The [N, M] costs of `fusegrad.pairwise`. A pair that is set aside is NaN, since 0 is a match."""
    return call("pairwise", paired(estimates, {"target": targets, "cost": cost, **options}))["cost"]


def fuse(
    mean: Array, cov: Array = None, group: Array = None, rule: str = "information", **options: Any
) -> Fused:
    """As `fusegrad.fuse`, with tensors. The rule is `information`, which gives every member a gradient."""
    given = {"mean": mean, "cov": cov, "group": group, "rule": rule, **options}
    return Fused(**{"time": options.get("at"), **fields_of(call("fuse", given, with_rule_outputs=True))})


def cost(
    mean: Array,
    cov: Array = None,
    cost: str | _core.Cost | None = None,
    target: Target = None,
    **options: Any,
) -> Tensor:
    """The cost of each estimate or, with `group` or `dim` and the rule `through`, of each group."""
    if isinstance(cost, str) and cost == INNOVATION:
        raise ValueError("for the innovation, take the cost of fusegrad.torch.track")
    if (found := small_cost(mean, cov, cost, target, options)) is not None:
        return found
    given = {"mean": mean, "cov": cov, "cost": cost, "target": target, **options}
    given = unpacked("gradients", given) if isinstance(mean, Messages) else given
    return call(cost_operation(given), given)["cost"]
