"""Converts the keywords that are settings into the engine's `Operation`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .context import Context, default_context
from .parameters import corrections, model_parameters, scalars
from .ports import SENDER_TABLES
from .poses import Poses

#: By number or, if the axes have names, by name
Axes: TypeAlias = Sequence[int | str]

_MOTION_FIELDS = "max_age", "initial_variance", "restart_after", "smooth", "state", "measure", "initial"


def operation_from(name: str, /, *, context: Context | None = None, **keywords: Any) -> _core.Operation:
    """Converts a call's options. An unknown one raises TypeError."""
    operation = _core.Operation(name)
    _set_models_and_cost(operation, keywords, context)
    if keywords:
        _set_options(operation, keywords)
    return operation


def _set_models_and_cost(
    operation: _core.Operation, options: dict[str, Any], context: Context | None
) -> None:
    """Takes `cost`, `expr`, `params`, `correct` and `poses` out of the options, since they hold objects."""
    by_port = model_parameters(options) if "params" in options else {}
    if by_port:
        operation.motion.parameters = by_port.get("motion_params", [])
        operation.correct.parameters = by_port.get("correct_params", [])
    if "correct" in options:
        operation.correct.models = corrections(options.pop("correct"))

    cost, expr = options.pop("cost", None), options.pop("expr", None)
    if params := options.pop("params", None) or {}:
        taken = {name for names in by_port.values() for name in names}
        if taken and isinstance(expr, str):  # An expression may share a parameter with a model.
            taken -= _core.words_in(expr)
        params = scalars({name: value for name, value in params.items() if name not in taken})
    if cost is not None and expr is not None:
        raise ValueError("give one of cost and expr")
    if expr is not None:
        cost = (context or default_context()).compile(expr, params)
    elif isinstance(cost, str):
        cost = _core.Cost(cost, params)
    elif isinstance(cost, _core.Cost):
        cost = cost.with_params(params) if params else cost
    elif cost is not None:
        raise TypeError(f"cost must be a name or a Cost, not {type(cost).__name__}")
    elif params:
        raise ValueError(f"params has {min(params)}, but no model or cost has that parameter")
    if cost is not None:
        operation.cost = cost
        if cost.of_group and options.get("rule") is None:
            options["rule"] = "information"

    if isinstance(poses := options.pop("poses", None), Poses):
        operation.set_poses(poses._table)
    elif poses is not None:
        raise TypeError("poses must be a fusegrad.Poses; an array with each message's own goes in pose")


def _set_options(operation: _core.Operation, options: dict[str, Any]) -> None:
    """Sets the options whose values are numbers, text, or lists and dicts of those."""
    weights, smoothing = options.pop("weights", "det"), options.pop("smoothing", 0)
    if not isinstance(weights, str):
        raise ValueError(f"weights is 'det', 'trace' or 'equal', not {weights!r}")
    if (rule := options.pop("rule", None)) is not None:
        operation.fusion = _core.Fusion(rule, weights, smoothing)
    elif weights != "det" or smoothing:
        raise ValueError("weights and smoothing are settings of a rule, and no rule was given")
    if (within := options.pop("within", None)) is not None:
        operation.set_within(within)
    if not options:
        return

    operation.names = names = axis_names(options.pop("names", None))
    axes = axis_numbers("axes", options.pop("axes", None), names)
    angles = axis_numbers("angles", options.pop("angles", None), kept_names(names, axes))
    gate, min_variance = options.pop("gate", 0) or 0, options.pop("min_variance", 0)
    operation.sensors = _core.Sensors(axes, angles, gate, min_variance)

    converters: dict[str, Any] = {"smooth": bool, "state": axis_names, "initial": dict}
    for keyword, value in options.items():
        if keyword != "motion" and keyword not in _MOTION_FIELDS:
            raise TypeError(f"there is no keyword {keyword!r} here")
        try:
            if value is not None:
                converted = converters[keyword](value) if keyword in converters else value
                setattr(operation.motion, "model" if keyword == "motion" else keyword, converted)
        except TypeError:
            raise TypeError(f"{keyword} cannot be {value!r}") from None


def needs_senders(keywords: Mapping[str, Any]) -> bool:
    """Whether an option or a table among the keywords needs to know who sent each message."""
    has_input = any(keywords.get(name) is not None for name in (*SENDER_TABLES, "within", "poses"))
    return has_input or bool(corrections(keywords.get("correct")))


def real_type(precision: str) -> str:
    if precision not in ("f64", "f32"):
        raise ValueError(f"there is no precision named {precision!r}; choose f64 or f32")
    return "float64" if precision == "f64" else "float32"


def axis_numbers(keyword: str, given: Axes | None, names: Sequence[str] = ()) -> list[int]:
    if given is None:
        return []
    listed: Any = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else given
    if names and isinstance(listed, list):
        listed = [names.index(axis) if isinstance(axis, str) and axis in names else axis for axis in listed]
    numbers = np.asarray(listed)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        or_names = f" or of the names {', '.join(names)}," if names else ""
        raise ValueError(f"{keyword} is a list of axis numbers, such as [0, 2],{or_names} not {given!r}")
    return [int(number) for number in numbers]


def axis_names(given: Sequence[str] | None) -> list[str]:
    if given is None:
        return []
    listed = given.split(",") if isinstance(given, str) else list(given)
    if not all(isinstance(name, str) for name in listed):
        raise ValueError(f"names is a list of texts, such as ['x', 'y'], not {given!r}")
    return [name.strip().lower() for name in listed]


def kept_names(names: list[str], axes: list[int]) -> list[str]:
    return [names[axis] for axis in axes if 0 <= axis < len(names)] if axes else names
