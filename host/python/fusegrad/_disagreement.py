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
        self.given_group, self.groups = _arrays.one_index_each(HOST, "group", group, mean)
        self.group = np.unique(self.given_group, return_inverse=True)[1]  # Without gaps, which cost memory
        self.dim = _settings.sensors(axes, angles, None, min_variance).kept_dim(mean.shape[1])
        _arrays.check_not_sparse("sender", self.senders, len(mean), 8 * (8 + self.dim))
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
        """Each of those sound rows' NIS against the fusion of the others, and its degrees of freedom."""
        batch = Batch(mean, cov, self.group[rows], **self.keywords)
        fusion = _core.Fusion("information", "det", 0)
        results = batch.run("fuse", batch.members(), ["member_nis", "member_freedom"], fusion=fusion)
        return results["member_nis"], results["member_freedom"]

    def screen(self) -> NDArray[np.uint8]:
        status: NDArray[np.uint8] = self.disagreement(self.mean, self.cov, np.arange(len(self.mean))).status
        return status


def sound_rows(status: NDArray[np.uint8]) -> NDArray[np.intp]:
    return np.flatnonzero(status == Status.OK)
