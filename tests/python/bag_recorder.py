"""Writes bags with the library `rosbags`, and converts them."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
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
        self.variances = [0.04, 0.09, 1, 1, 1, 0.01]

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
        """A pose ends in three angles, or in a quaternion."""
        turn = pose[3:] if len(pose) == 7 else Rotation.from_euler("xyz", pose[3:]).as_quat()
        return self.make("Quaternion", *turn)

    def plain(self, pose):
        return self.make("Pose", self.make("Point", *pose[:3]), self.quaternion(pose))

    def with_cov(self, pose):
        return self.make("PoseWithCovariance", self.plain(pose), np.diag(np.float64(self.variances)).ravel())

    def true_pose(self, topic, time, frame, pose):
        self.write(topic, self.make("PoseStamped", self.header(time, frame), self.plain(pose)))

    def pose(self, topic, time, frame, pose):
        self.write(
            topic, self.make("PoseWithCovarianceStamped", self.header(time, frame), self.with_cov(pose))
        )

    def odometry(self, topic, time, pose, child="base_link", speed=0, spin=0):
        twist = self.make("Twist", self.make("Vector3", speed, 0, 0), self.make("Vector3", 0, 0, spin))
        twist = self.make("TwistWithCovariance", twist, np.eye(6).ravel())
        self.write(
            topic,
            self.make("nav_msgs/Odometry", self.header(time, "odom"), child, self.with_cov(pose), twist),
        )

    def fix(self, time, *place, status=0, cov_type=2):
        state = self.make("sensor_msgs/NavSatStatus", status, 1)
        cov = np.diag([1.0, 4, 9]).ravel()
        self.write(
            "/fix", self.make("sensor_msgs/NavSatFix", self.header(time, "gps"), state, *place, cov, cov_type)
        )

    def link(self, topic, time, parent, child, pose):
        rigid = self.make("Transform", self.make("Vector3", *pose[:3]), self.quaternion(pose))
        one = self.make("TransformStamped", self.header(time, parent), child, rigid)
        self.write(topic, self.make("tf2_msgs/TFMessage", [one]))

    def close(self):
        self.writer.close()
        return self.path


def matrix(pose):
    return np.block([[Rotation.from_euler("xyz", pose[3:]).as_matrix(), np.c_[pose[:3]]], [np.zeros(3), 1]])


def pose_of(matrix):
    return [*matrix[:3, 3], *Rotation.from_matrix(matrix[:3, :3]).as_euler("xyz")]


def convert(path, folder, *flags):
    """Runs `fusegrad-bag`, and returns the arguments that it prints."""
    environment = os.environ | {"PYTHONPATH": str(Path(fg.__file__).parents[1])}
    arguments = [sys.executable, "-m", "fusegrad.bag", path, "-o", folder, *flags]
    said = subprocess.run(arguments, capture_output=True, text=True, check=True, env=environment).stdout
    return said.split("arguments:")[1].split()


def results(*arguments):
    return list(csv.DictReader(io.StringIO(subprocess.check_output([COMMAND, *arguments], text=True))))
