"""A track starts with no guess: against statsmodels' exact diffuse filter, in any units, linear or not."""

import numpy as np
import pytest
from finite_differences import assert_exact_gradients
from scipy.spatial.transform import Rotation
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother
from support import gaussians

import fusegrad as fg

STATES = "new_mean", "new_cov", "cost"
ORDERS = {"random-walk": 0, "constant-velocity": 1, "constant-acceleration": 2}
ANCHORS = np.array([[0, 0, 0], [6, 0, 0], [0, 5, 0], [5, 6, 0.0]])
RANGES = {"names": ["range"], "state": ["x", "y"], "measure": "range = sqrt(x^2 + y^2)"}


def kinematics(order, dt, d):
    gaps = order - np.arange(order + 1)
    factorials = np.array([1, 1, 2])
    f = sum(np.eye(order + 1, k=k) * dt**k / factorials[k] for k in range(order + 1))
    powers = gaps[:, None] + gaps + 1
    q = dt**powers / (powers * np.outer(factorials[gaps], factorials[gaps]))
    return np.kron(f, np.eye(d)), np.kron(q, np.eye(d))


def with_holes(rng, n, d):
    """The first messages each lack an axis, so the axes are resolved at different times."""
    mean, cov = gaussians(rng, n, d)
    for row, axis in (0, d - 1), (1, 0), (4, 0):
        if d > 1:
            cov[row, axis], cov[row, :, axis] = 0, 0
            cov[row, axis, axis] = np.inf
    return mean, cov, np.cumsum(rng.uniform(0.3, 1, n))


def by_statsmodels(mean, cov, time, order):
    n, d = mean.shape
    k = d * (order + 1)
    f, q = zip(*(kinematics(order, dt, d) for dt in np.diff(time, append=time[-1] + 1)), strict=True)
    is_measured = np.isfinite(np.diagonal(cov, 0, 1, 2))
    model = KalmanSmoother(d, k, nobs=n)
    model.bind(np.where(is_measured, mean, np.nan).copy())
    model["design"], model["selection"] = np.eye(d, k), np.eye(k)
    model["obs_cov"] = np.where(np.isfinite(cov), cov, 1).transpose(1, 2, 0)
    model["transition"], model["state_cov"] = np.transpose(f, (1, 2, 0)), 0.5 * np.transpose(q, (1, 2, 0))
    model.initialize_diffuse()
    return model.smooth(smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("motion", ORDERS)
@pytest.mark.parametrize("d", [1, 2, 3, 5])
@pytest.mark.filterwarnings("ignore:The univariate filtering")
def test_the_diffuse_start_is_that_of_statsmodels(rng, backend, motion, d):
    mean, cov, time = with_holes(rng, 14, d)
    # statsmodels starts exactly only with equal gaps and, once an axis is missing, uncorrelated axes.
    time[:8] = time[7] + 0.6 * np.arange(-7, 1)
    cov[:5] = np.where(np.eye(d), cov[:5], 0)
    theirs = by_statsmodels(mean, cov, time, ORDERS[motion])
    options = {"motion": motion, "process_noise": 0.5, "outliers": "keep", "backend": backend}
    filtered, smoothed = (
        fg.track(mean, cov, time, **options),
        fg.track(mean, cov, time, smooth=True, **options),
    )
    later = slice(theirs.nobs_diffuse, None)
    np.testing.assert_allclose(filtered.mean[later], theirs.filtered_state.T[later], atol=1e-9)
    np.testing.assert_allclose(filtered.cov[later], theirs.filtered_state_cov.T[later], atol=1e-9)
    np.testing.assert_allclose(filtered.cost[later], -theirs.llf_obs[later], atol=1e-9)
    np.testing.assert_allclose(smoothed.mean, theirs.smoothed_state.T, atol=1e-8)
    np.testing.assert_allclose(smoothed.cov, theirs.smoothed_state_cov.T, atol=1e-7)


@pytest.mark.parametrize("motion", ORDERS)
@pytest.mark.parametrize("d", [1, 3])
def test_the_smoother_is_least_squares_on_all_states_with_no_prior(rng, motion, d):
    mean, cov, time = with_holes(rng, 10, d)
    k = d * (ORDERS[motion] + 1)
    states = np.eye(10 * k).reshape(10, k, -1)
    information, weighted = np.zeros((10 * k, 10 * k)), np.zeros(10 * k)
    for row in range(10):
        axes = np.flatnonzero(np.isfinite(np.diag(cov[row])))
        weights = states[row, axes].T @ np.linalg.inv(cov[row][np.ix_(axes, axes)])
        information, weighted = (
            information + weights @ states[row, axes],
            weighted + weights @ mean[row, axes],
        )
        if row > 0:
            f, q = kinematics(ORDERS[motion], time[row] - time[row - 1], d)
            step = states[row] - f @ states[row - 1]
            information += step.T @ np.linalg.solve(q, step)
    found = fg.track(mean, cov, time, motion=motion, process_noise=1, outliers="keep", smooth=True)
    joint = np.linalg.inv(information)
    np.testing.assert_allclose(found.mean, states @ joint @ weighted, atol=1e-7)
    np.testing.assert_allclose(found.cov, states @ joint @ states.transpose(0, 2, 1), atol=1e-7)


@pytest.mark.parametrize("d", [1, 2])
def test_an_axis_that_is_not_determined_yet_has_an_infinite_variance_and_costs_nothing(d):
    mean, cov = np.outer([1, 5, 9.5], np.ones(d)), np.tile(np.eye(d), (3, 1, 1))
    states = fg.track(mean, cov, [0, 2, 4], motion="constant-velocity", process_noise=3)
    np.testing.assert_array_equal(states.cov[0], np.diag([1] * d + [np.inf] * d))
    np.testing.assert_allclose(states.mean[:2, [0, d]], [[1, 0], [5, 2]])
    np.testing.assert_allclose(states.cov[1, ::d, ::d], [[1, 0.5], [0.5, 0.5 + 3 * 2 / 3]])
    assert states.cost[:2].tolist() == [0, 0]
    assert states.cost[2] > 0


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize(("metres", "seconds"), [(1e9, 1), (1e-9, 1e4), (1e3, 1e-6)])
def test_units_do_not_matter(rng, smooth, metres, seconds):
    mean, cov, time = with_holes(rng, 12, 2)
    options = {"motion": "constant-velocity", "smooth": smooth}
    plain = fg.track(mean, cov, time, process_noise=2, **options)
    other = fg.track(
        mean * metres, cov * metres**2, time * seconds, process_noise=2 * metres**2 / seconds**3, **options
    )
    units = metres / np.array([1, 1, seconds, seconds])
    np.testing.assert_allclose(other.mean / units, plain.mean, atol=1e-9)
    np.testing.assert_allclose(other.cov / np.outer(units, units), plain.cov, atol=1e-9)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("motion", ORDERS)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_no_variance_is_negative_after_a_year(rng, smooth, motion, d):
    time = np.r_[np.arange(5.0), 3.15e7 + np.arange(5.0)]
    mean, cov = gaussians(rng, 10, d)
    states = fg.track(0.1 * mean, 0.01 * cov, time, motion=motion, process_noise=1, smooth=smooth)
    anew = fg.track(0.1 * mean[5:], 0.01 * cov[5:], time[5:], motion=motion, process_noise=1, smooth=smooth)
    assert (np.diagonal(states.cov, 0, 1, 2) > 0).all()
    np.testing.assert_allclose(states.cov[8:], anew.cov[3:], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("motion", ORDERS)
@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_gradients_through_a_diffuse_start_are_exact(rng, smooth, motion, d):
    mean, cov, time = (
        np.concatenate(own) for own in zip(with_holes(rng, 9, d), with_holes(rng, 6, d), strict=True)
    )
    arrays = {
        "mean": mean,
        "cov": cov,
        "time": time,
        "group": np.repeat([0, 1], [9, 6]),
        "process_noise": np.array([0.7]),
    }
    wrt = "mean", "cov", "time", "process_noise"
    assert_exact_gradients(rng, "track", arrays, wrt, STATES, motion=motion, smooth=smooth)


@pytest.mark.parametrize("smooth", [False, True])
def test_gradients_at_ones_own_matrices_are_exact_with_no_prior(rng, smooth):
    mean, cov = gaussians(rng, 7, 2)
    arrays = {
        "mean": mean,
        "cov": cov,
        "matrix": rng.normal(size=(7, 2, 3)),
        "noise": gaussians(rng, 7, 3)[1],
    }
    arrays |= {"transition": np.eye(3) + 0.3 * rng.normal(size=(7, 3, 3))}
    assert_exact_gradients(rng, "track", arrays, tuple(arrays), STATES, smooth=smooth)


def ranges_to(rng, place, velocity, n=40):
    time, sender = 0.1 * np.arange(n), np.arange(n) % 4
    path = place + np.outer(time, velocity)
    mean = np.linalg.norm(path - ANCHORS[sender, :2], axis=1) + rng.normal(0, 0.05, n)
    arrays = {"mean": mean[:, None], "cov": np.full((n, 1, 1), 0.05**2), "time": time}
    return arrays | {"sender": sender, "mount": ANCHORS, "process_noise": np.array([0.1])}, path


def test_ranges_alone_find_their_start_on_every_side_of_the_anchors(rng):
    for angle in np.linspace(0, 2 * np.pi, 24, endpoint=False):
        arrays, path = ranges_to(
            rng, rng.uniform(1, 30) * np.array([np.cos(angle), np.sin(angle)]), [1, -0.5]
        )
        arrays["mean"][2] += 20
        states = fg.track(**arrays, motion="constant-velocity", **RANGES)
        error = states.mean[-1, :2] - path[-1]
        assert error @ np.linalg.solve(states.cov[-1, :2, :2], error) < 16


def confidently_wrong(states, path, tracks):
    """How many tracks have a row that is over six of its own standard deviations off."""
    errors = (states.mean[:, :2] - path) ** 2 / np.diagonal(states.cov, 0, 1, 2)[:, :2]
    return (errors.reshape(tracks, -1) > 36).any(1).sum()


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("echo", [None, 0, 1, 2, 3])
def test_a_tag_among_its_anchors_is_right_from_its_first_row(rng, smooth, echo):
    anchors = np.array([[0, 0, 0], [20, 0, 0], [20, 15, 0], [0, 15, 0.0]])
    tracks, time, sender = 100, 0.05 * np.arange(48), np.arange(48) % 4
    paths = rng.uniform(3, [17, 12], (tracks, 1, 2)) + rng.normal(size=(tracks, 1, 2)) * time[:, None]
    ranges = rng.normal(np.linalg.norm(paths - anchors[sender, :2], axis=2), 0.1)
    if echo is not None:
        ranges[:, echo] += rng.uniform(1.5, 8, tracks)
    states = fg.track(
        ranges.reshape(-1, 1),
        np.full((ranges.size, 1, 1), 0.01),
        np.tile(time, tracks),
        np.repeat(np.arange(tracks), 48),
        sender=np.tile(sender, tracks),
        mount=anchors,
        process_noise=0.1,
        smooth=smooth,
        **RANGES,
    )
    assert confidently_wrong(states, paths.reshape(-1, 2), tracks) <= (0 if echo is None else 2)
    assert np.isfinite(states.cov.reshape(tracks, 48, -1)[:, 8:]).all()


@pytest.mark.parametrize("misread", [None, 0, 1, 2])
@pytest.mark.parametrize("speed", [3, 10])
def test_constant_turn_is_not_misled_by_the_noise_or_an_outlier_in_its_first_fixes(rng, speed, misread):
    tracks, time = 100, 0.1 * np.arange(40)
    paths = rng.normal(0, speed, (tracks, 1, 2)) * time[:, None]
    fixes = rng.normal(paths, 1.5)
    if misread is not None:
        fixes[:, misread] += rng.uniform(15, 100, (tracks, 2))
    states = fg.track(
        fixes.reshape(-1, 2),
        np.tile(1.5**2 * np.eye(2), (tracks * 40, 1, 1)),
        np.tile(time, tracks),
        np.repeat(np.arange(tracks), 40),
        names=["x", "y"],
        motion="constant-turn",
        process_noise=[0, 0, 0.1, 0, 1e-3],
    )
    assert confidently_wrong(states, paths.reshape(-1, 2), tracks) <= (0 if misread is None else 3)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_an_echo_among_the_first_ranges_follows_the_setting_for_outliers(rng, backend):
    arrays, path = ranges_to(rng, np.array([8, 3]), [1, -0.5])
    arrays["mean"][1] += 3
    options = {"backend": backend, **arrays, **RANGES}
    softened, kept = fg.track(**options), fg.track(outliers="keep", **options)
    gated = fg.track(gate=0.9999, **options)
    assert not softened.status.any()
    assert confidently_wrong(softened, path, 1) == 0
    assert confidently_wrong(kept, path, 1) == 1
    assert np.flatnonzero(gated.status).tolist() == [1]
    np.testing.assert_allclose(gated.mean[2:8], softened.mean[2:8], atol=1e-6)


def test_constant_turn_keeps_a_straight_line_in_any_direction(rng):
    time, heading = np.tile(np.arange(40.0), 200), np.repeat(rng.uniform(-np.pi, np.pi, 200), 40)
    path = (np.repeat(rng.uniform(1, 30, 200), 40) * time * [np.cos(heading), np.sin(heading)]).T
    states = fg.track(
        path + rng.normal(0, 0.5, path.shape),
        np.tile(0.25 * np.eye(2), (8000, 1, 1)),
        time,
        np.arange(8000) // 40,
        names=["x", "y"],
        motion="constant-turn",
        process_noise=[0, 0, 0.01, 0, 1e-4],
    )
    errors = np.sqrt(np.mean(np.sum((states.mean[:, :2] - path) ** 2, 1).reshape(200, 40), 1))
    assert errors.max() < np.sqrt(2) * 0.5 * 1.1
    assert (states.mean[39::40, 2] > 0).all()


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("echo", [0, 3])
def test_gradients_through_a_nonlinear_start_are_exact(rng, smooth, echo):
    arrays, _ = ranges_to(rng, np.array([8, 3]), [1, -0.5], 24)
    arrays["mean"][1] += echo
    wrt = "mean", "cov", "time", "process_noise", "mount"
    options = {"step": 1e-7, "smooth": smooth}
    assert_exact_gradients(rng, "track", arrays, wrt, STATES, motion="constant-velocity", **RANGES, **options)

    time = np.arange(12.0)
    arc = 40 * np.c_[np.sin(0.1 * time), 1 - np.cos(0.1 * time)] + rng.normal(0, 0.2, (12, 2))
    arrays = {
        "mean": arc,
        "cov": 0.04 * gaussians(rng, 12, 2)[1],
        "time": time,
        "process_noise": np.full(5, 1e-2),
    }
    assert_exact_gradients(
        rng, "track", arrays, wrt[:4], STATES, motion="constant-turn", names=["x", "y"], **options
    )


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("lever", [[1, 0, 2], [1, 0, 0]])
@pytest.mark.parametrize("tilt", [1e-12, 1e-9, 1e-6])
def test_a_direction_that_one_axis_barely_sees_is_resolved_by_another(backend, lever, tilt):
    def track(tilt):
        pose = np.array([0, -1, -2, tilt, tilt / 2, np.pi / 2 + tilt])
        antenna = pose[:3] + Rotation.from_euler("xyz", pose[3:]).apply(lever)
        return fg.track(
            [pose, [*antenna, 0, 0, 0]] * 3,
            var=[[0.04, 0.09, 0.1, 0.01, 0.01, 0.01], [1, 4, 9, np.inf, np.inf, np.inf]] * 3,
            time=np.arange(6) / 2,
            sender=[0, 1] * 3,
            names=["x", "y", "z", "roll", "pitch", "yaw"],
            lever=[[0] * 6, [*lever, 0, 0, 0]],
            process_noise=1,
            backend=backend,
        )

    np.testing.assert_allclose(track(tilt).cov[2:], track(0).cov[2:], atol=1e-5)
