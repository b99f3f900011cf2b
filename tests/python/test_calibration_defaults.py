"""What `calibrate` learns unasked: which values to keep, drifts, and clocks that are far off."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

import fusegrad as fg

pytestmark = pytest.mark.long


def persistent(rng, size, share, seconds):
    """Errors of variance 1, a second apart."""
    kept = np.exp(-1 / seconds)
    drift = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=size), axis=0)
    return np.sqrt(share) * drift + np.sqrt(1 - share) * rng.normal(size=size)


def watched(errors, path=lambda time: np.zeros((len(time), 2)), delay=0):
    """Each sender has an array of errors, and states a σ of 1 for one object."""
    count, rows = len(errors), len(errors[0])
    sender = np.repeat(np.arange(count), rows)
    time = np.tile(np.arange(rows), count) + sender / count
    arrays = path(time) + np.concatenate(errors), np.tile(np.eye(2), (len(time), 1, 1)), sender, 0 * sender
    return arrays, {"time": time + np.broadcast_to(delay, count)[sender], "names": ["x", "y"]}


def loops(time):
    return 50 * np.column_stack([np.sin(time / 40) + np.sin(time / 17.3), np.cos(time / 29)])


@pytest.mark.parametrize("evidence", ["still", "target", "motion"])
def test_a_smooth_sender_is_not_taken_for_a_precise_one(rng, evidence):
    size = 2000, 2
    errors = [rng.normal(size=size), rng.normal(size=size), 2 * persistent(rng, size, 0.9, 8)]
    arrays, keywords = watched(errors, loops) if evidence == "motion" else watched(errors)
    keywords |= {
        "still": {},
        "target": {"target": np.zeros(2)},
        "motion": {"motion": "constant-velocity"},
    }[evidence]
    found = fg.calibrate(*arrays, learn="scale", **keywords)
    assert found.scale == pytest.approx([1, 1, 4], rel=0.25)
    assert found.drift == pytest.approx([0, 0, 0.9], abs=0.06)
    assert found.drift_time[2] == pytest.approx(8, rel=0.3)
    assert found.fit.nis == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("bias", [0, 2])
def test_with_no_learn_a_bias_is_kept_only_if_there_is_one(rng, bias):
    errors = rng.normal(size=(3, 500, 2)) * np.array([1, 2, 1])[:, None, None]
    errors[2] += bias
    arrays, keywords = watched(errors, loops)
    with warnings.catch_warnings():  # With no anchor, all biases could shift together.
        warnings.simplefilter("ignore", fg.UndeterminedWarning)
        found = fg.calibrate(*arrays, motion="constant-velocity", **keywords)
    assert ("bias" in found.learnt) == bool(bias)
    assert found.scale == pytest.approx([1, 4, 1], rel=0.2)
    if bias:
        assert found.bias[2] - found.bias[0] == pytest.approx([bias, bias], abs=0.25)


@pytest.mark.parametrize("delay", [18, -37, 100])
def test_a_clock_that_is_many_seconds_off_is_found_for_the_sender_that_is_named(rng, delay):
    (mean, cov, sender, group), keywords = watched(rng.normal(size=(2, 600, 2)), loops, [0, delay])
    names = np.array(["wheels", "gnss"])[sender]
    found = fg.calibrate(mean, cov, names, group, motion="constant-velocity", learn="gnss.delay", **keywords)
    assert (found.delay[0], found.delay_error[0]) == (0, 0)
    assert abs(found.delay[1] - delay) < 4 * found.delay_error[1] < 0.2
