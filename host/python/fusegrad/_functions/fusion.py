"""`fuse`, `gradients` and `pull_back`."""

from collections.abc import Sequence
from typing import Any

from .. import _core
from .._arguments.normalise import cost_operation
from .._base.arrays import Array, device_of
from .._tables import Messages, is_table, on_a_table, unpacked
from .call import DEFAULT_WRT, call
from .results import FUSED_PORTS, Fused, Gradients, Target, arrays_of, fields_of, filled

INNOVATION = "innovation"


def fuse(
    mean: Array,
    cov: Array = None,
    group: Array = None,
    rule: str = "robust",
    *,
    every: float | None = None,
    out: Fused | None = None,
    **options: Any,
) -> Fused:
    """Fuses the estimates of each group. A bad member is left out of its group.

    `mean` is [N, d] and `cov` [N, d, d]. `group` numbers them from 0, in any order; there are max(group) + 1
    groups. The precision is float32 if `cov` is, unless one is given. `out` is an earlier result to write
    into.

    The arrays may have other leading axes, which broadcast. `dim` then names the axis along which each group
    lies, in place of `group`. `scale_tril`, `var` or `information` may stand for `cov`, and a data frame or
    `Messages` for all three. Items whose `mask` is false are left out.

    The rule `robust` leaves out gross outliers, counts each `sender` once, and widens the covariance of
    members that still disagree. `information` is the textbook rule for independent members.

    `intersection` takes `weights` and `smoothing`, or else the [N] `member_weight`. With the rule `within`,
    each sender's members of a group are first fused into one; `sender` is [N]. `axes`, `angles`, `gate` and
    `min_variance` describe the sensors. `precision`, `backend`, `threads` and `context` say how it runs.

    `drift` is the share of each sender's variance that persists, and `drift_time` the seconds of `time` in
    which its correlation falls to 1/e. `robust` and `information` allow for that.

    It also takes the keywords of `to_common`, and `motion`, `process_noise`, `at` and `max_age`. Under a
    motion, the members are first predicted to their group's latest `time`, or to `at`. `every` replays them,
    and the result's `replay` says which message, group and time each row stands for.
    """
    given = {"mean": mean, "cov": cov, "group": group, "rule": rule, **options}
    if is_table(given):
        return on_a_table(fuse, given | {"every": every, "out": out})  # type: ignore[no-any-return]
    results, _ = call("fuse", given, out=arrays_of(out, Fused, FUSED_PORTS), every=every, with_optional=True)
    if every is not None:
        results["fused_time"] = results["replay"].time
    elif options.get("at") is not None:
        results["fused_time"] = device_of(results["fused_cov"]).reals("at", options["at"], "float64")
    return filled(Fused, out, fields_of(results))


def gradients(
    mean: Array,
    cov: Array = None,
    cost: str | _core.Cost | None = None,
    target: Target = None,
    *,
    wrt: str | Sequence[str] = DEFAULT_WRT,
    every: float | None = None,
    out: Gradients | None = None,
    **options: Any,
) -> Gradients:
    """The cost of each estimate, and its gradients with respect to the mean and the covariance.

    `expr` is an expression in place of `cost`, and `params` has the values of either's parameters.

    `target` is (t, T), where t is [d] or [N, d], and T is [d, d], [N, d, d] or None. With `group` and the
    rule `through`, the cost is that of each group's fused estimate, with G targets in place of N. Every
    member then gets its group's cost and its own total derivative.

    The cost "innovation" takes the keywords of `track`. Each message gets the cost of its own update, and the
    gradients of the sum over its group.

    `wrt` names the gradients to compute, among "mean", "cov", "target_mean", "target_cov", "params", and any
    other real array that was given. Each comes back as `grad_NAME`. The other keywords are those of `fuse`.
    """
    given = {"mean": mean, "cov": cov, "cost": cost, "target": target, **options}
    if is_table(given):
        return on_a_table(gradients, given | {"wrt": wrt, "every": every, "out": out})  # type: ignore[no-any-return]
    if isinstance(cost, str) and cost == INNOVATION:
        unused = [every, *(given.pop(name, None) for name in ("target", "expr", "through"))]
        if any(value is not None for value in unused):
            raise ValueError("the cost innovation takes no target, expr, through or every")
        operation, given["cost"] = "track", None
    else:
        operation = cost_operation(given)
    reused = arrays_of(out, Gradients, {})
    results, _ = call(
        operation, given, wrt=wrt, out=reused, every=every, outputs=("cost", "status"), per_item=True
    )
    return filled(Gradients, out, results)


def pull_back(
    mean: Array,
    cov: Array = None,
    group: Array = None,
    rule: str = "robust",
    grad_mean: Array = None,
    grad_cov: Array = None,
    *,
    wrt: str | Sequence[str] = DEFAULT_WRT,
    out: Gradients | None = None,
    **options: Any,
) -> Gradients:
    """Turns a loss's gradients at what `fuse` gives for these arguments into gradients at the members."""
    given = {"mean": mean, "cov": cov, "group": group, "rule": rule, **options}
    if grad_mean is None and grad_cov is None:
        raise ValueError("give grad_mean and grad_cov, the loss's gradients at the fused estimates")
    given = unpacked("pull_back", given) if isinstance(mean, Messages) else given
    given |= {"grad_fused_mean": grad_mean, "grad_fused_cov": grad_cov}
    reused = arrays_of(out, Gradients, {"status": "member_status"})
    results, _ = call("fuse", given, wrt=wrt, out=reused, outputs=("member_status",))
    results["status"] = results.pop("member_status")
    return filled(Gradients, out, results)
