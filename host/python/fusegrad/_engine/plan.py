"""A checked operation. Every call from Python reaches the engine's operations through `Plan.run`."""

import weakref
from collections.abc import Container, Mapping
from typing import Any, NamedTuple, TypeAlias

from .. import _core
from .._base.arrays import Array, Device, Shape, device_of, type_name
from .._base.status import Status
from .context import Context, core_routes, default_context
from .options import operation_from, real_type
from .parameters import tables_of
from .ports import signature_of
from .poses import Poses

#: Each array's shape and dtype
Layouts: TypeAlias = dict[str, tuple[Shape, str]]

_MOST_CACHED = 256
_ITEMS = {"item": "estimates", "group": "groups", "pair": "pairs"}


class Run(NamedTuple):
    results: dict[str, Array]
    may_have_faults: bool
    groups: int


class Plan:
    """An operation with its options, checked once. It runs on the device of `cov`, and never warns."""

    def __init__(
        self,
        name: str,
        /,
        *,
        precision: str | None = None,
        backend: str | None = None,
        threads: int | None = None,
        context: Context | None = None,
        **options: Any,
    ) -> None:
        self.signature = signature_of(name)
        operation = operation_from(name, context=context, **options)
        self.cost, self.fusion, self.axes = operation.cost, operation.fusion, operation.sensors.axes
        if "params" in self.signature.ports:
            self._check_cost()
        self._core = _core.Plan(operation)
        self.result_names = self._core.result_names
        self.tables = tables_of(operation, options.get("params"))
        self._real = precision and real_type(precision)
        self._backend, self._routes = backend, core_routes(backend, threads)
        self._runtime = context and context._runtime
        self._layouts: dict[Any, Layouts] = {}
        self._latest: tuple[list[float] | None, _core.Plan] = None, self._core

    def _check_cost(self) -> None:
        """Names these mistakes by Python's keywords, where the engine would name its operations."""
        if self.cost is None:
            raise ValueError("give one of cost and expr")
        if self.signature.on_groups and self.fusion is None:
            raise ValueError("group was given, but no rule to go through, such as through='information'")
        if not self.signature.on_groups and self.fusion is not None:
            raise ValueError(
                "a rule or a group's cost needs group, the number of each estimate's group, or dim"
            )

    def real_type(self, cov: Array) -> str:
        return self._real or ("float32" if type_name(cov) == "float32" else "float64")

    def rule_outputs(self) -> tuple[str, ...]:
        """Returns the optional outputs that the rule has, if there is a rule."""
        if self.fusion is None:
            return ()
        return ("agreement",) * self.fusion.inverts_members + ("weight",) * self.fusion.weighs_members

    def shapes(self, real: str, inputs: Mapping[str, Shape], wrt: tuple[str, ...], groups: int) -> Layouts:
        """Returns the layout of each output, and of the optional outputs and gradients that `wrt` names."""
        key = real, wrt, groups, *inputs.items()
        if (layouts := self._layouts.get(key)) is None:
            ports = self.signature.ports
            given = {name: (shape, ports[name].dtype.replace("real", real)) for name, shape in inputs.items()}
            found = self._core.shapes(given, wrt, groups)
            layouts = {name: (tuple(shape), dtype) for name, (shape, dtype) in found.items()}
            _remember(self._layouts, key, layouts)
        return layouts

    def run(
        self,
        arrays: Mapping[str, Array],
        wrt: tuple[str, ...] = (),
        *,
        outputs: Container[str] | None = None,
        out: Mapping[str, Array] | None = None,
        groups: int = 0,
        is_regular: bool = False,
    ) -> Run:
        """Computes the `outputs`, by default all, and what `wrt` names. Results reuse the arrays in `out`.

        A loss's gradients are among the arrays, so this goes forward, or forward and back. `groups` and
        `is_regular` are what the caller already knows about the array `group`: regular groups are sorted, and
        of one size.
        """
        place, real = device_of(arrays["cov"]), self.real_type(arrays["cov"])
        if place.on_gpu and self._backend not in (None, "auto", "cuda", "gpu"):
            raise ValueError(f"the arrays are on a GPU, so the back end cannot be {self._backend!r}")
        inputs, groups, found_sorted = self._converted(place, real, arrays, groups)
        layouts = self.shapes(real, {name: array.shape for name, array in inputs.items()}, wrt, groups)
        results = {
            name: _reused(place, name, out[name], layout) if out and name in out else place.empty(*layout)
            for name, layout in layouts.items()
            if outputs is None or name in outputs or name not in self.signature.outputs
        }

        plan = self._with_parameters(arrays["params"].tolist()) if "params" in arrays else self._core
        mask = place.view("mask", arrays["mask"]) if "mask" in arrays else None
        if mask is not None:  # As NaN, an item is set aside and leaves every sum.
            inputs["mean"] = place.library.where(mask[..., None], inputs["mean"], float("nan"))
        runtime = place.runtime(self._runtime or default_context()._runtime)
        given, wanted = place.export(inputs), place.export(results)
        largest = len(inputs["group"]) // max(groups, 1) if is_regular else 0
        may_have_faults = plan.run_into(
            runtime, self._routes, given, wanted, groups, is_regular or found_sorted, largest, place.on_gpu
        )
        if mask is not None:
            self._mark_masked(place, mask, inputs.get("group"), results)
        return Run(results, may_have_faults, groups)

    def resample(self, arrays: Mapping[str, Array], every: float) -> Run:
        """Computes a track's states at the multiples of `every`."""
        place, real = device_of(arrays["cov"]), self.real_type(arrays["cov"])
        if place.on_gpu or "mask" in arrays:
            raise ValueError("every needs arrays on the host, and takes no mask")
        inputs, groups, _ = self._converted(place, real, arrays, 0)
        layouts = self.shapes(real, {name: array.shape for name, array in inputs.items()}, (), groups)
        runtime = self._runtime or default_context()._runtime
        results = self._core.resample(runtime, self._routes, inputs, every)
        for name in "new_mean", "new_cov":
            results[name] = results[name].reshape(-1, *layouts[name][0][1:])
        return Run(results, True, groups)

    def offers_all(self, wrt: tuple[str, ...]) -> bool:
        """Whether `wrt` names only optional outputs, and so no gradient."""
        ports = self.signature.ports
        return all(name in ports and ports[name].role == "optional_output" for name in wrt)

    def learn_process_noise(self, arrays: Mapping[str, Array]) -> Array:
        """Returns the likeliest process noise of a track."""
        place = device_of(arrays["cov"])
        if place.on_gpu:
            raise ValueError("with arrays on a GPU, give process_noise")
        inputs, _, _ = self._converted(place, "float64", arrays, 0)
        if "mask" in arrays:
            inputs["mean"] = place.library.where(arrays["mask"][..., None], inputs["mean"], float("nan"))
        runtime = self._runtime or default_context()._runtime
        return _core.learn_process_noise(runtime, self._routes, self._core.operation, inputs)

    def statuses(self, results: Mapping[str, Array]) -> dict[str, Array]:
        """Returns the statuses among the results, by what a warning calls their items."""
        ports = self.signature.ports
        return {
            _ITEMS[ports[name].rows]: results[name] for name in self.signature.statuses if name in results
        }

    def _converted(
        self, place: Device, real: str, arrays: Mapping[str, Array], groups: int
    ) -> tuple[dict[str, Array], int, bool]:
        """Returns the arrays in their ports' types, the number of groups, and whether those are sorted."""
        inputs, is_sorted, ports = {}, False, self.signature.ports
        for name, array in arrays.items():
            if (dtype := ports[name].dtype) != "int32":
                if name not in ("mask", "params"):
                    inputs[name] = place.reals(name, array, real if dtype == "real" else dtype)
                continue
            if name != "group":
                inputs[name], count = place.indices(name, array)
            elif groups:
                (inputs[name], is_sorted), count = place.counted_groups(array, groups), groups
            else:
                inputs[name], groups, is_sorted = place.groups(name, array)
                count = groups
            if place.on_gpu:
                self._check_tables(name, count, arrays)
        return inputs, groups, is_sorted

    def _check_tables(self, index: str, count: int, arrays: Mapping[str, Array]) -> None:
        """Checks that the tables which an index picks from have `count` rows. On a GPU, the engine cannot."""
        for name, table in arrays.items():
            port = self.signature.ports[name]
            has_rows, of_targets = table.ndim > port.rank, port.picked_rows == "target"
            if port.picked_by == index and (len(table) < count if has_rows else of_targets and count > 1):
                raise ValueError(
                    f"{index} needs at least {count} {'targets' if of_targets else f'rows of {name}'}"
                )

    def _with_parameters(self, values: list[float]) -> _core.Plan:
        """Returns the plan for other values of the cost's parameters. A backward pass reuses the latest."""
        assert self.cost is not None
        latest, plan = self._latest
        if values != latest:
            operation = self._core.operation
            operation.cost = self.cost.with_params(dict(zip(self.cost.params, values, strict=True)))
            self._latest = _, plan = values, _core.Plan(operation)
        return plan

    def _mark_masked(self, place: Device, mask: Array, group: Array, results: dict[str, Array]) -> None:
        """Sets the status `MASKED` on each masked item, and on each group that has only such members."""
        xp = place.library
        for items, status in self.statuses(results).items():
            present = mask
            if items == "groups":
                present = place.empty((len(status) + 1,), "uint8")
                present[:] = 0
                present[place.convert(xp.where(mask, group, len(status)), "int64")] = 1
                present = present[:-1] == 1
            status[:] = xp.where(
                present[:, None] if items == "pairs" else present, status, int(Status.MASKED)
            )


def _reused(place: Device, name: str, array: Array, layout: tuple[Shape, str]) -> Array:
    if (found := (tuple(array.shape), type_name(array))) != layout:
        raise ValueError(f"out.{name} is {found}, but this call gives {layout}")
    if not place.holds(array):
        raise ValueError(f"out.{name} is not on the device of cov")
    return array


def _remember(cache: dict[Any, Any], key: Any, value: Any) -> None:
    if len(cache) >= _MOST_CACHED:
        cache.clear()
    cache[key] = value


_plans: dict[Any, Plan] = {}


def _key_of(value: Any) -> Any:
    """Returns a key that tells 1 from 1.0 and True. Raises TypeError for a value that has none."""
    kind = type(value)
    if kind is str or value is None:
        return value
    if kind is dict:
        return kind, *[(name, own if type(own) is str else _key_of(own)) for name, own in value.items()]
    if kind is list or kind is tuple:
        return tuple(map(_key_of, value))
    if kind is Context or kind is Poses:  # A cached plan must not keep their memory after they are gone.
        return weakref.ref(value, lambda _, forget=_plans.clear: forget())  # type: ignore[misc]
    if isinstance(value, (int, float, range, _core.Cost)):
        return kind, value
    raise TypeError


def plan_for(operation: str, options: dict[str, Any]) -> Plan:
    """Returns the plan that an earlier call made for these options, or else a new one."""
    try:
        key = operation, _key_of(options)
    except TypeError:
        key = None
    if (plan := _plans.get(key)) is None:
        plan = Plan(operation, **options)
        if key is not None:
            _remember(_plans, key, plan)
    return plan
