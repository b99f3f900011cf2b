"""The one way from Python to any of the engine's operations, which follows the ports that it declares."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _arrays, _core, _settings
from ._arrays import HOST, Array, type_name
from ._context import Context, core_routes, default_context
from ._models import NO_MODELS, Models
from ._settings import Axes
from ._status import warn_of
from ._steps import OF_SENDERS, Poses

#: The inputs whose rows an index picks
_PICKED_BY = {
    "target_index": ("target_mean", "target_cov"),
    "sender": OF_SENDERS,
    "group": ("at", "process_noise", "motion_params", "prior_mean", "prior_cov"),
}
_INDICES = "sender", "group", "scene", "target_scene"
_Result = TypeVar("_Result")


class Port(NamedTuple):
    dtype: str
    rank: int  #: How many axes one row has
    differentiable: bool


@functools.cache
def ports(operation: str, real: str) -> dict[str, Port]:
    return {port[0]: Port(*port[1:]) for port in _core.ports(operation, real == "float32")}


def _with_an_axis(arrays: dict[str, Array], name: str) -> dict[str, Array]:
    """A process noise, and so its gradient, may be a plain number."""
    return arrays | {name: arrays[name].reshape(1)} if name in arrays and not arrays[name].shape else arrays


def _laid_out(
    settings: _core.Operation, inputs: dict[str, Array], wrt: Sequence[str]
) -> tuple[dict[str, Array], dict[str, tuple[Sequence[int], str]]]:
    """The inputs as the engine takes them, and each result's shape and type."""
    given, inputs = inputs, _with_an_axis(inputs, "process_noise")
    layouts = settings.results(
        {name: (array.shape, type_name(array)) for name, array in inputs.items()}, list(wrt)
    )
    if inputs is not given and "grad_process_noise" in layouts:
        layouts["grad_process_noise"] = (), layouts["grad_process_noise"][1]
    return inputs, layouts


class Caller:
    """Where and how operations run: on the device of `cov`, and by default in its precision.

    Its calls do not warn; `warn_of` does.
    """

    def __init__(
        self,
        cov: Array,
        axes: Axes | None = None,
        angles: Axes | None = None,
        gate: float | None = None,
        min_variance: float = 0,
        precision: str | None = None,
        backend: str | None = None,
        threads: int | None = None,
        context: Context | None = None,
        within: str | None = None,
        *,
        names: Sequence[str] | None = None,
        poses: Poses | None = None,
        motion: str | None = None,
        max_age: float | None = None,
        initial_variance: float | None = None,
        restart_after: int | None = None,
        smooth: bool | None = None,
        state: Sequence[str] | None = None,
        measure: str | None = None,
        initial: Mapping[str, float] | None = None,
        correct: str | Sequence[str | None] | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        self.place = place = _arrays.device_of(cov)
        if place.on_gpu and backend not in (None, "auto", "cuda", "gpu"):
            raise ValueError(f"the arrays are on a GPU, so the back end cannot be {backend!r}")
        self.cov = place.view("cov", cov)
        self.real = _settings.real_type(precision or ("f32" if type_name(self.cov) == "float32" else "f64"))
        self.names = _settings.axis_names(names)
        self.axes = _settings.axis_numbers("axes", axes, self.names)
        self.sensors = _settings.sensors(self.axes, angles, gate, min_variance, self.names)
        self.motion = _settings.motion(
            motion,
            max_age=max_age,
            initial_variance=initial_variance,
            restart_after=restart_after,
            smooth=smooth,
            state=None if state is None else _settings.axis_names(state),
            measure=measure,
            initial=None if initial is None else dict(initial),
        )
        self.models = NO_MODELS if correct is None and not params else Models(correct, self.motion, params)
        if poses is not None and not isinstance(poses, Poses):
            raise TypeError("poses must be a fusegrad.Poses; an array with each message's own goes in pose")
        self.poses = poses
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
            if self.place.on_gpu:  # The engine cannot read it there.
                self._check_index(name, count, arrays, operation)
        return converted

    def settings(
        self, operation: str, cost: _core.Cost | None = None, fusion: _core.Fusion | None = None
    ) -> _core.Operation:
        settings = _core.Operation(operation, cost, fusion, self.sensors, self.groups, self.within)
        if self.names:
            settings.names = self.names
        if self.motion:
            settings.motion = self.motion
        if self.poses:
            settings.set_poses(self.poses._table)
        if self.models.corrections:
            settings.set_correction(self.models.corrections, self.models.names("correct_params"))
        return settings

    def cost_for(self, cost: str | _core.Cost | None, expr: str | None) -> _core.Cost:
        return _settings.cost(self.context._core, cost, expr, self.models.of_the_cost(expr))

    def on_host(self, function: Callable[..., _Result], inputs: dict[str, Array], *more: Any) -> _Result:
        """One of the core's functions that make many calls to the engine. They work in float64."""
        self.models.check_all_are_taken()
        arrays = {
            name: HOST.indices(name, array)[0] if name in _INDICES else HOST.reals(name, array, "float64")
            for name, array in (inputs | self.models.arrays).items()
            if array is not None
        }
        return function(
            self.context._runtime,
            self._routes,
            self.settings("to_common"),
            _with_an_axis(arrays, "process_noise"),
            *more,
        )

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
        settings = self.settings(operation, cost, fusion)
        if cost is None:
            self.models.check_all_are_taken()
        inputs, layouts = _laid_out(settings, inputs, self.models.with_their_ports(wrt, cost))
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
        arrays = self.place.export(inputs), self.place.export(_with_an_axis(results, "grad_process_noise"))
        self._may_have_faults = _core.apply(runtime, self._routes, settings, *arrays, self.place.on_gpu)
        return results

    def resample(self, inputs: dict[str, Array], every: float) -> dict[str, Array]:
        """A track's states at the multiples of `every`."""
        if self.place.on_gpu:
            raise ValueError("every needs arrays on the host")
        settings = self.settings("track")
        inputs, layouts = _laid_out(settings, inputs, ())
        results = _core.resample(self.context._runtime, self._routes, settings, inputs, every)
        self._may_have_faults = True
        return results | {
            name: results[name].reshape(-1, *layouts[name][0][1:]) for name in ("new_mean", "new_cov")
        }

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

    def _check_index(self, name: str, count: int, arrays: Mapping[str, Array | None], operation: str) -> None:
        for picked in _PICKED_BY.get(name, ()):
            table = arrays.get(picked)
            shape = () if table is None else self.place.view(name, table).shape
            has_rows = bool(shape) and len(shape) > ports(operation, self.real)[picked].rank
            if shape and (shape[0] if has_rows else 1) < count and (has_rows or name == "target_index"):
                rows = "targets" if name == "target_index" else f"rows of {picked}"
                raise ValueError(f"{name} needs at least {count} {rows}")

    def has_a_row_for_each(self, operation: str, name: str, inputs: Mapping[str, Array]) -> bool:
        """Whether each item has its own row of this input, or is the only item."""
        if name not in inputs or any(
            name in picked and index in inputs for index, picked in _PICKED_BY.items()
        ):
            return False
        declared = ports(operation, self.real)
        batched = {port for port, array in inputs.items() if len(array.shape) > declared[port].rank}
        return name in batched or not batched
