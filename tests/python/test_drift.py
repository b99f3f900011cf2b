"""Errors that persist, against generalised least squares on the covariance of all messages together."""

import numpy as np
import pytest
from finite_differences import assert_exact_gradients
from support import gaussians

import fusegrad as fg

pytestmark = pytest.mark.long

DRIFTS = {"drift": np.array([0.7, 0.3, 0.95]), "drift_time": np.array([2, 0.5, 9.0])}


def log(rng, n=14, d=2):
    mean, cov = gaussians(rng, n, d)
    return {"mean": mean, "cov": cov, "time": rng.uniform(0, 6, n), "sender": np.arange(n) % 3, **DRIFTS}


def joint_covariance(cov, time, sender, drift, drift_time, **_):
    roots = np.linalg.cholesky(cov)
    shares = (
        drift[sender] * np.exp(-abs(time[:, None] - time) / drift_time[sender]) * (sender[:, None] == sender)
    )
    np.fill_diagonal(shares, 1)
    return np.einsum("ab,aik,bjk->aibj", shares, roots, roots).reshape(cov.shape[0] * cov.shape[1], -1)


def least_squares(design, noise, values):
    """Returns the estimate, its covariance, and the negative log likelihood under a flat prior."""
    weights = np.linalg.inv(noise)
    cov = np.linalg.inv(design.T @ weights @ design)
    mean = cov @ design.T @ weights @ values
    residual = values - design @ mean
    volumes = np.linalg.slogdet(2 * np.pi * noise)[1] - np.linalg.slogdet(2 * np.pi * cov)[1]
    return mean, cov, (residual @ weights @ residual + volumes) / 2


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_fusion_and_its_disagreement_are_those_of_least_squares(rng, backend, d):
    given = log(rng, d=d)
    mean, cov, cost = least_squares(
        np.tile(np.eye(d), (14, 1)), joint_covariance(**given), given["mean"].ravel()
    )
    given |= {"group": np.zeros(14, int), "backend": backend}
    for rule in "information", "robust":
        fused = (
            fg.fuse(**given, rule=rule)
            if rule == "information"
            else fg.fuse(**given | {"mean": given["mean"] / 10})
        )
        np.testing.assert_allclose(fused.mean[0], mean if rule == "information" else mean / 10, atol=1e-10)
        np.testing.assert_allclose(fused.cov[0], cov, atol=1e-10)
        assert fused.count[0] == 14
    np.testing.assert_allclose(fg.gradients(**given, cost="disagreement").cost, cost, rtol=1e-10)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_track_is_that_of_least_squares(rng, backend):
    given = log(rng)
    design = np.concatenate([np.kron([1, time], np.eye(2)) for time in given["time"]])
    mean, cov, _ = least_squares(design, joint_covariance(**given), given["mean"].ravel())
    options = {"motion": "constant-velocity", "process_noise": 0, "outliers": "keep", "backend": backend}
    smoothed, filtered = fg.track(**given, smooth=True, **options), fg.track(**given, **options)
    for row, time in enumerate(given["time"]):
        f = np.kron([[1, time], [0, 1]], np.eye(2))
        for states in [smoothed] + [filtered] * int(time == given["time"].max()):
            np.testing.assert_allclose(states.mean[row], f @ mean, atol=1e-8)
            np.testing.assert_allclose(states.cov[row], f @ cov @ f.T, atol=1e-8)


def test_a_drift_of_0_changes_nothing(rng):
    given = log(rng) | {"group": np.arange(14) % 2}
    plain = {name: given[name] for name in ("mean", "cov", "group")}
    none = given | {"drift": np.zeros(3)}
    np.testing.assert_allclose(fg.fuse(**none).cov, fg.fuse(**plain, sender=given["sender"]).cov, atol=1e-14)
    np.testing.assert_allclose(
        fg.fuse(**none, rule="information").cov, fg.fuse(**plain, rule="information").cov
    )
    moving = {"motion": "constant-velocity", "process_noise": 1}
    np.testing.assert_allclose(
        fg.track(**none, **moving).cov, fg.track(**plain, time=given["time"], **moving).cov
    )


@pytest.mark.parametrize("smooth", [False, True])
def test_gradients_of_a_track_are_exact(rng, smooth):
    arrays = log(rng, 20) | {"group": np.arange(20) // 12, "process_noise": np.array([0.4])}
    arrays["mean"][9] += 30
    wrt = "mean", "cov", "time", "process_noise", "drift", "drift_time"
    assert_exact_gradients(
        rng, "track", arrays, wrt, ("new_mean", "new_cov", "cost"), motion="constant-velocity", smooth=smooth
    )


@pytest.mark.parametrize("rule", ["information", "robust"])
def test_gradients_of_a_fusion_are_exact(rng, rule):
    arrays = log(rng, 20) | {"group": np.minimum(np.arange(20) // 8, 2), "delay": np.zeros(3)}
    wrt = "mean", "cov", "time", "drift", "drift_time"
    assert_exact_gradients(rng, "fuse", arrays, wrt, ("fused_mean", "fused_cov"), rule=rule)


@pytest.mark.parametrize("cost", ["disagreement", "nll"])
def test_gradients_of_a_groups_cost_are_exact(rng, cost):
    given = log(rng) | {"group": np.zeros(14, int), "cost": cost, "through": "information"}
    found = fg.gradients(**given, wrt=("mean", "drift", "drift_time"))
    for name in "mean", "drift", "drift_time":
        change = 1e-6 * rng.normal(size=given[name].shape)
        ends = [fg.gradients(**given | {name: given[name] + sign * change}).cost[0] for sign in (1, -1)]
        assert np.sum(getattr(found, f"grad_{name}") * change) == pytest.approx(
            (ends[0] - ends[1]) / 2, rel=1e-5
        )


@pytest.mark.parametrize("senders", [4, 60])
def test_a_track_stays_honest_with_any_number_of_senders(rng, senders):
    steps, tracks, kept = 40, 40, np.exp(-1 / 10)
    drifts = rng.normal(size=(steps, tracks, senders, 2))
    for step in range(1, steps):
        drifts[step] = kept * drifts[step - 1] + np.sqrt(1 - kept**2) * drifts[step]
    errors = np.sqrt(0.8) * drifts + np.sqrt(0.2) * rng.normal(size=drifts.shape)
    time, group, sender = (own.ravel() for own in np.indices(drifts.shape[:3]))
    given = {
        "mean": errors.reshape(-1, 2),
        "cov": np.tile(np.eye(2), (len(time), 1, 1)),
        "time": time,
        "group": group,
    }
    given |= {"motion": "constant-velocity", "process_noise": 1e-9}
    last = (time == steps - 1) & (sender == senders - 1)

    def nees(states):
        return fg.score(states.mean[last, :2], states.cov[last, :2, :2], truth=np.zeros((tracks, 2))).all.nees

    assert (
        1 < nees(fg.track(**given, sender=sender, drift=0.8, drift_time=10)) < 3 < 8 < nees(fg.track(**given))
    )


def test_a_wrong_drift_is_refused(rng):
    given = log(rng) | {"group": np.zeros(14, int)}
    for change, cause in [
        ({"drift": 1.5}, "share from 0 to 1"),
        ({"drift_time": -1}, "0 or more"),
        ({"drift_time": None}, "go together"),
        ({"drift": [0.1, 0.2]}, "at least 3 rows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fg.fuse(**given | change)
