"""Turns keywords into the engine's settings."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from . import _core


def real_type(precision: str) -> str:
    if precision not in ("f64", "f32"):
        raise ValueError(f"there is no precision named {precision!r}; choose f64 or f32")
    return "float64" if precision == "f64" else "float32"


def _axis_numbers(name: str, given: Sequence[int] | None) -> list[int]:
    numbers = np.asarray([] if given is None else list(given) if isinstance(given, Iterable) else given)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise ValueError(f"{name} is a list of axis numbers, such as [0, 2], not {given!r}")
    return [int(number) for number in numbers]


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
    axes: Sequence[int] | None, angles: Sequence[int] | None, gate: float | None, min_variance: float
) -> _core.Sensors:
    return _core.Sensors(
        _axis_numbers("axes", axes), _axis_numbers("angles", angles), gate or 0.0, min_variance
    )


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


def fusion(through: str | None, weights: str, smoothing: float) -> _core.Fusion | None:
    if through is None and (weights != "det" or smoothing):
        raise ValueError("weights and smoothing are settings of a rule, and no rule was given")
    return None if through is None else rule(through, weights, smoothing)


def names(wrt: str | Iterable[str]) -> list[str]:
    return [wrt] if isinstance(wrt, str) else list(wrt)
