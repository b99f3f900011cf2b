"""`transform`, `update` and `pairwise`, and `apply` for any operation by name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _settings
from ._arrays import Array
from ._batches import DEFAULT_WRT, Target
from ._calls import Caller
from ._ordinary import ordinary
from ._steps import pair

_ITEMS = {"member_status": "estimates", "fused_status": "groups"}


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


class PreparedCall(Caller):
    """An operation with its settings, and its arrays converted."""

    def __init__(
        self,
        operation: str,
        arrays: Mapping[str, Array | None],
        *,
        cost: str | _core.Cost | None = None,
        expr: str | None = None,
        rule: str | None = None,
        weights: str = "det",
        smoothing: float = 0,
        **keywords: Any,
    ) -> None:
        if arrays.get("cov") is None:
            raise ValueError(f"{operation} needs cov")
        super().__init__(arrays["cov"], **keywords)
        self.operation = operation
        self.inputs = self.convert(operation, {**arrays, **self.models.arrays})
        self.cost = None if cost is None and expr is None else self.cost_for(cost, expr)
        self.fusion = _settings.fusion(rule, weights, smoothing)

    def results(
        self, wrt: Sequence[str] = (), gradients: Mapping[str, Array | None] | None = None, **how: Any
    ) -> dict[str, Array]:
        inputs = self.inputs | self.convert(self.operation, gradients or {})
        return self.run(self.operation, inputs, wrt, self.cost, self.fusion, **how)

    def warn(self, results: dict[str, Array]) -> dict[str, Array]:
        items = "pairs" if self.operation == "pairwise" else "estimates"
        self.warn_of(
            **{_ITEMS.get(name, items): array for name, array in results.items() if name.endswith("status")}
        )
        return results


def apply(
    operation: str,
    arrays: Mapping[str, Array | None],
    *,
    wrt: str | Sequence[str] | None = None,
    out: Mapping[str, Array] | None = None,
    **keywords: Any,
) -> dict[str, Array]:
    """Runs any of `operations()` on arrays by the names of its ports, and gives its results in the same way.

    Each input is one for all items, or has one more axis in front. `grad_NAME` among the arrays is a loss's
    gradient at the output NAME; with none, the loss is the sum of `cost`. `wrt` names the inputs whose
    gradients are wanted: by default none, or "mean" and "cov" if a loss's gradient is given. `out` is an
    earlier result to write into. The keywords are `cost`, `expr`, `params`, `rule`, and those of `fuse`.
    """
    call = PreparedCall(operation, arrays, **keywords)
    if wrt is None:
        wrt = DEFAULT_WRT if any(name.startswith("grad_") for name in call.inputs) else ()
    reused = (
        None if out is None else {name: (name, array) for name, array in out.items() if name != "grad_params"}
    )
    return call.models.name_gradients(call.warn(call.results(_settings.names(wrt), out=reused)), call.cost)


def as_estimates(results: Mapping[str, Array]) -> Results:
    return Results(**{name.removeprefix("new_"): array for name, array in results.items()})


def by_port(out: Results | None) -> dict[str, Array] | None:
    if out is None:
        return None
    renamed = {"mean": "new_mean", "cov": "new_cov", "time": "new_time"}
    return {
        renamed.get(name, name): array
        for name, array in vars(out).items()
        if name not in ("names", "grad_params")
    }


@ordinary("transform")
def transform(
    mean: Array,
    cov: Array = None,
    matrix: Array | None = None,
    offset: Array | None = None,
    noise: Array | None = None,
    *,
    grad_mean: Array | None = None,
    grad_cov: Array | None = None,
    out: Results | None = None,
    **keywords: Any,
) -> Results:
    """Gives `mean` = A m + b, `cov` = A S Aᵀ + Q and `status`, for a k × d matrix A, by default the identity.

    Each argument is one for all, or one for each item. `grad_mean` and `grad_cov` are a loss's gradients at
    the results. With either, it also gives `grad_NAME` for each argument in `wrt`. The keywords are those of
    `apply`.
    """
    arrays = {"mean": mean, "cov": cov, "matrix": matrix, "offset": offset, "noise": noise}
    arrays |= {"grad_new_mean": grad_mean, "grad_new_cov": grad_cov}
    return as_estimates(apply("transform", arrays, out=by_port(out), **keywords))


@ordinary("update")
def update(
    mean: Array,
    cov: Array = None,
    measured: Target = None,
    matrix: Array | None = None,
    *,
    grad_mean: Array | None = None,
    grad_cov: Array | None = None,
    grad_cost: Array | None = None,
    out: Results | None = None,
    **keywords: Any,
) -> Results:
    """The Kalman update by `measured` = (z, R), a measurement of H x. The k × d matrix H defaults to I.

    It gives `mean`, `cov`, `status`, and as `cost` the measurement's negative log likelihood. `wrt` names
    gradients among "mean", "cov", "measured_mean", "measured_cov" and "matrix". They are those of the summed
    cost, unless a loss's gradients at the results are given. The rest is as in `transform`.
    """
    arrays = update_arrays(mean, cov, measured, matrix)
    arrays |= {"grad_new_mean": grad_mean, "grad_new_cov": grad_cov, "grad_cost": grad_cost}
    return as_estimates(apply("update", arrays, out=by_port(out), **keywords))


def update_arrays(mean: Array, cov: Array, measured: Target, matrix: Array | None) -> dict[str, Array]:
    z, r = pair("measured", measured)
    return {"mean": mean, "cov": cov, "measured_mean": z, "measured_cov": r, "matrix": matrix}


def pairwise(
    estimates: tuple[Array, Array],
    targets: Target,
    cost: str | _core.Cost | None = None,
    *,
    grad_cost: Array | None = None,
    out: PairCosts | None = None,
    **keywords: Any,
) -> PairCosts:
    """The [N, M] values of a cost between N estimates (m, S) and M targets (t, T), where T may be None.

    `wrt` names gradients among "mean", "cov", "target_mean", "target_cov" and "params". They are those of the
    sum over the pairs that were not set aside, each times its entry of `grad_cost` if that is given. The
    keywords are those of `apply`.
    """
    arrays = pairwise_arrays(estimates, targets) | {"grad_cost": grad_cost}
    return PairCosts(**apply("pairwise", arrays, cost=cost, out=by_port(out), **keywords))


def pairwise_arrays(estimates: tuple[Array, Array], targets: Target) -> dict[str, Array]:
    names = "mean", "cov", "target_mean", "target_cov"
    return dict(zip(names, (*pair("estimates", estimates), *pair("targets", targets)), strict=True))
