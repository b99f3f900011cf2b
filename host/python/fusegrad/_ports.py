"""What the engine declares of each operation's arrays, and whose rows they have."""

import functools
from collections.abc import Container
from typing import NamedTuple

from . import _core

#: These have a row for each sender, if the senders are given.
OF_SENDERS = "bias", "scale", "delay", "mount", "correct_params"
#: These have a row for each group, if there are groups.
OF_GROUPS = (
    *("at", "process_noise", "motion_params", "prior_mean", "prior_cov", "target_mean", "target_cov"),
    *("fused_mean", "fused_cov", "fused_status", "fused_time", "count", "agreement", "freedom"),
)
COVARIANCES = "cov", "target_cov", "measured_cov", "noise", "pose_cov", "prior_cov"
INDICES = "group", "sender", "target_index"


class Port(NamedTuple):
    dtype: str
    rank: int  #: How many axes one row has
    differentiable: bool


@functools.cache
def ports(operation: str, real: str) -> dict[str, Port]:
    return {port[0]: Port(*port[1:]) for port in _core.ports(operation, real == "float32")}


#: A name means one thing in every operation. The input `mask` is this package's own.
PORTS = {"mask": Port("bool", 0, False)} | {
    name: port for operation in _core.operations() for name, port in ports(operation, "float64").items()
}


_RANKS = {prefix + name: port.rank for name, port in PORTS.items() for prefix in ("", "grad_")}


def rank_of(name: str) -> int:
    return _RANKS[name]


def rows_of(operation: str, name: str, given: Container[str]) -> str:
    """What an array or its gradient has a row for: "item", "group", "sender", "target" or "none"."""
    port = name.removeprefix("grad_")
    if port == "params":
        return "none"
    if (
        port.startswith("target_")
        and port != "target_index"
        and (operation == "pairwise" or "target_index" in given)
    ):
        return "target"
    if port in OF_SENDERS and "sender" in given:
        return "sender"
    of_groups = port in OF_GROUPS or port == "target_index" or (port == "cost" and operation == "through")
    return "group" if of_groups and "group" in given else "item"
