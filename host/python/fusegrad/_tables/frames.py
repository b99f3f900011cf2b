"""pandas, Polars and Arrow tables: their columns for the readers, and results of the same kind."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.libraries import from_extra

Positions: TypeAlias = NDArray[np.int64]

_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def _is_of(library: str, given: Any) -> bool:
    return library in sys.modules and isinstance(given, sys.modules[library].DataFrame)


def is_frame(given: Any) -> bool:
    """Whether this is a table in memory. One column that speaks Arrow is none."""
    is_table = any(hasattr(given, name) for name in ("columns", "schema"))
    return _is_of("pandas", given) or (is_table and hasattr(given, "__arrow_c_stream__"))


class Frame:
    """An Arrow table. Anything else that gives an Arrow stream becomes one."""

    def __init__(self, table: Any) -> None:
        with from_extra("arrow"):
            import pyarrow as pa
        self.library, self.table = pa, pa.table(table)

    def source(self, name: str) -> _core.Source:
        return _core.Source.of_arrow(name, self.table.__arrow_c_stream__())

    def take(self, column: int, positions: Positions) -> Any:
        """Returns some cells of a column, in its own type."""
        values = self.table.column(column)
        if str(values.type) == "string_view":  # pyarrow cannot take from those.
            values = values.cast(self.library.large_string())
        return values.take(positions)

    def texts(self, codes: NDArray[Any], texts: Sequence[str]) -> Any:
        return self.library.array(texts, self.library.string()).take(codes)

    def build(self, columns: Mapping[str, Any], positions: Positions | None) -> Any:
        """Returns a table of this kind. `positions` are the rows that its own rows stand for, if any."""
        return self.library.table(dict(columns))


class _Polars(Frame):
    def __init__(self, table: Any) -> None:
        self.library, self.table = sys.modules["polars"], table

    def take(self, column: int, positions: Positions) -> Any:
        return self.table.to_series(column).gather(positions)

    def texts(self, codes: NDArray[Any], texts: Sequence[str]) -> Any:
        return self.library.Series(texts, dtype=self.library.String).gather(codes)

    def build(self, columns: Mapping[str, Any], positions: Positions | None) -> Any:
        return self.library.DataFrame(dict(columns))


class _Pandas(Frame):
    """The levels of the index that have names count as columns.

    pandas' own Arrow stream needs pyarrow, and converts every column whether it is read or not. So the
    columns go one by one, as NumPy arrays.
    """

    def __init__(self, table: Any) -> None:
        self.library, self.table = sys.modules["pandas"], table
        names = table.index.names
        self.levels = [k for k, name in enumerate(names) if name is not None and name not in table.columns]

    def source(self, name: str) -> _core.Source:
        names = [*self.table.columns, *(self.table.index.names[level] for level in self.levels)]
        return _core.Source.of_columns(name, [str(own) for own in names], len(self.table), self._load)

    def take(self, column: int, positions: Positions) -> Any:
        return self._values(column).take(positions).reset_index(drop=True)

    def texts(self, codes: NDArray[Any], texts: Sequence[str]) -> Any:
        return self.library.Series(texts, dtype=str).take(codes).reset_index(drop=True)

    def build(self, columns: Mapping[str, Any], positions: Positions | None) -> Any:
        table = self.library.DataFrame(dict(columns), copy=False)
        if positions is not None:
            table.index = self.table.index.take(positions)
        return table

    def _values(self, column: int) -> Any:
        if column < (count := self.table.shape[1]):
            return self.table.iloc[:, column]
        return self.library.Series(self.table.index.get_level_values(self.levels[column - count]))

    def _load(self, column: int) -> _core.Column:
        values = self._values(column)
        kind = values.dtype.kind
        if kind == "f":
            return _core.Column.of_numbers(values.to_numpy(np.float64, na_value=np.nan))
        if kind in "iu" and not values.hasnans:
            return _core.Column.of_integers(values.to_numpy(f"{kind}8").view(np.int64), kind == "u")
        if kind in "mM":
            times = (self.library.DatetimeIndex if kind == "M" else self.library.TimedeltaIndex)(values)
            return _core.Column.of_times(times.asi8, _TICKS_IN_A_SECOND[times.unit])
        try:
            codes, labels = self.library.factorize(values)
        except TypeError:  # Cells such as lists have no hash.
            codes, labels = self.library.factorize(values.map(str, na_action="ignore"))
        return _core.Column.of_texts(codes, list(map(str, labels.tolist())))


def frame_of(table: Any) -> Frame:
    kind = _Pandas if _is_of("pandas", table) else _Polars if _is_of("polars", table) else Frame
    return kind(table)


def source_of(given: Any, name: str) -> _core.Source | str:
    """Returns what the readers take for a table or a path. Errors call a table in memory `name`."""
    if is_frame(given):
        return frame_of(given).source(name)
    path = os.fsdecode(given)
    if not path.lower().endswith((".parquet", ".pq")):
        return path
    with from_extra("arrow"):
        import pyarrow.parquet as pq
    try:
        return Frame(pq.read_table(path)).source(path)
    except (OSError, ValueError) as error:
        cause = "No such file or directory" if isinstance(error, FileNotFoundError) else error
        raise _core.InputError(f"{path}: {cause}") from None


def is_source(given: Any) -> bool:
    return isinstance(given, str | os.PathLike) or is_frame(given)


def report(index: list[Any] | None, columns: dict[str, Any]) -> Any:
    """A pandas data frame with a row for each sender. A column of vectors becomes NAME_0, NAME_1, …"""
    import pandas as pd

    flat: dict[str, Any] = {}
    for name, values in columns.items():
        stem, error = name.removesuffix("_error"), "_error" * name.endswith("_error")
        parts = np.transpose(values) if np.ndim(values) == 2 else ()
        flat |= {f"{stem}_{k}{error}": part for k, part in enumerate(parts)} or {name: values}
    table = pd.DataFrame(flat)
    table.insert(0, "sender", range(len(table)) if index is None else index[: len(table)])
    return table
