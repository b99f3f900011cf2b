"""Whether each sender's errors are as large as its covariances say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _core, _settings
from ._arrays import HOST, Array, Reals, check_shape
from ._batches import Batch
from ._libraries import from_extra
from ._ordinary import ordinary
from ._status import Status, warn_of

_UNMEASURED = 1e300


def _total_by(index: NDArray[Any], values: NDArray[Any], count: int) -> Reals:
    totals = np.zeros((count, *values.shape[1:]))
    np.add.at(totals, index, values)
    return totals


class _Sightings:
    """On the kept axes, and with variances raised."""

    def __init__(
        self,
        mean: Array,
        cov: Array,
        sender: Array,
        group: Array,
        axes: Sequence[int] | None,
        angles: Sequence[int] | None,
        min_variance: float,
        routing: dict[str, Any],
    ) -> None:
        if unknown := sorted(routing.keys() - {"backend", "threads", "context", "precision"}):
            raise TypeError(f"there is no keyword {unknown[0]!r} here")
        mean, cov = _arrays.estimates(HOST, mean, cov)
        self.sender, self.senders = _arrays.one_index_each(HOST, "sender", sender, mean)
        self.given_group, self.groups = _arrays.one_index_each(HOST, "group", group, mean)
        self.group = np.unique(self.given_group, return_inverse=True)[1]  # Without gaps, which cost memory
        self.dim = _settings.sensors(axes, angles, None, min_variance).kept_dim(mean.shape[1])
        _arrays.check_not_sparse("sender", self.senders, len(mean), 8 * (8 + self.dim))
        kept = np.array(axes) if axes is not None and len(axes) else np.arange(self.dim)
        self.mean: Reals = np.ascontiguousarray(mean[:, kept])
        self.cov: Reals = np.ascontiguousarray(cov[:, kept[:, None], kept])
        variance = np.einsum("nii->ni", self.cov)  # A view
        variance[(variance >= 0) & (variance < min_variance)] = min_variance
        variance[variance >= _UNMEASURED] = np.inf
        self.keywords = {"angles": angles, **routing}

    def innovations(self, rows: NDArray[Any]) -> tuple[Reals, NDArray[Any]]:
        """Each of those sound rows' NIS against the fusion of the others, and its degrees of freedom."""
        batch = Batch(self.mean[rows], self.cov[rows], self.group[rows], **self.keywords)
        fusion = _core.Fusion("information", "det", 0)
        results = batch.run("fuse", batch.members(), ["member_nis", "member_freedom"], fusion=fusion)
        return results["member_nis"], results["member_freedom"]

    def screen(self) -> NDArray[np.uint8]:
        batch = Batch(self.mean, self.cov, self.group, **self.keywords)
        status: NDArray[np.uint8] = batch.gradients(_core.Cost("disagreement")).status
        return status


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
        from ._tables import report

        columns = "count", "average", "expected", "lower", "upper", "verdict"
        return report(self.sender_ids, {name: getattr(self, name) for name in columns})


def _errors(sightings: _Sightings, truth: Array) -> tuple[NDArray[np.uint8], Reals]:
    """Each estimate's status and NEES."""
    truth = HOST.reals("truth", truth, "float64")
    shape = (max(sightings.groups, len(truth) if truth.ndim == 2 else 0), sightings.dim)
    check_shape("truth", truth, f"the groups' means have shape {(sightings.groups, sightings.dim)}", shape)
    # `quadratic` is in units of its target's covariance, so the estimates are the targets here.
    batch = Batch(truth[sightings.given_group], np.zeros_like(sightings.cov), **sightings.keywords)
    result = batch.gradients(_core.Cost("quadratic"), (sightings.mean, sightings.cov), wrt=())
    return result.status, 2 * result.cost


@ordinary(None)
def consistency(
    mean: Array,
    cov: Array = None,
    sender: Array = None,
    group: Array = None,
    truth: Array | None = None,
    *,
    confidence: float = 0.95,
    axes: Sequence[int] | None = None,
    angles: Sequence[int] | None = None,
    min_variance: float = 0,
    **routing: Any,
) -> Consistency:
    """Tests each sender's covariances: by NEES against `truth`, which is [G, d], or else by NIS.

    An estimate's NIS is its squared Mahalanobis distance from the `information` fusion of the others in its
    group. So one overconfident sender raises everyone's; `calibrate` tells them apart. The bounds assume
    independent errors. `routing` is `backend`, `threads` and `context`.
    """
    with from_extra("scipy"):
        from scipy.special import chdtri
    if not 0 < confidence < 1:
        raise ValueError(f"confidence is a probability such as 0.95, not {confidence}")
    sightings = _Sightings(mean, cov, sender, group, axes, angles, min_variance, routing)
    if truth is None:
        status = sightings.screen()
        rows = np.flatnonzero(status == Status.OK)
        values, freedom = sightings.innovations(rows)
    else:
        status, values = _errors(sightings, truth)
        rows = np.flatnonzero(status == Status.OK)
        values, freedom = values[rows], np.full(len(rows), sightings.dim)
    warn_of(estimates=status)

    count, total, degrees = (
        _total_by(sightings.sender[rows], each, sightings.senders) for each in (freedom > 0, values, freedom)
    )
    share = 1 / np.where(count > 0, count, np.nan)
    average = total * share
    lower, upper = (chdtri(degrees, (1 + side * confidence) / 2) * share for side in (1, -1))
    verdict = np.select(
        [count == 0, average > upper, average < lower],
        ["no data", "overconfident", "underconfident"],
        "consistent",
    )
    statistic = "NIS" if truth is None else "NEES"
    return Consistency(
        statistic, count.astype(np.int64), average, degrees * share, lower, upper, verdict.tolist()
    )
