"""The calls on a table that are commands too. They run through the pipeline that the command has."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
from .._arguments.normalise import Library, take_prior_time
from .._base.arrays import HOST
from .._base.status import REASONS, Status, warn_of
from .._engine.context import core_routes, default_context
from .._engine.ports import ALL_INPUTS, SENDER_TABLES
from .._engine.poses import Poses
from .files import READING, warn_of_reading
from .frames import Frame, frame_of, is_source
from .objects import take_objects

TASKS = "fuse", "gradients", "track", "to_common", "associate"
_PAIRS = "target", "prior"
#: These are options if they are one for all, and otherwise arrays.
_OPTION_RANKS = {"at": 0, "process_noise": 1}


class TableJob:
    """A call's keywords, sorted into the pipeline's options and the arguments that are objects or arrays."""

    def __init__(self, task: str, keywords: Mapping[str, Any], sender_ids: list[str] | None = None) -> None:
        given = {name: value for name, value in keywords.items() if value is not None}
        self._runtime = (given.pop("context", None) or default_context())._runtime
        self._routes = core_routes(given.pop("backend", None), given.pop("threads", None))
        if "device" in given:
            raise TypeError("device is a setting of a Context, and of no single call")
        wrt = given.pop("wrt", ())
        if not {"mean", "cov"} >= ({wrt} if isinstance(wrt, str) else {*wrt}):
            raise TypeError("wrt takes arrays, and no table; read_messages gives them")
        poses = given.pop("poses")._table if isinstance(given.get("poses"), Poses) else None
        row_ids = given.pop("sender_ids", sender_ids)
        if row_ids is not None and (by_id := by_sender(given, [*map(str, row_ids)])):
            given["senders"] = by_id
        arrays = take_arrays(given)
        cost, senders = take_objects(given)
        if "at" in given:
            at = given["at"]
            at = float(at) if isinstance(at, np.floating) else at
            given["at"] = at.isoformat() if hasattr(at, "isoformat") else str(at)
        self._core = _core.TableJob(task, given, cost, senders, poses, sender_ids or [], arrays)

    def run(self, frame: Frame, *, until: float | None = None, is_a_part: bool = False) -> dict[str, Any]:
        """Returns the results, whose `columns` are of the frame's kind. Those of a part are numbered."""
        found: dict[str, Any] = self._core.run(
            frame.source("frame"), self._runtime, self._routes, until, is_a_part
        )
        positions, columns = found["position"], found["columns"]
        columns["status"] = columns["status"], REASONS.tolist()
        for name, values in columns.items():
            if isinstance(values, int):
                columns[name] = frame.take(values, positions)
            elif isinstance(values, str):
                columns[name] = frame.texts(np.zeros(len(positions), np.int32), [values])
            elif isinstance(values, tuple):
                columns[name] = frame.texts(*values)
        return found

    def survey(self, frame: Frame) -> dict[str, Any]:
        """Returns what a cluster must know before it splits a log, such as its `last_time` and `origin`."""
        found: dict[str, Any] = self._core.survey(frame.source("frame"), self._runtime, self._routes)
        return found


def goes_by_number(keywords: Mapping[str, Any]) -> bool:
    """Whether some keyword knows the senders by their numbers, as calls on arrays do."""
    if isinstance(keywords.get("poses"), Poses) or keywords.get("sender_ids") is not None:
        return isinstance(keywords.get("poses"), Poses)
    has_rows = any(np.ndim(value) for value in (keywords.get("params") or {}).values())
    return (
        has_rows
        or any(keywords.get(name) is not None for name in SENDER_TABLES)
        or not isinstance(keywords.get("correct") or "", str)
    )


def by_sender(given: dict[str, Any], ids: list[str]) -> dict[str, dict[str, Any]]:
    """Takes out the keywords that have a row for each sender, and returns each sender's own."""

    def rows(name: str, values: Any, rank: int) -> Any:
        if np.ndim(values) <= rank:
            return [values] * len(ids)
        if len(values) < len(ids):
            raise ValueError(f"{name} needs a row for each of the {len(ids)} senders")
        return values

    columns = {
        name: rows(name, HOST.reals(name, given.pop(name), "float64"), ALL_INPUTS[name].rank)
        for name in SENDER_TABLES
        if name in given
    }
    if not isinstance(given.get("correct", ""), str):
        models = [model or "" for model in given.pop("correct")]
        columns["correct"] = models * len(ids) if len(models) == 1 else models + [""] * len(ids)
    params = given.pop("params", {})
    given["params"] = {name: value for name, value in params.items() if not np.ndim(value)}
    if own := {name: rows(name, value, 0) for name, value in params.items() if np.ndim(value)}:
        columns["params"] = [{name: float(own[name][k]) for name in own} for k in range(len(ids))]
    if columns and "senders" in given:
        raise ValueError(f"give senders or {min(columns)}, not both")
    return {id: {name: columns[name][k] for name in columns} for k, id in enumerate(ids) if columns}


def take_arrays(given: dict[str, Any]) -> dict[str, Any]:
    """Takes out the arrays that go to the engine as they are."""
    take_prior_time(given)
    for name in _PAIRS:
        if name in given and not is_source(given[name]):
            given[f"{name}_mean"], given[f"{name}_cov"] = Library(None).gaussian(name, given.pop(name))
    arrays = {}
    for name, value in list(given.items()):
        is_option = name == "params" or (name in _OPTION_RANKS and np.ndim(value) <= _OPTION_RANKS[name])
        if name in ("out", "mask", "dim", "group", "sender", "time") or name.startswith("grad_"):
            raise TypeError(f"{name} takes arrays, and no table; read_messages gives them")
        if name in ALL_INPUTS and not is_option and given.pop(name) is not None:
            arrays[name] = HOST.reals(name, value, "float64")
    return arrays


def run(task: str, table: Any, keywords: dict[str, Any]) -> Any:
    frame, sender_ids = frame_of(table), None
    if goes_by_number(keywords):
        reading = {name: keywords[name] for name in (*READING, "axes") if name in keywords}
        fields, _ = _core.read_messages(
            [frame.source("frame")], reading, 0, True, False, default_context()._runtime
        )
        sender_ids = fields["sender_ids"]
    found = TableJob(task, keywords, sender_ids).run(frame)
    warn_of_reading(found)
    status = found["member_status"]
    warn_of(estimates=np.where(status == Status.MALFORMED, Status.OK, status))
    table = frame.build(found["columns"], None if found["has_group_rows"] else found["position"])
    if found["process_noise"] and hasattr(table, "attrs"):
        table.attrs["process_noise"] = found["process_noise"]
    return table
