"""`fuse`, `gradients` and `track` on a Dask data frame of messages, with the command line's columns.

Rows are shuffled so that each group is in one partition, and partitions run apart. The results are those of
one process, ties included, and their index sorts them into its order. Workers cannot warn, so a column
`status` says what was set aside.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._base.libraries import from_extra
from ._base.status import REASONS, Status
from ._engine.options import operation_from
from ._engine.ports import SENDER_TABLES
from ._functions import fusion, operations
from ._functions.fusion import INNOVATION
from ._functions.newest import newest
from ._functions.results import Gradients
from ._tables.files import keeps_all

with from_extra("dask"):
    import dask.dataframe as dd
    import pandas as pd

    from ._tables import data_frames as _data_frames

__all__ = ["fuse", "gradients", "track"]

_ROW_BITS = 40


def _numbered(frame: pd.DataFrame, partition_info: dict[str, int] | None = None) -> pd.DataFrame:
    """With each row's place in the input, which a shuffle would lose and which settles ties."""
    first = (partition_info["number"] if partition_info else 0) << _ROW_BITS
    return frame.assign(position=np.arange(first, first + len(frame), dtype=np.int64))


class _Kept:
    """One partition's kept messages, each indexed by where its key first appeared."""

    def __init__(self, frame: pd.DataFrame, keep_all: bool) -> None:
        frame = frame.sort_values("position").set_index("position").rename_axis(None)
        sender, objects = (pd.factorize(frame[column])[0] for column in ("sender", "object"))
        readable = (sender >= 0) & (objects >= 0)
        ranks = []
        for column in frame.columns.intersection(["counter", "epoch"]).sort_values():
            values, is_number = _data_frames.counters(frame[column])
            ranks.append(values)
            readable &= is_number
        rows = firsts = np.flatnonzero(readable)
        if not keep_all:
            firsts = rows[~frame.iloc[rows].duplicated(["sender", "object"]).to_numpy()]
            rows = rows[newest(sender[rows], objects[rows], *(rank[rows] for rank in ranks))]
        unreadable = np.flatnonzero(~readable)
        self.frame = frame.iloc[np.r_[rows, unreadable]].set_axis(frame.index[np.r_[firsts, unreadable]])
        self.status = np.repeat(
            np.array([Status.OK, Status.MALFORMED], np.uint8), [len(rows), len(unreadable)]
        )
        dim = _data_frames.dim_of(frame)
        mean, cov = (_data_frames.reals(self.frame, columns) for columns in _data_frames.columns_of("", dim))
        self.mean, self.cov = mean, cov.reshape(-1, dim, dim)

    def set_aside(self, rows: NDArray[np.bool_], reason: Status) -> None:
        self.status[rows & (self.status == Status.OK)] = reason

    def sound_mean(self) -> NDArray[np.float64]:
        """Those that are set aside already go in as NaN, which keeps the rows in line."""
        return np.where((self.status == Status.OK)[:, None], self.mean, np.nan)

    def steps(self) -> dict[str, NDArray[np.float64]]:
        """The times and poses, if the call reads those columns."""
        arrays = {"time": _data_frames.seconds(self.frame["time"])} if "time" in self.frame else {}
        means, covs = _data_frames.pose_columns(self.frame)
        if means:
            arrays["pose"] = _data_frames.reals(self.frame, means)
        if covs:
            arrays["pose_cov"] = _data_frames.reals(self.frame, covs).reshape(-1, len(means), len(means))
        return arrays

    def arguments(self, group: NDArray[Any] | None, keywords: dict[str, Any]) -> dict[str, Any]:
        sender = self.groups("sender")[0] if keywords.get("within") else None
        arrays = {"mean": self.sound_mean(), "cov": self.cov, "group": group, "sender": sender}
        return arrays | self.steps() | keywords | {"_quiet": True}

    def groups(self, by: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each row's group, and each group's first row."""
        group = pd.factorize(self.frame[by], use_na_sentinel=False)[0]
        return group, np.unique(group, return_index=True)[1]


def _table(head: pd.DataFrame, prefix: str, mean: Any, cov: Any, status: NDArray[Any]) -> pd.DataFrame:
    dim = mean.shape[1]
    means, covs = _data_frames.columns_of(prefix, dim)
    numbers = pd.DataFrame(np.hstack([mean, cov.reshape(-1, dim * dim)]), head.index, means + covs)
    return pd.concat([head, numbers], axis=1).assign(status=pd.array(REASONS[status], "string"))


def _fuse(kept: _Kept, by: str, keywords: dict[str, Any]) -> pd.DataFrame:
    group, firsts = kept.groups(by)
    fused = fusion.fuse(**kept.arguments(group, keywords))
    head = kept.frame.iloc[firsts][[by]].assign(count=fused.count)
    if fused.time is not None:
        head = head.assign(time=np.broadcast_to(fused.time, len(head)))
    return _table(head, "", fused.mean, fused.cov, fused.status).assign(
        set_aside=np.bincount(group) - fused.count
    )


def _answers(kept: _Kept, channel: str, result: Gradients) -> pd.DataFrame:
    head = kept.frame[["sender", "object", "counter"]].rename(columns={"sender": "receiver"})
    head.insert(2, "channel", pd.array([channel] * len(head), "string"))
    status = np.where(kept.status == Status.OK, result.status, kept.status)
    table = _table(head.assign(cost=result.cost), "grad_", result.grad_mean, result.grad_cov, status)
    if result.grad_time is not None:
        table.insert(len(table.columns) - 1, "grad_time", result.grad_time)
    return table


def _gradients(kept: _Kept, target: Any, keywords: dict[str, Any]) -> pd.DataFrame:
    wrt = ["mean", "cov", *["time"] * ("time" in kept.frame)]
    channel, grouped = INNOVATION, True
    if keywords["cost"] != INNOVATION:
        options = {name: keywords.get(name) for name in ("cost", "expr", "correct", "motion", "params")}
        operation = operation_from("", rule=keywords.get("through"), **options)
        channel, grouped = operation.cost.name if operation.cost else "", operation.fusion is not None
    group, firsts = kept.groups("object") if grouped else (None, np.arange(len(kept.frame)))
    if isinstance(target, _data_frames.Targets):
        rows = target.rows_for(kept.frame, by_sender=group is None)
        kept.set_aside(rows < 0, Status.NO_TARGET)
        target = target.mean[rows[firsts]], None if target.cov is None else target.cov[rows[firsts]]
    return _answers(
        kept, channel, fusion.gradients(target=target, wrt=wrt, **kept.arguments(group, keywords))
    )


def _track(kept: _Kept, every: float | None, keywords: dict[str, Any]) -> pd.DataFrame:
    (group, firsts), time = kept.groups("object"), kept.steps()["time"]
    states = vars(operations.track(every=every, **kept.arguments(group, keywords)))
    if every is None:
        head = kept.frame[["object"]].assign(segment=states["segment"], time=time)
        head = pd.concat([head, kept.frame[["sender", "counter"]]], axis=1)
        status = np.where(kept.status == Status.OK, states["status"], kept.status)
    else:
        head = kept.frame.iloc[firsts[states["group"]]][["object"]].assign(
            segment=states["segment"], time=states["time"]
        )
        status = np.zeros(len(head), np.uint8)
    return _table(head, "", states["mean"], states["cov"], status)


def _on_partition(
    frame: pd.DataFrame, keep_all: bool, at: Any, job: Callable[[_Kept], pd.DataFrame]
) -> pd.DataFrame:
    return job(_Kept(frame if at is None else frame[~(_data_frames.seconds(frame["time"]) > at)], keep_all))


def _run(
    messages: dd.DataFrame, by: str, keep: str, keywords: dict[str, Any], job: Callable[..., pd.DataFrame]
) -> dd.DataFrame:
    if not isinstance(messages, dd.DataFrame):
        raise TypeError(f"messages must be a Dask data frame, not {type(messages).__name__}")
    if numbered := keywords.keys() & {*SENDER_TABLES, "poses", "pose", "time", "every"}:
        raise TypeError(
            f"{min(numbered)} is not offered here; time and pose_0… may be columns, and the rest comes first"
        )
    messages = _data_frames.in_lower_case(messages)
    means, covs = _data_frames.columns_of("", _data_frames.dim_of(messages))
    columns = ["sender", "object", "counter", *means, *covs, *messages.columns.intersection(["epoch"])]
    if keywords.get("motion"):
        columns.append("time")
    if keywords.get("names"):
        columns += itertools.chain(*_data_frames.pose_columns(messages))
    _data_frames.require("messages", messages, columns)
    at = keywords.get("at") if keywords.get("motion") else None
    job = functools.partial(job, keywords=keywords)
    work = functools.partial(_on_partition, keep_all=keeps_all(keep), at=at, job=job)
    empty = _numbered(messages[columns]._meta)
    meta = work(empty)  # Which also raises now for any wrong keyword
    return messages[columns].map_partitions(_numbered, meta=empty).shuffle(by).map_partitions(work, meta=meta)


def fuse(
    messages: dd.DataFrame,
    rule: str,
    *,
    by: str = "object",
    keep: str = "newest",
    **keywords: Any,
) -> dd.DataFrame:
    """A row for each object, or sender, with the keywords of `fusegrad.fuse`.

    A last column, `set_aside`, counts the members that were not used.
    """
    if by not in ("object", "sender"):
        raise ValueError(f"by must be 'object' or 'sender', not {by!r}")
    job = functools.partial(_fuse, by=by)
    return _run(messages, by, keep, keywords | {"rule": rule}, job)


def gradients(
    messages: dd.DataFrame,
    cost: str | None = None,
    target: Any = None,
    *,
    keep: str = "newest",
    **keywords: Any,
) -> dd.DataFrame:
    """A row for each kept message, with the keywords of `fusegrad.gradients`. Groups are objects.

    `target` is one (t, T) for all, or a pandas data frame with `object`, the means, and optionally `sender`
    and the full covariances.
    """
    if cost is not None and not isinstance(cost, str):
        raise TypeError("workers need a cost by its name, or as expr")
    if isinstance(target, pd.DataFrame):
        target = _data_frames.Targets(target)
    elif target is not None and np.ndim(target[0] if isinstance(target, tuple) else target) > 1:
        raise ValueError("give one target for all messages, or a pandas data frame of targets")
    job = functools.partial(_gradients, target=target)
    return _run(messages, "object", "all" if cost == INNOVATION else keep, keywords | {"cost": cost}, job)


def track(
    messages: dd.DataFrame, motion: str, process_noise: Any, *, every: float | None = None, **keywords: Any
) -> dd.DataFrame:
    """A row for each message, with its object's state after it, and the keywords of `fusegrad.track`.

    With `every`, there is a row for each multiple of that period in each segment, indexed by its object's
    first message.
    """
    keywords |= {"motion": motion, "process_noise": process_noise}
    return _run(messages, "object", "all", keywords, functools.partial(_track, every=every))
