"""`to_common` and `track`: senders in their own frames, and things that move."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _settings
from ._arrays import Array
from ._batches import DEFAULT_WRT
from ._operations import PreparedCall, Results, as_estimates, by_port
from ._ordinary import ordinary
from ._steps import take_inputs


def message_arrays(mean: Array, cov: Array, keywords: dict[str, Any]) -> dict[str, Array]:
    """Takes the other arrays out of the keywords."""
    return {"mean": mean, "cov": cov, "sender": keywords.pop("sender", None), **take_inputs(keywords)}


def track_arrays(mean: Array, cov: Array, group: Array | None, keywords: dict[str, Any]) -> dict[str, Array]:
    one_track = np.zeros(np.shape(mean)[:1], np.int32) if group is None else group
    return message_arrays(mean, cov, keywords) | {"group": one_track}


def with_names(call: PreparedCall, results: dict[str, Array]) -> Results:
    return as_estimates(results | {"names": call.settings(call.operation).result_names() or None})


def _run(
    call: PreparedCall, slopes: dict[str, Array], wrt: str | Sequence[str] | None, out: Results | None
) -> Results:
    if wrt is None:
        wrt = DEFAULT_WRT if any(slope is not None for slope in slopes.values()) else ()
    reused = None if out is None else {name: (name, array) for name, array in (by_port(out) or {}).items()}
    results = call.warn(call.results(_settings.names(wrt), slopes, out=reused))
    return with_names(call, call.models.name_gradients(results, None))


@ordinary("to_common")
def to_common(
    mean: Array,
    cov: Array = None,
    names: Sequence[str] | None = None,
    *,
    grad_mean: Array | None = None,
    grad_cov: Array | None = None,
    grad_time: Array | None = None,
    wrt: str | Sequence[str] | None = None,
    out: Results | None = None,
    **keywords: Any,
) -> Results:
    """Takes messages out of their senders' terms. It gives `mean`, `cov`, `time`, `status` and new `names`.

    In order: `bias`, `scale` and `delay` calibrate the mean, the variances and `time`; the model
    `correct` runs, with its `params`; a range and bearing become a position; `mount` is the sensor's pose on
    its platform; and `pose`, with `pose_cov`, is the platform's, unless `poses` has it. Each is one for all
    or one for each message. With `sender`, all but the poses have a row for each sender. Gradients are as in
    `transform`.
    """
    call = PreparedCall("to_common", message_arrays(mean, cov, keywords), names=names, **keywords)
    return _run(
        call, {"grad_new_mean": grad_mean, "grad_new_cov": grad_cov, "grad_new_time": grad_time}, wrt, out
    )


@ordinary("track")
def track(
    mean: Array,
    cov: Array = None,
    time: Array | None = None,
    group: Array | None = None,
    *,
    every: float | None = None,
    grad_mean: Array | None = None,
    grad_cov: Array | None = None,
    grad_cost: Array | None = None,
    wrt: str | Sequence[str] | None = None,
    out: Results | None = None,
    **keywords: Any,
) -> Results:
    """A Kalman filter over each group's messages, in order of time. With `smooth=True` it is a smoother.

    For each message, in input order, it gives the state's `mean` and `cov`, the update's `cost`, `segment`
    and `status`. `names` are the state's. With no `group`, there is one track.

    Give `motion` and `process_noise`, or your own F and Q as `transition` and `noise`. `matrix` is your own
    H, and `prior` is (mean, cov) before the first message. `gate`, `max_age`, `restart_after` and
    `initial_variance` are as on the command line, and the keywords of `to_common` come first. Gradients are
    as in `update`. `motion` may be a model of your own, with `state`, `measure`, `initial` and `params`.

    With `every`, the rows are the multiples of that period inside each segment, with their `group` and
    `time`.
    """
    keywords["time"] = time
    call = PreparedCall("track", track_arrays(mean, cov, group, keywords), **keywords)
    slopes = {"grad_new_mean": grad_mean, "grad_new_cov": grad_cov, "grad_cost": grad_cost}
    if every is None:
        return _run(call, slopes, wrt, out)
    if any(given is not None for given in (*slopes.values(), wrt, out)):
        raise ValueError("every gives no gradients, and takes no out")
    return with_names(call, call.warn(call.resample(call.inputs, every)))
