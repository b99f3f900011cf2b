"""`calibrate` with `learn`, on simulated fleets. Each estimate is judged in its own stated error."""

import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import sightings

import fusegrad as fg

pytestmark = pytest.mark.long

NOISE = np.array([0.05, 0.01, 0.01])


def assert_within_errors(value, error, truth):
    assert np.isfinite(error).all()
    assert np.all(abs(value - truth) <= 4 * error), (value - truth) / np.maximum(error, 1e-300)


def turned(pose):
    return Rotation.from_euler("xyz", pose[:, 3:])


def seen_from(pose, point):
    return turned(pose).inv().apply(point - pose[:, :3])


def pose_at(sender, time, spatial):
    phase = time * (0.3 + 0.07 * sender) + 2 * sender
    tilt = 0.3 * spatial
    return np.column_stack(
        [
            4 * np.cos(phase),
            3 * np.sin(1.3 * phase),
            tilt * np.sin(phase),
            tilt * np.sin(2 * phase),
            tilt * np.cos(1.7 * phase),
            phase + np.sin(time),
        ]
    )


def fleet(rng, mount=None, delay=0, bias=0, gain=1, rows=1500, spatial=False):
    """Three robots' sightings of 20 landmarks, as arguments and keywords."""
    d, planar = 2 + spatial, slice(None) if spatial else [0, 1, 5]
    sender, group, time = np.arange(rows) % 3, rng.integers(20, size=rows), rng.uniform(0, 60, rows)
    marks = rng.normal(size=(20, 3)) * [1, 1, 0.3 * spatial]
    marks *= rng.uniform(10, 15, (20, 1)) / np.linalg.norm(marks, axis=1, keepdims=True)
    mounts = np.zeros((3, 6))
    mounts[:, planar] = 0 if mount is None else mount
    x, y, z = seen_from(mounts[sender], seen_from(pose_at(sender, time, spatial), marks[group])).T
    mean = np.column_stack([np.sqrt(x**2 + y**2 + z**2), np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])[
        :, :d
    ]
    mean[:, 0] *= np.broadcast_to(gain, 3)[sender]
    mean += np.broadcast_to(bias, (3, d))[sender] + NOISE[:d] * rng.normal(size=(rows, d)) / 4
    grid, owner = np.tile(np.arange(-2, 62, 0.02), 3), np.repeat([0, 1, 2], 3200)
    keywords = {
        "names": ["range", "bearing", "elevation"][:d],
        "time": time + np.broadcast_to(delay, 3)[sender],
        "poses": fg.Poses(owner, grid, pose_at(owner, grid, spatial)[:, planar]),
    }
    return (mean, np.tile(np.diag(NOISE[:d] ** 2), (rows, 1, 1)), sender, group), keywords, marks[:, :d]


@pytest.mark.parametrize(
    "mount",
    [
        [[0.3, -0.2, 0.1], [0, 0.5, 1.5], [-0.4, 0, -2.8]],
        [[0.3, -0.2, 0.1, 0.05, -0.1, 0.2], [0, 0.5, 0.4, -0.3, 0.2, 1.2], [-0.4, 0, 0, 0, 0.4, -0.8]],
    ],
    ids=["plane", "space"],
)
def test_mounts_delays_and_noise_are_recovered_from_a_start_of_0(rng, mount):
    delay = np.array([0.05, -0.1, 0.2])
    arrays, keywords, _ = fleet(rng, mount, delay, spatial=len(mount[0]) == 6)
    found = fg.calibrate(*arrays, learn="mount,delay,axis-scale", **keywords)
    assert found.converged
    assert_within_errors(found.mount, found.mount_error, mount)
    assert_within_errors(found.delay, found.delay_error, delay)
    assert_within_errors(found.scale, found.scale_error, 1 / 16)
    assert found.mount_error.max() < 0.02


def test_a_sensor_that_faces_backwards_does_not_get_a_negative_gain(rng):
    mount = [[0, 0.5, -2.6], [0.5, -0.2, -2.2], [-0.1, -0.2, 2.7]]
    arrays, keywords, _ = fleet(rng, mount, gain=1.1)
    found = fg.calibrate(*arrays, learn="mount,scale,s", correct="range = range / s", **keywords)
    assert_within_errors(found.mount, found.mount_error, mount)
    assert_within_errors(found.params["s"], found.params_error["s"], 1.1)


def test_the_stated_errors_match_the_scatter(rng):
    bias, gain, scores = np.array([[0.2, 0.03], [-0.1, 0], [0, -0.05]]), np.array([1.05, 0.9, 1]), []
    for _ in range(10):
        arrays, keywords, _ = fleet(rng, bias=bias, gain=gain, delay=0.04, rows=450)
        found = fg.calibrate(*arrays, learn="bias,delay,scale,s", correct="range = range / s", **keywords)
        scores += [*((found.bias - bias) / found.bias_error).flat, *(found.delay - 0.04) / found.delay_error]
        scores += [*(found.params["s"] - gain) / found.params_error["s"]]
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.25)


def test_a_gate_survives_misread_rows_and_the_result_applies_in_one_call(rng):
    bias = np.array([[0.2, 0.03], [-0.1, 0], [0, -0.05]])
    (mean, cov, sender, group), keywords, marks = fleet(rng, bias=bias, gain=1.1)
    told = np.where(np.arange(len(group)) < 60, (group + 1) % 20, group)
    reports = []
    found = fg.calibrate(
        mean,
        cov,
        sender,
        told,
        learn="bias,scale,s",
        gate=0.999,
        correct="range = range / s",
        progress=reports.append,
        **keywords,
    )
    assert (found.status[:60] == fg.Status.GATED).all()
    assert_within_errors(found.bias, found.bias_error, bias)
    assert reports[-1].round > 1
    assert found.cost < found.cost_before

    common = found.apply(mean, cov, sender, time=keywords["time"])
    scores = fg.score(common.mean, common.cov, marks[group], sender=sender)
    assert scores.all.nees == pytest.approx(2, rel=0.1)
    fused = fg.fuse(mean, cov, group, sender=sender, **keywords, **found.keywords)
    np.testing.assert_allclose(fused.mean, marks, atol=0.02)

    before, after = fg.plot.residuals(found, sender)
    assert float(after.get_title().split()[1]) < float(before.get_title().split()[1]) / 10


def test_a_survey_stands_in_for_other_senders(rng):
    (mean, cov, sender, group), keywords, marks = fleet(rng, bias=[0.3, 0.02])
    found = fg.calibrate(mean, cov, sender, group, learn=["bias", "scale"], target=(marks, None), **keywords)
    assert_within_errors(found.bias, found.bias_error, [0.3, 0.02])
    assert_within_errors(found.scale, found.scale_error, 1 / 16)


@pytest.mark.parametrize("start", [1e-8, 1e4])
def test_the_process_noise_and_a_motions_parameter_are_found_from_far_off(rng, start):
    state = np.zeros(3000)
    for i in range(1, len(state)):
        state[i] = 0.8 * state[i - 1] + rng.normal() * np.sqrt(0.5)
    mean, zeros = (state + 0.3 * rng.normal(size=3000))[:, None], np.zeros(3000, int)
    found = fg.calibrate(
        mean,
        np.ones((3000, 1, 1)),
        zeros,
        zeros,
        learn="scale,process-noise,drag",
        names=["x"],
        time=np.arange(3000),
        motion="x = x - drag*x*dt",
        process_noise=start,
        params={"drag": 0},
    )
    assert_within_errors(found.process_noise, found.process_noise_error, 0.5)
    assert_within_errors(found.params["drag"], found.params_error["drag"], 0.2)
    assert_within_errors(found.scale, found.scale_error, 0.09)
    assert pickle.loads(pickle.dumps(found)).params == found.params


def test_what_the_data_cannot_determine_is_named_and_stays_near_its_start(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 2, 1], 500, d=2)
    with pytest.warns(fg.UndeterminedWarning, match=r"senders \[0, 1, 2\], in bias, delay"):
        found = fg.calibrate(mean, cov, sender, group, learn="scale,bias,delay", bias=[0.5, 0])
    anchored = fg.calibrate(mean, cov, sender, group, learn="scale,bias", anchor=0)
    np.testing.assert_allclose(found.bias - found.bias[0], anchored.bias, atol=1e-3)
    assert (found.bias.min(axis=0) < [0.5, 0]).all()
    assert (found.bias.max(axis=0) > [0.5, 0]).all()
    assert not found.delay.any()
    assert_within_errors(found.scale, found.scale_error, [1, 2, 1])


def test_many_senders_get_approximate_errors_that_are_close(rng):
    senders, objects = 80, 2400
    sender = np.concatenate([rng.choice(senders, 4, replace=False) for _ in range(objects)])
    group, bias = (
        np.repeat(np.arange(objects), 4),
        rng.normal(size=(senders, 1)) * (np.arange(senders) > 0)[:, None],
    )
    arrays = bias[sender] + rng.normal(size=(len(sender), 1)), np.ones((len(sender), 1, 1)), sender, group
    found = fg.calibrate(*arrays, anchor=0, learn="scale,bias")
    design = np.eye(senders)[sender].reshape(objects, 4, senders)[..., 1:]
    design = (design - design.mean(axis=1, keepdims=True)).reshape(len(sender), -1)
    exact = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    np.testing.assert_allclose(found.bias_error[1:, 0], exact, rtol=0.15)
    assert_within_errors(found.bias, found.bias_error, bias)
    assert_within_errors(found.scale, found.scale_error, 1)


def test_progress_can_end_a_fit(rng):
    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fg.calibrate(*sightings(rng, [1, 2, 1], 50)[:4], progress=stop)


@pytest.mark.parametrize(
    ("learn", "cause"),
    [("gain", "learn has 'gain'"), ("process-noise", "needs a `motion`"), ("mount", "names")],
)
def test_what_cannot_be_learnt_is_refused(rng, learn, cause):
    with pytest.raises(ValueError, match=cause):
        fg.calibrate(*sightings(rng, [1, 2, 1], 5)[:4], learn=learn)
