"""Shares a call's `params` among its models and its cost."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._base.arrays import HOST, Array, is_tensor

#: Each port that holds parameters, with their names and values in order. The cost's port is "params".
#: `torch.compile` takes only tuples as constants.
Tables: TypeAlias = tuple[tuple[str, tuple[tuple[str, float], ...]], ...]


def scalars(params: Mapping[str, float] | None) -> dict[str, float]:
    for name, value in (params or {}).items():
        if not isinstance(value, (int, float)) and np.ndim(value) != 0:
            raise ValueError(f"the parameter {name} must be one number, not {value!r}")
    return dict(params or {})


def corrections(correct: str | Sequence[str | None] | None) -> list[str]:
    """Returns one model for all senders, or one for each, or none."""
    texts = [text or "" for text in ([correct] if correct is None or isinstance(correct, str) else correct)]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("correct is a model, such as 'range = range / s', or a list with each sender's")
    return texts if any(texts) else []


def model_parameters(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """Returns the names in `params` that a model uses, by the port that takes their values."""
    correct, motion = options.get("correct"), options.get("motion")
    if not options.get("params") or (correct is None and motion is None and options.get("measure") is None):
        return {}
    models: dict[str, list[Any]] = {
        "correct_params": corrections(correct),
        "motion_params": [motion, options.get("measure")],
    }
    by_port = {}
    for port, texts in models.items():
        used = set().union(*(_core.names_in(text) for text in set(texts) if isinstance(text, str)))
        if names := [name for name in options["params"] if name in used]:
            by_port[port] = names
    return by_port


def tables_of(operation: _core.Operation, params: Mapping[str, float] | None) -> Tables:
    tables = {"params": cost.params if (cost := operation.cost) else {}}
    if params:
        tables["correct_params"] = {name: params[name] for name in operation.correct.parameters}
        tables["motion_params"] = {name: params[name] for name in operation.motion.parameters}
    return tuple((port, tuple(table.items())) for port, table in tables.items() if table)


def parameter_arrays(
    options: dict[str, Any], tables_for: Callable[[dict[str, Any]], Tables], torch: Any = None
) -> dict[str, Array]:
    """Returns the parameters as inputs. A cost's become an input only if one of them is an array.

    A 1 replaces each array in the options, so that one plan serves all its values.
    """
    params = options["params"]
    arrays = {name: value for name, value in params.items() if not isinstance(value, (int, float))}
    if not arrays and not any(name in options for name in ("correct", "motion", "measure")):
        return {}
    options["params"] = {name: 1.0 if name in arrays else value for name, value in params.items()}
    inputs = {}
    for port, table in tables_for(options):
        if port != "params" or any(name in arrays for name, _ in table):
            inputs[port] = _stacked({name: arrays.get(name, value) for name, value in table}, torch)
    if "params" in inputs and inputs["params"].ndim != 1:
        raise ValueError("each parameter of a cost must be one number")
    return inputs


def _stacked(values: dict[str, Any], torch: Any) -> Array:
    """Stacks along a new last axis. The result is a tensor if a value is one, or if `torch` is given."""
    tensors = [value for value in values.values() if is_tensor(value)]
    shapes = {
        name: tuple(value.shape) if hasattr(value, "shape") else np.shape(value)
        for name, value in values.items()
        if not isinstance(value, (int, float))  # `torch.compile` cannot call `hasattr` on a plan's numbers.
    }
    if len(set(shapes.values()) - {()}) > 1 or any(len(shape) > 1 for shape in shapes.values()):
        raise ValueError(
            f"each parameter of a model is one number, or one for each sender, not of shapes {shapes}"
        )
    if not tensors and torch is None:
        return np.stack(np.broadcast_arrays(*(HOST.reals(*item, "float64") for item in values.items())), -1)
    torch, device = torch or sys.modules["torch"], tensors[0].device if tensors else None
    tensors = [torch.as_tensor(value, dtype=torch.float64, device=device) for value in values.values()]
    return torch.stack(torch.broadcast_tensors(*tensors), -1)


def gradients_by_name(
    results: Mapping[str, Array], tables: Tables, params: Mapping[str, Any]
) -> dict[str, Array]:
    """Returns each parameter's gradient, in its shape, summed over the cost and the models that use it."""
    by_name: dict[str, Array] = {}
    for port, table in tables:
        for k, (name, _) in enumerate(table if f"grad_{port}" in results else ()):
            if port == "params":
                by_name[name] = results["grad_params"][k]
            else:
                column = results[f"grad_{port}"][..., k]
                by_name[name] = by_name.get(name, 0) + (column if np.ndim(params[name]) else column.sum())
    return by_name
