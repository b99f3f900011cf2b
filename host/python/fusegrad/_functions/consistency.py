"""Whether each sender's errors are as large as its covariances say."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._arguments.forms import FORMS
from .._arguments.labels import number_labels
from .._base.arrays import HOST, Array, Reals, check_not_sparse, check_shape
from .._base.libraries import from_extra
from .._base.status import Status, warn_of
from .._engine.plan import plan_for
from .._tables import is_table, on_a_table
from .._tables.frames import report
from .host_job import HostJob
from .results import with_ids

_OPTIONS = {"axes", "angles", "min_variance", "backend", "threads", "context", "precision"}
_FRAMES = {"names", "pose", "pose_cov", "mount", "lever", "poses", "time"}
_UNMEASURED = 1e300


class _Estimates:
    """Holds the estimates on the kept axes, with each variance raised to `min_variance`."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.options = {name: given[name] for name in given.keys() & _OPTIONS - {"axes", "min_variance"}}
        min_variance = given.get("min_variance") or 0
        if unknown := given.keys() - {"mean", "cov", "sender", "group", *FORMS, *_OPTIONS, *_FRAMES}:
            raise TypeError(f"there is no keyword {min(unknown)!r} here")
        conversion = {name: given[name] for name in given.keys() & {*_OPTIONS, "names", "poses"}}
        job = HostJob(given)
        self.senders, self.groups = job.count("sender"), job.count("group")
        mean, cov, self.sender, self.given_group = (
            job.inputs[name] for name in ("mean", "cov", "sender", "group")
        )
        self.group = np.unique(self.given_group, return_inverse=True)[1]  # Without gaps, which cost memory
        kept = np.array(job.operation.sensors.axes or range(job.operation.sensors.kept_dim(mean.shape[1])))
        self.mean: Reals = np.ascontiguousarray(mean[:, kept])
        self.cov: Reals = np.ascontiguousarray(cov[:, kept[:, None], kept])
        self.status = np.zeros(len(mean), np.uint8)
        if conversion.get("names"):
            inputs = {name: own for name, own in job.inputs.items() if name != "group"}
            if not {"mount", "lever"} & inputs.keys() and "poses" not in conversion:
                del inputs["sender"]
            common = plan_for("to_common", conversion | {"precision": "f64"}).run(inputs).results
            self.mean, self.cov, self.status = common["new_mean"], common["new_cov"], common["status"]
            self.options["names"] = job.operation.common_names
        self.dim = self.mean.shape[1]
        check_not_sparse("sender", self.senders, len(mean), 8 * (8 + self.dim))
        variance = np.einsum("nii->ni", self.cov)  # A view
        variance[(variance >= 0) & (variance < min_variance)] = min_variance
        variance[variance >= _UNMEASURED] = np.inf

    def innovations(self) -> tuple[NDArray[np.uint8], Reals, NDArray[Any]]:
        """Returns the statuses, and each valid row's NIS against the others, with its degrees of freedom."""
        arrays = {"mean": self.mean, "cov": self.cov, "group": self.group}
        screen = plan_for("through", {"cost": "disagreement", **self.options})
        status = screen.run(arrays, ("mean", "cov")).results["status"]
        valid = {name: array[status == Status.OK] for name, array in arrays.items()}
        fusion = plan_for("fuse", {"rule": "information", **self.options})
        results = fusion.run(valid, ("member_nis", "member_freedom")).results
        return status, results["member_nis"], results["member_freedom"]

    def errors(self, truth: Array) -> tuple[NDArray[np.uint8], Reals, NDArray[Any]]:
        """Returns the statuses, and each valid row's NEES, with its degrees of freedom."""
        truth = HOST.reals("truth", truth, "float64")
        shape = (max(self.groups, len(truth) if truth.ndim == 2 else 0), self.dim)
        check_shape("truth", truth, f"the groups' means have shape {(self.groups, self.dim)}", shape)
        # `quadratic` is in units of its target's covariance, so the estimates are the targets here.
        arrays = {"mean": truth[self.given_group], "cov": np.zeros_like(self.cov)}
        arrays |= {"target_mean": self.mean, "target_cov": self.cov}
        results = plan_for("cost", {"cost": "quadratic", **self.options}).run(arrays).results
        nees = 2 * results["cost"][results["status"] == Status.OK]
        return results["status"], nees, np.full(len(nees), self.dim)


@dataclass(frozen=True, eq=False)
class Consistency:
    """For each of K senders. It prints as a table."""

    statistic: str  #: "NIS" or "NEES"
    count: NDArray[np.int64]  #: [K]: the estimates that were compared
    average: Reals  #: [K]: of the statistic
    expected: Reals  #: [K]: an honest sender's average, which is d if every axis is measured
    lower: Reals  #: [K]: an honest sender's average lies between these χ² bounds, at the confidence given.
    upper: Reals
    verdict: list[str]  #: "consistent", "overconfident" (above), "underconfident" (below) or "no data"
    sender_ids: ClassVar[list[Any] | None] = None  #: If the senders had names

    def __str__(self) -> str:
        names = [str(name) for name in self.sender_ids or range(len(self.verdict))]
        width = max(map(len, ["sender", *names]))
        lines = [f"{'sender':>{width}}   count {self.statistic:>9}  {'bounds':18}verdict"]
        for k, verdict in enumerate(self.verdict):
            bounds = f"{self.lower[k]:.3g} to {self.upper[k]:.3g}"
            lines.append(
                f"{names[k]:>{width}} {self.count[k]:7} {self.average[k]:9.3g}  {bounds:18}{verdict}"
            )
        return "\n".join(lines)

    def to_frame(self) -> Any:
        """As a pandas data frame."""
        columns = "count", "average", "expected", "lower", "upper", "verdict"
        return report(self.sender_ids, {name: getattr(self, name) for name in columns})


def consistency(
    mean: Array,
    cov: Array = None,
    sender: Array = None,
    group: Array = None,
    truth: Array | None = None,
    *,
    confidence: float = 0.95,
    **options: Any,
) -> Consistency:
    """Tests each sender's covariances: by NEES against `truth`, which is [G, d], or else by NIS.

    An estimate's NIS is its squared Mahalanobis distance from the `information` fusion of the others in its
    group. So one overconfident sender raises everyone's; `calibrate` tells them apart. The bounds assume
    independent errors. The options are `axes`, `angles`, `min_variance`, `backend`, `threads` and `context`.
    With `names`, and any `pose`, `poses` or `mount`, the estimates are compared in the common frame.
    """
    given = {"mean": mean, "cov": cov, "sender": sender, "group": group, **options}
    if is_table(given):
        return on_a_table(consistency, given | {"truth": truth, "confidence": confidence})  # type: ignore[no-any-return]
    with from_extra("scipy"):
        from scipy.special import chdtri
    if not 0 < confidence < 1:
        raise ValueError(f"confidence is a probability such as 0.95, not {confidence}")
    ids, estimates = number_labels(given), _Estimates(given)
    status, values, dof = estimates.innovations() if truth is None else estimates.errors(truth)
    warn_of(estimates=np.where(estimates.status == Status.OK, status, estimates.status))

    senders = estimates.sender[status == Status.OK]
    count, total, degrees = (np.bincount(senders, each, estimates.senders) for each in (dof > 0, values, dof))
    share = 1 / np.where(count > 0, count, np.nan)
    average = total * share
    lower, upper = (chdtri(degrees, (1 + side * confidence) / 2) * share for side in (1, -1))
    verdict = np.select(
        [count == 0, average > upper, average < lower],
        ["no data", "overconfident", "underconfident"],
        "consistent",
    )
    statistic = "NIS" if truth is None else "NEES"
    columns = count.astype(np.int64), average, degrees * share, lower, upper, verdict.tolist()
    return with_ids(Consistency(statistic, *columns), ids)
