"""What is wrong with each sender, by maximum likelihood and with no ground truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arguments.labels import number_labels
from .._base.arrays import Array, Reals
from .._base.status import warn, warn_of
from .._engine.parameters import model_parameters
from .._engine.poses import Poses
from .._tables import is_table, on_a_table
from .._tables.frames import report
from .fit import SenderFit, fit_from
from .host_job import HostJob
from .operations import to_common
from .results import Results, Target, with_ids

_OWN_WORDS = "scale", "axis-scale", "drift", "bias", "delay", "mount", "lever", "process-noise"
_OF_THE_MOTION = "process_noise", "motion_params"
_OF_THE_CONVERSION = "names", "axes", "angles", "min_variance", "poses"


class UndeterminedWarning(UserWarning):
    """The data cannot determine some value of a calibration."""


class CalibrationProgress(NamedTuple):
    round: int  #: From 1. Each fits another choice of rows.
    evaluations: int
    rows: int  #: The rows in use
    cost: float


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
    converged: bool  #: Always true, since a fit that does not converge raises an error
    cost: float  #: This and `cost_before` cover the estimates that were used.
    cost_before: float
    residual: Reals  #: [N, k]: each estimate in the common frame, less where all put its object
    residual_before: Reals
    names: list[str] | None  #: The names of the residuals' axes
    #: For `fuse`, `track` and the like, beside `sender` and the other keywords that `calibrate` got. If the
    #: senders had names, each gets its own values there, in whatever order they come.
    keywords: dict[str, Any] = field(repr=False)
    _conversion: dict[str, Any] = field(repr=False)  # The keywords for `to_common`

    # Each of these is None if the call has none.
    delay: Array = None  #: [K]
    delay_error: Array = None
    mount: Array = None  #: [K, 3] or [K, 6]
    mount_error: Array = None
    process_noise: Array = None
    process_noise_error: Array = None
    params: Any = None  #: By name: [K] for a correction's, and a number for a motion's
    params_error: Any = None
    sender_ids: list[Any] | None = None  #: If the senders had names
    lever: Array = None  #: [K, 3] or [K, 6]
    lever_error: Array = None
    drift: Array = None  #: [K]: the share of the variance that persists
    drift_error: Array = None
    drift_time: Array = None  #: [K], in seconds
    drift_time_error: Array = None
    learnt: list[str] | None = None  #: The words of `learn` for what it has learnt
    fit: SenderFit | None = None  #: How well each sender fits once it is calibrated

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The `keywords` in a pickle of release 0.2 lack the senders' names."""
        vars(self).update(state)
        if self.sender_ids is not None:
            self.keywords["sender_ids"] = self.sender_ids

    def apply(self, mean: Array, cov: Array = None, sender: Array = None, **keywords: Any) -> Results:
        """What `to_common` gives for these senders' messages, calibrated. They may need their `time`."""
        return to_common(
            mean, cov, sender=sender, sender_ids=self.sender_ids, **(self._conversion | keywords)
        )

    def to_frame(self) -> Any:
        """As a pandas data frame, with the columns of a file of senders."""
        columns = {}
        for name in "scale", "drift", "drift_time", "bias", "delay", "mount", "lever", "process_noise":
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


def _by_name(tables: Mapping[str, Reals], models: Mapping[str, list[str]]) -> dict[str, Array]:
    """Returns the column of each of the models' parameters, from tables of values or of errors."""
    return {
        name: tables[port][..., k] if port == "correct_params" else float(tables[port][k])
        for port, names in models.items()
        for k, name in enumerate(names)
    }


def _warn_if_undetermined(
    errors: Mapping[str, Array], determined: NDArray[np.bool_], ids: Sequence[Any] | None
) -> None:
    lacking = [name for name, error in errors.items() if np.isinf(error).any()]
    if not lacking:
        return
    names = dict(enumerate(ids or ()))
    senders = [names.get(k, k) for k in np.flatnonzero(~determined).tolist()]
    whose = f"senders {senders}" if senders else "the motion"
    warn(
        UndeterminedWarning(
            f"the data cannot calibrate {whose}, in {', '.join(lacking)}: learn less, or give an anchor or "
            "a target. Each sender needs enough objects in common with two others who are not far worse."
        )
    )


def _result(
    found: dict[str, Any],
    job: HostJob,
    models: Mapping[str, list[str]],
    options: Mapping[str, Any],
    ids: Sequence[Any] | None,
) -> Calibration:
    tables = found.pop("inputs")
    values, errors = ({name: pair[part] for name, pair in tables.items()} for part in (0, 1))
    of_senders = (own for name, own in errors.items() if name not in _OF_THE_MOTION)
    determined = np.all([np.isfinite(own).all(axis=tuple(range(1, own.ndim))) for own in of_senders], 0)
    keywords: dict[str, Any] = {name: own for name, own in values.items() if name not in models}
    named_errors = {name: errors[name] for name in keywords} | _by_name(errors, models)
    _warn_if_undetermined(named_errors, determined, ids)

    fields: dict[str, Any] = found | keywords | {f"{name}_error": errors[name] for name in keywords}
    if "axis-scale" not in found["learnt"] and (fields["scale"] == fields["scale"][:, :1]).all():
        fields |= {name: fields[name][:, 0].copy() for name in ("scale", "scale_error")}
    if models:
        fields["params"] = keywords["params"] = _by_name(values, models)
        fields["params_error"] = _by_name(errors, models)
    if job.operation.correct.models:
        keywords["correct"] = job.operation.correct.models
    names = job.operation.common_names or None
    for name in "residual", "residual_before":
        fields[name] = found[name].reshape(-1, len(names or ()) or fields["bias"].shape[1])

    conversion = {name: options[name] for name in _OF_THE_CONVERSION if name in options}
    conversion |= {name: value for name, value in keywords.items() if name != "process_noise"}
    conversion["params"] = {name: fields["params"][name] for name in models.get("correct_params", ())}
    return Calibration(
        **fields, determined=determined, names=names, keywords=keywords, _conversion=conversion
    )


def _words_of(learn: str | Sequence[str] | None, ids: list[Any] | None) -> list[str]:
    """Returns the words as the engine takes them, with each sender by its number."""
    words = []
    for text in learn.split(",") if isinstance(learn, str) else learn or ():
        sender, dot, word = text.strip().rpartition(".")
        if dot and ids is not None:
            if sender not in map(str, ids):
                raise ValueError(f"learn has {text.strip()!r}, but the senders are {ids}")
            sender = str([*map(str, ids)].index(sender))
        words.append(
            sender + dot + word.replace("process_noise", "process-noise").replace("axis_scale", "axis-scale")
        )
    if learn is not None and not words:
        raise ValueError("learn must name something, such as scale")
    return words


def calibrate(
    mean: Array,
    cov: Array = None,
    sender: Array = None,
    group: Array = None,
    *,
    learn: str | Sequence[str] | None = None,
    anchor: Any = None,
    gate: float | None = None,
    target: Target | Poses = None,
    outliers: str = "soften",
    progress: Callable[[CalibrationProgress], object] | None = None,
    **options: Any,
) -> Calibration:
    """Finds what is wrong with each sender, from how the messages disagree or, under a `motion`, surprise.

    `learn` names any of "scale" or "axis-scale", "drift", "bias", "delay", "mount", "lever", "process-noise",
    and the models' parameters. "SENDER.NAME" is one sender's. By default it learns what the data determine of
    the scale, drift, bias, delay and process noise. The anchor is a sender whose bias, mount, lever, delay
    and correction are held.

    If the truth is known, `target` is (t, T) with a row for each group. If it moves, `target` is a table with
    times, or `Poses` by the groups' numbers. A message far from its target or its group counts for less,
    unless `outliers` is "keep".

    With `gate`, a probability such as 0.999, it fits and gates by turns. The options are those of `track`,
    and give the starting values. `progress` is called after each evaluation.

    The standard errors allow for noise that is understated or that persists. An error that senders share does
    not make them disagree, so it cannot be seen, and the factors then come out too small. A fit that does not
    converge raises `RuntimeError`.
    """
    given = {"mean": mean, "cov": cov, "sender": sender, "group": group, "anchor": anchor, **options}
    given |= {"gate": gate, "target": target}
    if is_table(given):
        own = {"learn": learn, "outliers": outliers, "progress": progress}
        return on_a_table(calibrate, given | own)  # type: ignore[no-any-return]
    given["outliers"] = outliers
    truth = given.pop("target")._table if isinstance(target, Poses) else None
    ids, anchor = number_labels(given), given.pop("anchor")
    words = _words_of(learn, ids.get("sender_ids"))
    first_guesses = {name: 1.0 for word in words if (name := word.rpartition(".")[2]) not in _OWN_WORDS}
    given["params"] = first_guesses | dict(given.get("params") or {})
    models = model_parameters(given)
    if unknown := set(first_guesses).difference(*models.values()):
        raise ValueError(
            f"learn has {min(unknown)!r}; choose from {', '.join(_OWN_WORDS)}, and a model's parameters"
        )
    job = HostJob(given)
    senders, _ = job.count("sender"), job.count("group")
    if anchor is not None and anchor not in range(senders):
        raise ValueError(f"anchor is {anchor!r}, but the senders are numbered from 0 to {senders - 1}")

    def on_progress(*now: Any) -> None:
        if progress:
            progress(CalibrationProgress(*now))

    found = job.run(_core.calibrate, words, None if anchor is None else int(anchor), on_progress, truth)
    warn_of(estimates=found["status"])
    if not found["converged"]:
        raise RuntimeError("the fit did not converge; give better starting values, or learn less")
    found["fit"] = fit_from(found.pop("fits"), ids.get("sender_ids"))
    result = _result(found, job, models, options, ids.get("sender_ids"))
    if "sender_ids" in ids:
        result.keywords["sender_ids"] = ids["sender_ids"]
    return with_ids(result, ids)
