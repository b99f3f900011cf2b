"""The keywords that hold objects, in a call on a table and in a channel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
from .._engine.parameters import scalars
from .frames import source_of


def _record(
    bias: Any = (),
    scale: Any = (),
    delay: float = 0,
    mount: Any = (),
    correct: str = "",
    params: Mapping[str, float] | None = None,
    lever: Any = (),
    drift: float = 0,
    drift_time: float = 0,
) -> tuple[Any, ...]:
    """Returns the members of the engine's `SenderCalibration`."""
    bias, scale, mount, lever = (
        [] if own is None else np.ravel(own).tolist() for own in (bias, scale, mount, lever)
    )
    return bias, scale, float(delay), mount, correct, scalars(params), lever, float(drift), float(drift_time)


def take_objects(options: dict[str, Any]) -> tuple[_core.Cost | None, dict[str, tuple[Any, ...]]]:
    """Takes out a `Cost`, and senders that are a mapping by id. Each file or table becomes a source."""
    cost = options.pop("cost") if isinstance(options.get("cost"), _core.Cost) else None
    by_id = options.pop("senders") if isinstance(options.get("senders"), Mapping) else {}
    for name in "senders", "poses", "target":
        if options.get(name) is not None:
            options[name] = source_of(options[name], name)
    return cost, {str(sender): _record(**own) for sender, own in by_id.items()}
