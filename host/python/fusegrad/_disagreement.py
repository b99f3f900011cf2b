"""What `calibrate` and `consistency` share: senders' estimates, and how far each is from the others."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _core, _settings
from ._arrays import HOST, Array
from ._batches import Batch, Gradients
from ._status import Status

Reals: TypeAlias = NDArray[np.float64]

_UNMEASURED = 1e300


def total_by(index: NDArray[Any], values: NDArray[Any], count: int) -> Reals:
    totals = np.zeros((count, *values.shape[1:]))
    np.add.at(totals, index, values)
    return totals


class Sightings:
    """On the kept axes and with variances raised, so that a covariance can then be scaled."""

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
        self.group, self.groups = _arrays.one_index_each(HOST, "group", group, mean)
        self.dim = _settings.sensors(axes, angles, None, min_variance).kept_dim(mean.shape[1])
        kept = np.array(axes) if axes is not None and len(axes) else np.arange(self.dim)
        self.mean: Reals = np.ascontiguousarray(mean[:, kept])
        self.cov: Reals = np.ascontiguousarray(cov[:, kept[:, None], kept])
        variance = np.einsum("nii->ni", self.cov)  # A view
        variance[(variance >= 0) & (variance < min_variance)] = min_variance
        self.measured = ~(variance >= _UNMEASURED)
        variance[~self.measured] = np.inf
        self.keywords = {"angles": angles, **routing}

    def disagreement(
        self, mean: Reals, cov: Reals, rows: NDArray[Any], gate: float | None = None
    ) -> Gradients:
        """Among those rows alone, whose means and covariances are given."""
        batch = Batch(mean, cov, self.group[rows], gate=gate, **self.keywords)
        return batch.gradients(_core.Cost("disagreement"))

    def innovations(self, mean: Reals, cov: Reals, rows: NDArray[Any]) -> tuple[Reals, NDArray[Any]]:
        """Each of those sound rows' NIS against the fusion of the others, and its degrees of freedom.

        Let e be its difference from that fusion, and W the inverse of e's covariance. The gradients of
        `disagreement` are g = W e and (W − g gᵀ)/2, so means of 0 give W, and eᵀW e = gᵀW⁻¹g.
        """
        pull = self.disagreement(mean, cov, rows).grad_mean
        weight = 2 * self.disagreement(np.zeros_like(mean), cov, rows).grad_cov
        group, measured = self.group[rows], self.measured[rows]
        diagonal = np.einsum("nii->ni", weight)
        compared = measured & (total_by(group, measured, self.groups)[group] > 1) & (diagonal > 0)
        unit = np.where(compared, 1 / np.sqrt(np.where(compared, diagonal, 1)), 0)
        pull = np.nan_to_num(pull) * unit
        inverse = np.linalg.pinv(np.nan_to_num(weight) * unit[:, :, None] * unit[:, None, :], hermitian=True)
        return np.einsum("ni,nij,nj->n", pull, inverse, pull), compared.sum(axis=1)

    def screen(self) -> NDArray[np.uint8]:
        status: NDArray[np.uint8] = self.disagreement(self.mean, self.cov, np.arange(len(self.mean))).status
        return status


def sound_rows(status: NDArray[np.uint8]) -> NDArray[np.intp]:
    return np.flatnonzero(status == Status.OK)
