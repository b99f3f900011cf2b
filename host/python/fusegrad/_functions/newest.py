"""Selects the newest message of each sender about each object."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import HOST, Array, check_shape
from .._engine.context import Context, core_routes, default_context


def _counters(name: str, given: Array) -> NDArray[np.uint64]:
    array = HOST.view(name, given)
    try:
        if array.dtype.kind not in "iu":  # NumPy makes floats of a list that has numbers either side of 2⁶³.
            array = np.array([operator.index(number) for number in given], object)
        if not (array < 0).any():
            return np.asarray(array, np.uint64, order="C")
    except (TypeError, OverflowError):
        pass
    raise ValueError(f"{name} must hold integers from 0 to 2**64 - 1")


def newest(
    sender: Array,
    object: Array,
    counter: Array,
    epoch: Array | None = None,
    *,
    backend: str | None = None,
    threads: int | None = None,
    context: Context | None = None,
) -> NDArray[np.int32]:
    """The position of the newest message of each (sender, object), in the order in which they first appear.

    That is the highest epoch, then the highest counter, then the first seen. The arrays are on the host.
    """
    keys: dict[str, Any] = {"counter": _counters("counter", counter)}
    if epoch is not None:
        keys["epoch"] = _counters("epoch", epoch)
    keys["sender"], keys["object"] = HOST.indices("sender", sender)[0], HOST.indices("object", object)[0]
    for name, array in keys.items():
        check_shape(name, array, f"sender has shape {keys['sender'].shape}", (keys["sender"].size,))
    arrays = keys["sender"], keys["object"], keys["counter"], keys.get("epoch")
    return (context or default_context())._runtime.newest(core_routes(backend, threads), *arrays)
