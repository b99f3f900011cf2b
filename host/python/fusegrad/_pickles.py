"""Keeps pickles independent of the package's private layout.

A new pickle names a class as `fusegrad.NAME`. A pickle of release 0.2 names the private module that
held it, and each such module is an alias of this one.
"""

import sys
from typing import Any

from ._engine.stored_costs import restored_cost
from ._functions.results import Fused
from ._ros.bags import PoseRows

_OLD_MODULES = (
    "association bags batches calibrate channels client communicators consistency context files messages "
    "node operations settings shares status steps"
)


def with_more(more: dict[str, Any], *fields: Any) -> Fused:
    """Makes a `Fused` from the arguments that an old pickle has for it."""
    return Fused(*fields, **more)


def register(public: dict[str, Any]) -> None:
    for name, value in public.items():
        if isinstance(value, type) and value.__module__ != "fusegrad._core":
            value.__module__ = "fusegrad"
            globals()[name] = value
    # These two have no public name, so they keep their old one. `torch.load` allows the first by that name.
    restored_cost.__module__, PoseRows.__module__ = "fusegrad._settings", "fusegrad._bags"
    sys.modules.update({f"fusegrad._{name}": sys.modules[__name__] for name in _OLD_MODULES.split()})
