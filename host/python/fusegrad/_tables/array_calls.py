"""The calls that take a table's messages as arrays: reports, `match`, and the operations on each row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.status import REASONS, Status
from .._engine.options import needs_senders
from .files import READING, columns_of, read_with_origins
from .frames import frame_of, is_source
from .unpacking import unpacked

_REPORTS = "calibrate", "consistency", "score", "sender_fit"


def run(function: Callable[..., Any], table: Any, given: dict[str, Any]) -> Any:
    """A report stays a report, with the senders' names. Other results become a table."""
    task, frame, has_target_table = function.__name__, frame_of(table), is_source(given.get("target"))
    reading = {"keep": "newest" if task == "match" else "all"}
    reading |= {name: given.pop(name) for name in READING if name in given}
    has_transforms = "senders" in given or needs_senders(given) or "mount" in str(given.get("learn"))
    messages, origins = read_with_origins(
        [frame.source("frame")],
        reading,
        has_transforms=has_transforms,
        drops_repeats=task in ("calibrate", "sender_fit"),
    )
    given = unpacked(task, given | {"mean": messages})
    result = function(**given)
    if task == "calibrate" and has_target_table and isinstance(given["target"], tuple):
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
