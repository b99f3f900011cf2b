"""A pandas data frame of messages goes in, and one of results comes out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._base.status import REASONS
from .._engine.options import axis_numbers, kept_names, needs_senders, operation_from
from . import data_frames
from .data_frames import ids_of, table_of
from .files import Messages, read_messages

_READING = "keep", "rename", "names", "zero_is_unmeasured"
_TAKE_STEPS = "fuse", "gradients", "track", "to_common", "calibrate", "associate", "match", "score"


def _as_given(table: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Ids were read as text. They get their own types back, so that the two frames can be joined."""
    frame = data_frames.in_lower_case(frame)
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
    if function in ("calibrate", "consistency", "associate", "match", "score") or needs_senders(given):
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
    return given | arguments


def _targets(frame: pd.DataFrame, messages: Messages, grouped: bool) -> Any:
    targets, ids = data_frames.Targets(frame), pd.DataFrame(ids_of(messages))
    rows = targets.rows_for(ids.drop_duplicates("object") if grouped else ids, by_sender=not grouped)
    if (rows < 0).any():
        lacking = messages.object_ids[rows.argmin() if grouped else messages.object[rows.argmin()]]
        raise ValueError(f"the targets have no row for the object {lacking!r}, nor for '*'")
    return targets.mean[rows], None if targets.cov is None else targets.cov[rows]


def call_on_a_table(call: Callable[..., Any], given: dict[str, Any]) -> Any:
    """A report stays a report, with the senders' names. Other results become a table."""
    function, frame, cost = call.__name__, given.pop("mean"), given.get("cost")
    newest = function in ("fuse", "gradients", "associate", "match") and cost != "innovation"
    reading = {name: given.pop(name) for name in (*_READING, "scene") if given.get(name) is not None}
    reading.setdefault("keep", "newest" if newest else "all")
    messages = read_messages(frame, **reading)
    if given.get("every") is not None:
        raise ValueError("every takes arrays, and no data frame")
    result = call(**_arguments(function, messages, given))
    if function in ("calibrate", "consistency", "score"):
        return result
    names = messages.names and kept_names(
        messages.names, axis_numbers("axes", given.get("axes"), messages.names)
    )
    head = ids_of(messages)
    if function == "fuse":
        names = names and operation_from("", names=names).common_names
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
