"""`transform`, `update`, `pairwise`, `to_common` and `track`, and `apply` for any operation by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _core
from .._arguments.normalise import check_ports
from .._base.arrays import Array
from .._engine.ports import signature_of
from .._tables import is_table, on_a_table, paired
from .call import call
from .results import NEW_PORTS, PairCosts, Results, Target, arrays_of, fields_of


def apply(
    operation: str,
    arrays: Mapping[str, Array | None],
    *,
    wrt: str | Sequence[str] | None = None,
    out: Mapping[str, Array] | None = None,
    **options: Any,
) -> dict[str, Array]:
    """Runs any of `operations()` on arrays by the names of its ports, and gives its results in the same way.

    Each input is one for all items, or has one more axis in front. `grad_NAME` among the arrays is a loss's
    gradient at the output NAME; with none, the loss is the sum of `cost`. `wrt` names the inputs whose
    gradients are wanted: by default none, or "mean" and "cov" if a loss's gradient is given. `out` is an
    earlier result to write into. The keywords are `cost`, `expr`, `params`, `rule`, and those of `fuse`.
    """
    check_ports(signature_of(operation), arrays)
    reused = out and {name: array for name, array in out.items() if hasattr(array, "shape")}
    results, _ = call(operation, {**arrays, **options}, wrt=wrt, out=reused)
    if unused := (out or {}).keys() - results.keys():
        raise ValueError(f"out has {min(unused)}, but this call does not give it")
    return results


def _estimates(
    function: Callable[..., Results],
    given: dict[str, Any],
    *,
    with_names: bool = False,
    every: float | None = None,
) -> Results:
    """Runs the operation that is named as the function is, and that gives new estimates."""
    if is_table(given):
        return on_a_table(function, given if every is None else given | {"every": every})  # type: ignore[no-any-return]
    wrt, out = given.pop("wrt", None), arrays_of(given.pop("out", None), Results, NEW_PORTS)
    for field, port in NEW_PORTS.items():
        if f"grad_{field}" in given:
            given[f"grad_{port}"] = given.pop(f"grad_{field}")
    results, plan = call(function.__name__, given, wrt=wrt, out=out, every=every)
    if with_names:
        results["names"] = list(plan.result_names) or None
    return Results(**fields_of(results))


def transform(
    mean: Array,
    cov: Array = None,
    matrix: Array | None = None,
    offset: Array | None = None,
    noise: Array | None = None,
    **options: Any,
) -> Results:
    """Gives `mean` = A m + b, `cov` = A S Aᵀ + Q and `status`, for a k × d matrix A, by default the identity.

    Each argument is one for all, or one for each item. `grad_mean` and `grad_cov` are a loss's gradients at
    the results. With either, it also gives `grad_NAME` for each argument in `wrt`. The keywords are those of
    `apply`.
    """
    given = {"mean": mean, "cov": cov, "matrix": matrix, "offset": offset, "noise": noise, **options}
    return _estimates(transform, given)


def update(
    mean: Array, cov: Array = None, measured: Target = None, matrix: Array | None = None, **options: Any
) -> Results:
    """The Kalman update by `measured` = (z, R), a measurement of H x. The k × d matrix H defaults to I.

    It gives `mean`, `cov`, `status`, and as `cost` the measurement's negative log likelihood. `wrt` names
    gradients among "mean", "cov", "measured_mean", "measured_cov" and "matrix". They are those of the summed
    cost, unless a loss's `grad_mean`, `grad_cov` or `grad_cost` is given. The rest is as in `transform`.
    """
    return _estimates(update, {"mean": mean, "cov": cov, "measured": measured, "matrix": matrix, **options})


def to_common(mean: Array, cov: Array = None, names: Sequence[str] | None = None, **options: Any) -> Results:
    """Takes messages to the common frame. It gives `mean`, `cov`, `time`, `status` and new `names`.

    In order: `bias`, `scale` and `delay` calibrate the mean, the variances and `time`; the model `correct`
    runs, with its `params`; a range and bearing become a position; `lever` is the sensor's pose on the object
    that it reports; `mount` is the sensor's pose on its platform; and `pose`, with `pose_cov`, is the
    platform's, unless `poses` has it. Each is one for all or one for each message. With `sender`, all but the
    poses have a row for each sender. Gradients are as in `transform`, with `grad_time` too.
    """
    return _estimates(to_common, {"mean": mean, "cov": cov, "names": names, **options}, with_names=True)


def track(
    mean: Array,
    cov: Array = None,
    time: Array | None = None,
    group: Array | None = None,
    *,
    every: float | None = None,
    **options: Any,
) -> Results:
    """A Kalman filter over each group's messages, in order of time. With `smooth=True` it is a smoother.

    For each message, in input order, it gives the state's `mean` and `cov`, the update's `cost`, `segment`
    and `status`. `names` are the state's. With no `group`, there is one track.

    `motion` is "constant-velocity" by default. With no `process_noise`, that is learnt from the messages, and
    the result has it; gradients need it given. Or give your own F and Q as `transition` and `noise`. `matrix`
    is your own H, and `prior` is (mean, cov) at the first message, or (mean, cov, time).

    With `associate`, a gate such as 0.999, it finds the tracks itself, in place of `group`. Each message's
    `object` is the row of its track's first. A track of under `confirm` messages is `UNCONFIRMED`.

    `motion` may be a model of your own, with `state`, `measure`, `initial` and `params`.

    `outliers`, `gate`, `max_age`, `restart_after` and `initial_variance` are as on the command line. `drift`
    and `drift_time` say how each `sender`'s errors persist, and the keywords of `to_common` come first.
    Gradients are as in `update`.

    With `every`, the rows are the multiples of that period inside each segment, with their `group` and
    `time`.
    """
    if every is not None and any(
        value is not None and name.startswith(("grad_", "wrt", "out")) for name, value in options.items()
    ):
        raise ValueError("every gives no gradients, and takes no out")
    given = {"mean": mean, "cov": cov, "time": time, "group": group, **options}
    return _estimates(track, given, with_names=True, every=every)


def pairwise(
    estimates: Any,
    targets: Target,
    cost: str | _core.Cost | None = None,
    *,
    wrt: str | Sequence[str] | None = None,
    out: PairCosts | None = None,
    **options: Any,
) -> PairCosts:
    """The [N, M] values of a cost between N estimates (m, S) and M targets (t, T), where T may be None.

    `wrt` names gradients among "mean", "cov", "target_mean", "target_cov" and "params". They are those of the
    sum over the pairs that were not set aside, each times its entry of `grad_cost` if that is given. The
    keywords are those of `apply`.
    """
    given = paired(estimates, {"target": targets, "cost": cost, **options})
    return PairCosts(**call("pairwise", given, wrt=wrt, out=arrays_of(out, PairCosts, {}))[0])
