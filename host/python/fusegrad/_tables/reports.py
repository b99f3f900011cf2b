"""Reports as pandas data frames."""

from typing import Any

import numpy as np
import pandas as pd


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
