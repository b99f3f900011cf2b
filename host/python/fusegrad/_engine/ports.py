"""The ports that the engine declares. A port is a named input or output of an operation."""

from collections.abc import Container
from typing import Any, NamedTuple

from .. import _core


class Port(NamedTuple):
    """The fields are those of `PortInfo` in ports.hpp."""

    role: str  #: "input", "setting", "output", "optional_output" or, for grad_NAME, "gradient"
    dtype: str  #: "real" follows the call's precision.
    rank: int = 0  #: How many axes one row has
    differentiable: bool = False
    rows: str = "item"  #: What it has a row for: "item", "group", "sender", "target", "pair" or "none"
    gradient_rows: str = "item"
    picked_by: str = ""  #: If a call has this index port, `picked_rows` replaces `rows`.
    picked_rows: str = "item"
    is_covariance: bool = False


class Signature:
    """An operation's ports, with a port grad_NAME for each gradient, and the traits that follow from them."""

    def __init__(self, name: str) -> None:
        self.name = name
        described: dict[str, Any] = _core.ports(name)
        declared = {own: Port(**fields) for own, fields in described.items()}
        self.ports = declared | {"mask": Port("input", "bool")}  # The package applies the mask itself.
        #: The arrays that a caller may give: the inputs, and a loss's gradients at the outputs
        self.inputs = {own: port for own, port in self.ports.items() if port.role == "input"}
        for own, port in declared.items():
            if port.differentiable:
                gradient = port._replace(role="gradient", dtype="real", is_covariance=False)
                if port.role.endswith("output"):
                    gradient = self.inputs[f"grad_{own}"] = gradient._replace(rows=port.gradient_rows)
                self.ports[f"grad_{own}"] = gradient
        self.outputs = tuple(own for own, port in declared.items() if port.role == "output")
        self.indices = {own for own, port in self.inputs.items() if port.dtype == "int32"}
        statuses = [own for own in self.outputs if declared[own].dtype == "uint8"]
        #: The outputs that hold statuses. The first is that of the items, or of the pairs.
        self.statuses = sorted(statuses, key=lambda own: declared[own].rows == "group")
        required = [port for port in declared.values() if port.role != "optional_output"]
        #: Whether it needs `group`
        self.on_groups = any(port.rows == "group" for port in required)
        self.on_pairs = any(port.rows == "pair" for port in declared.values())
        #: Whether it runs along each group in order of time
        self.is_scan = "segment" in declared
        #: Whether each member carries the cost of its group
        self.has_group_cost = "cost" in declared and declared["cost"].gradient_rows == "group"

    def rows_of(self, name: str, given: Container[str]) -> str:
        """Returns what a port has a row for, in a call that has the `given` inputs."""
        port = self.ports[name]
        return port.picked_rows if port.picked_by in given else port.rows


SIGNATURES = {operation: Signature(operation) for operation in _core.operations()}
#: A name has one type and rank in every operation that has it.
ALL_INPUTS = {name: port for own in SIGNATURES.values() for name, port in own.inputs.items()}
SENDER_TABLES = tuple(name for name, port in ALL_INPUTS.items() if port.picked_by == "sender")


def signature_of(operation: str) -> Signature:
    return SIGNATURES.get(operation) or Signature(operation)  # For an unknown name, the engine raises.
