"""What a node's channel computes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _core
from .._tables.frames import is_source
from .._tables.objects import take_objects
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
    error: float  #: The worst entry's error, over the gradient's largest entry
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


class ChannelCost:
    """A channel's cost with its settings. The keywords are those of `gradients`, and these.

    `weight` multiplies the cost and its gradients. A channel that goes `through` a rule remembers each
    neighbour's newest estimate of an object for `max_age` seconds, so that senders who are out of step still
    form a group. `expire_after` is that limit in the messages' own time.

    With `keep="all"`, every message is answered, and stays in its group for `max_age`.

    `senders` is a file or a table, or has by id any of `bias`, `scale`, `delay`, `mount`, `lever`, `correct`
    and `params`. `poses` is a file or a table, and `target` may be one too. With `publish="fused"`, each
    gradient is followed by an info message with its group's estimate.

    The cost "innovation" holds a `Tracker`, and takes its keywords. What it publishes is the track's state.
    """

    def __init__(
        self, cost: str | _core.Cost | CostFunction | None, target: Targets | None = None, **options: Any
    ) -> None:
        if unknown := options.keys() - _core.keywords("channel"):
            raise TypeError(f"there is no keyword {min(unknown)!r} here")
        self.cost, self.target = cost, target
        vars(self).update(options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_checked"}

    def __repr__(self) -> str:
        return f"ChannelCost({', '.join(f'{name}={value!r}' for name, value in self.__getstate__().items())})"

    @functools.cached_property
    def _checked(self) -> _core.ChannelCost:
        """Neighbours that share this share the engine's preprocessing and targets, and so its calls."""
        options = self.__getstate__()
        if callable(self.cost):
            del options["cost"]
        elif not isinstance(self.cost, str | _core.Cost | None):
            raise TypeError(f"a cost is a name, a Cost, a callable or None, not {type(self.cost).__name__}")
        options["associate"] = options.get("associate") or None
        has_own_targets = self.target is not None and not is_source(self.target)
        targets = target_table(options.pop("target")) if has_own_targets else None
        cost, senders = take_objects(options)
        return _core.channel_cost(options, cost, targets, senders)

    def _for_engine(self, callback: Callable[[Record], Record]) -> _core.ChannelCost:
        """`callback` stands in for a cost function."""
        return self._checked.with_function(callback) if callable(self.cost) else self._checked
