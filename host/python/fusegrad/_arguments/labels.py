"""Senders, groups and scenes that go by names of any kind, where the engine wants numbers from 0."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.ports import ALL_INPUTS, SENDER_TABLES


def _are_names(given: Any) -> bool:
    """Integers are numbers already, whatever holds them."""
    if isinstance(given, (list, tuple)):
        while isinstance(given, (list, tuple)) and given:
            given = given[0]
        is_number = isinstance(given, (int, float, list, tuple, range))
        return isinstance(given, str) or (_are_names(given) if hasattr(given, "dtype") else not is_number)
    if getattr(getattr(given, "dtype", None), "kind", "i") not in "USOT":
        return False
    return not all(isinstance(label, numbers.Integral) for label in np.asarray(given).flat)


def _numbered(name: str, given: Any, known: list[Any] | None = None) -> tuple[NDArray[np.int32], list[Any]]:
    """Numbers labels in order of first appearance, or else by their places among the `known` ones."""
    labels = np.asarray(given, object)
    places = {label: number for number, label in enumerate(known or ())}
    rows = [places.setdefault(label, len(places)) for label in labels.ravel().tolist()]
    for label in list(places)[len(known or ()) :]:
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise ValueError(f"{name} has an empty cell, at index {rows.index(places[label])}")
        if known is not None:
            raise ValueError(f"{name} has {label!r}, which is not among {known}")
    return np.array(rows, np.int32).reshape(labels.shape), list(places)


def number_labels(given: dict[str, Any]) -> dict[str, list[Any]]:
    """Replaces the labels among a call's keywords by numbers. Returns NAME_ids for each keyword changed."""
    ids = {
        name: list(known)
        for name in ("sender_ids", "group_ids")
        if (known := given.pop(name, None)) is not None
    }
    for name in "sender", "group", "scene":
        if name in given and _are_names(given[name]):
            given[name], ids[f"{name}_ids"] = _numbered(name, given[name], ids.get(f"{name}_ids"))
    anchor, senders = given.get("anchor"), ids.get("sender_ids")
    if senders is not None and anchor is not None and (anchor in senders or isinstance(anchor, str)):
        given["anchor"] = int(_numbered("anchor", [anchor], senders)[0][0])
    return ids


def reorder_senders(given: dict[str, Any], ids: list[str]) -> None:
    """If `sender_ids` names the rows of the senders' tables, picks a row of each table for each of `ids`."""
    if (known := given.pop("sender_ids", None)) is None:
        return
    rows = _numbered("sender", ids, [*map(str, known)])[0].tolist()

    def picked(table: Any, rank: int) -> Any:
        table = table if hasattr(table, "ndim") else np.asarray(table)
        return table[rows] if table.ndim > rank else table

    given |= {name: picked(given[name], ALL_INPUTS[name].rank) for name in SENDER_TABLES if name in given}
    if "params" in given:
        given["params"] = {
            name: picked(own, 0) if np.ndim(own) else own for name, own in given["params"].items()
        }
    if not isinstance(models := given.get("correct", ""), str) and len(models) > 1:
        given["correct"] = [models[row] if row < len(models) else "" for row in rows]
