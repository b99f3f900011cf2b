"""Lets the plain calls take other forms of a Gaussian, leading axes, names and data frames."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from . import _arrays, _forms, _labels
from ._arrays import Array, Device
from ._leading_axes import LeadingAxes, is_plain
from ._ports import COVARIANCES, PORTS, rows_of
from ._steps import pair

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OWN_KEYWORDS = frozenset((*_forms.FORMS, "dim", "mask", "sender_ids"))
_PAIRS = "target", "measured", "prior"
#: The ports of the results that the plain calls give under other names
_RESULTS = {"mean": "new_mean", "cov": "new_cov", "time": "new_time"}
_FUSED = {"mean": "fused_mean", "cov": "fused_cov", "status": "fused_status", "time": "fused_time"}


def _is_usual(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.ndim < 4 and value.dtype.char in "dfil" and value.shape[:1] != (1,)
    if type(value) is tuple:
        return all(map(_is_usual, value))
    return not (hasattr(value, "__len__") or _forms.is_distribution(value)) or isinstance(value, str | dict)


def _is_usual_call(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """A quick test, which most calls pass."""
    return (
        len(arguments) > 1
        and getattr(arguments[0], "ndim", 0) == 2
        and getattr(arguments[1], "ndim", 0) == 3
        and _OWN_KEYWORDS.isdisjoint(keywords)
        and all(map(_is_usual, (*arguments, *keywords.values())))
    )


def _inverse(matrices: Array) -> Array:
    """NaN where there is none, which the call itself then reports."""
    from ._operations import PreparedCall

    rows = matrices.reshape(-1, *matrices.shape[-2:])
    return (
        PreparedCall("invert", {"mean": np.zeros(rows.shape[-1]), "cov": rows})
        .results()["new_cov"]
        .reshape(matrices.shape)
    )


def _reals(place: Device, name: str, given: Array) -> Array:
    """A covariance of a coarse type comes back symmetric, in a finer one."""
    spacing = _forms.COARSE_TYPES.get(str(getattr(given, "dtype", "")).removeprefix("torch."))
    array = place.view(name, given)
    if not spacing or name not in (*COVARIANCES, "information"):
        return array
    with np.errstate(invalid="ignore"):
        finer = "float32" if spacing == _forms.COARSE_TYPES["bfloat16"] else "float64"
        return _forms.symmetrised(place.library, place.convert(array, finer), spacing)


class _Estimates:
    """Puts a call's `mean` and `cov`, and its pairs of them, into the forms that the engine takes."""

    def __init__(self, given: dict[str, Any]) -> None:
        mean, self.form, spread = _forms.given_form(given.get("mean"), given.get("cov"), given)
        self.place = _arrays.device_of(spread)
        self.spread = _reals(self.place, self.form, spread)
        given["mean"], given["cov"] = mean, self._as_cov(self.form, self.spread)
        self.cov = given["cov"]
        for name in _PAIRS:
            if _forms.is_distribution(given.get(name)):
                mean, form, spread = _forms.moments_of(given[name])
                given[name] = mean, self._as_cov(form, _reals(self.place, form, spread))

    def _as_cov(self, form: str, spread: Array) -> Array:
        if form == "cov":
            return spread
        real = "float32" if _arrays.type_name(spread) == "float32" else "float64"
        with np.errstate(invalid="ignore", over="ignore"):
            return _forms.as_cov(self.place.library, form, self.place.reals(form, spread, real), _inverse)


def _take_arrays(place: Device, given: dict[str, Any], operation: str) -> dict[str, Array]:
    """By their ports. Slopes at results are named as `apply` names them."""
    arrays = {}
    for name in _PAIRS:
        if given.get(name) is not None:
            arrays[f"{name}_mean"], arrays[f"{name}_cov"] = pair(name, given[name])
    for name, value in given.items():
        if name.startswith("grad_"):
            arrays["grad_" + (_FUSED if operation == "fuse" else _RESULTS).get(name[5:], name[5:])] = value
        elif name in PORTS and name not in ("cost", "params"):
            arrays[name] = value
    return {name: _reals(place, name, array) for name, array in arrays.items() if array is not None}


def _put_back(arrays: dict[str, Array], given: dict[str, Any]) -> None:
    for name in _PAIRS:
        if given.get(name) is not None:
            given[name] = arrays.pop(f"{name}_mean", None), arrays.pop(f"{name}_cov", None)
    given |= {name.replace("_new_", "_").replace("_fused_", "_"): array for name, array in arrays.items()}


def _fields(result: Any) -> list[dict[str, Any]]:
    return [vars(result), getattr(result, "_more", {})]


def _restore(result: Any, shaped: LeadingAxes, arrays: dict[str, Array]) -> None:
    is_fused = hasattr(result, "member_status")
    sound = (result.member_status if is_fused else result.status) == 0
    for fields in _fields(result):
        for name, value in fields.items():
            port = (
                name.removeprefix("grad_")
                if name.startswith("grad_")
                else (_FUSED if is_fused else _RESULTS).get(name, name)
            )
            if not getattr(value, "ndim", 0) or port not in PORTS:
                continue
            if name.startswith("grad_"):
                of_items = rows_of(shaped.operation, port, shaped.given) == "item"
                fields[name] = shaped.summed(port, value, arrays[port], sound if of_items else None)
            else:
                fields[name] = shaped.restored(port, value, "item" if port == "cost" else None)


def _with_leading_axes(
    function: Callable[..., Any], operation: str, given: dict[str, Any], place: Device
) -> Any:
    cost, dim = given.get("cost"), given.pop("dim", None)
    if operation == "cost" and isinstance(cost, str) and cost == "innovation":
        operation = "track"
    need_rows = operation not in ("transform", "update", "to_common") or given.get("mask") is not None
    arrays = _take_arrays(place, given, operation)
    if operation == "track" and dim is None and "group" not in arrays and arrays["mean"].ndim > 2:
        dim = -1
    if (
        arrays["mean"].ndim == 0
        or arrays["cov"].ndim < 2
        or (dim is None and is_plain(operation, arrays, need_rows, lambda size: size == 1))
    ):
        _put_back(arrays, given)
        return function(**given)
    if given.get("out") is not None or given.get("every") is not None:
        raise ValueError("out and every need mean of shape (N, d) and cov of shape (N, d, d)")
    shaped = LeadingAxes(place.library, operation, arrays, dim, need_rows)
    _put_back(dict(shaped.rows), given)
    if dim is not None:
        given["group"] = shaped.groups(np.arange)[0]
    result = function(**given)
    _restore(result, shaped, arrays)
    return result


def _name_the_ids(given: dict[str, Any]) -> dict[str, list[Any]]:
    """Numbers them in place, and gives the fields that say which is which."""
    known = given.pop("sender_ids", None)
    ids = {} if known is None else {"sender_ids": list(known)}
    for name in _labels.LABELLED:
        if _labels.are_names(given.get(name)):
            given[name], ids[f"{name}_ids"] = _labels.numbered(name, given[name], ids.get(f"{name}_ids"))
    anchor = given.get("anchor")
    if (
        "sender_ids" in ids
        and anchor is not None
        and (anchor in ids["sender_ids"] or isinstance(anchor, str))
    ):
        given["anchor"] = int(_labels.numbered("anchor", [anchor], ids["sender_ids"])[0][0])
    return ids


def _call(function: Callable[..., Any], operation: str | None, given: dict[str, Any]) -> Any:
    ids = _name_the_ids(given)
    estimates = _Estimates(given)
    wrt = given.get("wrt")
    if wrt is not None and estimates.form != "cov":
        given["wrt"] = [
            "cov" if name == estimates.form else name for name in ([wrt] if isinstance(wrt, str) else wrt)
        ]
    if operation is None:
        result = function(**given)
    else:
        result = _with_leading_axes(function, operation, given, estimates.place)
    if estimates.form != "cov" and getattr(result, "grad_cov", None) is not None:
        if given.get("axes") is not None:
            raise ValueError(f"axes does not go with the gradient at {estimates.form}; pick the axes first")
        vars(result)[f"grad_{estimates.form}"] = _forms.pulled_back(
            estimates.place.library, estimates.form, estimates.spread, estimates.cov, result.grad_cov
        )
    _fields(result)[hasattr(result, "_more")].update(ids)
    return result


def ordinary(operation: str | None) -> Callable[[_Function], _Function]:
    """For a function of `mean` and `cov`. Without the name of its operation, it gets no leading axes."""

    def decorate(function: _Function) -> _Function:
        parameters = inspect.signature(function).parameters
        positional = [name for name, own in parameters.items() if own.kind is own.POSITIONAL_OR_KEYWORD]

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if _is_usual_call(arguments, keywords):
                return function(*arguments, **keywords)
            given = dict(zip(positional, arguments, strict=False))
            if len(given) < len(arguments) or given.keys() & keywords.keys():
                return function(*arguments, **keywords)  # Which raises the usual TypeError
            given |= keywords
            pandas = sys.modules.get("pandas")
            if (
                pandas is not None
                and isinstance(given.get("mean"), pandas.DataFrame)
                and given.get("cov") is None
                and given.keys().isdisjoint(_forms.FORMS)
            ):
                from ._tables import on_a_table

                return on_a_table(function.__name__, functools.partial(_call, function, operation), given)
            return _call(function, operation, given)

        return cast(_Function, call)

    return decorate
