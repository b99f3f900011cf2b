"""What takes messages out of their senders' terms, and brings them to one time: poses, and replays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _core
from ._arrays import HOST, Array, check_shape
from ._ports import OF_SENDERS

#: The keywords that are arrays for the steps before an operation, or for a track
STEP_INPUTS = (
    *("time", "at", "process_noise", "bias", "scale", "delay", "mount", "pose", "pose_cov"),
    *("prior_mean", "prior_cov", "transition", "noise", "matrix", "correct_params", "motion_params"),
)


def pair(name: str, given: Any) -> tuple[Array | None, Array | None]:
    parts = given if isinstance(given, tuple) else (given, None)
    if len(parts) != 2:
        raise ValueError(f"{name} must be the pair (mean, cov), not a tuple of {len(parts)}")
    return parts


def take_inputs(keywords: dict[str, Any]) -> dict[str, Array]:
    """Takes the steps' arrays out of a call's keywords, and gives them by their ports."""
    if "prior" in keywords:
        keywords["prior_mean"], keywords["prior_cov"] = pair("prior", keywords.pop("prior"))
    taken = {name: keywords.pop(name) for name in [*keywords] if name in STEP_INPUTS}
    return {name: array for name, array in taken.items() if array is not None}


class Poses:
    """Where each sender's platform was: [M] senders and times, and [M, 3] or [M, 6] poses.

    A message gets its sender's pose at its corrected time, or is `NO_POSE` outside that sender's times.
    """

    def __init__(self, sender: Array, time: Array, pose: Array, cov: Array | None = None) -> None:
        pose = HOST.reals("pose", pose, "float64")
        check_shape("pose", pose, "a pose has 3 or 6 numbers", (pose.size // 3, 3), (pose.size // 6, 6))
        (rows, size), because = pose.shape, f"pose has shape {pose.shape}"
        sender, time = HOST.indices("sender", sender)[0], HOST.reals("time", time, "float64")
        check_shape("sender", sender, because, (rows,))
        check_shape("time", time, because, (rows,))
        if cov is not None:
            check_shape("cov", cov := HOST.reals("cov", cov, "float64"), because, (rows, size, size))
        self._table = _core.PoseTable(size, sender, time, pose, np.empty(0) if cov is None else cov)

    @classmethod
    def _around(cls, table: _core.PoseTable) -> "Poses":
        poses = cls.__new__(cls)
        poses._table = table
        return poses


class Replay(NamedTuple):
    """Which messages met at each multiple of `every`. A moment is one group at one of those times."""

    message: NDArray[np.int32]  #: For each member, its position in the input
    moment: NDArray[np.int32]  #: For each member
    time: NDArray[np.float64]  #: For each moment
    group: NDArray[np.int32]  #: For each moment


def replayed(
    arrays: Mapping[str, Array], every: float, max_age: float | None
) -> tuple[Replay, dict[str, Array]]:
    """A fusion's inputs, with a group for each moment. A sender's later message replaces its earlier one."""
    given = {name: _arrays.on_host(name, array) for name, array in arrays.items() if array is not None}
    if "at" in given or not {"time", "group"} <= given.keys():
        raise ValueError("every needs time and group, and does not go with at")
    time = HOST.reals("time", given["time"], "float64")
    check_shape("time", time, f"mean has shape {given['mean'].shape}", given["mean"].shape[:1])
    group, groups = _arrays.one_index_each(HOST, "group", given["group"], time)
    sender, senders = (
        _arrays.one_index_each(HOST, "sender", given["sender"], time) if "sender" in given else (None, 0)
    )
    delay = given.get("delay", np.zeros(()))
    if sender is not None and delay.ndim and len(delay) < senders:
        raise ValueError(f"delay needs a row for each of the {senders} senders")
    time = time - (delay[sender] if sender is not None and delay.ndim else delay)
    replay = Replay(*_core.replay(time, group, sender, every, np.inf if max_age is None else max_age))
    for name, _, rank, _ in _core.ports("fuse", False):
        if name not in given or given[name].ndim <= rank or (name in OF_SENDERS and sender is not None):
            continue
        rows, wanted = (replay.group, groups) if name == "process_noise" else (replay.message, len(time))
        if len(given[name]) != wanted:
            raise ValueError(
                f"{name} has {len(given[name])} rows, but it must be one for all or have {wanted}"
            )
        given[name] = given[name][rows]
    return replay, given | {"group": replay.moment, "at": replay.time}
