"""The one way from Python to any of the engine's operations, which follows the ports that it declares."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from . import _arrays, _core, _settings
from ._arrays import Array, type_name
from ._context import Context, core_routes, default_context
from ._status import warn_of


class Port(NamedTuple):
    dtype: str
    rank: int  #: How many axes one row has
    differentiable: bool


@functools.cache
def ports(operation: str, real: str) -> dict[str, Port]:
    return {port[0]: Port(*port[1:]) for port in _core.ports(operation, real == "float32")}


class Caller:
    """Where and how operations run: on the device of `cov`, and by default in its precision.

    Its calls do not warn; `warn_of` does.
    """

    def __init__(
        self,
        cov: Array,
        axes: Sequence[int] | None = None,
        angles: Sequence[int] | None = None,
        gate: float | None = None,
        min_variance: float = 0,
        precision: str | None = None,
        backend: str | None = None,
        threads: int | None = None,
        context: Context | None = None,
        within: str | None = None,
    ) -> None:
        self.place = place = _arrays.device_of(cov)
        if place.on_gpu and backend not in (None, "auto", "cuda", "gpu"):
            raise ValueError(f"the arrays are on a GPU, so the back end cannot be {backend!r}")
        self.cov = place.view("cov", cov)
        self.real = _settings.real_type(precision or ("f32" if type_name(self.cov) == "float32" else "f64"))
        self.axes = axes
        self.sensors = _settings.sensors(axes, angles, gate, min_variance)
        self.context = context or default_context()
        self.groups = 0
        self.within = within
        self._routes = core_routes(backend, threads)
        self._may_have_faults = False

    def convert(self, operation: str, arrays: Mapping[str, Array | None]) -> dict[str, Array]:
        """Gives each array its port's type, and drops those that are None. Other names are gradients."""
        declared, converted = ports(operation, self.real), {}
        for name, array in arrays.items():
            dtype = declared[name].dtype if name in declared else self.real
            if array is None:
                continue
            if dtype != "int32":
                converted[name] = self.place.reals(name, self.cov if name == "cov" else array, dtype)
                continue
            converted[name], count = self.place.indices(name, array)
            if name == "group":
                self.groups = count
            elif self.place.on_gpu:  # The engine cannot read it there.
                self._check_index(name, count, arrays)
        return converted

    def run(
        self,
        operation: str,
        inputs: dict[str, Array],
        wrt: Sequence[str] = (),
        cost: _core.Cost | None = None,
        fusion: _core.Fusion | None = None,
        *,
        out: Mapping[str, tuple[str, Array]] | None = None,
        without: Collection[str] = (),
    ) -> dict[str, Array]:
        """Every result but those in `without`. `out` has arrays to reuse, each with its name for errors."""
        settings = _core.Operation(operation, cost, fusion, self.sensors, self.groups, self.within)
        layouts = settings.results(
            {name: (array.shape, type_name(array)) for name, array in inputs.items()}, list(wrt)
        )
        results = {}
        for name, (shape, dtype) in layouts.items():
            if out is not None and name in out:
                results[name] = self._reused(*out[name], (tuple(shape), dtype))
            elif name not in without:
                results[name] = self.place.empty(tuple(shape), dtype)
        for name, (label, array) in (out or {}).items():
            if name not in results:
                self._reused(label, array, None)
        runtime = self.place.runtime(self.context._runtime)
        arrays = self.place.export(inputs), self.place.export(results)
        self._may_have_faults = _core.apply(runtime, self._routes, settings, *arrays, self.place.on_gpu)
        return results

    def warn_of(self, **statuses: Array) -> None:
        """Of what the last call set aside. Each keyword says what its items are."""
        if self._may_have_faults:
            warn_of(**{items: self.place.to_host(status).ravel() for items, status in statuses.items()})

    def _reused(self, label: str, array: Array, wanted: tuple[_arrays.Shape, str] | None) -> Array:
        found = None if array is None else (tuple(array.shape), type_name(array))
        if found != wanted:
            raise ValueError(f"out.{label} is {found}, but this call gives {wanted}")
        if array is not None and not self.place.holds(array):
            raise ValueError(f"out.{label} is not on the device of cov")
        return array

    def _check_index(self, name: str, count: int, arrays: Mapping[str, Array | None]) -> None:
        """`target_index` picks from `target_mean` and `target_cov`."""
        for field, rank in ("mean", 1), ("cov", 2):
            table = arrays.get(name.removesuffix("index") + field)
            shape = () if table is None else self.place.view(name, table).shape
            if shape and (shape[0] if len(shape) > rank else 1) < count:
                raise ValueError(f"{name} needs at least {count} targets")
