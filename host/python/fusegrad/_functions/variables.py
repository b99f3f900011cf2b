"""Named arrays that stay on a back end."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import HOST, Array
from .._engine.context import Context, default_context
from .._engine.options import operation_from


class VarMeta(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    place: str  #: "host" or "cuda:0"


class Runtime:
    """Named arrays that stay on a back end between runs."""

    def __init__(self, context: Context | None = None) -> None:
        self.context = context or default_context()
        self._core = _core.Runtime(self.context._core)

    def set_var(self, name: str, values: Array) -> None:
        """Copies them to where costs are routed. Flat integers are indices; a mean must be float64."""
        values = HOST.view(name, values)
        if values.dtype.kind in "iu" and values.ndim == 1:
            self._core.set_var(name, HOST.indices(name, values)[0])
        else:
            real = "float32" if values.dtype == np.float32 else "float64"
            self._core.set_var(name, HOST.reals(name, values, real))

    def get_var(self, name: str) -> NDArray[Any]:
        return self._core.get_var(name, self._core.get_var_meta(name))

    def get_var_meta(self, name: str) -> VarMeta:
        """Neither copies nor waits."""
        meta = self._core.get_var_meta(name)
        dtype = ("float64", "float32", "int32", "uint8")[meta.precision]
        return VarMeta(tuple(meta.shape), np.dtype(dtype), meta.place)

    def del_var(self, name: str) -> None:
        self._core.del_var(name)

    def clear(self) -> None:
        self._core.clear()

    def run(
        self,
        cost: str | _core.Cost | None = None,
        *,
        pull_back: bool = False,
        bindings: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        """Runs a cost, a rule, a cost through a rule or a rule's pull-back on variables.

        `bindings` names the variable at each port. A port that is left out takes the variable of its own
        name, unless it is optional. These are the ports, with the optional ones in brackets:

        - A cost: from mean, cov, [target_mean, target_cov, target_index] to cost, grad_mean, grad_cov and
          status. Through a rule, it also takes group.
        - A rule: from mean, cov and group to fused_mean, fused_cov, count, fused_status, member_status and,
          under `intersection`, weight.
        - A pull-back: from mean, cov, group, fused_grad_mean and fused_grad_cov to grad_mean, grad_cov and
          status.

        The options are `rule`, `weights`, `smoothing`, `axes`, `angles`, `gate` and `min_variance`.
        """
        operation = operation_from("", context=self.context, cost=cost, **options)
        self._core.run(operation, pull_back, dict(bindings or {}))

    def apply(
        self,
        operation: str,
        *,
        bindings: Mapping[str, str] | None = None,
        wrt: str | Sequence[str] = (),
        **options: Any,
    ) -> None:
        """`fusegrad.apply` on variables. An optional input, or an output's gradient, must be bound."""
        settings = operation_from(operation, context=self.context, **options)
        self._core.apply(settings, dict(bindings or {}), [wrt] if isinstance(wrt, str) else list(wrt))
