"""Senders' calibrations that are given by id, as a mapping."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.parameters import scalars


def _record(
    bias: Any = (),
    scale: Any = (),
    delay: float = 0,
    mount: Any = (),
    correct: str = "",
    params: Mapping[str, float] | None = None,
) -> tuple[Any, ...]:
    """Returns the members of the engine's `SenderCalibration`."""
    bias, scale, mount = ([] if own is None else np.ravel(own).tolist() for own in (bias, scale, mount))
    return bias, scale, float(delay), mount, correct, scalars(params)


def calibrations(senders: Mapping[Any, Mapping[str, Any]]) -> dict[str, tuple[Any, ...]]:
    return {str(sender): _record(**own) for sender, own in senders.items()}
