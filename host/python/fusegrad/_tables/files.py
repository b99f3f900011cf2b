"""Files of messages, senders and poses."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.status import SetAsideWarning, Status, warn
from .._engine.context import default_context
from .._engine.options import Axes, axis_names, axis_numbers, kept_names, operation_from
from .._engine.poses import Poses


class Reject(NamedTuple):
    """A row that was set aside. Its counter is text, as a malformed row may have anything there."""

    file: str
    line: int
    sender: str
    object: str
    counter: str
    reason: Status
    cause: str


@dataclass(frozen=True, eq=False)
class Messages:
    """N messages as arrays. Their ids are numbered in the order in which they first appear."""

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
    names: list[str] | None = None  #: Of the axes, if they have any
    pose: NDArray[np.float64] | None = (
        None  #: [N, 3] or [N, 6], if the files have poses and the axes have names
    )
    pose_cov: NDArray[np.float64] | None = None
    scene: NDArray[np.int32] | None = None  #: [N]: positions in `scene_ids`, if a column of scenes was named
    scene_ids: list[str] | None = None

    def to_frame(self) -> Any:
        """As a pandas data frame, with the columns of a file."""
        from .data_frames import ids_of, table_of

        return table_of(ids_of(self) | {"time": self.time}, self.mean, self.cov, self.names)


def keeps_all(keep: str) -> bool:
    if keep not in ("newest", "all"):
        raise ValueError(f"keep must be 'newest' or 'all', not {keep!r}")
    return keep == "all"


def warn_of_rejects(rejects: Sequence[Reject]) -> None:
    if rejects:
        first = rejects[0]
        where = f"{first.file}:{first.line}: {first.cause or str(first.reason)}"
        warn(SetAsideWarning(f"{len(rejects)} of the rows set aside, and listed in rejects; first {where}"))


def with_only(
    axes: Axes, mean: NDArray[np.float64], cov: NDArray[np.float64], names: list[str] | None
) -> dict[str, Any]:
    """The fields of `Messages` that change when only these axes are kept."""
    kept = axis_numbers("axes", axes, names or ())
    if not kept or not all(0 <= axis < mean.shape[1] for axis in kept):
        raise ValueError(f"axes must name some of the axes from 0 to {mean.shape[1] - 1}, not {axes!r}")
    return {
        "mean": mean.take(kept, 1),
        "cov": cov.take(kept, 1).take(kept, 2),
        "names": names and kept_names(names, kept),
    }


def read_messages(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    keep: str = "newest",
    dim: int | None = None,
    names: Sequence[str] | None = None,
    scene: str | None = None,
    rename: Mapping[str, str] | None = None,
    axes: Axes | None = None,
    zero_is_unmeasured: bool = False,
) -> Messages:
    """Reads files, or a data frame, as the command does. A file that cannot be used raises `InputError`.

    Rows that cannot be read go to `rejects`, with one warning. So do those whose d is not `dim`, which by
    default is that of the first sound row. Matrices are not screened until they are used. `names` names a
    file's numbered axes. With `scene`, the name of a column, each scene keeps its own newest messages.
    `rename` maps a table's own headings. Only `axes` are kept, and they may name those of a ROS twist.
    """
    if dim is not None and not 1 <= dim <= _core.MAX_DIM:
        raise ValueError(f"dim must be from 1 to {_core.MAX_DIM}, not {dim}")
    if hasattr(paths, "to_csv"):  # As text, a data frame takes every form that a file does.
        with tempfile.TemporaryDirectory() as folder:
            paths.to_csv(path := os.path.join(folder, "frame"), index=any(paths.index.names))  # type: ignore[union-attr]
            more: dict[str, Any] = {"rename": rename, "axes": axes, "zero_is_unmeasured": zero_is_unmeasured}
            return read_messages(path, keep=keep, dim=dim, names=names, scene=scene, **more)
    files = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    fields, rows, warnings = _core.read_messages(
        files,
        keeps_all(keep),
        dim or 0,
        axis_names(names),
        scene or "",
        default_context()._runtime,
        [f"{old}={new}" for old, new in (rename or {}).items()],
        [str(axis) for axis in axes or ()],
        zero_is_unmeasured,
    )
    if axes is not None:
        fields |= with_only(axes, fields["mean"], fields["cov"], fields.get("names"))
    for text in warnings:
        warn(UserWarning(text))
    rejects = [Reject._make((*row[:5], Status(row[5]), row[6])) for row in rows]
    warn_of_rejects(rejects)
    return Messages(**fields, rejects=rejects)


def read_senders(
    path: str | os.PathLike[str],
    messages: Messages,
    axes: Axes | None = None,
    *,
    motion: str = "",
    measure: str = "",
) -> dict[str, Any]:
    """A file of senders, as the keywords `bias`, `scale` and `delay`, and any others that it has.

    The rows are those of `messages.sender_ids`, and the columns those of the `axes` that will be kept.
    `params` has the parameters of the senders' models, and those of any `motion` and `measure`.
    """
    names = messages.names or []
    numbers = axis_numbers("axes", axes, names)
    kept = kept_names(names, numbers)
    dropped = [name for name in names if name not in kept]
    return _core.read_senders(
        os.fspath(path),
        messages.sender_ids,
        len(numbers) or messages.mean.shape[1],
        kept,
        dropped,
        operation_from("", motion=motion, measure=measure).motion,
    )


def read_poses(path: str | os.PathLike[str], messages: Messages) -> Poses:
    """A file of poses, with its senders numbered as those of `messages` are."""
    return Poses._around(_core.read_poses(os.fspath(path), messages.sender_ids))
