"""Files of messages."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._context import default_context
from ._status import SetAsideWarning, Status, warn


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


def keeps_all(keep: str) -> bool:
    if keep not in ("newest", "all"):
        raise ValueError(f"keep must be 'newest' or 'all', not {keep!r}")
    return keep == "all"


def read_messages(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    keep: str = "newest",
    dim: int | None = None,
) -> Messages:
    """Reads CSV and JSON Lines files as the command does. A file that cannot be used raises `InputError`.

    Rows that cannot be read go to `rejects`, with one warning. So do those whose d is not `dim`, which by
    default is that of the first sound row.
    Matrices are not screened until they are used.
    """
    if dim is not None and not 1 <= dim <= _core.MAX_DIM:
        raise ValueError(f"dim must be from 1 to {_core.MAX_DIM}, not {dim}")
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    *columns, rows = _core.read_messages(names, keeps_all(keep), dim or 0, default_context()._runtime)
    rejects = [Reject._make((*row[:5], Status(row[5]), row[6])) for row in rows]
    if rejects:
        first = rejects[0]
        where = f"{first.file}:{first.line}: {first.cause or str(first.reason)}"
        warn(SetAsideWarning(f"{len(rejects)} of the rows set aside, and listed in rejects; first {where}"))
    return Messages(*columns, rejects=rejects)  # type: ignore[misc]
