"""What `calibrate` gives where the stated noise is wrong, or the data leave values open."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

import fusegrad as fg

pytestmark = pytest.mark.long

BIAS = np.array([0, 2, -1])


def weighings(errors, objects=None):
    """Three scales state a σ of 1. `errors` has a row for each time, which by default has its own object."""
    time = np.repeat(np.arange(len(errors)), 3)
    group = time if objects is None else time % objects
    mean = (errors + BIAS).reshape(-1, 1) + 10.0 * group[:, None]
    arrays = mean, np.ones((len(mean), 1, 1)), np.tile(np.arange(3), len(errors)), group
    return arrays, {"time": time.astype(float), "anchor": 0}


def white(rng):
    return rng.normal(size=(200, 3))


def persistent(rng):
    return lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=(600, 3)), axis=0)[200:]


def understated(rng):
    return 10 * white(rng)


def understated_by_one(rng):
    return white(rng) * [1, 10, 1]


def misread(rng):
    return white(rng) + 300 * (rng.random((200, 3)) < [0, 0.03, 0])


@pytest.mark.parametrize(("learn", "objects"), [("bias", 4), ("bias,scale", None)])
@pytest.mark.parametrize("noise", [white, persistent, understated, understated_by_one, misread])
def test_a_95_percent_interval_holds_the_truth_and_is_not_far_too_wide(rng, noise, learn, objects):
    off, errors = np.zeros(100), np.zeros(100)
    for run in range(100):
        arrays, keywords = weighings(noise(rng), objects)
        with warnings.catch_warnings():  # Beside a far worse sender, a factor may be open.
            warnings.simplefilter("ignore", fg.UndeterminedWarning)
            found = fg.calibrate(*arrays, learn=learn, **keywords)
        assert found.converged
        off[run], errors[run] = found.bias[1, 0] - BIAS[1], found.bias_error[1, 0]
    assert np.sum(abs(off) <= 1.96 * errors) >= 88
    assert np.median(errors) < 1.6 * np.sqrt(np.mean(off**2))


def test_intervals_hold_the_truth_where_bearings_are_wide(rng):
    sender, group = np.tile(np.arange(3), 300), np.repeat(np.arange(300), 3)
    mount, noise = np.array([[0, 0, 0], [20, 0, 0], [10, 25, 0]]), np.array([0.05, 0.05])
    bias, held = np.array([[0.3, 0.02], [0, 0], [-0.2, -0.03]]), np.zeros((3, 2))
    for _ in range(100):
        x, y = (rng.uniform([4, 4], [16, 18], (300, 2))[group] - mount[sender, :2]).T
        mean = np.column_stack([np.hypot(x, y), np.arctan2(y, x)]) + bias[sender]
        mean += noise * rng.normal(size=mean.shape)
        cov = np.tile(np.diag(noise**2), (900, 1, 1))
        found = fg.calibrate(mean, cov, sender, group, learn="bias", names=["range", "bearing"], mount=mount)
        held += abs(found.bias - bias) <= 1.96 * found.bias_error
    assert held.min() >= 88


def test_intervals_hold_the_truth_along_a_chain_of_200_senders(rng):
    group = np.repeat(np.arange(199 * 4), 2)
    sender = group // 4 + np.arange(len(group)) % 2
    exact, held = np.sqrt(np.arange(200) / 2), np.zeros(200)
    for _ in range(100):
        bias = rng.normal(size=200) * (np.arange(200) > 0)
        mean = (bias[sender] + rng.normal(size=len(sender)))[:, None]
        found = fg.calibrate(mean, np.ones((len(mean), 1, 1)), sender, group, learn="bias", anchor=0)
        held += abs(found.bias[:, 0] - bias) <= 1.96 * found.bias_error[:, 0]
    assert held[[1, 100, 199]].min() >= 88
    np.testing.assert_allclose(found.bias_error[:, 0], exact, rtol=0.1)


def test_a_misread_row_sways_a_bias_only_if_outliers_are_kept(rng):
    errors = white(rng)
    clean = np.mean(errors[1:, 1] - errors[1:, 0]) + BIAS[1]
    errors[0, 1] = 2000
    arrays, keywords = weighings(errors)
    assert fg.calibrate(*arrays, learn="bias", **keywords).bias[1, 0] == pytest.approx(clean, abs=0.01)
    assert fg.calibrate(*arrays, learn="bias", outliers="keep", **keywords).bias[1, 0] > 11


def test_senders_that_agree_exactly_keep_their_stated_noise():
    arrays, keywords = weighings(np.zeros((5, 3)))
    with pytest.warns(fg.UndeterminedWarning, match="in scale"):
        found = fg.calibrate(*arrays, learn="bias,scale", **keywords)
    assert found.scale.tolist() == [1, 1, 1]
    np.testing.assert_allclose(found.bias[:, 0], BIAS, atol=1e-3)
    np.testing.assert_allclose(found.bias_error[1:], np.sqrt(2 / 5), rtol=1e-3)


def test_a_sender_too_good_to_measure_is_neither_believed_outright_nor_reset(rng):
    errors = white(rng) * [0, 0.01, 0.01]
    errors[:, 2] -= 0.1 * errors[:, 1]  # So the likeliest noise of the first is none.
    arrays, keywords = weighings(errors)
    with pytest.warns(fg.UndeterminedWarning, match="in scale"):
        found = fg.calibrate(*arrays, learn="bias,scale", **keywords)
    assert 1e-7 < found.scale[0] < 2e-5
    np.testing.assert_allclose(found.scale[1:], errors[:, 1:].var(axis=0), rtol=0.1)


def test_an_object_that_all_see_moving_needs_a_motion(rng):
    arrays, keywords = weighings(white(rng) + np.arange(200)[:, None], objects=1)
    with pytest.raises(RuntimeError, match="give a `motion`"):
        fg.calibrate(*arrays, **keywords)


def test_the_anchor_holds_its_correction(rng):
    (mean, cov, sender, group), _ = weighings(white(rng))
    mean = (mean - BIAS[sender, None]) * np.array([1, 1.1, 0.8])[sender, None]
    found = fg.calibrate(mean, cov, sender, group, names=["kg"], learn="s", correct="kg = kg / s", anchor=0)
    assert (found.params["s"][0], found.params_error["s"][0]) == (1, 0)
    np.testing.assert_allclose(found.params["s"], [1, 1.1, 0.8], atol=1e-3)
