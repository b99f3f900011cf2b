"""Turns keywords into the engine's settings."""

from collections.abc import Mapping, Sequence

from . import _core


def real_type(precision: str) -> str:
    if precision not in ("f64", "f32"):
        raise ValueError(f"there is no precision named {precision!r}; choose f64 or f32")
    return "float64" if precision == "f64" else "float32"


def sensors(
    axes: Sequence[int] | None, angles: Sequence[int] | None, gate: float | None, min_variance: float
) -> _core.Sensors:
    listed = [[] if given is None else list(given) for given in (axes, angles)]
    return _core.Sensors(listed[0], listed[1], gate or 0.0, min_variance)


def cost(
    context: _core.Context,
    given: str | _core.Cost | None,
    expr: str | None,
    params: Mapping[str, float] | None,
) -> _core.Cost:
    if expr is not None and given is None:
        return context.compile(expr, dict(params or {}))
    if given is None or expr is not None:
        raise ValueError("give one of cost and expr")
    if isinstance(given, _core.Cost):
        return given.with_params(dict(params)) if params else given
    if not isinstance(given, str):
        raise TypeError(f"cost must be a name or a Cost, not {type(given).__name__}")
    return _core.Cost(given, dict(params or {}))


def fusion(through: str | None, weights: str, smoothing: float) -> _core.Fusion | None:
    if through is None and (weights != "det" or smoothing):
        raise ValueError("weights and smoothing are settings of a rule, and no rule was given")
    return None if through is None else _core.Fusion(through, weights, smoothing)
