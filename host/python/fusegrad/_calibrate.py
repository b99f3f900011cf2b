"""What is wrong with each sender, by maximum likelihood and with no ground truth."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _core
from ._arrays import HOST, Array, Reals
from ._batches import Target
from ._calls import Caller
from ._operations import Results
from ._ordinary import ordinary
from ._status import warn, warn_of
from ._steps import pair, take_inputs
from ._tracks import to_common

_LOOSEST_LOG_SCALE = 0.5  # Without `learn`, the standard error beyond which a factor is not determined
_OWN_WORDS = "scale", "axis-scale", "bias", "delay", "mount", "process-noise"
_OF_THE_MOTION = "process_noise", "motion_params"


class UndeterminedWarning(UserWarning):
    """The data cannot determine some value of a calibration, or its fit did not converge."""


class CalibrationProgress(NamedTuple):
    round: int  #: From 1. Each fits another choice of rows.
    evaluations: int
    rows: int  #: Those in use
    cost: float


class _Table(NamedTuple):
    values: Reals
    errors: Reals
    fitted: Reals  #: Where the search ended, whether that is determined or not


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each of K senders. `apply` and `keywords` put it to use.

    Each NAME has its standard error in NAME_error. That is 0 if it was not learnt, and infinite if the data
    cannot determine it.
    """

    scale: Reals  #: [K], or [K, d] if it differs by axis
    scale_error: Reals
    bias: Reals  #: [K, d]
    bias_error: Reals
    determined: NDArray[np.bool_]  #: [K]: if not, other values fit the data about as well.
    status: NDArray[np.uint8]  #: [N]: why an estimate was not used, such as `Status.GATED`

    # These stand outside the fields, so that those still unpack as six. Each is None if the call has none.
    delay: ClassVar[Array] = None  #: [K]
    delay_error: ClassVar[Array] = None
    mount: ClassVar[Array] = None  #: [K, 3] or [K, 6]
    mount_error: ClassVar[Array] = None
    process_noise: ClassVar[Array] = None
    process_noise_error: ClassVar[Array] = None
    params: ClassVar[Any] = None  #: By name: [K] for a correction's, and a number for a motion's
    params_error: ClassVar[Any] = None

    converged: ClassVar[bool]
    cost: ClassVar[float]  #: This and the next are those of the estimates that were used.
    cost_before: ClassVar[float]
    residual: ClassVar[Reals]  #: [N, k]: each estimate in the common terms, less where all put its object
    residual_before: ClassVar[Reals]
    names: ClassVar[list[str] | None]  #: Of the residuals' axes
    #: For `fuse`, `track` and the like, beside `sender` and the other keywords that `calibrate` got
    keywords: ClassVar[dict[str, Any]]
    sender_ids: ClassVar[list[Any] | None] = None  #: If the senders had names
    _conversion: ClassVar[dict[str, Any]]

    def apply(self, mean: Array, cov: Array, sender: Array, **keywords: Any) -> Results:
        """What `to_common` gives for these senders' messages, calibrated. They may need their `time`."""
        return to_common(
            mean, cov, sender=sender, sender_ids=self.sender_ids, **(self._conversion | keywords)
        )

    def to_frame(self) -> Any:
        """As a pandas data frame, with the columns of a file of senders."""
        from ._tables import report

        columns = {}
        for name in "scale", "bias", "delay", "mount", "process_noise":
            for column in (name, f"{name}_error") if getattr(self, name) is not None else ():
                values = getattr(self, column)
                if name == "process_noise":
                    values = (
                        np.tile(values, (len(self.bias), 1)) if np.size(values) > 1 else np.ravel(values)[0]
                    )
                columns[column] = values
        for name, values in (self.params or {}).items():
            columns |= {name: values, f"{name}_error": self.params_error[name]}
        if models := self.keywords.get("correct"):
            columns["correct"] = np.broadcast_to(models, len(self.bias))
        return report(self.sender_ids, columns)


def _by_name(tables: Mapping[str, _Table], call: Caller, part: int) -> dict[str, Array]:
    return {
        name: tables[port][part][..., k] if port == "correct_params" else float(tables[port][part][k])
        for port in call.models.values
        for k, name in enumerate(call.models.names(port))
    }


def _warn_of_doubts(tables: Mapping[str, _Table], call: Caller, determined: NDArray[np.bool_]) -> None:
    errors = {name: table.errors for name, table in tables.items() if name not in call.models.values}
    lacking = [name for name, error in (errors | _by_name(tables, call, 1)).items() if np.isinf(error).any()]
    if not lacking:
        return
    whose = "the motion" if determined.all() else f"senders {np.flatnonzero(~determined).tolist()}"
    warn(
        UndeterminedWarning(
            f"the data cannot calibrate {whose}, in {', '.join(lacking)}: learn less, or give an anchor or "
            "a target. Each sender needs enough objects in common with two others who are not far worse."
        )
    )


def _as_fitted(tables: dict[str, _Table]) -> None:
    """A call without `learn` gives a value even if it is not determined, and is stricter about factors."""
    for name, (values, errors, fitted) in tables.items():
        values[...] = fitted
        if name == "scale":
            errors[errors > _LOOSEST_LOG_SCALE * values] = np.inf


def _result(found: dict[str, Any], tables: dict[str, _Table], call: Caller, by_axis: bool) -> Calibration:
    of_senders = (table.errors for name, table in tables.items() if name not in _OF_THE_MOTION)
    determined = np.all(
        [np.isfinite(errors).all(axis=tuple(range(1, errors.ndim))) for errors in of_senders], 0
    )
    _warn_of_doubts(tables, call, determined)
    scale, scale_error, _ = tables["scale"]
    if not by_axis and (scale == scale[:, :1]).all():
        scale, scale_error = scale[:, 0].copy(), scale_error[:, 0].copy()
    result = Calibration(scale, scale_error, *tables["bias"][:2], determined, found["status"])

    more = vars(result)
    keywords: dict[str, Any] = {
        name: table.values for name, table in tables.items() if name not in call.models.values
    }
    for name in keywords.keys() - {"scale", "bias"}:
        more[name], more[f"{name}_error"], _ = tables[name]
    if call.models.values:
        more["params"], more["params_error"] = _by_name(tables, call, 0), _by_name(tables, call, 1)
        keywords["params"] = more["params"]
    if call.models.corrections:
        keywords["correct"] = call.models.corrections
    more["keywords"] = keywords
    more["names"] = call.settings("to_common").result_names() or None
    for name in "converged", "cost", "cost_before":
        more[name] = found[name]
    for name in "residual", "residual_before":
        more[name] = found[name].reshape(-1, len(result.names or ()) or result.bias.shape[1])
    return result


@ordinary(None)
def calibrate(
    mean: Array,
    cov: Array = None,
    sender: Array = None,
    group: Array = None,
    *,
    learn: str | Sequence[str] | None = None,
    anchor: Any = None,
    gate: float | None = None,
    target: Target = None,
    progress: Callable[[CalibrationProgress], object] | None = None,
    **keywords: Any,
) -> Calibration:
    """Finds what is wrong with each sender, from how the messages disagree or, under a `motion`, surprise.

    `learn` names any of "scale" or "axis-scale", "bias", "delay", "mount", "process-noise", and the models'
    parameters. By default it is the scale, and with an `anchor` the bias too. The anchor is a sender whose
    bias, mount and delay are held. `target` is (t, T), with a row for each group, if the truth is known.

    With `gate`, a probability such as 0.999, it fits and gates by turns. The `keywords` are those of `track`,
    and give the starting values. `progress` is called after each evaluation.

    It assumes that errors are independent, between senders and between one sender's estimates. An error that
    senders share does not make them disagree, so it cannot be seen, and the factors then come out too small.
    """
    words = learn.split(",") if isinstance(learn, str) else learn
    words = (
        ["scale", *["bias"] * (anchor is not None)]
        if words is None
        else [
            word.strip().replace("process_noise", "process-noise").replace("axis_scale", "axis-scale")
            for word in words
        ]
    )
    mean, cov = _arrays.estimates(HOST, mean, cov)
    sender, senders = _arrays.one_index_each(HOST, "sender", sender, mean)
    if anchor is not None and anchor not in range(senders):
        raise ValueError(f"anchor is {anchor!r}, but the senders are numbered from 0 to {senders - 1}")
    inputs = {"mean": mean, "cov": cov, "sender": sender, **take_inputs(keywords)}
    inputs["group"] = _arrays.one_index_each(HOST, "group", group, mean)[0]
    inputs["target_mean"], inputs["target_cov"] = pair("target", target)
    first_guesses = {word: 1.0 for word in words if word not in _OWN_WORDS}
    keywords["params"] = first_guesses | dict(keywords.get("params") or {})
    call = Caller(cov, gate=gate, **keywords)
    if unknown := first_guesses.keys() & call.models.of_the_cost():
        raise ValueError(
            f"learn has {min(unknown)!r}; choose from {', '.join(_OWN_WORDS)}, and a model's parameters"
        )

    def report(*now: Any) -> None:
        if progress:
            progress(CalibrationProgress(*now))

    most_exact = sys.maxsize if learn is None else _core.MOST_EXACT_ERRORS
    found = call.on_host(
        _core.calibrate, inputs, words, None if anchor is None else int(anchor), most_exact, report
    )
    warn_of(estimates=found["status"])
    tables = {name: _Table(*arrays) for name, arrays in found["inputs"].items()}
    if learn is None:
        _as_fitted(tables)
    elif not found["converged"]:
        warn(UndeterminedWarning("the fit did not converge; give better starting values, or learn less"))
    result = _result(found, tables, call, "axis-scale" in words)
    conversion: dict[str, Any] = {
        name: keywords[name]
        for name in ("names", "axes", "angles", "min_variance", "poses")
        if name in keywords
    }
    conversion |= {name: value for name, value in result.keywords.items() if name != "process_noise"}
    conversion["params"] = {name: result.params[name] for name in call.models.names("correct_params")}
    vars(result)["_conversion"] = conversion
    return result
