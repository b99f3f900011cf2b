"""From a sender's frame to the common one, and PyTorch's gradients through that and through tracks."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp
from support import gaussians

import fusegrad as fg

POSE = ["x", "y", "z", "roll", "pitch", "yaw"]
SIGHTING = ["range", "bearing"]


def rotation(angles):
    return Rotation.from_euler("xyz", angles)


def test_a_pose_composes_as_scipys_rotations_do(rng):
    (mean, cov), mount, pose = gaussians(rng, 20, 9), rng.uniform(-1, 1, 6), rng.uniform(-1, 1, (20, 6))
    got = fg.to_common(mean, cov, [*POSE, "vx", "vy", "vz"], mount=mount, pose=pose)
    turn = rotation(pose[:, 3:]) * rotation(mount[3:])
    position = turn.apply(mean[:, :3]) + rotation(pose[:, 3:]).apply(mount[:3]) + pose[:, :3]
    angles = (turn * rotation(mean[:, 3:6])).as_euler("xyz")
    np.testing.assert_allclose(got.mean, np.c_[position, angles, turn.apply(mean[:, 6:])], atol=1e-12)


@pytest.mark.parametrize("pitch", [np.pi / 2, -np.pi / 2, np.pi / 2 - 1e-9])
def test_a_pose_that_ends_up_vertical_keeps_its_rotation(pitch):
    own, platform = [0, 0, 0, -0.5, pitch, 0.2], [0, 0, 0, 0, 0, 0.9]
    got = fg.to_common(own, 1e-4 * np.eye(6), POSE, pose=platform)
    assert (rotation(got.mean[3:]).inv() * rotation(platform[3:]) * rotation(own[3:])).magnitude() < 1e-9


def test_a_covariance_is_that_of_small_errors(rng):
    mean, pose = np.array([5, 0.4, -0.3]), np.array([1, 2, 3, 0.2, -0.5, 2])
    cov, pose_cov = gaussians(rng, 1, 3)[1][0] * 1e-8, gaussians(rng, 1, 6)[1][0] * 1e-8
    draws = rng.multivariate_normal(mean, cov, 50_000), rng.multivariate_normal(pose, pose_cov, 50_000)
    cloud = fg.to_common(draws[0], cov, [*SIGHTING, "elevation"], pose=draws[1])
    got = fg.to_common(mean, cov, [*SIGHTING, "elevation"], pose=pose, pose_cov=pose_cov)
    assert got.names == ["x", "y", "z"]
    np.testing.assert_allclose(np.cov(cloud.mean.T), got.cov, atol=0.02 * got.cov.max())


def test_poses_are_interpolated_by_the_shortest_rotation():
    rows = np.array([[0, 0, 0, 0.3, 0.5, 3], [2, 4, 6, -0.4, 0.1, -2.5]])
    keywords = {
        "sender": [0, 0, 1],
        "time": [11, 13, 11],
        "delay": 0.5,
        "poses": fg.Poses([0, 0], [12, 10], rows[::-1]),
    }
    with pytest.warns(fg.SetAsideWarning, match="2 no-pose"):
        got = fg.to_common(np.zeros((3, 6)), np.eye(6), POSE, **keywords)
    between = Slerp([10, 12], rotation(rows[:, 3:]))(10.5).as_euler("xyz")
    np.testing.assert_allclose(got.mean[0], [0.5, 1, 1.5, *between], atol=1e-12)
    assert got.time[0] == 10.5


def test_files_give_the_keywords(tmp_path):
    (tmp_path / "m.csv").write_text(
        "sender,object,time,range,bearing,std_range,std_bearing\na,o,1,3,0,1,1\nb,o,1,3,0,1,1\n"
    )
    (tmp_path / "s.csv").write_text("sender,bias_range,mount_x,delay\nc,9,9,9\nb,1,0.5,0.5\n")
    (tmp_path / "p.csv").write_text("sender,time,pose_0,pose_1,pose_2\nb,0,0,0,0\nb,1,0,2,0\na,1,7,0,0\n")
    m = fg.read_messages(tmp_path / "m.csv")
    senders, poses = fg.read_senders(tmp_path / "s.csv", m), fg.read_poses(tmp_path / "p.csv", m)
    got = fg.to_common(m.mean, m.cov, m.names, sender=m.sender, time=m.time, poses=poses, **senders)
    assert got.mean.tolist() == [[10, 0], [2.5, 1]]


@pytest.fixture
def check(rng):
    """Checks a function's gradients at each of some arrays, and at sightings."""
    torch = pytest.importorskip("torch")

    def run(function, d=2, **arrays):
        mean, cov = gaussians(rng, 6, d)
        arrays = {"mean": mean + 3 * np.eye(d)[0], "cov": cov, "time": rng.uniform(1, 3, 6), **arrays}

        def call(*tensors):
            given = dict(zip(arrays, tensors, strict=True))
            for name in given.keys() & {"cov", "pose_cov", "noise", "prior_cov"}:
                given[name] = (given[name] + given[name].transpose(-1, -2)) / 2
            return function(**given)

        tensors = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays.values()]
        assert torch.autograd.gradcheck(call, tensors)

    return run


def calibration(rng, d, size):
    shapes = {"bias": (2, d), "scale": (2, d), "delay": 2, "mount": (2, size)}
    return {name: rng.uniform(0.1, 0.6, shape) for name, shape in shapes.items()}


def states(results):
    return results.mean, results.cov, results.cost


SENDER = [0, 0, 1, 1, 0, 1]
GROUP = [0, 1, 0, 1, 0, 0]


def test_to_common_has_every_gradient(rng, check):
    def convert(**arrays):
        common = fg.torch.to_common(names=[*SIGHTING, "elevation", *POSE[3:]], sender=SENDER, **arrays)
        return common.mean, common.cov, common.time

    pose, pose_cov = gaussians(rng, 6, 6)
    check(convert, 6, pose=pose / 2, pose_cov=pose_cov, **calibration(rng, 6, 6))


@pytest.mark.parametrize("size", [3, 6])
@pytest.mark.parametrize("smooth", [False, True])
def test_a_track_has_every_gradient_through_a_table_of_poses(rng, check, smooth, size):
    pose, cov = gaussians(rng, 4, size)
    poses, d = fg.Poses([0, 0, 1, 1], [0, 4, 0, 4], pose, cov), 2 if size == 3 else 3
    names = [*SIGHTING, "elevation"][:d]
    keywords = {
        "names": names,
        "sender": SENDER,
        "poses": poses,
        "motion": "constant-velocity",
        "initial_variance": 3,
    }
    check(
        lambda **arrays: states(fg.torch.track(group=GROUP, smooth=smooth, **arrays, **keywords)),
        d,
        process_noise=0.7,
        **calibration(rng, d, size),
    )


def test_a_model_of_ones_own_has_every_gradient(rng, check):
    prior_mean, spreads = gaussians(rng, 2, 3)
    arrays = {
        "transition": rng.normal(size=(6, 3, 3)),
        "noise": spreads[0],
        "matrix": rng.normal(size=(2, 3)),
    }
    check(
        lambda **given: states(fg.torch.track(group=GROUP, smooth=True, **given)),
        prior_mean=prior_mean,
        prior_cov=spreads,
        **arrays,
    )


def test_a_fusion_at_a_given_time_has_every_gradient(rng, check):
    keywords = {"group": GROUP, "names": SIGHTING, "sender": SENDER, "motion": "random-walk"}
    arrays = {
        "pose": rng.normal(size=(6, 3)),
        "process_noise": [0.3, 0.6],
        "at": [4.0, 5.0],
        **calibration(rng, 2, 3),
    }
    check(lambda **given: fg.torch.fuse(**given, **keywords).mean, **arrays)
    check(lambda **given: fg.torch.cost(cost="nll", through="information", **given, **keywords), **arrays)


def test_a_message_that_is_set_aside_does_not_ruin_a_training_step(rng):
    torch = pytest.importorskip("torch")
    mean, cov, time, noise = (
        torch.tensor(a, requires_grad=True) for a in (*gaussians(rng, 6, 2), np.arange(6.0), 0.5)
    )
    with torch.no_grad():
        mean[2] = torch.nan
    with pytest.warns(fg.SetAsideWarning):
        track = fg.torch.track(
            mean, cov, time, motion="constant-velocity", process_noise=noise, smooth=True, on_bad="zero"
        )
    (track.cost.sum() + track.mean.square().nansum()).backward()
    assert all(tensor.grad.isfinite().all() and tensor.grad.any() for tensor in (mean, cov, time, noise))
    assert not mean.grad[2].any()
