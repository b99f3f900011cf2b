"""Converts the keywords that are settings into the engine's `Operation`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from .. import _core
from .context import Context, default_context
from .parameters import corrections, model_parameters, scalars
from .ports import SENDER_TABLES
from .poses import Poses

#: By number or, if the axes have names, by name
Axes: TypeAlias = Sequence[int | str]


def operation_from(name: str, /, *, context: Context | None = None, **options: Any) -> _core.Operation:
    """Converts a call's options, by the table that gives the flags too. An unknown one raises TypeError.

    The table lacks `cost`, `expr`, `params`, `correct` and `poses`, since they hold objects.
    """
    operation = _core.Operation(name)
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
    if options:
        _core.set_options(operation, options)
    return operation


def needs_senders(keywords: Mapping[str, Any]) -> bool:
    """Whether an option or a table among the keywords needs to know who sent each message."""
    has_input = any(keywords.get(name) is not None for name in (*SENDER_TABLES, "within", "poses"))
    return has_input or bool(corrections(keywords.get("correct")))


def real_type(precision: str) -> str:
    if precision not in ("f64", "f32"):
        raise ValueError(f"there is no precision named {precision!r}; choose f64 or f32")
    return "float64" if precision == "f64" else "float32"
