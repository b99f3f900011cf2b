"""Hands a call's `params` to its models and its cost."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import HOST, Array, is_tensor


def stacked(values: dict[str, Any], torch: Any = None) -> Array:
    """Along a new last axis. Tensors stay in their graph. With the module `torch`, it is a tensor anyway."""
    tensors = [value for value in values.values() if is_tensor(value)]
    shapes = {
        name: tuple(value.shape)
        if hasattr(value, "shape")
        else ()
        if isinstance(value, (int, float))
        else np.shape(value)
        for name, value in values.items()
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


class Models:
    """A parameter belongs to each model that has its name, and else to the cost."""

    def __init__(
        self,
        correct: str | Sequence[str | None] | None = None,
        motion: _core.Motion | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        texts = [correct] if correct is None or isinstance(correct, str) else correct
        self.corrections = [text or "" for text in texts]
        if not all(isinstance(text, str) for text in self.corrections):
            raise TypeError("correct is a model, such as 'range = range / s', or a list with each sender's")
        if not any(self.corrections):
            self.corrections = []
        self.params = dict(params or {})
        self.values: dict[str, dict[str, Any]] = {}  #: By port
        by_port = {
            "correct_params": set(self.corrections),
            "motion_params": {motion.model, motion.measure} if motion else (),
        }
        for port, models in by_port.items():
            names = set().union(*map(_core.names_in, models))
            if own := {name: value for name, value in self.params.items() if name in names}:
                self.values[port] = own
        self.arrays = {port: stacked(own) for port, own in self.values.items()}
        if motion:
            motion.parameters = self.names("motion_params")

    def names(self, port: str) -> list[str]:
        return list(self.values.get(port, ()))

    def of_the_cost(self, expr: str | None = None) -> dict[str, Any]:
        """An expression may share one with a model."""
        taken = {name for own in self.values.values() for name in own}
        taken -= _core.words_in(expr) if taken and isinstance(expr, str) else set()
        return {name: value for name, value in self.params.items() if name not in taken}

    def check_all_are_taken(self) -> None:
        if self.params and (others := self.of_the_cost()):
            raise ValueError(f"params has {min(others)}, but no model or cost has that parameter")

    def with_their_ports(self, wrt: Sequence[str], cost: _core.Cost | None) -> Sequence[str]:
        if not self.arrays or "params" not in wrt:
            return wrt
        wanted = [name for name in wrt if name != "params" or (cost is not None and cost.params)]
        return list(dict.fromkeys([*wanted, *self.arrays]))

    def name_gradients(self, results: dict[str, Array], cost: _core.Cost | None) -> dict[str, Array]:
        """Makes `grad_params` a dict, as `params` is."""
        by_name = {}
        if cost is not None and "grad_params" in results:
            by_name = results["grad_params"] = {
                name: results["grad_params"][k] for k, name in enumerate(cost.params)
            }
        for port, own in self.values.items():
            for k, (name, value) in enumerate(own.items() if f"grad_{port}" in results else ()):
                slopes = results[f"grad_{port}"][..., k]
                by_name[name] = by_name.get(name, 0) + (slopes if np.ndim(value) else slopes.sum())
                results["grad_params"] = by_name
        return results


NO_MODELS = Models()
