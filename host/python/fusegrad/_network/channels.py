"""What a node's channel computes."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _core
from .._engine.options import Axes, operation_from
from .._engine.parameters import scalars
from . import tuples
from .messages import ExchangeVector
from .tuples import Record

#: Returns the mean gradient alone, or (cost, mean gradient, covariance gradient).
CostFunction: TypeAlias = Callable[[ExchangeVector], Any]

#: (t, T) for every object, or a mapping to such pairs from objects, (sender, object) pairs and "*".
Targets: TypeAlias = Mapping[Any, Any] | tuple[Any, Any] | ExchangeVector


def target_table(targets: Targets) -> _core.TargetTable:
    table = _core.TargetTable()
    by_key: Mapping[Any, Any] = targets if isinstance(targets, Mapping) else {"*": targets}
    for key, target in by_key.items():
        if hasattr(target, "covariance"):
            target = (target.mean, target.covariance)
        if not isinstance(target, tuple) or len(target) != 2 or np.ndim(target[0]) != 1:
            raise ValueError(f"the target of {key!r} must be the pair (t, T), where T may be None")
        sender, object_id = (
            map(tuples.text_of, key) if isinstance(key, tuple) else (None, tuples.text_of(key))
        )
        table.set(sender, object_id, (tuples.flat("t", target[0]), tuples.flat("T", target[1])))
    return table


def call(function: CostFunction, estimate: Record) -> Record:
    result = function(tuples.to_estimate(estimate))
    if result is None:
        raise TypeError("it returned None, and no gradient")
    whole = isinstance(result, tuple | list) and len(result) == 3 and np.ndim(result[1]) > 0
    cost, grad_mean, grad_cov = result if whole else (None, result, None)
    flattened = (
        tuples.flat("the mean gradient", grad_mean),
        tuples.flat("the covariance gradient", grad_cov),
    )
    return None if cost is None else float(cost), *flattened


class GradientCheck(NamedTuple):
    ok: bool
    error: float  #: The worst entry's, relative to the steepest slope
    report: str  #: A line for each entry that is wrong


def check_gradient(
    function: CostFunction,
    at: ExchangeVector | tuple[Any, Any],
    *,
    value: Callable[[ExchangeVector], float] | None = None,
    tolerance: float = 1e-6,
) -> GradientCheck:
    """Compares a cost function's gradients with finite differences of its cost, at one estimate.

    `value` gives the cost, for a function that returns only its mean gradient.
    """
    mean, cov = at if isinstance(at, tuple) else (at.mean, at.covariance)
    cost = None if value is None else lambda estimate: float(value(tuples.to_estimate(estimate)))
    point = tuples.flat("mean", mean), tuples.flat("covariance", cov)
    return GradientCheck(*_core.check_gradient(functools.partial(call, function), point, cost, tolerance))


def _calibration(
    dim: int,
    bias: Any = None,
    scale: Any = None,
    delay: float = 0,
    mount: Any = None,
    correct: str = "",
    params: Mapping[str, float] | None = None,
) -> Record:
    scale = [scale] * dim if np.ndim(scale) == 0 and scale is not None else scale
    bias, scale, mount = (tuples.flat("a calibration", part).tolist() for part in (bias, scale, mount))
    return bias, scale, float(delay), mount, correct, scalars(params)


@dataclass(frozen=True, eq=False)
class ChannelCost:
    """A channel's cost with its settings. The keywords are those of `gradients`, and these.

    `weight` multiplies the cost and its gradients. A channel that goes `through` a rule remembers each
    neighbour's newest estimate of an object for `max_age` seconds, so that senders who are out of step still
    form a group. `expire_after` is that limit in the messages' own time.

    `senders` is a file, or has by id any of `bias`, `scale`, `delay`, `mount`, `correct` and `params`.
    `poses` is a file, and `params` are the models'.
    With `publish="fused"`, each gradient is followed by an info message with its group's estimate.
    """

    cost: str | _core.Cost | CostFunction | None
    target: Targets | None = None
    _: KW_ONLY
    weight: float = 1
    through: str | None = None
    weights: str = "det"
    smoothing: float = 0
    max_age: float = 30
    axes: Axes | None = None
    angles: Axes | None = None
    gate: float | None = None
    min_variance: float = 0
    names: Sequence[str] | None = None
    senders: str | os.PathLike[str] | Mapping[Any, Mapping[str, Any]] | None = None
    poses: str | os.PathLike[str] | None = None
    correct: str = ""
    motion: str | None = None
    state: Sequence[str] | None = None
    process_noise: Any = None
    expire_after: float | None = None
    params: Mapping[str, float] | None = None
    associate: float | None = None
    publish: str | None = None

    @functools.cached_property
    def _operation(self) -> _core.Operation:
        shared = "weights", "smoothing", "axes", "angles", "gate", "min_variance", "names", "motion", "state"
        options = {name: getattr(self, name) for name in shared}
        return operation_from("", rule=self.through, max_age=self.expire_after, **options)

    @functools.cached_property
    def _steps(self) -> _core.ChannelSteps | None:
        moves = any(own is not None for own in (self.motion, self.expire_after, self.state))
        motion = self._operation.motion if moves else None
        if not any((self.names, self.senders, self.poses, self.correct, motion, self.params)):
            return None
        senders = self.senders or {}
        listed, path = (senders, "") if isinstance(senders, Mapping) else ({}, os.fspath(senders))
        dim = self._operation.sensors.kept_dim(len(self.names)) if self.names else 1
        return _core.channel_steps(
            self._operation.names,
            {tuples.text_of(sender): _calibration(dim, **own) for sender, own in listed.items()},
            self.correct,
            scalars(self.params),
            motion,
            tuples.flat("process_noise", self.process_noise).tolist(),
            self._operation.sensors,
            path,
            os.fspath(self.poses or ""),
        )

    @functools.cached_property
    def _table(self) -> _core.TargetTable | None:
        return None if self.target is None else target_table(self.target)

    def _for_engine(self, callback: Callable[[Record], Record]) -> _core.ChannelCost:
        """`callback` stands in for a cost function."""
        cost = _core.Cost(self.cost) if isinstance(self.cost, str) else self.cost
        if not (cost is None or isinstance(cost, _core.Cost) or callable(cost)):
            raise TypeError(f"a cost is a name, a Cost, a callable or None, not {type(cost).__name__}")
        if self.publish not in (None, "fused"):
            raise ValueError(f"the one thing to publish is 'fused', not {self.publish!r}")
        return _core.channel_cost(
            cost if isinstance(cost, _core.Cost) else None,
            callback if callable(cost) else None,
            self._table,
            self.weight,
            self._operation.fusion,
            self.max_age,
            self._operation.sensors,
            self._steps,
            self.associate or 0,
            self.publish is not None,
        )
