"""Whether each sender's errors are as large as its covariances say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import HOST, Array, check_shape
from ._batches import Batch
from ._disagreement import Reals, Sightings, sound_rows, total_by
from ._libraries import from_extra
from ._status import warn_of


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

    def __str__(self) -> str:
        lines = [f"sender   count {self.statistic:>9}  {'bounds':18}verdict"]
        for k, verdict in enumerate(self.verdict):
            bounds = f"{self.lower[k]:.3g} to {self.upper[k]:.3g}"
            lines.append(f"{k:6} {self.count[k]:7} {self.average[k]:9.3g}  {bounds:18}{verdict}")
        return "\n".join(lines)


def _errors(sightings: Sightings, truth: Array) -> tuple[NDArray[np.uint8], Reals]:
    """Each estimate's status and NEES."""
    truth = HOST.reals("truth", truth, "float64")
    shape = (max(sightings.groups, len(truth) if truth.ndim == 2 else 0), sightings.dim)
    check_shape("truth", truth, f"the groups' means have shape {(sightings.groups, sightings.dim)}", shape)
    # `quadratic` is in units of its target's covariance, so the estimates are the targets here.
    batch = Batch(truth[sightings.given_group], np.zeros_like(sightings.cov), **sightings.keywords)
    result = batch.gradients(_core.Cost("quadratic"), (sightings.mean, sightings.cov), wrt=())
    return result.status, 2 * result.cost


def consistency(
    mean: Array,
    cov: Array,
    sender: Array,
    group: Array,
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
    sightings = Sightings(mean, cov, sender, group, axes, angles, min_variance, routing)
    if truth is None:
        status = sightings.screen()
        rows = sound_rows(status)
        values, freedom = sightings.innovations(sightings.mean[rows], sightings.cov[rows], rows)
    else:
        status, values = _errors(sightings, truth)
        rows = sound_rows(status)
        values, freedom = values[rows], np.full(len(rows), sightings.dim)
    warn_of(estimates=status)

    count, total, degrees = (
        total_by(sightings.sender[rows], each, sightings.senders) for each in (freedom > 0, values, freedom)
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
