"""Senders, groups and scenes that go by names of any kind, where the engine wants numbers from 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LABELLED = "sender", "group", "scene"


def are_names(given: Any) -> bool:
    if hasattr(given, "dtype"):
        return getattr(given.dtype, "kind", "i") in "USOT" and not isinstance(given, str)
    if not isinstance(given, list | tuple):
        return False
    while isinstance(given, list | tuple) and given:
        given = given[0]
    return not (
        isinstance(given, int | float | list | tuple | range)
        or (hasattr(given, "dtype") and not are_names(given) and not isinstance(given, str))
    )


def numbered(name: str, given: Any, known: list[Any] | None = None) -> tuple[NDArray[np.int32], list[Any]]:
    """In the order in which they first appear, or else by their places among those that are `known`."""
    labels = np.asarray(given, object)
    numbers = {label: number for number, label in enumerate(known or ())}
    rows = [numbers.setdefault(label, len(numbers)) for label in labels.ravel().tolist()]
    for label in list(numbers)[len(known or ()) :]:
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise ValueError(f"{name} has an empty cell, at index {rows.index(numbers[label])}")
        if known is not None:
            raise ValueError(f"{name} has {label!r}, which is not among {known}")
    return np.array(rows, np.int32).reshape(labels.shape), list(numbers)
