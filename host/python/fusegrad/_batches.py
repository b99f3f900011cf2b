"""Arrays in, arrays out: `newest`, `fuse`, `gradients` and `pull_back`."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _core, _settings
from ._arrays import HOST, Array, Shape, check_shape, type_name
from ._context import Context, core_routes, default_context
from ._status import warn_of

#: (t, T), where either may be None, or t alone.
Target: TypeAlias = tuple[Array | None, Array | None] | Array | None


@dataclass(frozen=True, eq=False)
class Fused:
    """One estimate for each of G groups. One that was set aside is NaN."""

    mean: Array  #: [G, d]
    cov: Array  #: [G, d, d]
    count: Array  #: [G]: the members used
    status: Array  #: [G]
    member_status: Array  #: [N]: a member's own fault or, if it has none, its group's
    weight: Array | None  #: [N] under `intersection`


@dataclass(frozen=True, eq=False)
class Gradients:
    """A cost and its derivatives for each estimate, in input order. They are NaN if it was set aside."""

    cost: Array  #: [N], or None from `pull_back`
    grad_mean: Array  #: [N, d]
    grad_cov: Array  #: [N, d, d]: the symmetric G with d cost = trace(G dS)
    status: Array  #: [N]


_Result = TypeVar("_Result", Fused, Gradients)


class Batch:
    """Estimates and settings, converted and checked. Its calls do not warn; `warn` does."""

    def __init__(
        self,
        mean: Array,
        cov: Array,
        group: Array | None = None,
        axes: Sequence[int] | None = None,
        angles: Sequence[int] | None = None,
        gate: float | None = None,
        min_variance: float = 0,
        precision: str | None = None,
        backend: str | None = None,
        threads: int | None = None,
        context: Context | None = None,
    ) -> None:
        self.place = place = _arrays.place_of(cov)
        if place.on_gpu and backend not in (None, "auto", "cuda", "gpu"):
            raise ValueError(f"the arrays are on a GPU, so the back end cannot be {backend!r}")
        cov = place.view("cov", cov)
        self.real = _settings.real_type(precision or ("f32" if type_name(cov) == "float32" else "f64"))
        self.mean, self.cov = _arrays.estimates(place, mean, cov, self.real)
        self.count = len(self.mean)
        self.group, self.groups = None, 0
        if group is not None:
            self.group, self.groups = _arrays.one_index_each(place, "group", group, self.mean)
        self.sensors = _settings.sensors(axes, angles, gate, min_variance)
        self.dim = self.sensors.kept_dim(self.mean.shape[1])
        self.context = context or default_context()
        self._routes = core_routes(backend, threads)
        self._may_have_faults = False

    def fuse(self, rule: str, weights: str = "det", smoothing: float = 0, out: Fused | None = None) -> Fused:
        fusion = _settings.rule(rule, weights, smoothing)
        groups, dim = self.groups, self.dim
        out = self._results(
            Fused,
            out,
            mean=((groups, dim), "float64"),
            cov=((groups, dim, dim), self.real),
            count=((groups,), "int32"),
            status=((groups,), "uint8"),
            member_status=((self.count,), "uint8"),
            weight=((self.count,), "float64") if rule == "intersection" else None,
        )
        self._may_have_faults = self._job(None, fusion).fuse(self._arrays(out))
        return out

    def gradients(
        self,
        cost: _core.Cost,
        target: Target = None,
        fusion: _core.Fusion | None = None,
        out: Gradients | None = None,
    ) -> Gradients:
        if cost.of_group and fusion is None:
            fusion = _core.Fusion("information", "det", 0)
        if fusion is None and self.group is not None:
            raise ValueError("group was given, but no rule to go through, such as through='information'")
        targets = self._targets(target, "estimates" if fusion is None else "groups")
        out = self._gradients(out, with_cost=True)
        self._may_have_faults = self._job(cost, fusion).gradients(self._arrays(out, **targets))
        return out

    def pull_back(
        self, fusion: _core.Fusion, grad_mean: Array, grad_cov: Array, out: Gradients | None = None
    ) -> Gradients:
        grad_mean = self.place.reals("grad_mean", grad_mean, self.real)
        grad_cov = self.place.reals("grad_cov", grad_cov, self.real)
        shape = (self.groups, self.dim)
        check_shape("grad_mean", grad_mean, f"the fused mean has shape {shape}", shape)
        check_shape("grad_cov", grad_cov, f"the fused mean has shape {shape}", (*shape, self.dim))
        out = self._gradients(out, with_cost=False)
        arrays = self._arrays(out, grad_mean=grad_mean, grad_cov=grad_cov)
        self._may_have_faults = self._job(None, fusion).pull_back(arrays)
        return out

    def warn(self, result: _Result) -> _Result:
        """Of what the last call set aside."""
        if self._may_have_faults:
            status = self.place.to_host(result.status)
            if isinstance(result, Fused):
                warn_of(estimates=self.place.to_host(result.member_status), groups=status)
            else:
                warn_of(estimates=status)
        return result

    def _targets(self, target: Target, items: str) -> dict[str, Array]:
        pair = target if isinstance(target, tuple) else (target, None)
        if len(pair) != 2:
            raise ValueError(f"target must be the pair (t, T), not a tuple of {len(pair)}")
        rows = self.count if items == "estimates" else self.groups
        because = f"the {items}' means have shape {(rows, self.dim)}"
        arrays = {}
        for field, array, dtype, shape in (
            ("mean", pair[0], "float64", (self.dim,)),
            ("cov", pair[1], self.real, (self.dim, self.dim)),
        ):
            if array is not None:
                array = arrays[f"target_{field}"] = self.place.reals(f"the target's {field}", array, dtype)
                check_shape(f"the target's {field}", array, because, shape, (rows, *shape))
        return arrays

    def _gradients(self, out: Gradients | None, with_cost: bool) -> Gradients:
        return self._results(
            Gradients,
            out,
            cost=((self.count,), self.real) if with_cost else None,
            grad_mean=((self.count, self.dim), self.real),
            grad_cov=((self.count, self.dim, self.dim), self.real),
            status=((self.count,), "uint8"),
        )

    def _results(
        self, kind: type[_Result], out: _Result | None, **fields: tuple[Shape, str] | None
    ) -> _Result:
        if out is None:
            return kind(**{name: field and self.place.empty(*field) for name, field in fields.items()})
        if not isinstance(out, kind):
            raise TypeError(f"out must be an earlier {kind.__name__}, not {type(out).__name__}")
        for name, field in fields.items():
            array = getattr(out, name)
            found = None if array is None else (tuple(array.shape), type_name(array))
            if found != field:
                raise ValueError(f"out.{name} is {found}, but this call gives {field}")
            if array is not None and not self.place.holds(array):
                raise ValueError(f"out.{name} is not on the device of cov")
        return out

    def _job(self, cost: _core.Cost | None, fusion: _core.Fusion | None) -> _core.Job:
        if fusion is not None and self.group is None:
            raise ValueError("a rule or a group's cost needs group, the number of each estimate's group")
        runtime = self.place.runtime(self.context._runtime)
        layout = self.mean.shape[1], self.groups, self.real == "float32", self.place.on_gpu
        return _core.Job(runtime, self._routes, cost, fusion, self.sensors, *layout)

    def _arrays(self, out: Fused | Gradients, **more: Array) -> dict[str, Array]:
        results = {"out." + name: array for name, array in vars(out).items()}
        return self.place.export({"mean": self.mean, "cov": self.cov, "group": self.group, **more, **results})


def _counters(name: str, given: Array) -> NDArray[np.uint64]:
    array = HOST.view(name, given)
    try:
        if array.dtype.kind not in "iu":  # NumPy makes floats of a list that has numbers either side of 2⁶³.
            array = np.array([operator.index(number) for number in given], object)
        if not (array < 0).any():
            return np.asarray(array, np.uint64, order="C")
    except (TypeError, OverflowError):
        pass
    raise ValueError(f"{name} must hold integers from 0 to 2**64 - 1")


def newest(
    sender: Array,
    object: Array,
    counter: Array,
    epoch: Array | None = None,
    *,
    backend: str | None = None,
    threads: int | None = None,
    context: Context | None = None,
) -> NDArray[np.int32]:
    """The position of the newest message of each (sender, object), in the order in which they first appear.

    That is the highest epoch, then the highest counter, then the first seen. The arrays are on the host.
    """
    keys: dict[str, Any] = {"counter": _counters("counter", counter)}
    if epoch is not None:
        keys["epoch"] = _counters("epoch", epoch)
    keys["sender"], keys["object"] = HOST.indices("sender", sender)[0], HOST.indices("object", object)[0]
    for name, array in keys.items():
        check_shape(name, array, f"sender has shape {keys['sender'].shape}", (keys["sender"].size,))
    return (context or default_context())._runtime.newest(core_routes(backend, threads), keys)


def fuse(
    mean: Array,
    cov: Array,
    group: Array,
    rule: str = "information",
    *,
    weights: str = "det",
    smoothing: float = 0,
    axes: Sequence[int] | None = None,
    angles: Sequence[int] | None = None,
    gate: float | None = None,
    min_variance: float = 0,
    precision: str | None = None,
    backend: str | None = None,
    threads: int | None = None,
    context: Context | None = None,
    out: Fused | None = None,
) -> Fused:
    """Fuses the estimates of each group. A bad member is left out of its group.

    `mean` is [N, d] and `cov` [N, d, d]. `group` numbers them from 0, in any order; there are max(group) + 1
    groups. The precision is float32 if `cov` is, unless one is given. `out` is an earlier result to write
    into.
    """
    batch = Batch(mean, cov, group, axes, angles, gate, min_variance, precision, backend, threads, context)
    return batch.warn(batch.fuse(rule, weights, smoothing, out))


def gradients(
    mean: Array,
    cov: Array,
    cost: str | _core.Cost | None = None,
    target: Target = None,
    *,
    expr: str | None = None,
    params: Mapping[str, float] | None = None,
    group: Array | None = None,
    through: str | None = None,
    weights: str = "det",
    smoothing: float = 0,
    axes: Sequence[int] | None = None,
    angles: Sequence[int] | None = None,
    gate: float | None = None,
    min_variance: float = 0,
    precision: str | None = None,
    backend: str | None = None,
    threads: int | None = None,
    context: Context | None = None,
    out: Gradients | None = None,
) -> Gradients:
    """The cost of each estimate, and its gradients with respect to the mean and the covariance.

    `target` is (t, T), where t is [d] or [N, d], and T is [d, d], [N, d, d] or None. With `group` and the
    rule `through`, the cost is that of each group's fused estimate, with G targets in place of N. Every
    member then gets its group's cost and its own total derivative. The other keywords are those of `fuse`.
    """
    batch = Batch(mean, cov, group, axes, angles, gate, min_variance, precision, backend, threads, context)
    chosen = _settings.cost(batch.context._core, cost, expr, params)
    return batch.warn(batch.gradients(chosen, target, _settings.fusion(through, weights, smoothing), out))


def pull_back(
    mean: Array,
    cov: Array,
    group: Array,
    rule: str,
    grad_mean: Array,
    grad_cov: Array,
    *,
    weights: str = "det",
    smoothing: float = 0,
    out: Gradients | None = None,
    **keywords: Any,
) -> Gradients:
    """Turns a loss's gradients at what `fuse` gives for these arguments into gradients at the members."""
    batch = Batch(mean, cov, group, **keywords)
    return batch.warn(batch.pull_back(_settings.rule(rule, weights, smoothing), grad_mean, grad_cov, out))
