"""What a node's channel computes."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from . import _core, _records, _settings
from ._messages import ExchangeVector
from ._records import Record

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
            map(_records.text_of, key) if isinstance(key, tuple) else (None, _records.text_of(key))
        )
        table.set(sender, object_id, (_records.flat("t", target[0]), _records.flat("T", target[1])))
    return table


def call(function: CostFunction, estimate: Record) -> Record:
    result = function(_records.to_estimate(estimate))
    if result is None:
        raise TypeError("it returned None, and no gradient")
    whole = isinstance(result, tuple | list) and len(result) == 3 and np.ndim(result[1]) > 0
    cost, grad_mean, grad_cov = result if whole else (None, result, None)
    flattened = (
        _records.flat("the mean gradient", grad_mean),
        _records.flat("the covariance gradient", grad_cov),
    )
    return None if cost is None else float(cost), *flattened


@dataclass(frozen=True, eq=False)
class ChannelCost:
    """A channel's cost with its settings. The keywords are those of `gradients`, and these.

    `weight` multiplies the cost and its gradients. A channel that goes `through` a rule remembers each
    neighbour's newest estimate of an object for `max_age` seconds, so that senders who are out of step still
    form a group.
    """

    cost: str | _core.Cost | CostFunction | None
    target: Targets | None = None
    _: KW_ONLY
    weight: float = 1
    through: str | None = None
    weights: str = "det"
    smoothing: float = 0
    max_age: float = 30
    axes: Sequence[int] | None = None
    angles: Sequence[int] | None = None
    gate: float | None = None
    min_variance: float = 0

    @functools.cached_property
    def _table(self) -> _core.TargetTable | None:
        return None if self.target is None else target_table(self.target)

    def _for_engine(self, callback: Callable[[Record], Record]) -> _core.ChannelCost:
        """`callback` stands in for a cost function."""
        cost = _core.Cost(self.cost) if isinstance(self.cost, str) else self.cost
        if not (cost is None or isinstance(cost, _core.Cost) or callable(cost)):
            raise TypeError(f"a cost is a name, a Cost, a callable or None, not {type(cost).__name__}")
        return _core.channel_cost(
            cost if isinstance(cost, _core.Cost) else None,
            callback if callable(cost) else None,
            self._table,
            self.weight,
            _settings.fusion(self.through, self.weights, self.smoothing),
            self.max_age,
            _settings.sensors(self.axes, self.angles, self.gate, self.min_variance),
        )
