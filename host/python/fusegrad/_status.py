"""Why items are set aside, and the warning that says so."""

import enum
import sys
import warnings

import numpy as np
from numpy.typing import NDArray


class Status(enum.IntEnum):
    """The values in an array of statuses. `str` gives the reason as files spell it, such as "not-finite"."""

    OK = 0
    MALFORMED = 1
    NOT_FINITE = 2
    NEGATIVE_VARIANCE = 3
    ASYMMETRIC = 4
    NOT_POSITIVE_DEFINITE = 5
    DIMENSION_MISMATCH = 6
    NO_TARGET = 7
    TOO_FEW = 8
    UNOBSERVED = 9
    GATED = 10
    UNKNOWN_SENDER = 11
    SUPERSEDED = 12
    NO_POSE = 13
    EXPIRED = 14

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")


class SetAsideWarning(UserWarning):
    """A call set some items aside. Those that were gated or expired, as asked, do not count."""


def warn(warning: Warning) -> None:
    """Warns at the line that called into this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fusegrad.", "torch.autograd.")):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


def warn_of(**statuses: NDArray[np.uint8]) -> None:
    """One warning for all that was set aside. Each keyword says what its items are."""
    parts = []
    for items, status in statuses.items():
        faults = np.flatnonzero((status != Status.OK) & (status != Status.GATED) & (status != Status.EXPIRED))
        reasons, firsts, counts = np.unique(status[faults], return_index=True, return_counts=True)
        each = (
            f"{count} {Status(reason)!s} (first at index {faults[first]})"
            for reason, first, count in zip(reasons, firsts, counts, strict=True)
        )
        if len(faults):
            parts.append(f"{len(faults)} of {len(status)} {items} set aside: {', '.join(each)}")
    if parts:
        warn(SetAsideWarning("; ".join(parts)))
