"""A `Cost` as plain values, for pickles and for the text of a PyTorch operator."""

import copyreg
from typing import Any

import numpy as np

from .. import _core
from .context import compile


def state_of(given: _core.Cost) -> list[Any]:
    """Returns the arguments from which `restored_cost` makes the cost again. A timer is left out."""
    wrappers: list[Any] = []
    while given.is_wrapped():
        wrappers.insert(0, given._outermost_wrapper())
        given = given.unwrap()
    return [given.name, given.source, given.params, wrappers]


def restored_cost(name: str, source: str, params: dict[str, float], wrappers: Any) -> _core.Cost:
    restored = compile(source, params) if source else _core.Cost(name, params)
    for factor, limit in wrappers:
        restored = restored.clipped(limit) if limit < np.inf else restored.scaled(factor)
    return restored


copyreg.pickle(_core.Cost, lambda given: (restored_cost, tuple(state_of(given))))
