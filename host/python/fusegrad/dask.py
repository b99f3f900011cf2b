"""`fuse` and `gradients` on a Dask data frame of messages, with the columns of the command line's tables.

Rows are shuffled so that each group is in one partition, and partitions run apart. The results are those of
one process, ties included, and their index sorts them into its order. Workers cannot warn, so a column
`status` says what was set aside.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _settings
from ._batches import Batch, newest
from ._context import default_context
from ._files import keeps_all
from ._libraries import from_extra
from ._status import Status

with from_extra("dask"):
    import dask.dataframe as dd
    import pandas as pd

__all__ = ["fuse", "gradients"]

_REASONS = np.array([str(status) for status in Status])
_ROW_BITS = 40


def _columns(prefix: str, dim: int) -> tuple[list[str], list[str]]:
    cov = [f"{prefix}cov_{i}_{j}" for i in range(dim) for j in range(dim)]
    return [f"{prefix}mean_{i}" for i in range(dim)], cov


def _dim_of(frame: Any) -> int:
    return max(1, next(i for i in range(len(frame.columns) + 1) if f"mean_{i}" not in frame.columns))


def _require(table: str, frame: Any, columns: list[str]) -> None:
    if missing := [column for column in columns if column not in frame.columns]:
        raise ValueError(f"the {table} lack the columns {', '.join(missing)}")


def _reals(frame: pd.DataFrame, columns: list[str]) -> NDArray[np.float64]:
    """NaN where a cell is no number. `to_numeric` can be a digit out, so it only screens."""

    def converted(column: pd.Series) -> Any:
        if column.dtype.kind not in "fiu":
            column = column.astype(object).where(pd.to_numeric(column, errors="coerce").notna())
        return column.to_numpy(np.float64, na_value=np.nan)

    return np.column_stack([converted(frame[column]) for column in columns])


def _counters(column: pd.Series) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """The values, and which could be read."""
    if column.dtype.kind in "iu":
        readable = (column >= 0).to_numpy(bool, na_value=False)
        return column.where(readable, 0).to_numpy(np.uint64), readable
    texts = [str(cell).strip().removesuffix(".0") for cell in column]
    numbers = [int(text) if text.isdecimal() and len(text) <= 20 else 2**64 for text in texts]
    readable = np.array([number < 2**64 for number in numbers], bool)
    return np.array([number % 2**64 for number in numbers], np.uint64), readable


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
            values, is_number = _counters(frame[column])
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
        dim = _dim_of(frame)
        mean, cov = (_reals(self.frame, columns) for columns in _columns("", dim))
        self.mean, self.cov = mean, cov.reshape(-1, dim, dim)

    def set_aside(self, rows: NDArray[np.bool_], reason: Status) -> None:
        self.status[rows & (self.status == Status.OK)] = reason

    def batch(self, group: NDArray[Any] | None, keywords: dict[str, Any]) -> Batch:
        """Those that are set aside already go in as NaN, which keeps the rows in line."""
        mean = np.where((self.status == Status.OK)[:, None], self.mean, np.nan)
        return Batch(mean, self.cov, group, **keywords)

    def groups(self, by: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each row's group, and each group's first row."""
        group = pd.factorize(self.frame[by], use_na_sentinel=False)[0]
        return group, np.unique(group, return_index=True)[1]


def _table(head: pd.DataFrame, prefix: str, mean: Any, cov: Any, status: NDArray[Any]) -> pd.DataFrame:
    dim = mean.shape[1]
    means, covs = _columns(prefix, dim)
    numbers = pd.DataFrame(np.hstack([mean, cov.reshape(-1, dim * dim)]), head.index, means + covs)
    return pd.concat([head, numbers], axis=1).assign(status=pd.array(_REASONS[status], "string"))


def _fuse(kept: _Kept, by: str, settings: tuple[str, str, float], keywords: dict[str, Any]) -> pd.DataFrame:
    group, firsts = kept.groups(by)
    fused = kept.batch(group, keywords).fuse(*settings)
    head = kept.frame.iloc[firsts][[by]].assign(count=fused.count)
    return _table(head, "", fused.mean, fused.cov, fused.status).assign(
        set_aside=np.bincount(group) - fused.count
    )


def _target_rows(targets: pd.DataFrame, messages: pd.DataFrame, by_sender: bool) -> NDArray[np.intp]:
    """For each message, the first that exists of (sender, object), object, (sender, *) and *; or else −1."""
    senders = targets["sender"].fillna("") if "sender" in targets else [""] * len(targets)
    rows = {(str(s), str(o)): row for row, (s, o) in enumerate(zip(senders, targets["object"], strict=True))}

    def find(sender: str, name: str) -> int:
        keys = (sender, name), ("", name), (sender, "*"), ("", "*")
        return next((rows[key] for key in keys if key in rows), -1)

    pairs = zip(messages["sender"], messages["object"], strict=True)
    return np.array([find(str(sender) if by_sender else "", str(name)) for sender, name in pairs], np.intp)


def _gradients(kept: _Kept, costs: Any, target: Any, rule: Any, keywords: dict[str, Any]) -> pd.DataFrame:
    cost = _settings.cost(default_context()._core, *costs)
    fusion = _settings.fusion(*rule)
    group, firsts = kept.groups("object") if fusion or cost.of_group else (None, np.arange(len(kept.frame)))
    if isinstance(target, pd.DataFrame):
        rows, dim = _target_rows(target, kept.frame, by_sender=group is None), _dim_of(target)
        kept.set_aside(rows < 0, Status.NO_TARGET)
        means, covs = _columns("", dim)
        cov = _reals(target, covs).reshape(-1, dim, dim)[rows[firsts]] if covs[0] in target else None
        target = _reals(target, means)[rows[firsts]], cov
    result = kept.batch(group, keywords).gradients(cost, target, fusion)
    head = kept.frame[["sender", "object", "counter"]].rename(columns={"sender": "receiver"})
    head.insert(2, "channel", pd.array([cost.name] * len(head), "string"))
    status = np.where(kept.status == Status.OK, result.status, kept.status)
    return _table(head.assign(cost=result.cost), "grad_", result.grad_mean, result.grad_cov, status)


def _on_partition(frame: pd.DataFrame, keep_all: bool, job: Callable[[_Kept], pd.DataFrame]) -> pd.DataFrame:
    return job(_Kept(frame, keep_all))


def _run(messages: dd.DataFrame, by: str, keep: str, job: Callable[[_Kept], pd.DataFrame]) -> dd.DataFrame:
    if not isinstance(messages, dd.DataFrame):
        raise TypeError(f"messages must be a Dask data frame, not {type(messages).__name__}")
    means, covs = _columns("", _dim_of(messages))
    columns = ["sender", "object", "counter", *means, *covs, *messages.columns.intersection(["epoch"])]
    _require("messages", messages, columns)
    work = functools.partial(_on_partition, keep_all=keeps_all(keep), job=job)
    empty = _numbered(messages[columns]._meta)
    meta = work(empty)  # Which also raises now for any wrong keyword
    return messages[columns].map_partitions(_numbered, meta=empty).shuffle(by).map_partitions(work, meta=meta)


def fuse(
    messages: dd.DataFrame,
    rule: str,
    *,
    by: str = "object",
    keep: str = "newest",
    weights: str = "det",
    smoothing: float = 0,
    **keywords: Any,
) -> dd.DataFrame:
    """A row for each object, or sender, with the keywords of `fusegrad.fuse`.

    A last column, `set_aside`, counts the members that were not used.
    """
    if by not in ("object", "sender"):
        raise ValueError(f"by must be 'object' or 'sender', not {by!r}")
    job = functools.partial(_fuse, by=by, settings=(rule, weights, smoothing), keywords=keywords)
    return _run(messages, by, keep, job)


def gradients(
    messages: dd.DataFrame,
    cost: str | None = None,
    target: Any = None,
    *,
    expr: str | None = None,
    params: dict[str, float] | None = None,
    keep: str = "newest",
    through: str | None = None,
    weights: str = "det",
    smoothing: float = 0,
    **keywords: Any,
) -> dd.DataFrame:
    """A row for each kept message, with the keywords of `fusegrad.gradients`. Groups are objects.

    `target` is one (t, T) for all, or a pandas data frame with the columns of a target file.
    """
    if cost is not None and not isinstance(cost, str):
        raise TypeError("workers need a cost by its name, or as expr")
    if isinstance(target, pd.DataFrame):
        means, covs = _columns("", _dim_of(target))
        _require("targets", target, ["object", *means, *(covs if covs[0] in target else [])])
        if target.empty:
            raise ValueError("the targets have no rows")
    rule = through, weights, smoothing
    job = functools.partial(
        _gradients, costs=(cost, expr, params), target=target, rule=rule, keywords=keywords
    )
    return _run(messages, "object", keep, job)
