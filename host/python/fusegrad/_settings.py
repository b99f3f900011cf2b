"""Turns keywords into the engine's settings."""

import copyreg
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _core

#: By number or, if the axes have names, by name
Axes: TypeAlias = Sequence[int | str]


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


def motion(model: str | None, **settings: Any) -> _core.Motion | None:
    given = {name: value for name, value in {"model": model, **settings}.items() if value is not None}
    if not given:
        return None
    chosen = _core.Motion()
    for name, value in given.items():
        try:
            setattr(chosen, name, bool(value) if name == "smooth" else value)
        except TypeError:
            raise TypeError(f"{'motion' if name == 'model' else name} cannot be {value!r}") from None
    return chosen


def parameters(params: Mapping[str, float] | None) -> dict[str, float]:
    for name, value in (params or {}).items():
        if np.ndim(value) != 0:
            raise ValueError(f"the parameter {name} must be one number, not {value!r}")
    return dict(params or {})


def rule(name: str, weights: str, smoothing: float) -> _core.Fusion:
    if not isinstance(weights, str):
        raise ValueError(f"weights is 'det', 'trace' or 'equal', not {weights!r}")
    return _core.Fusion(name, weights, smoothing)


def sensors(
    axes: Axes | None,
    angles: Axes | None,
    gate: float | None,
    min_variance: float,
    names: list[str] | None = None,
) -> _core.Sensors:
    kept = axis_numbers("axes", axes, names or ())
    wrapped = axis_numbers("angles", angles, kept_names(names or [], kept))
    return _core.Sensors(kept, wrapped, gate or 0.0, min_variance)


def cost(
    context: _core.Context,
    given: str | _core.Cost | None,
    expr: str | None,
    params: Mapping[str, float] | None,
) -> _core.Cost:
    if expr is not None and given is None:
        return context.compile(expr, parameters(params))
    if given is None or expr is not None:
        raise ValueError("give one of cost and expr")
    if isinstance(given, _core.Cost):
        return given.with_params(parameters(params)) if params else given
    if not isinstance(given, str):
        raise TypeError(f"cost must be a name or a Cost, not {type(given).__name__}")
    return _core.Cost(given, parameters(params))


def state_of(given: _core.Cost) -> list[Any]:
    """Plain values from which `restored_cost` makes it again. A timer is left out."""
    wrappers: list[Any] = []
    while given.is_wrapped():
        wrappers.insert(0, given._outermost_wrapper())
        given = given.unwrap()
    return [given.name, given.source, given.params, wrappers]


def restored_cost(name: str, source: str, params: dict[str, float], wrappers: Any) -> _core.Cost:
    """Pickles name this function, so it must stay where it is."""
    from ._context import compile

    restored = compile(source, params) if source else _core.Cost(name, params)
    for factor, limit in wrappers:
        restored = restored.clipped(limit) if limit < np.inf else restored.scaled(factor)
    return restored


copyreg.pickle(_core.Cost, lambda given: (restored_cost, tuple(state_of(given))))


def fusion(through: str | None, weights: str, smoothing: float) -> _core.Fusion | None:
    if through is None and (weights != "det" or smoothing):
        raise ValueError("weights and smoothing are settings of a rule, and no rule was given")
    return None if through is None else rule(through, weights, smoothing)


def names(wrt: str | Iterable[str]) -> list[str]:
    return [wrt] if isinstance(wrt, str) else list(wrt)
