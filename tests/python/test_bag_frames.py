"""What a bag's transforms say: each robot's tree, the sensors' levers, and where the truth is."""

import numpy as np
import pandas as pd
import pytest
from bag_recorder import Recorder, convert, matrix, pose_of, results

import fusegrad as fg

ZERO = [0] * 6
PLANE = ["x", "y", "yaw"]
LEVEL, TILTED = [0.5, -0.2, 0.3, 0, 0, 1], [0.5, -0.2, 0.3, -1.2, 0.4, 1]


@pytest.fixture
def recorder(tmp_path):
    return Recorder(tmp_path, "MCAP")


def shift(x):
    return [x, 0, 0, 0, 0, 0]


def test_each_robot_has_its_own_tree_below_the_global_one(recorder):
    recorder.link("/tf_static", 0, "world", "map", shift(100))
    for robot, x in ("r1", 10), ("r2", 20):
        recorder.link(f"/{robot}/tf", 1, "map", "odom", shift(x))
        recorder.link(f"/{robot}/tf_static", 0, "base_link", "camera", shift(x / 100))
        recorder.odometry(f"/{robot}/vio/odom", 1, shift(1), "camera")
    recorder.pose("/r10/pose", 1, "map", ZERO)
    path = recorder.close()
    bag = fg.read_bag(path)
    assert (bag.common_frame, bag.object_ids) == ("world", ["r1", "r2", "robot"])
    assert fg.to_common(bag).mean[:, 0] == pytest.approx([110.9, 120.8, 100])
    with pytest.raises(fg.InputError, match="each robot has a frame odom of its own"):
        fg.read_bag(path, frame="odom")
    assert fg.read_bag(path, ["/r2/vio/odom"], frame="odom").mount is None


def test_a_robot_with_no_tree_does_not_borrow_one(recorder):
    recorder.odometry("/r2/odom", 1, ZERO)
    recorder.link("/r1/tf", 1, "map", "odom", shift(10))
    recorder.odometry("/r1/odom", 1, ZERO)
    recorder.odometry("/odom", 1, ZERO)
    path = recorder.close()
    with pytest.raises(fg.InputError, match="from odom to map; leave /r2/odom out"):
        fg.read_bag(path)
    assert fg.read_bag(path, ["/odom"]).mount.tolist() == [[10, 0, 0]]


def test_a_frame_that_has_its_robots_name_is_known_to_every_topic(recorder):
    for robot, x in ("r1", 10), ("r2", 20):
        recorder.link(f"/{robot}/tf", 1, "map", f"{robot}/odom", shift(x))
    recorder.pose("/tags/seen", 1, "r2/odom", ZERO)
    assert fg.read_bag(recorder.close()).mount.tolist() == [[20, 0, 0]]


def test_the_last_static_transform_received_holds(recorder):
    recorder.link("/tf_static", 9, "old", "camera", shift(1))
    recorder.link("/tf_static", 5, "map", "camera", shift(2))
    recorder.pose("/tag", 1, "camera", ZERO)
    bag = fg.read_bag(recorder.close())
    assert (bag.common_frame, bag.mount.tolist()) == ("map", [[2, 0, 0]])


@pytest.mark.parametrize(
    ("lever", "axes", "size"),
    [
        (TILTED, ["x", "y", "z", "roll", "pitch", "yaw"], 6),
        (LEVEL, PLANE, 3),
        (TILTED, PLANE, None),
        (LEVEL, ["x", "y", "z", "yaw"], None),
        (LEVEL, ["x", "y"], None),
        (TILTED, ["x", "y"], None),
    ],
)
def test_a_sensor_and_its_base_agree_on_any_axes(recorder, tmp_path, lever, axes, size):
    base = [2, 1, 0.5, 0, 0, 0.7]
    recorder.link("/tf_static", 0, "base_link", "mast", [0, 0, 0.1, 0, 0, 0])
    recorder.link("/tf_static", 0, "mast", "camera", np.subtract(lever, [0, 0, 0.1, 0, 0, 0]))
    recorder.odometry("/wheel", 1, base)
    recorder.odometry("/vio", 1, pose_of(matrix(base) @ matrix(lever)), "camera")
    path = recorder.close()
    bag = fg.read_bag(path, axes=axes)
    assert (bag.object_ids, None if bag.lever is None else bag.lever.shape[1]) == (["robot"], size)
    assert fg.to_common(bag).mean[1] == pytest.approx(bag.mean[0])
    [fused] = results("fuse", *convert(path, tmp_path / "out", "--axes", ",".join(axes)))
    assert [float(fused[axis]) for axis in axes] == pytest.approx(bag.mean[0], abs=1e-9)


@pytest.mark.parametrize("axes", ["x,y,vx,vy", "x,y,yaw,vx,vy", "x,y,yaw,vx,vy,vyaw"])
def test_a_sensor_that_circles_its_base_gives_it_no_velocity(recorder, axes):
    recorder.link("/tf_static", 0, "base_link", "camera", [0, -2, 1, 0, 0, 0])
    recorder.variances = [0.04, 0.09, 1e6, 1e6, 1e6, 0.01]
    recorder.odometry("/vio", 1, [0, -2, 1, 0, 0, 0], "camera", speed=1, spin=0.5)
    base = fg.to_common(fg.read_bag(recorder.close(), axes=axes.split(",")))
    assert base.mean[0] == pytest.approx([0.5 * (axis == "vyaw") for axis in axes.split(",")])
    assert np.diag(base.cov[0])[:2] == pytest.approx([0.04 + 2**2 * 0.01, 0.09])


def test_a_planar_sender_keeps_its_lever_beside_a_tilted_one(recorder):
    base = [2, 1, 0, 0, 0, 0.7]
    for name, lever, variances in ("camera", TILTED, [1] * 6), ("laser", LEVEL, [1, 1, 0, 0, 0, 1]):
        recorder.link("/tf_static", 0, "base_link", name, lever)
        recorder.variances = variances
        recorder.odometry(f"/{name}", 1, pose_of(matrix(base) @ matrix(lever)), name)
    fused = fg.fuse(fg.read_bag(recorder.close(), zero_is_unmeasured=True), rule="information")
    assert fused.mean[0] == pytest.approx(base, abs=1e-9)


def test_a_tilted_sensor_with_only_a_yaw_is_set_aside(recorder):
    recorder.link("/tf_static", 0, "base_link", "camera", TILTED)
    recorder.variances = [1, 1, 0, 0, 0, 1]
    recorder.odometry("/wheel", 1, ZERO)
    recorder.odometry("/vio", 1, ZERO, "camera")
    with pytest.warns(fg.SetAsideWarning, match="needs all of its orientation"):
        assert fg.read_bag(recorder.close(), zero_is_unmeasured=True).sender_ids == ["/wheel"]


def test_a_topic_has_a_sender_for_each_sensor_of_one_robot(recorder):
    for name, x in ("front", 1), ("rear", -1):
        recorder.link("/tf_static", 0, "chassis", name, shift(x))
        recorder.odometry("/odom", 1, shift(5 + x), name)
    bag = fg.read_bag(recorder.close())
    assert (bag.sender_ids, bag.object_ids) == (["/odom@front", "/odom@rear"], ["robot"])
    assert fg.to_common(bag).mean[:, 0] == pytest.approx([5, 5])


def test_a_base_that_a_topic_reports_needs_no_lever_even_if_it_stands_still(recorder):
    recorder.link("/tf", 1, "odom", "base_footprint", shift(3))
    recorder.link("/tf_static", 0, "base_footprint", "base_link", [0, 0, 0.1, 0, 0, 0])
    recorder.odometry("/odom", 1, shift(3), "base_footprint")
    assert fg.read_bag(recorder.close()).lever is None


def test_a_joint_that_moves_or_a_shared_world_joins_no_child_frames(recorder):
    for time in 1, 2:
        recorder.link("/tf", time, "base_link", "hand", shift(time))
    for child in "base_link", "cart":
        recorder.link("/tf_static", 0, "odom", child, ZERO)
    for child in "base_link", "hand", "cart":
        recorder.odometry(f"/{child}", 1, ZERO, child)
    path = recorder.close()
    for other in "hand", "cart":
        with pytest.raises(fg.InputError, match="does not join rigidly"):
            fg.read_bag(path, ["base_link", other])


def test_an_antenna_has_a_lever_only_beside_an_orientation(recorder):
    recorder.link("/tf_static", 0, "base_link", "gps", [1, 0, 2, 0.3, 0, 0])
    for time in range(1, 6):
        recorder.odometry("/odom", time, [0, -1, -2, 0, 0, np.pi / 2])
        recorder.fix(time + 0.5, 47, 8, 400)
    path, both = recorder.close(), {"frame": "east-north-up", "as_is": ["odom"]}
    assert fg.read_bag(path, ["/fix"]).lever is None
    assert fg.read_bag(path, axes=["x", "y"], **both).lever is None
    assert fg.read_bag(path, objects={"/fix": "boat"}, **both).lever is None
    assert fg.read_bag(path, **both).lever.tolist() == [ZERO, [1, 0, 2, 0, 0, 0]]
    for axes, wanted in (PLANE, [0, -1, np.pi / 2]), (None, [0, -1, -2, 0, 0, np.pi / 2]):
        track = fg.track(fg.read_bag(path, axes=axes, **both), motion="constant-velocity", process_noise=1)
        assert not track.status.any()
        assert track.mean[-1, : len(wanted)] == pytest.approx(wanted, abs=1e-6)


def test_true_poses_are_written_in_the_common_frame_for_score_and_calibrate(recorder, tmp_path):
    room = [1, 2, 0, 0, 0, np.pi / 2]
    recorder.link("/tf_static", 0, "odom", "room", room)
    for time in range(1, 21):
        pose = [time, 0, 0, 0, 0, 0.1 * time]
        recorder.true_pose("/mocap", time, "room", pose_of(np.linalg.inv(matrix(room)) @ matrix(pose)))
        recorder.odometry("/odom", time, np.add(pose, shift(0.25)))
    path = recorder.close()
    bag = fg.read_bag(path, axes=PLANE, truth="mocap")
    truth = pd.DataFrame(bag.truth)
    assert bag.sender_ids == ["/odom"]
    assert truth.iloc[9, 1:].tolist() == pytest.approx([10, 10, 0, 0, 0, 0, np.sin(0.5), np.cos(0.5)])
    assert abs(fg.calibrate(bag, target=truth, learn="bias").bias[0]) == pytest.approx([0.25, 0, 0], abs=1e-4)

    arguments = convert(path, tmp_path / "out", "--truth", "/mocap", "--axes", "x,y,yaw")
    written = tmp_path / "out/truth.csv"
    assert written.read_text().startswith("object,time,x,y,z,qx,qy,qz,qw\nrobot,1.0,")
    assert float(results("score", *arguments, "--truth", written)[-1]["rmse"]) == pytest.approx(0.25)
    [learnt] = results("calibrate", *arguments, "--target", written, "--learn", "bias")
    assert abs(float(learnt["bias_x"])) == pytest.approx(0.25, abs=1e-4)
    with pytest.raises(fg.InputError, match=r"no PoseStamped.* in /vicon; those are in /mocap"):
        fg.read_bag(path, truth=["/vicon"])


def test_truth_is_of_the_base_and_only_where_tf_knows_its_frame(recorder):
    recorder.link("/tf_static", 0, "base_link", "marker", shift(1))
    for time in 1, 3:
        recorder.link("/tf", time, "map", "odom", shift(time))
    recorder.pose("/amcl", 2, "map", ZERO)
    for time in 2, 4:
        recorder.odometry("/true", time, shift(10), "marker")
    recorder.true_pose("/mocap", 2, "room", ZERO)
    path = recorder.close()
    with pytest.warns(fg.SetAsideWarning, match="tf does not place odom"):
        bag = fg.read_bag(path, truth=["/true"], objects={"/true": "cart"})
    assert bag.sender_ids == ["/amcl"]
    assert [bag.truth[name].tolist() for name in ("object", "time", "x")] == [["cart"], [2], [11]]
    with pytest.raises(fg.InputError, match="from room to map"):
        fg.read_bag(path, truth=["/mocap"])
