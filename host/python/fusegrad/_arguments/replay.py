"""The option `every` of a fusion: replays the messages, and groups them at each multiple of a period."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import HOST, Array, check_shape, on_host, one_index_each
from .._base.times import as_seconds
from .._engine.options import needs_senders
from .._engine.ports import Signature


class Replay(NamedTuple):
    """Which messages met at each multiple of `every`. A moment is one group at one of those times."""

    message: NDArray[np.int32]  #: For each member, its position in the input
    moment: NDArray[np.int32]  #: For each member
    time: NDArray[np.float64]  #: For each moment
    group: NDArray[np.int32]  #: For each moment


def replayed(
    signature: Signature, arrays: Mapping[str, Array], options: Mapping[str, Any], every: float
) -> tuple[Replay, dict[str, Array]]:
    """Returns the inputs with a group for each moment. A sender's later message replaces its earlier one."""
    given = {name: on_host(name, array) for name, array in arrays.items()}
    if "at" in given or "mask" in given or not {"time", "group"} <= given.keys():
        raise ValueError("every needs time and group, and does not go with at or mask")
    time = HOST.reals("time", given["time"], "float64")
    check_shape("time", time, f"mean has shape {given['mean'].shape}", given["mean"].shape[:1])
    group, groups = one_index_each("group", given["group"], time)
    sender, senders = one_index_each("sender", given["sender"], time) if "sender" in given else (None, 0)
    delay = given.get("delay", np.zeros(()))
    if sender is not None and delay.ndim and len(delay) < senders:
        raise ValueError(f"delay needs a row for each of the {senders} senders")
    time = time - (delay[sender] if sender is not None and delay.ndim else delay)
    max_age = np.inf if options.get("max_age") is None else as_seconds(options["max_age"])
    replay = Replay(*_core.replay(time, group, sender, every, max_age))
    for name, array in given.items():
        port = signature.ports[name]
        if port.picked_by == "group":
            rows, count = replay.group, groups
        elif signature.rows_of(name, given) == "item":
            rows, count = replay.message, len(time)
        else:
            continue
        if array.ndim > port.rank:
            if len(array) != count:
                raise ValueError(f"{name} has {len(array)} rows, but it must be one for all or have {count}")
            given[name] = array[rows]
    if options.get("rule") != "robust" and not needs_senders({**options, **given}):
        given.pop("sender", None)
    return replay, given | {"group": replay.moment, "at": replay.time}
