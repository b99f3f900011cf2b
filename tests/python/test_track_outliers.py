"""Outliers in a track count for less, restart it if they persist, and widen it if they are the rule."""

import numpy as np
import pytest
from finite_differences import assert_exact_gradients

import fusegrad as fg

MOVING = {"motion": "constant-velocity", "process_noise": 1e-3}


def line(rng, n, d=2, sigma=0.1):
    time = np.arange(float(n))
    path = np.outer(time, np.ones(d))
    return path + rng.normal(0, sigma, (n, d)), np.tile(0.01 * np.eye(d), (n, 1, 1)), time, path


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("d", [1, 2])
def test_an_outlier_is_an_update_whose_innovation_is_on_the_quantile(rng, backend, d):
    mean, cov, time, path = line(rng, 30, d)
    mean[20] += 50
    wrt = "doubt", "innovation"
    soft = fg.track(mean, cov, time, wrt=wrt, backend=backend, **MOVING)
    kept = fg.track(mean, cov, time, outliers="keep", backend=backend, **MOVING)
    np.testing.assert_array_equal(soft.mean[:20], kept.mean[:20])
    assert np.flatnonzero(soft.doubt != 1).tolist() == [20]
    assert np.sum(soft.innovation[20] ** 2) / soft.doubt[20] == pytest.approx([10.8276, 13.8155][d - 1], 1e-5)
    assert abs(soft.mean[20, :d] - path[20]).max() < 0.3 < 10 < abs(kept.mean[20, :d] - path[20]).max()


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("d", [1, 2])
def test_a_run_of_outliers_restarts_the_track_from_its_first(rng, smooth, d):
    mean, cov, time, _ = line(rng, 40, d)
    mean[20:] += 100
    states = fg.track(mean, cov, time, smooth=smooth, **MOVING)
    anew = fg.track(mean[20:], cov[20:], time[20:], smooth=smooth, **MOVING)
    assert states.segment.tolist() == [0] * 20 + [1] * 20
    np.testing.assert_allclose(states.mean[20:], anew.mean, atol=1e-9)
    assert not fg.track(mean, cov, time, restart_after=0, **MOVING).segment.any()


def fixes_among_speeds(rng):
    """Returns the keywords of a track with nine speeds after each fix, and the true positions."""
    time = np.arange(400) / 10
    is_fix = np.arange(400) % 10 == 0
    mean = np.column_stack([time, np.ones(400)]) + rng.normal(0, 0.1, (400, 2))
    variance = np.where(np.column_stack([is_fix, ~is_fix]), 0.01, np.inf)
    return {"mean": mean, "var": variance, "time": time, "names": ["x", "vx"], **MOVING}, time.copy()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_speeds_that_fit_do_not_lock_a_track_into_the_wrong_place(rng, backend):
    messages, truth = fixes_among_speeds(rng)
    messages["mean"][200:, 0] += 100
    truth[200:] += 100
    states = fg.track(**messages, backend=backend)
    assert states.segment.tolist() == [0] * 200 + [1] * 200
    assert abs(states.mean[:, 0] - truth).max() < 0.5


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_fixes_that_fit_keep_a_few_wrong_speeds_from_restarting_a_track(rng, backend):
    messages, truth = fixes_among_speeds(rng)
    messages["mean"][197:204, 1] += 100
    states = fg.track(**messages, backend=backend)
    assert not states.segment.any()
    assert abs(states.mean[:, 0] - truth).max() < 0.5


def test_a_misread_first_row_does_not_spoil_the_track(rng):
    mean, cov, time, path = line(rng, 30)
    mean[0] += 100
    assert abs(fg.track(mean, cov, time, **MOVING).mean[2:, :2] - path[2:]).max() < 0.4


def test_clean_tracks_hardly_change(rng):
    mean, cov, time, _ = line(rng, 5000)
    soft, kept = (fg.track(mean, cov, time, outliers=own, **MOVING) for own in ("soften", "keep"))
    assert not soft.segment.any()
    assert np.sqrt(np.mean((soft.mean - kept.mean) ** 2)) < 1e-3
    np.testing.assert_allclose(soft.cov[2:].mean(0), kept.cov[2:].mean(0), rtol=1e-3)


@pytest.mark.parametrize("smooth", [False, True])
def test_noise_that_is_understated_tenfold_widens_the_track(rng, smooth):
    mean, cov, time, path = line(rng, 2000, sigma=1)
    states = fg.track(mean, cov, time, smooth=smooth, **MOVING)
    assert 0.7 < fg.score(states.mean[100:, :2], states.cov[100:, :2, :2], truth=path[100:]).all.nees < 4
    assert states.segment[-1] == states.segment[100]
    if not smooth:
        np.testing.assert_array_equal(
            fg.track(mean[:300], cov[:300], time[:300], **MOVING).cov[:290], states.cov[:290]
        )


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_gradients_through_outliers_restarts_and_widening_are_exact(rng, smooth, d):
    parts = line(rng, 30, d), line(rng, 25, d, sigma=1)
    mean, cov, time, _ = (np.concatenate(own) for own in zip(*parts, strict=True))
    mean[[6, 8]] += 3
    mean[15:30] -= 20
    arrays = {
        "mean": mean,
        "cov": cov,
        "time": time,
        "group": np.arange(55) // 30,
        "process_noise": np.array([1e-2]),
    }
    options = {"motion": "constant-velocity", "smooth": smooth}
    found = fg.apply("track", arrays, wrt=["doubt"], **options)
    assert found["doubt"][6] > 1
    assert found["segment"][15] == 1
    wrt = "mean", "cov", "time", "process_noise"
    assert_exact_gradients(rng, "track", arrays, wrt, ("new_mean", "new_cov", "cost"), step=1e-7, **options)
