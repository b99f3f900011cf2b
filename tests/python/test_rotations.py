"""Orientations as rotations, judged by SciPy's."""

import numpy as np
import pandas as pd
import pytest
import support  # noqa: F401
from scipy.spatial.transform import Rotation, Slerp

import fusegrad as fg

QUATERNION, ANGLES, VECTOR = ["qx", "qy", "qz", "qw"], ["roll", "pitch", "yaw"], ["rx", "ry", "rz"]
POSITION = ["x", "y", "z"]
BACKENDS = pytest.mark.parametrize("backend", ["cpu", "reference"])
FORMS = pytest.mark.parametrize("axes", [ANGLES, VECTOR], ids=["angles", "vector"])


def random_turn(rng, count=None):
    return Rotation.from_quat(rng.normal(size=(count, 4) if count else 4))


def small(rng, sigma, count):
    return Rotation.from_rotvec(rng.normal(0, sigma, (count, 3)))


def turn_in(numbers, axes):
    return Rotation.from_euler("xyz", numbers) if axes == ANGLES else Rotation.from_rotvec(numbers)


def steps_of(mean, axes):
    """[N, 6, 6]: from a pose's own axes to shifts and small rotations."""
    steps = np.tile(np.eye(6), (len(mean), 1, 1))
    if axes == ANGLES:
        steps[:, 3:, 3] = Rotation.from_euler("yz", mean[:, 4:6]).apply([1, 0, 0])
        steps[:, 3:, 4] = Rotation.from_euler("z", mean[:, 5:6]).apply([0, 1, 0])
    return steps


def in_form(position, turn, cov, axes):
    mean = np.hstack([position, turn.as_euler("xyz") if axes == ANGLES else turn.as_rotvec()])
    back = np.linalg.inv(steps_of(mean, axes))
    return mean, back @ cov @ back.swapaxes(1, 2)


def out_of_form(mean, cov, axes):
    steps = steps_of(mean, axes)
    return mean[:, :3], turn_in(mean[:, 3:6], axes), steps @ cov[:, :6, :6] @ steps.swapaxes(1, 2)


def seen_from(world, position, turn, cov):
    both = np.kron(np.eye(2), world.as_matrix())
    return world.apply(position), world * turn, both @ cov @ both.T


def assert_same_poses(got, want, tolerance=1e-9):
    np.testing.assert_allclose(got[0], want[0], atol=tolerance)
    assert (got[1] * want[1].inv()).magnitude().max() < tolerance
    np.testing.assert_allclose(got[2], want[2], atol=tolerance)


def tumbling(rng, count):
    """Times and noisy poses of something that turns through every attitude, with uneven covariances."""
    time = np.arange(count) / 10
    turn = small(rng, 0.02, count) * Rotation.from_rotvec(time[:, None] * [0.3, 1.5, -0.4]) * random_turn(rng)
    root = 0.02 * (np.eye(6) + 0.3 * rng.normal(size=(count, 6, 6)))
    return time, (
        time[:, None] * [1, 0, 2] + rng.normal(0, 0.02, (count, 3)),
        turn,
        root @ root.swapaxes(1, 2),
    )


@BACKENDS
@FORMS
@pytest.mark.parametrize("job", ["robust", "information", "mixture", "intersection", "filter", "smoother"])
def test_turning_the_world_turns_the_results_and_changes_nothing_else(rng, backend, axes, job):
    time, poses = tumbling(rng, 40)
    if job not in ("filter", "smoother"):
        poses = poses[0] % 0.02, small(rng, 0.03, 40) * random_turn(rng, 8)[np.arange(40) % 8], poses[2]

    def run(world):
        mean, cov = in_form(*seen_from(world, *poses), axes)
        options = {"names": POSITION + axes, "backend": backend}
        if job in ("filter", "smoother"):
            motion = {"motion": "constant-velocity", "process_noise": 0.1, "initial_variance": 100}
            found = fg.track(mean, cov, time, smooth=job == "smoother", **motion, **options)
        else:
            found = fg.fuse(mean, cov, np.arange(40) % 8, job, **options)
        return seen_from(world.inv(), *out_of_form(found.mean, found.cov, axes))

    want = run(Rotation.identity())
    for world in random_turn(rng, 4):
        assert_same_poses(run(world), want, 1e-7)


@FORMS
def test_a_fusion_is_the_weighted_mean_of_the_rotations(rng, axes):
    turns = small(rng, 0.02, 5) * Rotation.from_rotvec([0, np.pi, 0])
    variance = rng.uniform(1e-4, 1e-3, 5)
    mean, cov = in_form(np.zeros((5, 3)), turns, variance[:, None, None] * np.eye(6), axes)
    fused = fg.fuse(mean, cov, np.zeros(5, int), "information", names=POSITION + axes)
    want = np.zeros((1, 3)), turns.mean(1 / variance), np.eye(6)[None] / (1 / variance).sum()
    assert_same_poses(out_of_form(fused.mean, fused.cov, axes), want, 1e-5)


def test_an_outlier_half_a_turn_away_has_no_say(rng):
    turns = small(rng, 0.01, 6) * random_turn(rng)
    mean = np.vstack([(Rotation.from_rotvec([3.1, 0, 0]) * turns[0]).as_rotvec(), turns.as_rotvec()])
    cov = np.tile(1e-4 * np.eye(3), (7, 1, 1))
    fused = fg.fuse(mean, cov, np.zeros(7, int), "information", names=VECTOR, gate=0.9999)
    clean = fg.fuse(mean[1:], cov[1:], np.zeros(6, int), "information", names=VECTOR)
    np.testing.assert_array_equal(fused.mean, clean.mean)


@FORMS
def test_a_pitch_of_exactly_90_degrees_is_fused_and_tracked(axes):
    down = Rotation.from_euler("xyz", [0, np.pi / 2, 0.7])
    mean = np.tile([0, np.pi / 2, 0.7] if axes == ANGLES else down.as_rotvec(), (3, 1))
    cov, group = np.tile(1e-4 * np.eye(3), (3, 1, 1)), np.zeros(3, int)
    motion = {"time": [0, 1, 2], "motion": "constant-velocity", "process_noise": 0.1, "smooth": True}
    for found in fg.fuse(mean, cov, group, names=axes), fg.track(mean, cov, names=axes, **motion):
        assert (turn_in(found.mean[:, :3], axes) * down.inv()).magnitude().max() < 1e-9
        assert np.isfinite(found.cov).all()


@BACKENDS
@FORMS
def test_a_track_finds_the_angular_velocity_and_is_honest(rng, backend, axes):
    time, spin = np.arange(400) / 10, np.array([0.3, 1.5, -0.4])
    truth = Rotation.from_rotvec(time[:, None] * spin)
    mean, cov = in_form(np.zeros((400, 3)), small(rng, 0.02, 400) * truth, 4e-4 * np.eye(6), axes)
    motion = {"time": time, "motion": "constant-velocity", "process_noise": 1e-9, "backend": backend}
    track = fg.track(mean[:, 3:], cov[:, 3:, 3:], names=axes, **motion)
    assert track.names == axes + [f"v{axis}" for axis in axes]
    assert (np.abs(track.mean[-1, 3:] - spin) < 4 * np.sqrt(np.diag(track.cov[-1])[3:])).all()
    assert (turn_in(track.mean[-1, :3], axes) * truth[-1].inv()).magnitude() < 0.01
    # The innovations' mean square is 3, and their covariance about that of a message.
    assert 2 * track.cost[100:].mean() - 3 * np.log(2 * np.pi * 4e-4) == pytest.approx(3, abs=0.45)


def test_senders_may_each_measure_some_of_the_angles():
    mean = np.array([[0.1, 0.2, 3.0], [0, 0, -3.1], [0.3, 0.4, 0]])
    cov = np.array([np.diag(own) for own in ([1, 1, 1], [np.inf, np.inf, 1], [1, 1, np.inf])]) * 1e-2
    want = [0.2, 0.3, (3.0 + 2 * np.pi - 3.1) / 2]
    np.testing.assert_allclose(fg.fuse(mean, cov, [0, 0, 0], "information", names=ANGLES).mean[0], want)
    track = fg.track(mean, cov, [0, 0, 0], names=ANGLES, motion="random-walk", process_noise=0)
    np.testing.assert_allclose(track.mean[-1], want, atol=0.02)


def test_a_tilt_that_nobody_knows_does_not_absorb_a_difference_of_yaw():
    mean, cov = [[0.01, 0.02, 0], [-0.01, 0, 0.1]], [np.diag([1e6, 1e6, 1e-4])] * 2
    np.testing.assert_allclose(
        fg.fuse(mean, cov, [0, 0], "information", names=ANGLES).mean, [[0, 0.01, 0.05]], atol=1e-12
    )


@FORMS
def test_the_object_is_at_mount_message_and_inverse_lever(rng, axes):
    _, (position, turn, cov) = tumbling(rng, 5)
    mount, lever = rng.uniform(-1, 1, (2, 6))
    found = fg.to_common(*in_form(position, turn, cov, axes), POSITION + axes, mount=mount, lever=lever)
    own = turn * Rotation.from_euler("xyz", lever[3:]).inv()
    arm = own.apply(lever[:3])
    jacobian = np.tile(np.eye(6), (5, 1, 1))
    jacobian[:, :3, 3:] = np.cross(np.eye(3), arm[:, None, :])
    want = seen_from(
        Rotation.from_euler("xyz", mount[3:]), position - arm, own, jacobian @ cov @ jacobian.swapaxes(1, 2)
    )
    assert_same_poses(out_of_form(found.mean, found.cov, axes), (want[0] + mount[:3], *want[1:]))


def test_a_lever_takes_the_turning_out_of_a_velocity():
    names = ["x", "y", "yaw", "vx", "vy", "vyaw"]
    found = fg.to_common([[2, 0, 0, 0, 1, 0.5]], [np.eye(6)], names, lever=[2, 0, 0])
    np.testing.assert_allclose(found.mean, [[0, 0, 0, 0, 0, 0.5]], atol=1e-15)
    with pytest.warns(fg.SetAsideWarning, match="dimension-mismatch"):
        fg.to_common([[2, 0, 0, 0, 1]], [np.eye(5)], names[:5], lever=[2, 0, 0])


def antenna_and_compass(rng, lever):
    time = np.arange(200) / 10
    yaw, centre = 0.8 * np.sin(time), np.stack([time, np.zeros(200)], 1)
    antenna = centre + Rotation.from_euler("z", yaw[:, None]).apply([*lever, 0])[:, :2]
    poses = pd.DataFrame(
        {"sender": "odometry", "time": time, "x": centre[:, 0], "y": centre[:, 1], "yaw": yaw}
    )
    fixes = pd.DataFrame({"sender": "gnss", "time": time + 1e-6, "x": antenna[:, 0], "y": antenna[:, 1]})
    table = pd.concat([poses, fixes], ignore_index=True)
    table[["x", "y", "yaw"]] += rng.normal(0, 0.01, (400, 3))
    return table, centre


def test_an_antennas_lever_goes_by_the_orientation_of_its_track(rng):
    table, centre = antenna_and_compass(rng, [1, 0.5])
    options = {"std": 0.01, "motion": "constant-velocity", "process_noise": 0.5}
    senders = {"gnss": {"lever": [1, 0.5, 0]}}
    track = fg.track(table, senders=senders, **options)
    assert np.abs(track[["x", "y"]][200:] - centre).max(axis=None) < 0.05
    with pytest.warns(fg.SetAsideWarning, match="dimension-mismatch"):
        fg.to_common(table, std=0.01, senders=senders)
    with pytest.warns(fg.UndeterminedWarning):  # A fix says nothing of the antenna's own yaw.
        found = fg.calibrate(table, learn="lever", anchor="odometry", **options)
    np.testing.assert_allclose(found.lever[1], [1, 0.5, 0], atol=0.01)


def test_poses_and_their_covariances_are_interpolated_through_the_vertical():
    ends = Rotation.from_euler("xyz", [[0.2, 1.4, 0.1], [3, 1.3, 2.9]])
    pose, cov = in_form(np.zeros((2, 3)), ends, 1e-4 * np.eye(6), ANGLES)
    time = np.linspace(0, 1, 9)
    options = {"sender": np.zeros(9, int), "time": time, "poses": fg.Poses([0, 0], [0, 1], pose, cov)}
    found = fg.to_common(np.zeros((9, 3)), np.zeros((9, 3, 3)), VECTOR, **options)
    np.testing.assert_allclose(found.mean, Slerp([0, 1], ends)(time).as_rotvec(), atol=1e-12)
    np.testing.assert_allclose(found.cov, np.tile(1e-4 * np.eye(3), (9, 1, 1)), atol=1e-14)


def table_of(time, position, turn, columns=QUATERNION):
    numbers = turn.as_quat() if columns == QUATERNION else turn.as_euler("xyz")
    return pd.DataFrame(np.column_stack([time, position, numbers]), columns=["time", *POSITION, *columns])


def hand_at(time):
    waves = np.sin(time[:, None] * [0.7, 1.1, 1.7] + np.sin(time[:, None] * [0.31, 0.23, 0.41]))
    return 0.3 * waves[:, ::-1], Rotation.from_rotvec(0.8 * waves)


@pytest.mark.parametrize(("delay", "columns"), [(-0.02, QUATERNION), (0.03, ANGLES), (4.3, QUATERNION)])
def test_hand_eye_needs_no_guess_and_minds_no_outliers(rng, delay, columns):
    mount, lever = Rotation.from_euler("xyz", [0, np.pi / 2, 1]), random_turn(rng)
    shift, arm = rng.normal(size=3), rng.normal(0, 0.1, 3)
    time = np.arange(5, 35, 0.1)
    position, turn = hand_at(time)
    position = mount.inv().apply(position + turn.apply(arm) - shift) + rng.normal(0, 0.002, (300, 3))
    position[::25] += 0.5
    eye = table_of(time + delay, position, small(rng, 0.002, 300) * mount.inv() * turn * lever, columns)
    hand = table_of(np.arange(0, 40, 0.01), *hand_at(np.arange(0, 40, 0.01)))

    def errors(**more):
        found = fg.calibrate(eye, target=hand, std=0.002, learn="mount,lever,delay", **more)
        apart = (
            (Rotation.from_euler("xyz", got[0, 3:]) * want.inv()).magnitude()
            for got, want in ((found.mount, mount), (found.lever, lever))
        )
        return np.abs(
            [*apart, *found.mount[0, :3] - shift, *found.lever[0, :3] - arm, found.delay[0] - delay]
        )

    assert errors().max() < 0.002
    assert errors(outliers="keep").max() > 0.01


def test_two_cameras_calibrate_each_other_under_a_motion(rng):
    mount, lever = random_turn(rng), random_turn(rng)
    first, second = np.arange(0, 20, 0.05), np.arange(0.02, 20, 0.05)
    position, turn = hand_at(second)
    other = table_of(
        second, mount.inv().apply(position + turn.apply([0.1, 0, 0])), mount.inv() * turn * lever
    )
    table = pd.concat([table_of(first, *hand_at(first)).assign(sender="a"), other.assign(sender="b")])
    motion = {"motion": "constant-velocity", "process_noise": 0.3}
    found = fg.calibrate(table, std=0.002, learn="mount,lever", anchor="a", **motion)
    assert (Rotation.from_euler("xyz", found.lever[1, 3:]) * lever.inv()).magnitude() < 0.002
    np.testing.assert_allclose(found.lever[1, :3], [0.1, 0, 0], atol=0.002)


def test_the_public_hand_eye_data_gives_its_known_answer_however_the_world_is_turned(rng, shared):
    eye, hand = (pd.read_csv(shared / f"data/hand_eye/vicon1_{name}.csv") for name in ("eye", "hand"))

    def turned(table, world):
        return table_of(
            table["time"],
            world.apply(table[POSITION].to_numpy(copy=True)),
            world * Rotation.from_quat(table[QUATERNION].to_numpy(copy=True)),
        )

    found = []
    for one, other in [[Rotation.identity()] * 2, random_turn(rng, 2), random_turn(rng, 2)]:
        own = fg.calibrate(turned(eye, one), target=turned(hand, other), std=0.005, learn="mount,lever,delay")
        found.append([*own.lever[0], *own.delay])
    np.testing.assert_allclose(found[1:], found[:1] * 2, atol=1e-4)
    assert np.linalg.norm(np.subtract(found[0][:3], [0.0753, 0.043, 0.028])) < 0.01
    known = Rotation.from_euler("xyz", [-1.1785, -0.0336, -1.4821])
    assert (Rotation.from_euler("xyz", found[0][3:6]) * known.inv()).magnitude() < np.radians(1)
    assert found[0][6] == pytest.approx(-0.0174, abs=0.005)


def test_a_gradient_at_a_quaternion_is_that_at_a_small_rotation(rng):
    target, step = random_turn(rng), np.array([0.1, -0.2, 0.05])
    table = pd.DataFrame([(Rotation.from_rotvec(step) * target).as_quat()], columns=QUATERNION)
    truth = pd.DataFrame([target.as_euler("xyz")], columns=ANGLES)
    found = fg.gradients(table, cost="quadratic", target=truth, std=1)
    np.testing.assert_allclose(found[[f"grad_{axis}" for axis in VECTOR]].iloc[0], step, atol=1e-12)


@FORMS
def test_scores_and_matches_go_by_the_rotation_between_two_orientations(axes):
    turns = Rotation.from_rotvec([[0, np.pi / 2 - 0.01, 0], [np.pi - 0.01, 0, 0]])
    truths = Rotation.from_rotvec([[0, np.pi / 2 + 0.01, 0], [np.pi + 0.01, 0, 0]])
    mean, cov = in_form(np.zeros((2, 3)), turns, 1e-4 * np.eye(6), axes)
    truth = in_form(np.zeros((2, 3)), truths, np.eye(6), axes)[0][:, 3:]
    score = fg.score(mean[:, 3:], cov[:, 3:, 3:], truth=truth, names=axes).all
    assert (score.rmse, score.nees) == pytest.approx((0.02, 4))
    assert fg.match(mean[:, 3:], cov[:, 3:, 3:], target=(truth[::-1], None), names=axes).target.tolist() == [
        1,
        0,
    ]
