"""Turns `Messages`, as a call's first argument, into the keywords that the call has a use for."""

from typing import Any

import numpy as np

from .. import _core
from .._arguments.labels import reorder_senders
from .._engine.options import needs_senders, operation_from
from .._engine.poses import Poses
from .files import Messages, read_poses, read_senders, read_targets, read_truth
from .frames import is_source
from .selection import check_standing_still, newest_rows, repeated_rows

#: These take the estimates as they stand. The others bring them into the common frame.
_WITHOUT_FRAMES = "transform", "update", "pairwise"
_ON_OBJECTS = "fuse", "pull_back", "track", "calibrate", "consistency", "sender_fit"
_ON_SCENES = "associate", "match", "score"


def _is_on_objects(task: str, given: dict[str, Any]) -> bool:
    cost = given.get("cost")
    if isinstance(cost, str):
        cost = _core.Cost(cost, {}) if cost != "innovation" else None
    has_groups = given.get("through") or getattr(cost, "of_group", False)
    return task in _ON_OBJECTS or bool(has_groups) or _is_a_track(task, given)


def _is_a_track(task: str, given: dict[str, Any]) -> bool:
    return task in ("track", "sender_fit") or (
        isinstance(given.get("cost"), str) and given["cost"] == "innovation"
    )


def _check_log(task: str, messages: Messages, given: dict[str, Any]) -> None:
    if messages.superseded and task != "calibrate":
        raise ValueError(
            f"a track needs the whole log, but {messages.superseded} of its rows were superseded; "
            "read it with keep='all'"
        )
    picks_rows = given.keys() & {"associate", "group", "gate", "mask"}
    if messages._grouping_error and not picks_rows and given.get("outliers") != "keep":
        raise ValueError(messages._grouping_error)


def _with_tables(task: str, messages: Messages, given: dict[str, Any]) -> dict[str, Any]:
    """Reads the keywords that are files or tables."""
    if is_source(given.get("senders")):
        models = {name: given[name] for name in ("motion", "measure", "correct") if name in given}
        own = read_senders(given.pop("senders"), messages, given.get("axes"), **models)
        if not given.get("motion") and (not _is_a_track(task, given) or "transition" in given):
            own.pop("process_noise", None)
        given = own | given | {"params": given.get("params", {}) | own.get("params", {})}
    if is_source(given.get("poses")):
        given["poses"] = read_poses(given["poses"], messages)
    if task == "calibrate" and is_source(given.get("target")):
        given["target"] = (
            read_truth(given["target"], messages, given.get("axes"), given.get("angles")) or given["target"]
        )
    if is_source(given.get("target")):
        names = operation_from("", names=given.get("names"), axes=given.get("axes")).common_names
        target = read_targets(given["target"], messages, names, by_object=task not in ("match", "pairwise"))
        if task not in ("match", "pairwise") and not _is_on_objects(task, given):
            target = tuple(own if own is None else own[messages.object] for own in target)
        given["target"] = target
    return given


def _times_of(messages: Messages) -> dict[str, Any]:
    if np.isnan(messages.time).all():
        return {}
    if not (messages._units or {}).get("time_unit"):
        _core.check_seconds("messages", float(np.nanmax(messages.time)))
    return {"time": messages.time}


def _selection(task: str, messages: Messages, given: dict[str, Any]) -> dict[str, Any]:
    """Masks the rows that a command would not count, so the results keep a row for each message."""
    is_robust = "robust" in (given.get("rule"), given.get("through"))
    is_a_log = task == "calibrate" or "every" in given or _is_a_track(task, given)
    is_all_sightings = is_robust and {"range", "bearing"} <= {name.lower() for name in messages.names or ()}
    counts = np.ones(len(messages.mean), bool)
    if messages._holds_older_rows and not (is_a_log or is_all_sightings):
        counts = newest_rows(messages)
    elif is_robust or task == "calibrate" or _is_a_track(task, given):
        counts = ~repeated_rows(messages)
    if is_robust and "motion" not in given:
        check_standing_still(
            messages, counts, operation_from("", names=messages.names, axes=given.get("axes")).sensors.axes
        )
    if counts.all():
        return {}
    if task in ("calibrate", "sender_fit") or "every" in given:
        raise ValueError(
            f"{(~counts).sum()} of the messages are exact repeats; read each file once, or give a table"
        )
    if "mask" in given:
        given["mask"] = np.asarray(given["mask"], bool) & counts
    return {"mask": counts}


def unpacked(task: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """`keywords["mean"]` holds the messages. A keyword that the caller gave stands."""
    given = {name: value for name, value in keywords.items() if value is not None}
    messages: Messages = given["mean"]
    given |= {"mean": messages.mean, "cov": messages.cov}
    frames = {name: getattr(messages, name, None) for name in ("pose", "pose_cov", "mount", "lever", "poses")}
    frames = {name: value for name, value in frames.items() if value is not None}
    if task in _WITHOUT_FRAMES:
        if frames and task == "pairwise":
            raise ValueError("the messages are in their senders' frames; give pairwise what to_common gives")
        return _with_tables(task, messages, given)
    if task == "calibrate" or _is_a_track(task, given):
        _check_log(task, messages, given)

    if "sender" not in given:
        reorder_senders(given, messages.sender_ids)
    if "poses" in given:
        frames = {name: frames[name] for name in frames.keys() & {"mount", "lever"}}
    given = _with_tables(task, messages, ({"names": messages.names} if messages.names else {}) | given)
    given = frames | given
    own: dict[str, Any] = {}
    on_objects = _is_on_objects(task, given)
    if on_objects and "group" not in given and not given.get("associate"):
        own |= {"group": messages.object, "group_ids": messages.object_ids}
    has_senders = (
        task in (*_ON_SCENES, "calibrate", "consistency", "sender_fit")
        or needs_senders(given)
        or bool(given.get("associate"))
        or "robust" in (given.get("rule"), given.get("through"))
        or (on_objects and "every" in given and not _is_a_track(task, given))
    )
    if has_senders and "sender" not in given:
        own |= {"sender": messages.sender, "sender_ids": messages.sender_ids}
    if task in _ON_SCENES and messages.scene is not None:
        own["scene"] = messages.scene
    if task == "score" and "truth_object" in given:
        own["object"] = messages.object
    has_truth = isinstance(given.get("target"), Poses)
    if has_truth or _is_a_track(task, given) or any(name in given for name in ("motion", "poses", "every")):
        own |= _times_of(messages)
    elif (task == "calibrate" or ("drift" in given and on_objects)) and not np.isnan(messages.time).any():
        own["time"] = messages.time
    if "group" in own and task != "consistency":
        own |= _selection(task, messages, given)
    return own | given
