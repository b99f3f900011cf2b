"""The calls that take a table's messages as arrays: reports, `match`, and the operations on each row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._base.status import REASONS, Status
from .._engine.options import operation_from
from .files import Messages, columns_of, read_poses, read_senders, read_with_origins
from .frames import frame_of, is_source, source_of

_READING = "keep", "rename", "names", "zero_is_unmeasured", "scene"
_REPORTS = "calibrate", "consistency", "score"


def _with_steps(task: str, messages: Messages, given: dict[str, Any]) -> dict[str, Any]:
    """Adds what brings the messages into the common frame, and reads the keywords that are tables."""
    if is_source(given.get("senders")):
        models = {name: given[name] for name in ("motion", "measure") if name in given}
        own = read_senders(given.pop("senders"), messages, given.get("axes"), **models)
        if not given.get("motion"):
            own.pop("process_noise", None)
        given = own | given | {"params": given.get("params", {}) | own.get("params", {})}
    if is_source(given.get("poses")):
        given["poses"] = read_poses(given["poses"], messages)
    if is_source(given.get("target")):
        names = operation_from("", names=messages.names, axes=given.get("axes")).common_names
        objects = messages.object_ids if task == "calibrate" else None
        given["target"] = _core.read_targets(source_of(given["target"], "target"), names, objects)
    is_timed = (given.get("motion") or given.get("poses")) and not np.isnan(messages.time).all()
    steps = {name: getattr(messages, name) for name in ("names", "pose", "pose_cov", "scene")}
    steps["time"] = messages.time if is_timed else None
    return given | {name: value for name, value in steps.items() if value is not None}


def run(function: Callable[..., Any], table: Any, given: dict[str, Any]) -> Any:
    """A report stays a report, with the senders' names. Other results become a table."""
    task, frame, has_target_table = function.__name__, frame_of(table), is_source(given.get("target"))
    reading = {"keep": "newest" if task == "match" else "all"}
    reading |= {name: given.pop(name) for name in _READING if name in given}
    messages, origins = read_with_origins([frame.source("frame")], reading)
    if task in ("calibrate", "match", "score"):
        given = _with_steps(task, messages, given)
    if task in (*_REPORTS, "match"):
        given |= {"sender": messages.sender, "sender_ids": messages.sender_ids}
    if task in ("calibrate", "consistency"):
        given["group"] = messages.object
    result = function(messages.mean, messages.cov, **given)
    if task == "calibrate" and has_target_table:
        result.status[np.isnan(given["target"][0][messages.object, 0])] = Status.NO_TARGET
    if task in _REPORTS:
        return result

    columns: dict[str, Any] = {
        "sender": frame.texts(messages.sender, messages.sender_ids),
        "object": frame.texts(messages.object, messages.object_ids),
        "counter": messages.counter,
    }
    for name in columns.keys() & origins["header"]:
        columns[name] = frame.take(origins["header"].index(name), origins["position"])
    if task == "match":
        columns["target"] = result.target
    else:
        columns["time"] = messages.time
        columns |= {"cost": result.cost} if hasattr(result, "cost") else {}
        columns |= columns_of(result.mean, result.cov, None)
    columns["status"] = frame.texts(result.status, REASONS.tolist())
    return frame.build(columns, origins["position"])
