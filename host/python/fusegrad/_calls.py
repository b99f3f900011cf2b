"""The one way from Python to any of the engine's operations, which follows the ports that it declares."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from . import _arrays, _core, _settings
from ._arrays import HOST, Array, type_name
from ._context import Context, core_routes, default_context
from ._models import NO_MODELS, Models
from ._ports import OF_SENDERS, ports, rank_of, rows_of
from ._settings import Axes
from ._status import Status, warn_of
from ._steps import Poses

#: The inputs whose rows an index picks
_PICKED_BY = {
    "target_index": ("target_mean", "target_cov"),
    "sender": OF_SENDERS,
    "group": ("at", "process_noise", "motion_params", "prior_mean", "prior_cov"),
}
_INDICES = "sender", "group", "scene", "target_scene"
_Result = TypeVar("_Result")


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


def execute(
    place: _arrays.Device,
    context: Context,
    routes: _core.Routes,
    settings: _core.Operation,
    inputs: dict[str, Array],
    results: dict[str, Array],
    mask: Array | None,
) -> bool:
    """Fills the results. Returns whether some item may have been set aside."""
    xp = place.library
    if mask is not None:  # As NaN, an item is set aside and leaves every sum.
        inputs = inputs | {"mean": xp.where(mask[..., None], inputs["mean"], float("nan"))}
    arrays = place.export(inputs), place.export(results)
    may_have_faults = _core.apply(place.runtime(context._runtime), routes, settings, *arrays, place.on_gpu)
    for name, result in results.items() if mask is not None else ():
        if name == "fused_status":
            present = place.empty((len(result) + 1,), "uint8")
            present[:] = 0
            present[place.convert(xp.where(mask, inputs["group"], len(result)), "int64")] = 1
            result[:] = xp.where(present[:-1] == 1, result, int(Status.MASKED))
        elif name.endswith("status"):
            result[:] = xp.where(mask, result, int(Status.MASKED))
    return may_have_faults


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
        mask: Array | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise TypeError(f"there is no keyword {min(unknown)!r} here")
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
        self.mask = None if mask is None else place.view("mask", mask) != 0
        self.groups = 0
        self.sorted = False
        self.within = within
        self.routes = core_routes(backend, threads)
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
            converted[name], count, is_sorted = self.place.groups(name, array)
            if name == "group":
                self.groups, self.sorted = count, is_sorted
            if self.place.on_gpu:  # The engine cannot read it there.
                self.check_index(name, count, arrays, operation)
        return converted

    def settings(
        self, operation: str, cost: _core.Cost | None = None, fusion: _core.Fusion | None = None
    ) -> _core.Operation:
        settings = _core.Operation(operation, cost, fusion, self.sensors, self.groups, self.within)
        settings.sorted = self.sorted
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
        if self.mask is not None:
            raise TypeError("there is no keyword 'mask' here")
        arrays = {
            name: HOST.indices(name, array)[0] if name in _INDICES else HOST.reals(name, array, "float64")
            for name, array in (inputs | self.models.arrays).items()
            if array is not None
        }
        return function(
            self.context._runtime,
            self.routes,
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
        filled = _with_an_axis(results, "grad_process_noise")
        self._may_have_faults = execute(
            self.place, self.context, self.routes, settings, inputs, filled, self.mask
        )
        if self.mask is None:
            return results
        for name, result in results.items():
            of_items = rows_of(operation, name, inputs) == "item" and len(result.shape) > rank_of(name)
            if name == "cost" or (name.startswith("grad_") and of_items):
                result[~self.mask] = 0
        return results

    def resample(self, inputs: dict[str, Array], every: float) -> dict[str, Array]:
        """A track's states at the multiples of `every`."""
        if self.place.on_gpu or self.mask is not None:
            raise ValueError("every needs arrays on the host, and takes no mask")
        settings = self.settings("track")
        inputs, layouts = _laid_out(settings, inputs, ())
        results = _core.resample(self.context._runtime, self.routes, settings, inputs, every)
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

    def check_index(self, name: str, count: int, arrays: Mapping[str, Array | None], operation: str) -> None:
        for picked in _PICKED_BY.get(name, ()):
            table = arrays.get(picked)
            shape = () if table is None else np.shape(table)
            has_rows = bool(shape) and len(shape) > ports(operation, self.real)[picked].rank
            if shape and (shape[0] if has_rows else 1) < count and (has_rows or name == "target_index"):
                rows = "targets" if name == "target_index" else f"rows of {picked}"
                raise ValueError(f"{name} needs at least {count} {rows}")
