"""Each sender's covariance factor and bias, from how the senders disagree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _settings
from ._arrays import Array
from ._batches import Gradients
from ._disagreement import Reals, Sightings, sound_rows, total_by
from ._libraries import from_extra
from ._status import Status, warn, warn_of

_LARGEST_LOG_SCALE = 40.0
_LOOSEST_LOG_SCALE = 0.5  # The standard error beyond which a factor is not determined
_LOOSEST_BIAS = 1e3  # The same for a bias, in units of its error if all else were known
_MOST_GATE_ROUNDS = 20
_LOWEST_GATE = 0.95  # Making up for the lost tail overshoots by 5% here, and by 17% at 0.9.


class UndeterminedWarning(UserWarning):
    """The data cannot determine some sender's factor or bias."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each of K senders. A calibrated estimate is `mean - bias[sender]` and `cov * scale[sender]`."""

    scale: Reals  #: [K]
    scale_error: Reals  #: [K]: its standard error, or infinity if it is not determined
    bias: Reals  #: [K, d]: 0 for the anchor, and for all if there is none
    bias_error: Reals  #: [K, d]
    determined: NDArray[np.bool_]  #: [K]: if not, other values fit the data about as well.
    status: NDArray[np.uint8]  #: [N]: why an estimate was not used, such as `Status.GATED`


class _Fit:
    """`disagreement` over some rows, as a function of a [K, 1 + d] table of log factors and biases."""

    def __init__(self, sightings: Sightings, rows: NDArray[np.intp], anchor: int | None) -> None:
        self.sightings, self.rows = sightings, rows
        self.mean, self.cov, self.sender = sightings.mean[rows], sightings.cov[rows], sightings.sender[rows]
        measured = sightings.measured[rows]
        self.finite_cov = np.where(measured[:, :, None] & measured[:, None, :], self.cov, 0)
        self.members = np.bincount(sightings.group[rows])[sightings.group[rows]]
        # What a sender says of objects that no one else sees is no evidence.
        self.evidence = self.by_sender(self.members > 1)
        self.free = np.zeros((sightings.senders, 1 + sightings.dim), bool)
        self.free[self.evidence > 0, : 1 if anchor is None else None] = True
        if anchor is not None:
            self.free[anchor, 1:] = False

    def by_sender(self, values: NDArray[Any]) -> Reals:
        return total_by(self.sender, values, self.sightings.senders)

    def calibrated(self, table: Reals) -> tuple[Reals, Reals]:
        return self.mean - table[self.sender, 1:], self.cov * np.exp(table[:, 0])[self.sender, None, None]

    def evaluate(self, table: Reals) -> tuple[float, Reals, Gradients]:
        each = self.sightings.disagreement(*self.calibrated(table), self.rows)
        by_log_scale = np.einsum("nij,nij->n", each.grad_cov, self.finite_cov) * np.exp(table[self.sender, 0])
        gradient = self.by_sender(np.column_stack([by_log_scale, -each.grad_mean]))
        return float(np.sum(each.cost / self.members)), gradient, each

    def units(self, table: Reals) -> Reals:
        """About each entry's standard error if all the others were known, which makes the problem round."""
        each = self.sightings.disagreement(np.zeros_like(self.mean), self.calibrated(table)[1], self.rows)
        information = np.column_stack(
            [self.evidence, self.by_sender(2 * np.einsum("nii->ni", each.grad_cov))]
        )
        units: Reals = 1 / np.sqrt(np.where(information > 0, information, 1))
        return units

    def rescaled(self, table: Reals) -> Reals:
        """Förstner's step: each factor times its sender's squared residuals over their expected value.

        It takes factors that are wrong by many decades close to the optimum. A search from that far off can
        overshoot to where a factor is near 0 and the cost is flat.
        """
        _, gradient, each = self.evaluate(table)
        squares = np.einsum("ni,nij,nj->n", each.grad_mean, self.finite_cov, each.grad_mean)
        seen = self.by_sender(squares) * np.exp(table[:, 0])
        expected = seen + 2 * gradient[:, 0]
        usable = self.free[:, 0] & (seen > 0) & (expected > 0)
        table = table.copy()
        table[usable, 0] += np.log(seen[usable] / expected[usable])
        table[:, 0] = table[:, 0].clip(-_LARGEST_LOG_SCALE, _LARGEST_LOG_SCALE)
        return table

    def minimised(self, table: Reals, free: NDArray[np.bool_]) -> Reals:
        from scipy.optimize import Bounds, minimize

        if not free.any():
            return table
        units, table = self.units(table)[free], table.copy()
        limit = np.where(np.nonzero(free)[1] == 0, _LARGEST_LOG_SCALE, np.inf) / units

        def objective(point: Reals) -> tuple[float, Reals]:
            table[free] = point * units
            value, gradient, _ = self.evaluate(table)
            return (value, gradient[free] * units) if np.isfinite(value) else (np.inf, np.zeros_like(point))

        options = {"ftol": 1e-14, "gtol": 1e-5, "maxiter": 500}
        bounds = Bounds(-limit, limit)
        best = minimize(
            objective, table[free] / units, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        table[free] = best.x * units
        return table

    def solved(self, table: Reals) -> Reals:
        biases = self.free & (np.arange(self.free.shape[1]) > 0)
        table = self.minimised(table, biases)
        for _ in range(10):
            table = self.rescaled(table)
        return self.minimised(table, self.free)

    def errors(self, table: Reals) -> Reals:
        """From the inverse Hessian, as the cost is a negative log likelihood. Infinite where it is flat."""
        units, step = self.units(table), 1e-3
        hessian = np.empty((self.free.sum(),) * 2)
        for row, entry in enumerate(zip(*np.nonzero(self.free), strict=True)):
            change = np.zeros_like(table)
            change[entry] = step * units[entry]
            difference = self.evaluate(table + change)[1] - self.evaluate(table - change)[1]
            hessian[row] = (difference * units)[self.free] / (2 * step)
        curvature, directions = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
        errors = np.full_like(table, np.inf)
        errors[self.free] = np.sqrt(directions**2 @ (1 / np.maximum(curvature, 1e-10))) * units[self.free]
        limits = np.column_stack([np.full(len(table), _LOOSEST_LOG_SCALE), _LOOSEST_BIAS * units[:, 1:]])
        return np.where(errors <= limits, errors, np.inf)

    def within_gate(self, table: Reals, gate: float) -> NDArray[np.intp]:
        from scipy.special import chdtri

        mean, cov = self.calibrated(table)
        kept = sound_rows(self.sightings.disagreement(mean, cov, self.rows, gate).status)
        # The engine's gate leaves two members of each group. If those disagree too, neither can be trusted.
        nis, freedom = self.sightings.innovations(mean[kept], cov[kept], self.rows[kept])
        group = self.sightings.group[self.rows[kept]]
        limits = chdtri(np.arange(1, self.sightings.dim + 1), 1 - gate)
        at_odds = (np.bincount(group)[group] == 2) & (nis > limits[freedom - 1])
        kept = kept[~at_odds]
        rows: NDArray[np.intp] = self.rows[kept]
        # Without an outlier, its group may lack an axis.
        return rows[sound_rows(self.sightings.disagreement(mean[kept], cov[kept], rows).status)]

    def spread_within(self, gate: float) -> float:
        """About how much of a Gaussian's covariance shows in what the gate leaves of these rows."""
        from scipy.special import chdtr, chdtri

        dim = self.sightings.dim
        after_one_test = chdtr(dim + 2, chdtri(dim, 1 - gate)) / gate
        # A group of n has n − 1 independent differences, and they face n tests; a pair faces one.
        differences = np.sum(1 - 1 / self.members)
        tests = np.sum(self.members > 2) + np.sum(self.members == 2) / 2
        return float(after_one_test ** (tests / differences))


def calibrate(
    mean: Array,
    cov: Array,
    sender: Array,
    group: Array,
    *,
    anchor: int | None = None,
    gate: float | None = None,
    axes: Sequence[int] | None = None,
    angles: Sequence[int] | None = None,
    min_variance: float = 0,
    **routing: Any,
) -> Calibration:
    """Finds the factor that each sender's covariances need, with no truth, by minimising `disagreement`.

    It assumes that errors are independent, between senders and between one sender's estimates. An error that
    senders share does not make them disagree, so it cannot be seen, and the factors then come out too small.

    With `anchor`, a sender whose means are taken to be unbiased, it finds the others' biases too. With
    `gate`, a probability such as 0.999, it fits and gates by turns until the factors settle, and makes up for
    the tail that the gate cuts from a Gaussian. `routing` is `backend`, `threads` and `context`.
    """
    with from_extra("scipy"):
        import scipy.optimize  # noqa: F401
    _settings.sensors(None, None, gate, 0)
    if gate and gate < _LOWEST_GATE:
        raise ValueError(f"a gate of {gate} cuts too much to calibrate on; give {_LOWEST_GATE} or more")
    sightings = Sightings(mean, cov, sender, group, axes, angles, min_variance, routing)
    if anchor is not None and anchor not in range(sightings.senders):
        raise ValueError(
            f"anchor is {anchor!r}, but the senders are numbered from 0 to {sightings.senders - 1}"
        )
    status = sightings.screen()
    warn_of(estimates=status)

    fit = everything = _Fit(sightings, sound_rows(status), anchor)
    table = fit.solved(np.zeros(fit.free.shape))
    lost_tail = np.zeros_like(table)
    for _ in range(_MOST_GATE_ROUNDS):
        rows = everything.within_gate(table + lost_tail, gate) if gate else fit.rows
        if not gate or np.array_equal(rows, fit.rows):
            break
        fit = _Fit(sightings, rows, anchor)
        earlier, table = table, fit.solved(table)
        lost_tail[:, 0] = -np.log(everything.spread_within(gate)) * fit.free[:, 0]
        if (abs(table - earlier) < 0.1 * fit.units(table)).all():
            break
    status[np.setdiff1d(everything.rows, fit.rows)] = Status.GATED

    errors = fit.errors(table)
    table += lost_tail
    errors[slice(None) if anchor is None else anchor, 1:] = 0
    determined = np.isfinite(errors).all(axis=1)
    if not determined.all():
        warn(
            UndeterminedWarning(
                f"the data cannot calibrate senders {np.flatnonzero(~determined).tolist()}: "
                "each needs enough objects in common with two others who are not far worse than it is"
            )
        )
    scale = np.exp(table[:, 0])
    return Calibration(scale, scale * errors[:, 0], table[:, 1:], errors[:, 1:], determined, status)
