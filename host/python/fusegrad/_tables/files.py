"""Tables of messages, senders and poses, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.status import SetAsideWarning, Status, warn
from .._engine.context import default_context
from .._engine.options import Axes, operation_from
from .._engine.poses import Poses
from .frames import is_source, source_of

#: The keywords that say how messages are read, and those of them that hold for the run's other tables too
READING = (
    "keep",
    "names",
    "scene",
    "zero_is_unmeasured",
    "std",
    "rename",
    "origin",
    "degrees",
    "radians",
    "time_unit",
    "max_gap",
)
_UNITS = READING[READING.index("rename") :]


class Reject(NamedTuple):
    """A row that was set aside. Its counter is text, as a malformed row may have anything there.

    In a table that is no text file, `line` is the row's position, counted from 1.
    """

    file: str
    line: int
    sender: str
    object: str
    counter: str
    reason: Status
    cause: str


@dataclass(frozen=True, eq=False)
class Messages:
    """N messages as arrays, with their ids numbered as they first appear. Any call takes it."""

    mean: NDArray[np.float64]  #: [N, d]
    cov: NDArray[np.float64]  #: [N, d, d]
    sender: NDArray[np.int32]  #: [N]: positions in `sender_ids`
    object: NDArray[np.int32]  #: [N]: positions in `object_ids`
    counter: NDArray[np.uint64]
    epoch: NDArray[np.uint64]
    sender_ids: list[str]
    object_ids: list[str]
    rejects: list[Reject]
    time: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))  #: [N], in seconds; NaN for none
    names: list[str] | None = None  #: The axes' names, if they have any
    pose: NDArray[np.float64] | None = None  #: [N, 3] or [N, 6], if the files have poses and named axes
    pose_cov: NDArray[np.float64] | None = None
    scene: NDArray[np.int32] | None = None  #: [N]: positions in `scene_ids`, if a column of scenes was named
    scene_ids: list[str] | None = None
    #: Where x, y and z start, as a latitude, a longitude and a height, if the files had fixes
    origin: tuple[float, float, float] | None = field(default=None, kw_only=True)
    superseded: int = field(default=0, kw_only=True)  #: How many rows gave way to newer ones
    _holds_older_rows: bool = field(default=False, kw_only=True, repr=False)  # And nobody asked for them
    _grouping_error: str = field(default="", kw_only=True, repr=False)  # Why the rows are not of one object
    #: The keywords that hold for the files of senders, poses and targets too
    _units: dict[str, Any] | None = field(default=None, kw_only=True, repr=False)

    def to_frame(self) -> Any:
        """As a pandas data frame, with the columns of a file."""
        import pandas as pd

        ids = {
            "sender": np.array(self.sender_ids, object)[self.sender],
            "object": np.array(self.object_ids, object)[self.object],
            "counter": self.counter,
            "time": self.time,
        }
        return pd.DataFrame(ids | columns_of(self.mean, self.cov, self.names))


def columns_of(mean: NDArray[Any], cov: NDArray[Any], names: list[str] | None) -> dict[str, NDArray[Any]]:
    """Returns estimates as the columns of a file."""
    dim = mean.shape[1]
    values = *mean.T, *cov.reshape(len(mean), dim * dim).T
    return dict(zip(_core.estimate_columns("", dim, names or []), values, strict=True))


def warn_of_rejects(rejects: Sequence[Reject]) -> None:
    if rejects:
        first = rejects[0]
        where = f"{first.file}:{first.line}: {first.cause or str(first.reason)}"
        warn(SetAsideWarning(f"{len(rejects)} of the rows set aside, and listed in rejects; first {where}"))


def warn_of_reading(found: Mapping[str, Any]) -> list[Reject]:
    """Passes on what the readers noticed, and returns the rows that they set aside."""
    for text in found["warnings"]:
        warn(UserWarning(text))
    rejects = [Reject._make((*row[:5], Status(row[5]), row[6])) for row in found["rejects"]]
    warn_of_rejects(rejects)
    return rejects


def read_with_origins(
    sources: list[Any],
    options: dict[str, Any],
    dim: int = 0,
    *,
    has_transforms: bool = False,
    drops_repeats: bool = False,
) -> tuple[Messages, dict[str, Any]]:
    """Returns the messages, with each message's `position` in its table, and the table's `header`."""
    runtime = default_context()._runtime
    fields, origins = _core.read_messages(sources, options, dim, has_transforms, drops_repeats, runtime)
    options = options | {"origin": origins["origin"]}
    units = {name: options[name] for name in _UNITS if options.get(name) is not None}
    return Messages(
        **fields,
        rejects=warn_of_reading(origins),
        origin=origins["origin"],
        superseded=origins["superseded"],
        _grouping_error=origins["grouping_error"],
        _units=units,
        _holds_older_rows=not options.get("keep"),
    ), origins


def read_messages(
    paths: Any,
    *,
    keep: str | None = None,
    dim: int | None = None,
    names: Sequence[str] | None = None,
    scene: str | None = None,
    rename: Mapping[str, str] | None = None,
    axes: Axes | None = None,
    zero_is_unmeasured: bool = False,
    degrees: bool = False,
    radians: bool = False,
    time_unit: str | None = None,
    std: float | Mapping[str, float] | None = None,
    origin: Sequence[float] | None = None,
) -> Messages:
    """Reads one or more files or tables as the command does. One that cannot be used raises `InputError`.

    A table is pandas', Polars' or Arrow's. A path that ends in .parquet is read with `pyarrow`.

    `keep` is "newest" or "all". By default a file with counters keeps its newest rows, and any other file
    keeps every row. The arrays are in radians and seconds, whatever `degrees` and
    `time_unit` say of the files.

    Rows that cannot be read go to `rejects`, with one warning. So do those whose d is not `dim`, which by
    default is that of the first valid row. Matrices are not screened until they are used. `names` names a
    file's numbered axes. With `scene`, the name of a column, each scene keeps its own newest messages.
    `rename` maps a table's own headings. Only `axes` are kept, and they may name those of a ROS twist.

    `std` is the standard deviation of the axes that have no spread. A quaternion becomes the rotation vector
    `rx`, `ry`, `rz`. A fix becomes `x`, `y` and `z`, east, north and up from `origin` or else the first fix.
    """
    if dim is not None and not 1 <= dim <= _core.MAX_DIM:
        raise ValueError(f"dim must be from 1 to {_core.MAX_DIM}, not {dim}")
    sources = [source_of(own, "frame") for own in ([paths] if is_source(paths) else paths)]
    options: dict[str, Any] = {"keep": keep, "names": names, "scene": scene, "rename": rename, "axes": axes}
    options |= {
        "zero_is_unmeasured": zero_is_unmeasured,
        "time_unit": time_unit,
        "std": std,
        "origin": origin,
    }
    options |= {"degrees": degrees or None, "radians": radians or None}
    return read_with_origins(sources, options, dim or 0)[0]


def read_senders(
    path: Any,
    messages: Messages,
    axes: Axes | None = None,
    *,
    motion: str = "",
    measure: str = "",
    correct: str = "",
) -> dict[str, Any]:
    """A file or table of senders, as the keywords `bias`, `scale` and `delay`, and any others that it has.

    The rows are those of `messages.sender_ids`, and the columns those of the `axes` that will be kept.
    `params` has the parameters of the senders' models, and those of any `motion`, `measure` and `correct`.
    """
    settings = operation_from(
        "", names=messages.names, axes=axes, motion=motion, measure=measure, correct=correct
    )
    source = source_of(path, "senders")
    return _core.read_senders(
        source, messages.sender_ids, messages.mean.shape[1], settings, messages._units or {}
    )


def read_poses(path: Any, messages: Messages, *, max_gap: float | None = None) -> Poses:
    """A file or table of poses, with its senders numbered as those of `messages` are."""
    units = (messages._units or {}) | ({} if max_gap is None else {"max_gap": max_gap})
    return Poses._around(_core.read_poses(source_of(path, "poses"), messages.sender_ids, units))


def read_truth(path: Any, messages: Messages, axes: Axes | None, angles: Axes | None) -> Poses | None:
    """Returns targets that move, by the numbers of the messages' objects, or None if they stand still."""
    settings = operation_from("", names=messages.names, axes=axes, angles=angles)
    source, units = source_of(path, "target"), messages._units or {}
    table = _core.read_truth(source, settings, messages.mean.shape[1], messages.object_ids, units)
    return None if table is None else Poses._around(table)


def read_targets(path: Any, messages: Messages, names: list[str], *, by_object: bool) -> tuple[Any, ...]:
    """Returns (t, T), with a row for each of the messages' objects, or else with the table's own rows."""
    objects = messages.object_ids if by_object else None
    return _core.read_targets(source_of(path, "target"), names, objects, messages._units or {})
