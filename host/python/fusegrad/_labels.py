"""Senders, groups and scenes that go by names of any kind, where the engine wants numbers from 0."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

LABELLED = "sender", "group", "scene"


def are_names(given: Any) -> bool:
    """Integers are numbers already, whatever holds them."""
    if isinstance(given, list | tuple):
        while isinstance(given, list | tuple) and given:
            given = given[0]
        is_number = isinstance(given, int | float | list | tuple | range)
        return isinstance(given, str) or (are_names(given) if hasattr(given, "dtype") else not is_number)
    if getattr(getattr(given, "dtype", None), "kind", "i") not in "USOT":
        return False
    return not all(isinstance(label, numbers.Integral) for label in np.asarray(given).flat)


def numbered(name: str, given: Any, known: list[Any] | None = None) -> tuple[NDArray[np.int32], list[Any]]:
    """In the order in which they first appear, or else by their places among those that are `known`."""
    labels = np.asarray(given, object)
    places = {label: number for number, label in enumerate(known or ())}
    rows = [places.setdefault(label, len(places)) for label in labels.ravel().tolist()]
    for label in list(places)[len(known or ()) :]:
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise ValueError(f"{name} has an empty cell, at index {rows.index(places[label])}")
        if known is not None:
            raise ValueError(f"{name} has {label!r}, which is not among {known}")
    return np.array(rows, np.int32).reshape(labels.shape), list(places)
