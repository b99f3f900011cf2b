"""The arguments of calibration, association and scores, which make many calls to the engine."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._arguments.forms import take_estimates
from .._arguments.normalise import Library, split
from .._base.arrays import HOST, host_estimates, one_index_each
from .._engine.context import core_routes, default_context
from .._engine.options import operation_from, real_type
from .._engine.parameters import parameter_arrays, tables_of
from .._engine.ports import ALL_INPUTS, Port

_Result = TypeVar("_Result")
_INDEX = Port("input", "int32")
_PORTS = {name: port for name, port in ALL_INPUTS.items() if name != "mask" and not name.startswith("grad_")}
_PORTS |= {"scene": _INDEX, "target_scene": _INDEX}


class HostJob:
    """Holds N estimates and the other inputs in float64 on the host, and the options as an `Operation`."""

    def __init__(self, keywords: dict[str, Any]) -> None:
        context = keywords.pop("context", None) or default_context()
        self._runtime = context._runtime
        self._routes = core_routes(keywords.pop("backend", None), keywords.pop("threads", None))
        real_type(keywords.pop("precision", None) or "f64")  # Any valid precision gives float64.
        given = take_estimates(keywords)
        arrays, options = split(_PORTS, keywords, Library(given[2]), given)
        if options.get("params"):
            arrays |= parameter_arrays(
                options, lambda own: tables_of(operation_from("", **own), own["params"])
            )
        self.operation = operation_from("to_common", context=context, **options)
        if self.operation.cost or self.operation.fusion:
            raise TypeError("there is no keyword for a cost or a rule here")

        mean, cov = host_estimates(arrays.pop("mean"), arrays.pop("cov"))
        self.inputs = {"mean": mean, "cov": cov}
        for name, array in arrays.items():
            if name == "target_scene":
                self.inputs[name] = HOST.indices(name, array)[0]
            elif _PORTS[name].dtype == "int32":
                self.inputs[name] = one_index_each(name, array, mean)[0]
            else:
                array = HOST.reals(name, array, "float64")
                self.inputs[name] = array.reshape(1) if name == "process_noise" and not array.ndim else array

    def count(self, index: str) -> int:
        """Returns the largest number in an index input, plus 1."""
        if index not in self.inputs:
            raise ValueError(f"give {index}, with a number or a name for each estimate")
        return int(self.inputs[index].max(initial=-1)) + 1

    def run(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        return function(self._runtime, self._routes, self.operation, self.inputs, *arguments)
