"""Bags that the library `rosbags` writes, in each of its three formats."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

import fusegrad as fg

COMMAND = Path(fg.__file__).parents[2] / "bin/fusegrad"


class Recorder:
    def __init__(self, folder, kind):
        self.is_ros1 = kind == "ros1"
        self.path = folder / ("run.bag" if self.is_ros1 else "run")
        self.store = get_typestore(Stores.ROS1_NOETIC if self.is_ros1 else Stores.ROS2_HUMBLE)
        if self.is_ros1:
            definition = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
            self.writer = rosbag1.Writer(self.path)
        else:
            self.writer = rosbag2.Writer(self.path, version=9, storage_plugin=rosbag2.StoragePlugin[kind])
        self.writer.open()
        self.connections, self.count = {}, 0

    def make(self, name, *fields):
        package, _, own = name.rpartition("/")
        return self.store.types[f"{package or 'geometry_msgs'}/msg/{own}"](*fields)

    def header(self, time, frame):
        stamp = self.make("builtin_interfaces/Time", int(time), round(time % 1 * 1e9))
        return self.make("std_msgs/Header", *[0] * self.is_ros1, stamp, frame)

    def write(self, topic, message):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        self.count += 1
        self.writer.write(self.connections[topic], self.count * 10**9, serialize(message, kind))

    def quaternion(self, pose):
        return self.make("Quaternion", *Rotation.from_euler("xyz", pose[3:]).as_quat())

    def with_cov(self, pose):
        plain = self.make("Pose", self.make("Point", *pose[:3]), self.quaternion(pose))
        return self.make("PoseWithCovariance", plain, np.diag([0.04, 0.09, 1, 1, 1, 0.01]).ravel())

    def pose(self, topic, time, frame, pose):
        self.write(
            topic, self.make("PoseWithCovarianceStamped", self.header(time, frame), self.with_cov(pose))
        )

    def odometry(self, topic, time, pose, child="base_link", speed=0):
        twist = self.make("Twist", self.make("Vector3", speed, 0, 0), self.make("Vector3", 0, 0, 0))
        twist = self.make("TwistWithCovariance", twist, np.eye(6).ravel())
        self.write(
            topic,
            self.make("nav_msgs/Odometry", self.header(time, "odom"), child, self.with_cov(pose), twist),
        )

    def fix(self, time, *place, status=0):
        state = self.make("sensor_msgs/NavSatStatus", status, 1)
        cov = np.diag([1.0, 4, 9]).ravel()
        self.write(
            "/fix", self.make("sensor_msgs/NavSatFix", self.header(time, "gps"), state, *place, cov, 2)
        )

    def link(self, topic, time, parent, child, pose):
        rigid = self.make("Transform", self.make("Vector3", *pose[:3]), self.quaternion(pose))
        one = self.make("TransformStamped", self.header(time, parent), child, rigid)
        self.write(topic, self.make("tf2_msgs/TFMessage", [one]))

    def close(self):
        self.writer.close()
        return self.path


@pytest.fixture(params=["ros1", "SQLITE3", "MCAP"])
def recorder(request, tmp_path):
    return Recorder(tmp_path, request.param)


def matrix(pose):
    return np.block([[Rotation.from_euler("xyz", pose[3:]).as_matrix(), np.c_[pose[:3]]], [np.zeros(3), 1]])


def test_topics_become_senders_and_stamps_order_their_messages(recorder):
    recorder.odometry("/odom", 10.5, [1, 2, 0, 0, 0, np.pi / 2], speed=2)
    recorder.odometry("/odom", 10.25, [0, 0, 0, 0, 0, 0])
    recorder.pose("/amcl", 0, "odom", [3, 4, 0, 0.1, 0.2, 0.3])
    path = recorder.close()
    bag = fg.read_bag(path)
    assert (bag.sender_ids, bag.object_ids, bag.sender.tolist()) == (["/odom", "/amcl"], ["robot"], [0, 0, 1])
    assert bag.time.tolist() == [10.5, 10.25, 3]
    assert bag.counter.tolist() == [3, 2, 1]
    assert bag.mean[2] == pytest.approx([3, 4, 0, 0.1, 0.2, 0.3])
    assert (bag.mount, bag.poses) == (None, None)

    moving = fg.read_bag(path, axes=["x", "y", "vx", "vy"])
    assert moving.mean[0] == pytest.approx([1, 2, 0, 2])
    assert np.diag(moving.cov[0]) == pytest.approx([0.04, 0.09, 1 + 2**2 * 0.01, 1])
    assert np.diag(moving.cov[2]).tolist() == [0.04, 0.09, np.inf, np.inf]
    assert fg.read_bag(path, ["amcl"], objects={"amcl": "cart"}).object_ids == ["cart"]


def test_fixes_become_east_north_and_up(recorder):
    recorder.fix(1, 0, 0, 0, status=-1)
    recorder.fix(2, 42, -82, 200)
    recorder.fix(3, 42.001, -82, 210)
    recorder.fix(4, 42, -81.999, np.nan)
    with pytest.warns(fg.SetAsideWarning, match="there is no fix"):
        bag = fg.read_bag(recorder.close())
    assert (bag.names, bag.origin) == (["x", "y", "z"], (42, -82, 200))
    # At 42° a degree is 111,073 m to the north and 82,851 m to the east, and 200 m up adds 31 ppm.
    assert bag.mean == pytest.approx(np.array([[0, 0, 0], [0, 111.077, 9.999], [82.853, 0, 0]]), abs=1e-3)
    assert bag.cov[1] == pytest.approx(np.diag([1, 4, 9]), abs=1e-4)
    assert np.diag(bag.cov[2]).tolist() == [1, 4, np.inf]


def test_tf_takes_a_cameras_sightings_to_the_map_through_the_command(recorder, tmp_path):
    mount, seen = [0.5, 0, 1, 0.1, -0.2, 0.3], [2, 1, 0.5, 0, 0.4, 1]
    recorder.link("/tf_static", 0, "base_link", "camera", mount)
    for time in (1, 3):
        recorder.link("/tf", time, "map", "odom", [10, 0, 0, 0, 0, 1])
        recorder.link("/tf", time, "odom", "/base_link", [time, 0, 0, 0, 0, 0.2 * time])
    recorder.pose("/tag", 2, "camera", seen)
    recorder.pose("/amcl", 5, "map", seen)
    path = recorder.close()
    environment = os.environ | {"PYTHONPATH": str(Path(fg.__file__).parents[1])}
    arguments = [sys.executable, "-m", "fusegrad.bag", path, "-o", tmp_path / "out", "--object", "/tag==1+1"]
    said = subprocess.run(arguments, capture_output=True, text=True, check=True, env=environment).stdout
    assert "'=1+1" in (tmp_path / "out/messages.csv").read_text()
    table = subprocess.check_output([COMMAND, "transform", *said.split("arguments:")[1].split()], text=True)
    poses = [
        [float(row[name]) for name in fg.read_bag(path).names] for row in csv.DictReader(io.StringIO(table))
    ]
    on_base = matrix(mount) @ matrix(seen)
    assert matrix(poses[0]) == pytest.approx(
        matrix([10, 0, 0, 0, 0, 1]) @ matrix([2, 0, 0, 0, 0, 0.4]) @ on_base
    )
    assert poses[1] == pytest.approx(seen)

    bag = fg.read_bag(path, frame="odom")
    steps = {"sender": bag.sender, "time": bag.time, "mount": bag.mount, "poses": bag.poses}
    common = fg.to_common(bag.mean, bag.cov, names=bag.names, **steps)
    assert matrix(common.mean[1]) == pytest.approx(np.linalg.inv(matrix([10, 0, 0, 0, 0, 1])) @ matrix(seen))


def test_frames_and_robots_that_may_be_apart_are_refused(recorder):
    recorder.odometry("/r1/odom", 1, [0] * 6, "r1/base")
    recorder.odometry("/r2/odom", 1, [0] * 6, "r2/base")
    recorder.pose("/amcl", 1, "map", [0] * 6)
    path, objects = recorder.close(), {"r1/odom": "one", "r2/odom": "two"}
    with pytest.raises(fg.InputError, match=r"r2/base.*--object"):
        fg.read_bag(path)
    with pytest.raises(fg.InputError, match=r"from map to odom.*--as-is"):
        fg.read_bag(path, objects=objects)
    assert fg.read_bag(path, objects=objects, as_is=["map"]).object_ids == ["one", "two", "robot"]


def test_a_bag_that_cannot_be_used_is_named(recorder, tmp_path):
    recorder.odometry("/odom", 1, [0] * 6)
    path = recorder.close()
    with pytest.raises(fg.InputError, match=r"run.*in /scan; those are in /odom"):
        fg.read_bag(path, ["/scan"])
    assert (
        "fusegrad-bag" in subprocess.run([COMMAND, "transform", path], capture_output=True, text=True).stderr
    )
    data = max([path] if path.is_file() else path.iterdir(), key=lambda file: file.suffix != ".yaml")
    assert (
        "fusegrad-bag" in subprocess.run([COMMAND, "transform", data], capture_output=True, text=True).stderr
    )
    assert len(fg.read_bag(data).mean) == 1
    data.write_bytes(data.read_bytes()[:200])
    with pytest.raises(fg.InputError, match="run"):
        fg.read_bag(path)


def test_a_hole_in_one_link_of_tf_is_a_hole_in_the_poses(recorder):
    for step in range(60):
        recorder.link("/tf", 1 + step, "odom", "base_link", [step, 0, 0, 0, 0, 0])
        if not 20 < step < 50:
            recorder.link("/tf", 1.001 + step, "map", "odom", [0, step, 0, 0, 0, 0])
    for time in 5.5, 30.5, 55.5:
        recorder.pose("/seen", time, "base_link", [0] * 6)
    path = recorder.close()
    with pytest.warns(fg.SetAsideWarning, match="1 no-pose"):
        seen = fg.to_common(fg.read_bag(path))
    assert seen.mean[[0, 2], :2] == pytest.approx(np.array([[4.5, 4.499], [54.5, 54.499]]))
    assert fg.to_common(fg.read_bag(path, max_gap=40)).mean[1, :2] == pytest.approx([29.5, 29.499])
