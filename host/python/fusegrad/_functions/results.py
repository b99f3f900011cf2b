"""What the functions on arrays give, and the names that their ports have there."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._arguments.replay import Replay
from .._base.arrays import Array

#: (t, T), where either may be None, or t alone.
Target: TypeAlias = tuple[Array | None, Array | None] | Array | None
_Result = TypeVar("_Result")
_Reusable = TypeVar("_Reusable", "Fused", "Gradients")

#: The fields whose ports have other names
FUSED_PORTS = {"mean": "fused_mean", "cov": "fused_cov", "status": "fused_status"}
NEW_PORTS = {"mean": "new_mean", "cov": "new_cov", "time": "new_time"}


@dataclass(frozen=True, eq=False)
class Fused:
    """One estimate for each of G groups. One that was set aside is NaN."""

    mean: Array  #: [G, d]
    cov: Array  #: [G, d, d]
    count: Array  #: [G]: the members used
    status: Array  #: [G]
    member_status: Array  #: [N]: a member's own fault or, if it has none, its group's
    weight: Array | None = None  #: [N] under `intersection`
    #: [G]: Σ rᵀS⁻¹r over the members' residuals r, under `robust`, `information` and `intersection`. Honest
    #: members give about (n - 1) d. Far more means that they contradict each other.
    agreement: Array | None = None
    time: Array | None = None  #: Under a motion, each group's common time: [G], or `at` as it was given
    replay: Replay | None = None  #: With `every`, what the groups and members stand for
    group_ids: list[Any] | None = None  #: If `group` held names, the name of each row
    sender_ids: list[Any] | None = None  #: If `sender` held names, the name of each sender


@dataclass(frozen=True, eq=False)
class Gradients:
    """A cost and its derivatives for each estimate, in input order. They are NaN if it was set aside."""

    cost: Array  #: [N], or None from `pull_back`
    grad_mean: Array  #: [N, d]
    grad_cov: Array  #: [N, d, d]: the symmetric G with d cost = trace(G dS)
    status: Array  #: [N]

    # Each is None unless `wrt` names it. It has the shape of its input, so a shared one's is a sum.
    grad_member_weight: ClassVar[Array] = None
    grad_target_mean: ClassVar[Array] = None
    grad_target_cov: ClassVar[Array] = None
    grad_params: ClassVar[Any] = None  #: By name
    grad_time: ClassVar[Array] = None
    grad_process_noise: ClassVar[Array] = None
    grad_prior_time: ClassVar[Array] = None
    grad_drift: ClassVar[Array] = None
    grad_drift_time: ClassVar[Array] = None
    # The gradient at the form in which the covariance was given comes with `grad_cov`.
    grad_scale_tril: ClassVar[Array] = None
    grad_var: ClassVar[Array] = None
    grad_information: ClassVar[Array] = None

    replay: ClassVar[Replay | None] = None  #: With `every`, what the rows stand for
    object: ClassVar[Array] = None  #: For `innovation` with `associate`, each message's track


class Results:
    """An operation's outputs, and `grad_NAME` for each input in `wrt`. An item that was set aside is NaN."""

    def __init__(self, **fields: Any) -> None:  # `torch.compile` cannot make a SimpleNamespace.
        for name, value in fields.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={own!r}' for name, own in vars(self).items())})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class PairCosts(Results):
    """`cost` and `status` are [N, M]. On the host, it also serves as the array of its costs."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.cost, dtype) if copy else np.asarray(self.cost, dtype)

    def __getitem__(self, key: Any) -> Array:
        return self.cost[key]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.cost.shape)


def fields_of(results: Mapping[str, Any]) -> dict[str, Any]:
    """Names results as their fields are named."""
    return {name.removeprefix("new_").removeprefix("fused_"): value for name, value in results.items()}


def arrays_of(out: Any, kind: type, ports: Mapping[str, str]) -> dict[str, Array] | None:
    """Returns the arrays of an earlier result by port, so that a call can reuse them."""
    if out is None:
        return None
    if not isinstance(out, kind):
        raise TypeError(f"out must be an earlier {kind.__name__}, not {type(out).__name__}")
    return {ports.get(name, name): own for name, own in vars(out).items() if hasattr(own, "shape")}


def filled(kind: type[_Reusable], out: _Reusable | None, fields: Mapping[str, Any]) -> _Reusable:
    """Returns `out`, or else a new result, with these fields. Any other that it declares is None."""
    result = object.__new__(kind) if out is None else out
    vars(result).clear()
    vars(result).update(dict.fromkeys(kind.__match_args__), **fields)
    return result


def with_ids(result: _Result, ids: Mapping[str, list[Any]]) -> _Result:
    """Adds NAME_ids for each input that held names."""
    vars(result).update(ids)
    return result
