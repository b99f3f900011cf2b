"""The one way from a call's keywords to the engine's arrays and options.

`torch.compile` traces this module, so it keeps to plain control flow.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arrays import HOST, Array, device_of, type_name
from .._engine.options import needs_senders
from .._engine.parameters import Tables, parameter_arrays
from .._engine.plan import plan_for
from .._engine.ports import ALL_INPUTS, Port, Signature
from . import forms
from .leading_axes import LeadingAxes, row_counts

#: The keywords that are each a mean and a covariance
PAIRS = "target", "measured", "prior"
_USUAL_MOTION = _core.USUAL_MOTION


class Library:
    """Makes a call's arrays, on the device of its covariances. `fusegrad.torch` has a subclass."""

    torch: Any = None  #: The module, if every array must be a tensor

    def __init__(self, spread: Any) -> None:
        self.place = device_of(spread)
        self.xp = self.place.library

    def array(self, name: str, given: Any, port: Port) -> Array:
        """Returns the input as an array. A covariance of a coarse type comes back symmetric."""
        if self.place is HOST and type(given) is np.ndarray and given.itemsize > 2:
            return given
        if port.dtype == "int32" and HOST.holds(given):  # Reading indices on the host spares a GPU a wait.
            return HOST.view(name, given)
        array = self.place.view(name, given)
        dtype = str(getattr(given, "dtype", "")).removeprefix("torch.") if port.is_covariance else ""
        if dtype not in forms.COARSE_TYPES:
            return array
        finer = self.place.convert(array, "float32" if dtype == "bfloat16" else "float64")
        with np.errstate(invalid="ignore"):
            return forms.symmetrised(self.xp, finer, forms.COARSE_TYPES[dtype])

    def on_device(self, name: str, array: Array) -> Array:
        return self.place.view(name, array)

    def spread(self, form: str, given: Any) -> Array:
        return self.array(form, given, Port("input", "real", is_covariance=form == "information"))

    def covariance(self, form: str, spread: Any) -> Array:
        """Returns the covariance that a spread in one of the `FORMS` stands for."""
        spread = self.spread(form, spread)
        spread = self.place.reals(form, spread, "float32" if type_name(spread) == "float32" else "float64")
        with np.errstate(invalid="ignore", over="ignore"):
            return forms.as_cov(self.xp, form, spread, self.inverse)

    def gaussian(self, name: str, given: Any) -> tuple[Any, Any]:
        """Returns (mean, cov) from such a tuple, a mean alone, or a distribution."""
        if isinstance(given, tuple) or not forms.is_distribution(given):
            return forms.pair(name, given)
        mean, form, spread = forms.moments_of(given)
        return mean, spread if form == "cov" else self.covariance(form, spread)

    def without_masked_axes(self, given: Any, mean: Array, cov: Array) -> tuple[Array, Array]:
        """Makes each masked axis unmeasured. A row that is masked whole stays NaN, and so is set aside."""
        masked = np.broadcast_to(given.mask, given.shape)
        if not masked.ndim or tuple(cov.shape[-2:]) != masked.shape[-1:] * 2:
            return mean, cov  # The call reports the shapes.
        masked = masked & ~masked.all(-1, keepdims=True)
        if not masked.any():
            return mean, cov
        masked = self.array("mask", masked, Port("input", "bool"))
        return self.xp.where(masked, 0, mean), forms.unmeasured_at(self.xp, masked, cov)

    def inverse(self, matrices: Array) -> Array:
        """Gives NaN for a matrix with no inverse, which the call itself then reports."""
        inputs = {"mean": np.zeros(matrices.shape[-1]), "cov": matrices.reshape(-1, *matrices.shape[-2:])}
        return plan_for("invert", {}).run(inputs).results["new_cov"].reshape(matrices.shape)

    def arange(self, size: int) -> Array:
        return np.arange(size)

    def must_broadcast(self, counts: list[int]) -> bool:
        """Whether some of these numbers of rows are 1, and others are not."""
        return 0 < counts.count(1) < len(counts)

    def tables(self, operation: str, options: dict[str, Any]) -> Tables:
        return plan_for(operation, options).tables


class Arguments(NamedTuple):
    given: dict[str, Array]  #: By port, with their leading axes
    rows: dict[str, Array]  #: By port, as the engine takes them
    options: dict[str, Any]
    leading: LeadingAxes | None  #: None if no array was reshaped or broadcast
    groups: int  #: The number of groups if `group` was made here, and is therefore sorted; otherwise 0


def take_prior_time(keywords: dict[str, Any]) -> None:
    """Turns a `prior` of (mean, cov, time) into the pair and `prior_time`."""
    prior = keywords.get("prior")
    if isinstance(prior, tuple) and len(prior) == 3:
        keywords["prior"], keywords["prior_time"] = prior[:2], prior[2]


def split(
    ports: Mapping[str, Port], keywords: dict[str, Any], library: Library, estimates: tuple[Any, str, Any]
) -> tuple[dict[str, Array], dict[str, Any]]:
    """Returns the arrays by port, with each Gaussian as a mean and a covariance, and the other keywords."""
    mean, form, spread = estimates
    if mean is None:
        raise ValueError("give the estimates' mean")
    inputs = {"mean": mean, "cov": spread if form == "cov" else library.covariance(form, spread)}
    options = {}
    take_prior_time(keywords)
    for name, value in keywords.items():
        if value is None and (name in ALL_INPUTS or name in PAIRS):
            continue
        if name in ports:
            inputs[name] = value
        elif name not in PAIRS or f"{name}_mean" not in ports:
            options[name] = value
        else:
            inputs[f"{name}_mean"], inputs[f"{name}_cov"] = library.gaussian(name, value)
    arrays = {name: library.array(name, own, ports[name]) for name, own in inputs.items() if own is not None}
    for mean_port, cov_port in ("mean", "cov"), ("measured_mean", "measured_cov"):
        if isinstance(masked := inputs.get(mean_port), np.ma.MaskedArray) and cov_port in arrays:
            arrays[mean_port], arrays[cov_port] = library.without_masked_axes(
                masked, arrays[mean_port], arrays[cov_port]
            )
    return arrays, options


def normalise(
    signature: Signature,
    keywords: dict[str, Any],
    library: Library,
    estimates: tuple[Any, str, Any],
    per_item: bool = False,
) -> Arguments:
    """Splits the keywords, stacks the parameters, and flattens the leading axes into rows.

    `estimates` is what `take_estimates` took. With `per_item`, an estimate that items share is repeated.
    """
    dim = keywords.pop("dim", None)
    given, options = split(signature.inputs, keywords, library, estimates)
    if signature.is_scan and "transition" not in given and not options.get("motion"):
        options["motion"] = _USUAL_MOTION
    if options.get("params"):
        given.update(
            parameter_arrays(options, lambda own: library.tables(signature.name, own), library.torch)
        )
    if "mask" in given:
        given["mask"] = given["mask"] != 0
    arrays = dict(given)
    if "process_noise" in arrays and arrays["process_noise"].ndim == 0:
        arrays["process_noise"] = arrays["process_noise"].reshape(1)

    lacks_groups = signature.on_groups and dim is None and "group" not in arrays
    if lacks_groups and not signature.is_scan:
        raise ValueError("a rule needs group, the number of each estimate's group, or dim")
    if lacks_groups and any(
        signature.rows_of(name, arrays) == "item" and array.ndim > signature.ports[name].rank + 1
        for name, array in arrays.items()
    ):
        dim = -1  # The last leading axis is time.
    if dim is not None and "group" not in signature.ports:
        raise ValueError(f"{signature.name} has no groups, so it takes no dim")

    per_item = per_item or signature.on_groups or dim is not None or "mask" in arrays
    leading, groups, members = None, 0, 0
    counts = row_counts(signature, arrays, per_item) if dim is None else None
    if not signature.on_pairs and (counts is None or library.must_broadcast(counts)):
        arrays = {name: library.on_device(name, array) for name, array in arrays.items()}
        leading = LeadingAxes(library.xp, signature, arrays, dim, per_item)
        arrays = dict(leading.rows)
    if leading is not None and leading.dim is not None:
        groups, members = math.prod(leading.group_shape or ()), leading.shape[leading.dim]
    elif lacks_groups:
        groups, members = 1, arrays["mean"].shape[0] if arrays["mean"].ndim else 0
    if dim is not None or lacks_groups:
        arrays["group"] = library.arange(groups * members) // max(members, 1)
    return Arguments(given, arrays, options, leading, groups)


def cost_operation(keywords: dict[str, Any]) -> str:
    """Returns the operation for a cost: of each estimate or, with `group` or `dim`, of each group."""
    if "rule" in keywords:
        raise TypeError("there is no keyword 'rule' here; give a cost's rule as through")
    keywords["rule"] = keywords.pop("through", None)
    if keywords.get("group") is not None or keywords.get("dim") is not None:
        return "through"
    idle_sender = keywords.get("sender") is not None and not needs_senders(keywords)
    if keywords.get("member_weight") is not None or keywords.get("within") or idle_sender:
        raise ValueError("within, sender and member_weight need group, and a rule to go through")
    return "cost"


def check_ports(signature: Signature, arrays: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        if array is not None and name not in signature.inputs:
            known = ", ".join(signature.inputs)
            raise ValueError(f"{signature.name} has no port named {name!r}; it has {known}")


def time_output(signature: Signature, arrays: Mapping[str, Array]) -> tuple[str, ...]:
    """Returns the optional output for each group's time, if a fusion under a motion has to find that."""
    finds_time = "fused_mean" in signature.ports and "process_noise" in arrays and "at" not in arrays
    return ("fused_time",) if finds_time else ()
