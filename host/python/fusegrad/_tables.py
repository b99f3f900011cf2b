"""A pandas data frame of messages goes in, and one of results comes out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from . import _data_frames, _settings
from ._calls import Caller
from ._files import Messages, read_messages
from ._status import REASONS

_READING = "keep", "rename", "names", "zero_is_unmeasured"
_TAKE_STEPS = "fuse", "gradients", "track", "to_common", "calibrate", "associate", "match", "score"


def table_of(
    head: dict[str, Any], mean: Any, cov: Any, names: list[str] | None, prefix: str = ""
) -> pd.DataFrame:
    """With the command line's columns."""
    dim = mean.shape[1]
    means, covs = _data_frames.columns_of(prefix, dim)
    if names:
        means, covs = (
            [prefix + name for name in names],
            [f"{prefix}cov_{i}_{j}" for i in names for j in names],
        )
    numbers = pd.DataFrame(np.hstack([mean, cov.reshape(-1, dim * dim)]), columns=means + covs)
    return pd.concat([pd.DataFrame(head), numbers], axis=1)


def ids_of(messages: Messages) -> dict[str, Any]:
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


def _as_given(table: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Ids were read as text. They get their own types back, so that the two frames can be joined."""
    frame = _data_frames.in_lower_case(frame)
    for column, source in ("sender", "sender"), ("receiver", "sender"), ("object", "object"):
        if column in table and source in frame:
            own = {str(value): value for value in frame[source].unique()}
            table[column] = [own.get(text, text) for text in table[column]]
    return table


def _arguments(function: str, messages: Messages, given: dict[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {"mean": messages.mean, "cov": messages.cov}
    cost = given.get("cost")
    grouped = (
        function in ("fuse", "track", "calibrate", "consistency")
        or bool(given.get("through"))
        or (isinstance(cost, str) and cost in ("innovation", "disagreement"))
    )
    if grouped:
        arguments["group"] = messages.object
    by_sender = ("within", "poses", "correct", "bias", "scale", "delay", "mount")
    if function in ("calibrate", "consistency", "associate", "match", "score") or any(
        given.get(name) is not None for name in by_sender
    ):
        arguments |= {"sender": messages.sender, "sender_ids": messages.sender_ids}
    if function in _TAKE_STEPS:
        timed = given.get("motion") or given.get("poses") or function == "to_common"
        time = messages.time if timed and not np.isnan(messages.time).all() else None
        steps = {"names": messages.names, "pose": messages.pose, "pose_cov": messages.pose_cov, "time": time}
        arguments |= {
            name: value for name, value in (steps | {"scene": messages.scene}).items() if value is not None
        }
    target = given.get("target")
    if isinstance(target, pd.DataFrame):
        given["target"] = _targets(target, messages, grouped)
    return arguments


def _targets(frame: pd.DataFrame, messages: Messages, grouped: bool) -> Any:
    targets, ids = _data_frames.Targets(frame), pd.DataFrame(ids_of(messages))
    rows = targets.rows_for(ids.drop_duplicates("object") if grouped else ids, by_sender=not grouped)
    if (rows < 0).any():
        lacking = messages.object_ids[rows.argmin() if grouped else messages.object[rows.argmin()]]
        raise ValueError(f"the targets have no row for the object {lacking!r}, nor for '*'")
    return targets.mean[rows], None if targets.cov is None else targets.cov[rows]


def on_a_table(function: str, call: Callable[[dict[str, Any]], Any], given: dict[str, Any]) -> Any:
    """A report stays a report, with the senders' names. Other results become a table."""
    frame, cost = given.pop("mean"), given.get("cost")
    newest = function in ("fuse", "gradients", "associate", "match") and cost != "innovation"
    reading = {name: given.pop(name) for name in (*_READING, "scene") if name in given}
    reading.setdefault("keep", "newest" if newest else "all")
    messages = read_messages(frame, **reading)
    if given.get("every") is not None:
        raise ValueError("every takes arrays, and no data frame")
    result = call(given | _arguments(function, messages, given))
    if function in ("calibrate", "consistency", "score"):
        return result
    names = messages.names and _settings.kept_names(
        messages.names, _settings.axis_numbers("axes", given.get("axes"), messages.names)
    )
    head = ids_of(messages)
    if function == "fuse":
        names = names and Caller(messages.cov, names=names).settings("to_common").result_names()
        head = {"object": messages.object_ids, "count": result.count}
        table = table_of(
            head | ({} if result.time is None else {"time": result.time}), result.mean, result.cov, names
        )
    elif function == "gradients":
        head = {"receiver": head.pop("sender"), **head, "cost": result.cost}
        table = table_of(head, result.grad_mean, result.grad_cov, names, "grad_")
    elif function in ("associate", "match"):
        found = "group" if function == "associate" else "target"
        table = pd.DataFrame(head | {found: getattr(result, found)})
    else:
        head["time"] = getattr(result, "time", messages.time)
        head |= {name: getattr(result, name) for name in ("segment", "cost") if hasattr(result, name)}
        table = table_of(head, result.mean, result.cov, getattr(result, "names", None))
    return _as_given(table.assign(status=REASONS[result.status]), frame)
