"""Numbers and targets from the columns of pandas data frames."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_ANY = "*"


def columns_of(prefix: str, dim: int) -> tuple[list[str], list[str]]:
    cov = [f"{prefix}cov_{i}_{j}" for i in range(dim) for j in range(dim)]
    return [f"{prefix}mean_{i}" for i in range(dim)], cov


def in_lower_case(frame: Any) -> Any:
    return frame.rename(columns={column: str(column).strip().lower() for column in frame.columns})


def dim_of(frame: Any) -> int:
    return max(1, next(i for i in range(len(frame.columns) + 1) if f"mean_{i}" not in frame.columns))


def require(table: str, frame: Any, columns: list[str]) -> None:
    if missing := [column for column in columns if column not in frame.columns]:
        raise ValueError(f"the {table} lack the columns {', '.join(missing)}")


def reals(frame: pd.DataFrame, columns: list[str]) -> NDArray[np.float64]:
    """NaN where a cell is no number. `to_numeric` can be a digit out, so it only screens."""

    def converted(column: pd.Series) -> Any:
        if column.dtype.kind not in "fiu":
            column = column.astype(object).where(pd.to_numeric(column, errors="coerce").notna())
        return column.to_numpy(np.float64, na_value=np.nan)

    return np.column_stack([converted(frame[column]) for column in columns])


def seconds(column: pd.Series) -> NDArray[np.float64]:
    """From numbers, or from dates, which are UTC unless they have a zone. NaN where a cell is neither."""
    if column.dtype.kind in "fiu":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    is_dates = column.dtype.kind == "M"
    numbers = np.full(len(column), np.nan) if is_dates else reals(column.to_frame("time"), ["time"])[:, 0]
    dates = pd.to_datetime(column.where(np.isnan(numbers)), errors="coerce", utc=True, format="ISO8601")
    since = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)
    return np.where(np.isnan(numbers), since.to_numpy(np.float64, na_value=np.nan), numbers)


def pose_columns(frame: Any) -> tuple[list[str], list[str]]:
    size = 6 if "pose_3" in frame.columns else 3 if "pose_0" in frame.columns else 0
    covs = [f"pose_cov_{i}_{j}" for i in range(size) for j in range(size)]
    return [f"pose_{i}" for i in range(size)], covs if "pose_cov_0_0" in frame.columns else []


def counters(column: pd.Series) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """The values, and which could be read."""
    if column.dtype.kind in "iu":
        readable = (column >= 0).to_numpy(bool, na_value=False)
        return column.where(readable, 0).to_numpy(np.uint64), readable
    texts = [str(cell).strip().removesuffix(".0") for cell in column]
    numbers = [int(text) if text.isdecimal() and len(text) <= 20 else 2**64 for text in texts]
    readable = np.array([number < 2**64 for number in numbers], bool)
    return np.array([number % 2**64 for number in numbers], np.uint64), readable


def _id_text(cell: Any) -> str:
    """One empty cell makes pandas read a column of whole numbers as floats."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


class Targets:
    """A frame with `object`, the means, and optionally `sender` and the full covariances."""

    def __init__(self, frame: pd.DataFrame) -> None:
        frame = in_lower_case(frame)
        dim = dim_of(frame)
        means, covs = columns_of("", dim)
        has_cov = any(re.fullmatch(r"(cov|covariance|var|variance|std|sigma)[_\d]*", name) for name in frame)
        require("targets", frame, ["object", *means, *(covs if has_cov else [])])
        if frame.empty:
            raise ValueError("the targets have no rows")
        if (empty := frame[["object", *means, *(covs if has_cov else [])]].isna()).any(axis=None):
            column = empty.any().idxmax()
            raise ValueError(f"{column} is empty in row {empty[column].idxmax()} of the targets")
        self.mean = reals(frame, means)
        self.cov = reals(frame, covs).reshape(-1, dim, dim) if has_cov else None
        self._rows: dict[tuple[str, str], int] = {}
        senders = frame["sender"] if "sender" in frame else [_ANY] * len(frame)
        for row, (sender, name) in enumerate(zip(senders, frame["object"], strict=True)):
            key = _ANY if pd.isna(sender) or sender == "" else _id_text(sender), _id_text(name)
            if self._rows.setdefault(key, row) != row:
                raise ValueError(f"object {key[1]!r} has two targets")

    def rows_for(self, messages: pd.DataFrame, by_sender: bool) -> NDArray[np.intp]:
        """The first that exists of (sender, object), object, (sender, *) and *; or else −1."""

        def find(sender: str, name: str) -> int:
            keys = (sender, name), (_ANY, name), (sender, _ANY), (_ANY, _ANY)
            return next((self._rows[key] for key in keys if key in self._rows), -1)

        pairs = zip(messages["sender"], messages["object"], strict=True)
        return np.array([find(_id_text(s) if by_sender else _ANY, _id_text(o)) for s, o in pairs], np.intp)


def table_of(
    head: dict[str, Any], mean: Any, cov: Any, names: list[str] | None, prefix: str = ""
) -> pd.DataFrame:
    """With the command line's columns."""
    dim = mean.shape[1]
    means, covs = columns_of(prefix, dim)
    if names:
        means, covs = (
            [prefix + name for name in names],
            [f"{prefix}cov_{i}_{j}" for i in names for j in names],
        )
    numbers = pd.DataFrame(np.hstack([mean, cov.reshape(-1, dim * dim)]), columns=means + covs)
    return pd.concat([pd.DataFrame(head), numbers], axis=1)


def ids_of(messages: Any) -> dict[str, Any]:
    return {
        "sender": np.array(messages.sender_ids, object)[messages.sender],
        "object": np.array(messages.object_ids, object)[messages.object],
        "counter": messages.counter,
    }


def report(index: list[Any] | None, columns: dict[str, Any]) -> pd.DataFrame:
    """A row for each sender. An array with several numbers for each becomes NAME_0, NAME_1 and so on."""
    flat: dict[str, Any] = {}
    for name, values in columns.items():
        stem, error = name.removesuffix("_error"), "_error" * name.endswith("_error")
        parts = np.transpose(values) if np.ndim(values) == 2 else ()
        flat |= {f"{stem}_{k}{error}": part for k, part in enumerate(parts)} or {name: values}
    table = pd.DataFrame(flat)
    table.insert(0, "sender", range(len(table)) if index is None else index[: len(table)])
    return table
