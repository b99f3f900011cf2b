"""Dates and durations as seconds. A date counts from 1970, and is UTC unless it has a zone."""

import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TIMES = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64


def as_seconds(value: Any) -> Any:
    """Returns a date or a duration as a float, and anything else as it is."""
    if not isinstance(value, _TIMES):
        return value
    if value != value:  # "Not a time"
        return np.nan
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.datetime):
        return (value if value.tzinfo else value.replace(tzinfo=datetime.timezone.utc)).timestamp()
    return float(in_seconds(np.array(value, "datetime64[D]" if isinstance(value, datetime.date) else None)))


def in_seconds(array: NDArray[Any]) -> NDArray[Any]:
    """Returns an array of dates or durations as seconds, and any other array as it is."""
    if array.dtype.kind in "mM":
        since = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
        return np.asarray(since / np.timedelta64(1, "s"))
    if array.dtype.kind == "O" and any(isinstance(value, _TIMES) for value in array.flat):
        return np.array([as_seconds(value) for value in array.flat], np.float64).reshape(array.shape)
    return array
