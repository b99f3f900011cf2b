"""Why items are set aside, and the warning that says so."""

import enum
import sys
import warnings
from typing import Any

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
    MASKED = 15  #: By the keyword `mask`
    UNCONFIRMED = 16
    OVER_LIMIT = 17

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")


REASONS = np.array([str(status) for status in Status])
#: From this share of a call's items on, its warning is shown every time.
_LARGE_SHARE = 0.1


def is_fault(status: Any) -> Any:
    """Marks the faults in an array of any library. An item that was filtered as asked is no fault."""
    is_listed = (status < int(Status.EXPIRED)) | (status == int(Status.OVER_LIMIT))
    return (status != 0) & (status != int(Status.GATED)) & is_listed


class SetAsideWarning(UserWarning):
    """A call set some items aside. Items that were gated, expired, masked or unconfirmed do not count."""


def warn(warning: Warning, every_time: bool = False) -> None:
    """Warns at the line that called this package. A text shows only once there, unless `every_time`."""
    level, frame = 1, sys._getframe()
    # The code that `torch.compile` writes has no module, and Python would drop a warning from there.
    while frame.f_back and frame.f_globals.get("__name__", "torch.").startswith(("fusegrad.", "torch.")):
        level, frame = level + 1, frame.f_back
    if every_time:
        module = frame.f_globals.get("__name__", "__main__")
        warnings.warn_explicit(warning, type(warning), frame.f_code.co_filename, frame.f_lineno, module)
    else:
        warnings.warn(warning, stacklevel=level)


def describe_faults(statuses: dict[str, NDArray[np.uint8]]) -> str:
    """Describes the faults, or returns "" if there are none. Each key names the items of its array."""
    parts = []
    for items, status in statuses.items():
        faults = np.flatnonzero(is_fault(status))
        reasons, firsts, counts = np.unique(status[faults], return_index=True, return_counts=True)
        each = (
            f"{count} {Status(reason)!s} (first at index {faults[first]})"
            for reason, first, count in zip(reasons, firsts, counts, strict=True)
        )
        if len(faults):
            parts.append(f"{len(faults)} of {len(status)} {items} set aside: {', '.join(each)}")
    return "; ".join(parts)


def warn_of(**statuses: NDArray[np.uint8]) -> None:
    if text := describe_faults(statuses):
        large = any(
            is_fault(own).sum() > _LARGE_SHARE * (own != Status.MASKED).sum() for own in statuses.values()
        )
        warn(SetAsideWarning(text), large)
