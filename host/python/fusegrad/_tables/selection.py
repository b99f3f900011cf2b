"""Which rows of `Messages` count in a group. A table gets the same from the pipeline, as it is read."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .files import Messages


def _neighbours(messages: Messages, *keys: NDArray[np.generic]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Sorts each sender's rows of an object by the keys, and returns the pairs of rows that are adjacent."""
    order = np.lexsort((*reversed(keys), messages.object, messages.sender))
    row, following = order[:-1], order[1:]
    same = (messages.sender[row] == messages.sender[following]) & (
        messages.object[row] == messages.object[following]
    )
    return row[same], following[same]


def newest_rows(messages: Messages) -> NDArray[np.bool_]:
    time = np.nan_to_num(messages.time, nan=-np.inf)
    is_newest = np.ones(len(time), bool)
    is_newest[_neighbours(messages, messages.epoch, time, messages.counter)[0]] = False
    return is_newest


def repeated_rows(messages: Messages) -> NDArray[np.bool_]:
    """Marks each row that has the ids, the time or else the counter, and the numbers of an earlier one."""
    stamp = np.where(np.isnan(messages.time), messages.counter, messages.time)
    row, following = _neighbours(messages, stamp, messages.mean[:, 0])
    for values in stamp, messages.epoch, messages.mean, messages.cov, messages.pose:
        if values is not None:
            same = (values[row] == values[following]).all(tuple(range(1, values.ndim)))
            row, following = row[same], following[same]
    is_repeated = np.zeros(len(stamp), bool)
    is_repeated[following] = True
    return is_repeated


def check_standing_still(messages: Messages, counts: NDArray[np.bool_], kept: Sequence[int]) -> None:
    """Refuses rows that a rate among the `kept` axes has moved by over their σ, by their latest time."""
    names = messages.names or []
    for rate, axis in _core.rates(names):
        if kept and not {rate, axis} <= {*kept}:
            continue
        time, latest = np.where(counts, messages.time, np.nan), np.full(len(messages.object_ids), np.nan)
        np.fmax.at(latest, messages.object, time)
        moved = (messages.mean[:, rate] * (latest[messages.object] - time)) ** 2 > messages.cov[:, axis, axis]
        if (moved & np.isfinite(messages.cov[:, rate, rate])).any():
            raise ValueError(
                f"the messages are of different times, and {names[rate]} says that {names[axis]} has changed "
                "between them; add `motion` and `process_noise` to bring them to one time"
            )
