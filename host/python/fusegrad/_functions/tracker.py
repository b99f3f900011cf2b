"""Tracks that live in a running program."""

import json
import os
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arguments import forms
from .._arguments.normalise import Library
from .._base.arrays import HOST, Array, Reals, check_shape, host_estimates
from .._base.status import Status, warn_of
from .._base.times import as_seconds
from .._engine.context import Context, default_context
from .._engine.ports import ALL_INPUTS, SENDER_TABLES
from .._engine.poses import Poses
from .._tables.files import READING, Messages, warn_of_reading
from .._tables.frames import is_source, source_of
from .._tables.jobs import by_sender, take_arrays
from .._tables.objects import take_objects

Path = str | os.PathLike[str]

#: These can be checked only once the messages have shown their axes.
_NEED_AXES = {"senders", "poses", "measure", "state", "initial", "correct", "axes", "angles", *SENDER_TABLES}
_NAMELESS_MOTIONS = "random-walk", "constant-velocity", "constant-acceleration"
_NO_NUMBERS = np.empty(0)


@dataclass(frozen=True, eq=False)
class TrackStates:
    """A state in each row. Its numbers are NaN unless its status is `OK` or `UNCONFIRMED`."""

    object: NDArray[Any]  #: [N]: whole numbers or texts. Under `associate`, −1 is for no track.
    status: NDArray[np.uint8]  #: [N]
    mean: Reals  #: [N, k]
    cov: Reals  #: [N, k, k]
    names: list[str] | None  #: The names of the k axes


@dataclass(frozen=True, eq=False)
class TrackUpdates(TrackStates):
    """For each message, the state after it, its innovation cost, and that cost's gradients at the message."""

    time: Reals  #: [N]: of the state, which is the message's less its sender's delay
    cost: Reals  #: [N]
    grad_mean: Reals  #: [N, d]
    grad_cov: Reals  #: [N, d, d]
    grad_time: Reals  #: [N]


def _ids(name: str, given: Any, count: int) -> Any:
    """Returns whole numbers as an array, and other ids as a list of texts. Give one, or one for each."""
    ids = np.asarray(0 if given is None else given)
    if ids.dtype.kind == "f" and np.array_equal(ids, ids.round()):
        ids = ids.astype(np.int64)
    if ids.shape not in ((), (count,)):
        raise ValueError(f"{name} has shape {ids.shape}, but there are {count} messages")
    if ids.dtype.kind == "i" or (ids.dtype.kind == "u" and ids.max(initial=0) < 2**63):
        return np.ascontiguousarray(ids.ravel(), np.int64)
    labels = ids.ravel().tolist()
    if any(label is None or label != label for label in labels):
        raise ValueError(f"{name} has an empty cell")
    return [str(label) for label in labels]


def _for_each(name: str, given: Array, count: int, rank: int) -> Reals:
    if given is None:
        return _NO_NUMBERS
    array = HOST.reals(name, given, "float64")
    if array.ndim == rank:
        array = np.repeat(array[None], count, 0)
    check_shape(name, array, f"there are {count} messages", (count, *array.shape[array.ndim - rank :]))
    return array  # type: ignore[no-any-return]


def _sender_ids(given: dict[str, Any]) -> list[str]:
    """Returns the ids of the rows of the keywords that have one for each sender. `*` is for all senders."""
    if (ids := given.pop("sender_ids", None)) is not None:
        return [*map(str, ids)]
    tables = [(given[name], ALL_INPUTS[name].rank) for name in SENDER_TABLES if name in given]
    tables += [(value, 0) for value in given.get("params", {}).values()] + [(given.get("correct"), 0)]
    count = max((len(table) for table, rank in tables if np.ndim(table) > rank), default=0)
    return [*map(str, range(count))] or ["*"]


class Tracker:
    """Follows objects as their messages come. It takes the keywords of `track`, and needs `process_noise`.

    A message up to `lag` seconds older than its track's newest is put in its place, and an older one is
    `EXPIRED`. A track that has heard nothing for `max_age` ends. With `associate`, a gate such as 0.999, the
    tracker finds the objects itself, and a track counts once it has `confirm` messages. Past `max_tracks`, a
    message that would start one is `OVER_LIMIT`.

    After any call, a track's newest state is the one that `track` ends on for the same messages.
    """

    _options: dict[str, Any] | None  # Until the first message, which may show the axes

    def __init__(self, *, context: Context | None = None, **options: Any) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        known = {*_core.keywords("tracker"), *SENDER_TABLES, "sender_ids", "prior", "prior_time", "matrix"}
        if unknown := given.keys() - (known - {"keep", "precision", "backend", "device", "threads"}):
            raise TypeError(f"there is no keyword {min(unknown)!r} here")
        self._begin(None, context)
        self._options = given
        reading = {name: given[name] for name in READING if name in given}
        self._notes["reading"] = json.loads(json.dumps(reading, default=_as_plain))
        needs_axes = given.keys() & _NEED_AXES or given.get("motion", "random-walk") not in _NAMELESS_MOTIONS
        if "names" in given or not needs_axes:
            self._make(None, 0)

    def _begin(self, core: _core.Tracker | None, context: Context | None) -> None:
        self._core = core
        self._options = None
        self._runtime = (context or default_context())._runtime
        self._lock = threading.Lock()
        self._notes: dict[str, Any] = {"reading": {}, "has_numbers": core is None}
        if core is not None and core.notes.startswith("{"):
            self._notes |= json.loads(core.notes)

    def _make(self, names: list[str] | None, dim: int) -> None:
        assert self._options is not None
        given: dict[str, Any] = ({"names": names} if names else {}) | self._options
        if origin := self._notes["reading"].get("origin"):
            given.setdefault("origin", origin)
        poses = given.pop("poses")._table if isinstance(given.get("poses"), Poses) else None
        has_names = "sender_ids" in given
        ids = _sender_ids(given)
        if by_id := by_sender(given, ids):
            given["senders"] = by_id
        arrays = take_arrays(given)
        _, senders = take_objects(given)
        pose_senders = ids if has_names else []
        self._core, origin = _core.Tracker.make(
            given, senders, poses, pose_senders, arrays, dim, self._runtime
        )
        self._notes["reading"]["origin"] = origin or self._notes["reading"].get("origin")

    def _made(self) -> _core.Tracker:
        if self._core is None:
            raise ValueError("this tracker does not know its axes yet; give it names, or a first message")
        self._core.notes = json.dumps(self._notes)
        return self._core

    def add(
        self,
        mean: Array,
        cov: Array = None,
        time: Array = None,
        object: Any = None,
        *,
        sender: Any = None,
        pose: Array = None,
        pose_cov: Array = None,
        **spread: Array,
    ) -> TrackUpdates:
        """Takes one message or many, about any objects, and gives a row for each.

        `mean` is [N, d], or [d] for one message, whose results then have no first axis. Each of the others is
        one for all or one for each. Ids are whole numbers or texts. `scale_tril`, `var` or `information` may
        stand for `cov`, and a table, a file or `Messages` for everything.
        """
        if unknown := spread.keys() - {*forms.FORMS}:
            raise TypeError(f"there is no keyword {min(unknown)!r} here")
        with self._lock:
            if cov is None and is_source(mean):
                return self._add_table(mean)
            if isinstance(given := mean, Messages):
                ids = np.array(given.object_ids)[given.object], np.array(given.sender_ids)[given.sender]
                arrays = given.mean, given.cov, given.time, *ids, given.pose, given.pose_cov
                return self._add_arrays(*arrays, names=given.names or [])
            mean, form, own = forms.take_estimates({"mean": mean, "cov": cov, **spread})
            cov = own if form == "cov" else Library(own).covariance(form, own)
            return self._add_arrays(mean, cov, time, object, sender, pose, pose_cov)

    def _add_arrays(
        self,
        mean: Array,
        cov: Array,
        time: Array,
        objects: Any,
        senders: Any,
        pose: Array,
        pose_cov: Array,
        names: list[str] | None = None,
    ) -> TrackUpdates:
        if time is None:
            raise ValueError("give the time of each message")
        mean = HOST.reals("mean", mean, "float64")
        is_one = mean.ndim == 1
        count = 1 if is_one else len(mean)
        mean, cov = host_estimates(mean[None] if is_one else mean, _for_each("cov", cov, count, 2))
        objects = _ids("object", objects, count)
        messages = _core.TrackerMessages.of_arrays(
            mean,
            cov,
            _for_each("time", as_seconds(time), count, 0),
            objects,
            _ids("sender", senders, count),
            _for_each("pose", pose, count, 1),
            _for_each("pose_cov", pose_cov, count, 2),
        )
        fields = self._add(messages, names, mean.shape[1], not isinstance(objects, list))
        if is_one:
            fields |= {name: rows[0] for name, rows in fields.items() if name != "names"}
        return TrackUpdates(**fields)

    def _add_table(self, table: Any) -> TrackUpdates:
        options = self._options or {}
        core = None if options else self._core
        has_ids = not (core.associates if core else options.get("associate"))
        has_transforms = core.has_transforms if core else bool(options.keys() & {"poses", "senders", "mount"})
        reading = self._notes["reading"]
        messages, found = _core.TrackerMessages.of_table(
            source_of(table, "frame"), reading, has_ids, has_transforms, self._runtime
        )
        warn_of_reading(found)
        reading["origin"] = found["origin"] or reading.get("origin")
        return TrackUpdates(**self._add(messages, found["names"], found["dim"], False))

    def _add(
        self, messages: _core.TrackerMessages, names: list[str] | None, dim: int, has_numbers: bool
    ) -> dict[str, Any]:
        """`names` is None for arrays, which are taken as given. A table's exact repeats count once."""
        if self._options is not None and dim > 0:
            self._make(names, dim)
        core = self._core or self._made()
        if names and names != core.message_names:
            raise ValueError(
                f"these messages have the axes {names}, but the tracker's have {core.message_names}"
            )
        fields: dict[str, Any] = core.add(messages, names is not None, has_numbers or core.associates)
        if dim > 0:
            self._options = None
            self._notes["has_numbers"] &= has_numbers
        if (status := fields["status"]).any():
            is_known = (status == Status.SUPERSEDED) | ((status == Status.MALFORMED) & (names is not None))
            warn_of(estimates=np.where(is_known, Status.OK, status))
        return _with_names(fields, core)

    def at(self, time: Any) -> TrackStates:
        """Every track that is live at that time, oldest first, predicted from its messages up to then."""
        with self._lock:
            if self._core is None:
                return TrackStates(
                    np.empty(0, int), np.empty(0, np.uint8), np.empty((0, 0)), np.empty((0, 0, 0)), None
                )
            fields = self._core.at(as_seconds(time), self._notes["has_numbers"] or self._core.associates)
            return TrackStates(**_with_names(fields, self._core))

    @property
    def stats(self) -> dict[str, int]:
        """Counts the `messages`, those that were `expired` or `over_limit`, and the `tracks` in memory."""
        with self._lock:
            none = dict.fromkeys(("messages", "expired", "over_limit", "tracks"), 0)
            return self._core.stats() if self._core else none

    def save(self, path: Path) -> None:
        """Writes the settings and the tracks. The file gets its name only once it is whole."""
        with self._lock:
            self._made().save(os.fspath(path))

    @classmethod
    def load(cls, path: Path, *, context: Context | None = None, **options: Any) -> "Tracker":
        """Goes on from a file, bit for bit. One that is damaged raises `InputError`.

        With keywords, so does one that was made under other settings than those.
        """
        tracker = cls.__new__(cls)
        core = _core.Tracker.load(os.fspath(path), (context or default_context())._runtime)
        tracker._begin(core, context)
        if options:
            wanted = cls(context=context, **options)
            wanted._notes["reading"]["origin"] = tracker._notes["reading"].get("origin")
            wanted._make(core.message_names, core.message_dim)
            wanted._made().restore(os.fspath(path))
            tracker._core = wanted._core
        return tracker

    def __getstate__(self) -> bytes:
        with self._lock:
            return self._made().to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._begin(_core.Tracker.from_bytes(state, default_context()._runtime), None)


def _with_names(fields: dict[str, Any], core: _core.Tracker) -> dict[str, Any]:
    return fields | {"object": np.asarray(fields["object"]), "names": core.names or None}


def _as_plain(value: Any) -> Any:
    """Returns what JSON can hold, for a duration or an array."""
    return np.asarray(as_seconds(value)).tolist()
