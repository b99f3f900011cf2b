"""Tracks: against FilterPy, against finite differences, and on ugly logs."""

import numpy as np
import pytest
from filterpy.kalman import KalmanFilter, rts_smoother
from support import assert_same, gaussians

import fusegrad as fg

MOVING = {"motion": "constant-velocity", "process_noise": 0.5, "initial_variance": 10}


def log(rng, n=12, d=2, groups=2):
    return *gaussians(rng, n, d), rng.uniform(0, 5, n), np.arange(n) % groups


def kinematics(dt, q, d):
    noise = q * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    return np.kron([[1, dt], [0, 1]], np.eye(d)), np.kron(noise, np.eye(d))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_the_filter_and_the_smoother_agree_with_filterpy(rng, backend, d):
    mean, cov, time, group = log(rng, 60, d, 3)
    ours = fg.track(mean, cov, time, group, backend=backend, **MOVING)
    smooth = fg.track(mean, cov, time, group, backend=backend, smooth=True, **MOVING)
    for number in range(3):
        rows = sorted(np.flatnonzero(group == number), key=time.__getitem__)
        theirs = KalmanFilter(2 * d, d)
        theirs.H, theirs.x = np.eye(d, 2 * d), np.r_[mean[rows[0]], np.zeros(d)]
        theirs.P = np.block([[cov[rows[0]], np.zeros((d, d))], [np.zeros((d, d)), 10 * np.eye(d)]])
        steps = [kinematics(dt, 0.5, d) for dt in np.diff(time[rows])]
        states, spreads, costs = [theirs.x], [theirs.P], [0]
        for row, (f, q) in zip(rows[1:], steps, strict=True):
            theirs.predict(F=f, Q=q)
            theirs.update(mean[row], cov[row])
            states, spreads = [*states, theirs.x.copy()], [*spreads, theirs.P.copy()]
            costs.append(-theirs.log_likelihood)
        for got, want in (ours.mean, states), (ours.cov, spreads), (ours.cost, costs):
            np.testing.assert_allclose(got[rows], want, rtol=1e-9, atol=1e-9)
        fs, qs = zip(*steps, steps[-1], strict=True)
        want = rts_smoother(np.array(states), np.array(spreads), fs, qs)
        np.testing.assert_allclose(smooth.mean[rows], want[0], rtol=1e-8, atol=1e-8)
        np.testing.assert_allclose(smooth.cov[rows], want[1], rtol=1e-8, atol=1e-8)


def test_a_model_of_ones_own_can_be_the_built_in_one(rng):
    mean, cov, time, _ = log(rng)
    time.sort()
    prior = rng.normal(size=4), gaussians(rng, 1, 4)[1][0]
    f, q = map(np.array, zip(*(kinematics(dt, 0.5, 2) for dt in np.diff(time, prepend=time[0])), strict=True))
    own = fg.track(mean, cov, transition=f, noise=q, matrix=np.eye(2, 4), prior=prior, smooth=True)
    built_in = fg.track(mean, cov, time, prior=prior, smooth=True, **MOVING)
    for name in "mean", "cov", "cost":
        np.testing.assert_allclose(getattr(own, name), getattr(built_in, name), atol=1e-11)


@pytest.mark.parametrize("smooth", [False, True])
def test_a_track_goes_on_as_if_a_bad_message_had_not_come(rng, smooth):
    mean, cov, time, group = log(rng, 20)
    mean[4, 0], cov[7], time[10], mean[13], time[13] = np.nan, -np.eye(2), np.inf, 1e3, 4.5
    keywords = {"gate": 0.9999, "smooth": smooth, "wrt": ("mean", "cov", "time", "process_noise"), **MOVING}
    grad_mean = rng.normal(size=(20, 4))
    with pytest.warns(fg.SetAsideWarning, match="3 of 20"):
        got = fg.track(mean, cov, time, group, grad_mean=grad_mean, grad_cost=np.ones(20), **keywords)
    reasons = [str(fg.Status(status)) for status in got.status[[4, 7, 10, 13]]]
    assert reasons == ["not-finite", "negative-variance", "not-finite", "gated"]
    used = got.status == 0
    want = fg.track(
        mean[used],
        cov[used],
        time[used],
        group[used],
        grad_mean=grad_mean[used],
        grad_cost=np.ones(16),
        **keywords,
    )
    for name in "mean", "cov", "cost", "grad_mean", "grad_cov", "grad_time":
        np.testing.assert_allclose(getattr(got, name)[used], getattr(want, name), atol=1e-9, err_msg=name)
        assert np.isnan(getattr(got, name)[~used]).all()
    assert got.grad_process_noise == pytest.approx(want.grad_process_noise)


@pytest.mark.parametrize("smooth", [False, True])
def test_a_track_has_the_same_bits_beside_others_of_any_length(rng, smooth):
    lengths = [1, 300, 2, 40, 7, 7, 90, 3, 1, 15, 60]
    mean, cov, time, _ = log(rng, sum(lengths))
    group = rng.permutation(np.repeat(np.arange(len(lengths)), lengths))
    together = fg.track(mean, cov, time, group, smooth=smooth, wrt="mean", **MOVING)
    for number in range(len(lengths)):
        own = group == number
        alone = fg.track(mean[own], cov[own], time[own], smooth=smooth, wrt="mean", **MOVING)
        for name in "mean", "cov", "cost", "grad_mean":
            np.testing.assert_array_equal(getattr(together, name)[own], getattr(alone, name))


@pytest.mark.parametrize("precision", ["f64", "f32"])
def test_a_million_messages_stay_positive_definite_and_honest(rng, precision):
    n = 1_000_000
    time = 1.7e9 + rng.exponential(0.01, n).cumsum()
    spread = 10.0 ** rng.uniform(-3, 1, n)
    mean = np.c_[3 * (time - time[0]), np.full(n, 6e6)] + spread[:, None] * rng.normal(size=(n, 2))
    cov = spread[:, None, None] ** 2 * np.eye(2)
    states = fg.track(mean, cov, time, motion="constant-velocity", process_noise=1e-9, precision=precision)
    np.linalg.cholesky(states.cov.astype(float))
    assert np.abs(states.mean[-1, 2:] - [3, 0]).max() < 1e-3
    squares = 2 * (states.cost - np.log(2 * np.pi * spread**2))
    assert squares[1000:].mean() == pytest.approx(2, rel=0.02)


def test_a_state_has_up_to_32_axes(rng):
    mean, cov, time, group = log(rng, 8, 16)
    got, want = (
        fg.track(mean, cov, time, group, backend=backend, wrt="cov", **MOVING)
        for backend in ("cpu", "reference")
    )
    np.testing.assert_allclose(got.grad_cov, want.grad_cov, atol=1e-10)
    with pytest.raises(ValueError, match="at most 32 axes, and these need 34"):
        fg.track(*log(rng, 8, 17), **MOVING)


def test_the_innovation_is_the_tracks_cost_and_reuses_its_arrays(rng):
    mean, cov, time, group = log(rng)
    wrt = "mean", "cov", "time", "process_noise"
    want = fg.track(mean, cov, time, group, wrt=wrt, **MOVING)
    first = fg.gradients(2 * mean, cov, "innovation", group=group, time=time, wrt=wrt, **MOVING)
    got = fg.gradients(mean, cov, "innovation", group=group, time=time, wrt=wrt, out=first, **MOVING)
    assert got is first
    assert got.grad_process_noise.shape == ()
    assert_same(got, want)


def test_every_gives_the_prediction_from_the_last_message(rng):
    mean, cov, time, _ = log(rng)
    states = fg.track(mean, cov, time, names=["x", "y"], **MOVING)
    ticks = fg.track(mean, cov, time, names=["x", "y"], every=0.5, **MOVING)
    assert ticks.names == ["x", "y", "vx", "vy"]
    assert ticks.time.tolist() == [t / 2 for t in range(11) if time.min() <= t / 2 <= time.max()]
    for row, at in enumerate(ticks.time):
        last = np.where(time <= at, time, -1).argmax()
        f, q = kinematics(at - time[last], 0.5, 2)
        np.testing.assert_allclose(ticks.mean[row], f @ states.mean[last], atol=1e-12)
        np.testing.assert_allclose(ticks.cov[row], f @ states.cov[last] @ f.T + q, atol=1e-12)


def test_members_are_predicted_to_one_time_before_they_are_fused(rng):
    mean, cov, time, group = log(rng, 8, 4)
    keywords = {"names": "x,y,vx,vy", "motion": "constant-velocity", "process_noise": 0.5, "time": time}
    fused = fg.fuse(mean, cov, group, **keywords)
    assert fused.time.tolist() == [time[::2].max(), time[1::2].max()]
    f, q = map(np.array, zip(*(kinematics(dt, 0.5, 2) for dt in fused.time[group] - time), strict=True))
    moved = fg.transform(mean, cov, f, noise=q)
    np.testing.assert_allclose(fused.mean, fg.fuse(moved.mean, moved.cov, group).mean)

    sender = np.arange(8) // 4
    replayed = fg.fuse(mean, cov, group, sender=sender, every=1, **keywords)
    assert len(replayed.time) > 3
    for moment, (at, number) in enumerate(zip(replayed.time, replayed.replay.group, strict=True)):
        there = [np.flatnonzero((group == number) & (sender == k) & (time <= at)) for k in range(2)]
        rows = sorted(own[time[own].argmax()] for own in there if len(own))
        want = fg.fuse(mean[rows], cov[rows], [0] * len(rows), at=at, **keywords | {"time": time[rows]})
        np.testing.assert_allclose(replayed.mean[moment], want.mean[0])


def test_the_picture_breaks_the_line_between_segments(rng):
    mean, cov, time, group = log(rng)
    time[6:] += 100
    states = fg.track(mean, cov, time, group, names=["x", "y"], max_age=50, **MOVING)
    ax = fg.plot.tracks(mean, cov, time, group, states, names=["a", "b"], ellipses=4)
    ax.figure.canvas.draw()
    line = next(line for line in ax.lines if line.get_label() == "a").get_xydata()
    np.testing.assert_array_equal(
        line, np.insert(states.mean[::2][time[::2].argsort(), :2], 3, np.nan, axis=0)
    )
    assert [len(each.get_paths()) for each in ax.collections] == [4, 4]
    assert ax.get_xlabel() == "x"


def test_one_frame_for_all_serves_every_row_of_a_resampled_track():
    ranges, time = (np.array([[5.0], [5.2], [5.1]]), np.full((3, 1, 1), 0.01)), [0, 1.5, 3]
    keywords = {"names": ["range"], "motion": "random-walk", "process_noise": 0.1, "every": 1}
    keywords |= {"state": ["x", "y"], "measure": "range = sqrt(x^2 + y^2)", "initial": {"x": 6, "y": 1}}
    frame = np.eye(12)[6]  # The platform is at x = 1.
    shared, own = (fg.track(*ranges, time, frame=f, **keywords) for f in (frame, np.tile(frame, (3, 1))))
    np.testing.assert_array_equal(shared.mean, own.mean)
