"""Estimates from ROS bags."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import Reals
from .._base.libraries import from_extra
from .._base.status import Status
from .._engine.options import operation_from
from .._engine.poses import Poses
from .._tables.files import Messages, Reject, warn_of_rejects
from . import earth, tf

ODOMETRY, FIX = "nav_msgs/msg/Odometry", "sensor_msgs/msg/NavSatFix"
ESTIMATES = ODOMETRY, "geometry_msgs/msg/PoseWithCovarianceStamped", FIX
TRANSFORMS = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
#: The frame of a fix, once it is converted
EAST_NORTH_UP = "east-north-up"

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class PoseRows(NamedTuple):
    sender: NDArray[np.int32]
    time: Reals
    pose: Reals


@dataclass(frozen=True, eq=False)
class Bag(Messages):
    """Every estimate of a bag, in the order of recording. Each is still in its sender's frame."""

    frames: list[str] = field(default_factory=list)  #: For each sender
    common_frame: str = ""  #: The frame that `mount` and `poses` lead to
    mount: Reals | None = None  #: A row for each sender, or None if no sender needs one
    pose_rows: PoseRows | None = None  #: None if no sender's frame moves
    origin: tuple[float, float, float] | None = None  #: The fixes' origin: latitude, longitude, height
    max_gap: float | None = None  #: As in `Poses`

    @property
    def poses(self) -> Poses | None:
        """For the keyword `poses`."""
        return Poses(*self.pose_rows, max_gap=self.max_gap) if self.pose_rows else None


class Sample(NamedTuple):
    topic: str
    frame: str
    child: str
    time: float
    values: list[float]  #: A position, a quaternion and a twist; for a fix, the position is its place
    cov: Reals


def sample_of(topic: str, kind: str, message: Any, recorded: int, dim: int) -> Sample:
    cov = np.diag(np.full(dim, np.inf))
    time = tf.seconds(message.header.stamp, recorded)
    if kind == FIX:
        cov[:3, :3] = message.position_covariance.reshape(3, 3)
        place = [message.latitude, message.longitude, message.altitude]
        return Sample(topic, EAST_NORTH_UP, "", time, [*place, 0, 0, 0, 1, *[0] * (dim - 6)], cov)
    cov[:6, :6] = message.pose.covariance.reshape(6, 6)
    values = tf.numbers_of(message.pose.pose.position, message.pose.pose.orientation) + [0] * (dim - 6)
    if kind == ODOMETRY and dim > 6:
        twist = message.twist.twist
        values[7:] = [getattr(part, axis) for part in (twist.linear, twist.angular) for axis in "xyz"]
        cov[6:, 6:] = message.twist.covariance.reshape(6, 6)
    child = tf.frame_name(getattr(message, "child_frame_id", ""))
    return Sample(topic, tf.frame_name(message.header.frame_id), child, time, values, cov)


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def recorded_in(paths: list[Path], topics: Sequence[str] | None) -> Iterator[tuple[str, str, Any, int]]:
    """The topic, the type, the message and the time of recording, for each estimate and transform."""
    with from_extra("bags"):
        from rosbags.highlevel import AnyReader, AnyReaderError
        from rosbags.rosbag1 import ReaderError as Ros1Error
        from rosbags.rosbag2 import ReaderError as Ros2Error
        from rosbags.typesys import Stores, get_typestore
    try:
        with AnyReader(paths, default_typestore=get_typestore(Stores.LATEST)) as reader:
            usable = sorted({one.topic for one in reader.connections if one.msgtype in ESTIMATES})
            known = [*map(absolute, usable)]
            wanted = known if topics is None else [*map(absolute, topics)]
            lacking = [topic for topic in wanted if topic not in known]
            if lacking or not wanted:
                raise AnyReaderError(
                    "there is no Odometry, PoseWithCovarianceStamped or NavSatFix in "
                    + (", ".join(lacking) or "it")
                    + f"; those are in {', '.join(usable)}" * bool(usable)
                )
            connections = [
                one
                for one in reader.connections
                if one.msgtype in TRANSFORMS or (absolute(one.topic) in wanted and one.msgtype in ESTIMATES)
            ]
            for one, recorded, data in reader.messages(connections):
                yield one.topic, one.msgtype, reader.deserialize(data, one.msgtype), recorded
    except (AnyReaderError, Ros1Error, Ros2Error, OSError, UnicodeDecodeError) as error:
        raise _core.InputError(f"{', '.join(map(str, paths))}: {error}") from None


def convert_fixes(values: Reals, cov: Reals, is_fix: NDArray[np.bool_], origin: Any) -> Any:
    """In place. Returns the origin. A fix with no height has not measured `z`."""
    if not is_fix.any():
        return None
    places, own = values[is_fix, :3], cov[is_fix, :3, :3]
    flat = np.isnan(places[:, 2])
    if origin is None:
        origin = (*places[0, :2], places[~flat, 2][0] if (~flat).any() else 0)
    origin = np.asarray(origin, float)
    if origin.shape != (3,) or not np.isfinite(origin).all() or abs(origin[0]) > 90:
        raise ValueError(f"origin is a latitude, a longitude and a height, not {origin.tolist()}")
    places[flat, 2] = origin[2]
    # A variance of 0 or of infinity says something about its own axis, which a rotation would smear.
    variances = np.diagonal(own, axis1=1, axis2=2)
    plain = ~flat & (np.isfinite(variances) & (variances > 0)).all(1)
    values[is_fix, :3], turned = earth.east_north_up(places, np.where(plain[:, None, None], own, 0), origin)
    own[plain] = turned[plain]
    own[flat, 2, :] = own[flat, :, 2] = 0
    own[flat, 2, 2] = np.inf
    cov[is_fix, :3, :3] = own
    return tuple(origin.tolist())


def numbered(ids: Iterable[Any]) -> tuple[NDArray[np.int32], list[Any]]:
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(one, len(numbers)) for one in ids], np.int32), list(numbers)


def objects_of(samples: list[Sample], given: Mapping[str, str]) -> list[str]:
    """As in an export: `robot`, unless a topic has several child frames."""
    children: defaultdict[str, set[str]] = defaultdict(set)
    for sample in samples:
        children[sample.topic] |= {sample.child} - {""}
    names = {absolute(topic): name for topic, name in given.items()}
    if strangers := names.keys() - {absolute(topic) for topic in children}:
        raise ValueError(f"objects has {', '.join(sorted(strangers))}, which is not among the topics read")
    merged = {
        topic: min(own) for topic, own in children.items() if len(own) == 1 and absolute(topic) not in names
    }
    if len(set(merged.values())) > 1:
        listed = ", ".join(f"{topic} ({child})" for topic, child in merged.items())
        raise ValueError(
            f"these topics have different child frames, so they may be about different robots: {listed}; "
            "say what each is about, with `objects` or --object TOPIC=NAME"
        )
    return [
        names.get(absolute(one.topic))
        or (one.child if one.child and len(children[one.topic]) > 1 else "robot")
        for one in samples
    ]


def transforms_of(
    tree: tf.FrameTree,
    frames: list[str],
    common: str | None,
    time: Reals,
    as_is: Sequence[str],
    max_gap: float | None,
) -> dict[str, Any]:
    """The fields of `Bag` that lead from the senders' frames to the common one."""
    if common is None:
        roots = [tree.ancestry(frame)[-1] for frame in frames if frame and frame != EAST_NORTH_UP]
        common = roots[0] if roots else frames[0]
    chains = [tree.chain(common, frame or common) for frame in frames]
    apart = {frame for frame, chain in zip(frames, chains, strict=True) if chain is None}
    if apart := apart.difference(map(tf.frame_name, as_is)):
        raise ValueError(
            f"no transform leads from {', '.join(sorted(apart))} to {common}; leave those topics out or, if "
            "you have a mount for them or will learn one, name their frames in `as_is` or --as-is"
        )
    if not any(chains):
        return {"common_frame": common}
    # A second to spare lets a delay be learnt.
    span = time.min() - 1, time.max() + 1
    times, poses, mounts = zip(*(tf.split(chain or [], span, max_gap) for chain in chains), strict=True)
    pose, mount = np.concatenate(poses), np.array(mounts)
    if not pose[:, 2:5].any() and not mount[:, 2:5].any():
        pose, mount = pose.take([0, 1, 5], 1), mount.take([0, 1, 5], 1)
    sender = np.repeat(np.arange(len(frames), dtype=np.int32), [len(own) for own in times])
    moves = pose.any() or not all(np.array_equal(own, span) for own in times)
    return {
        "common_frame": common,
        "max_gap": max_gap,
        "mount": mount if mount.any() else None,
        "pose_rows": PoseRows(sender, np.concatenate(times), pose) if moves else None,
    }


def read_bag(
    paths: Paths,
    topics: Sequence[str] | None = None,
    *,
    axes: Sequence[str] | None = None,
    zero_is_unmeasured: bool = False,
    objects: Mapping[str, str] | None = None,
    frame: str | None = None,
    origin: Sequence[float] | None = None,
    as_is: Sequence[str] = (),
    max_gap: float | None = None,
) -> Bag:
    """Reads Odometry, PoseWithCovarianceStamped and NavSatFix from ROS 1 or 2 bags. Topics are senders.

    `axes` may name a twist's, such as `vx`. `objects` says what some topics are about. `frame` is the common
    one, by default the root of the tree in `tf`. A fix becomes east, north and up from `origin`, by default
    the first fix. A frame that `tf` does not connect is refused, unless it is in `as_is`. `max_gap` is as in
    `Poses`. A bag that cannot be read raises `InputError`.
    """
    files = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    dim = 12 if {*(axes or ())} & {*_core.ROS_AXES[6:]} else 6
    samples: list[Any] = []
    rejects: list[Any] = []
    tree = tf.FrameTree()
    for topic, kind, message, recorded in recorded_in(files, [topics] if isinstance(topics, str) else topics):
        if kind in TRANSFORMS:
            tree.add(message, topic.endswith("tf_static"), recorded)
        elif kind == FIX and (
            message.status.status < 0 or not np.isfinite([message.latitude, message.longitude]).all()
        ):
            number = len(samples) + len(rejects) + 1
            rejects.append(Reject(str(files[0]), number, topic, "", "", Status.UNOBSERVED, "there is no fix"))
        else:
            samples.append(sample_of(topic, kind, message, recorded, dim))
    warn_of_rejects(rejects)
    if not samples:
        raise _core.InputError(f"{files[0]}: the topics have no estimate")

    values, cov = np.array([one.values for one in samples], float), np.array([one.cov for one in samples])
    origin = convert_fixes(values, cov, np.array([one.frame == EAST_NORTH_UP for one in samples]), origin)
    mean, cov = _core.ros_estimates(values, cov, zero_is_unmeasured)
    if axes is None:
        axes = _core.ROS_AXES[: 3 if all(one.frame == EAST_NORTH_UP for one in samples) else 6]
    sender, sources = numbered((one.topic, one.frame) for one in samples)
    topics = [topic for topic, _ in sources]
    frames = [own for _, own in sources]
    time = np.array([one.time for one in samples])
    try:
        about, object_ids = numbered(objects_of(samples, objects or {}))
        as_is = as_is.split(",") if isinstance(as_is, str) else as_is
        transforms = transforms_of(tree, frames, frame and tf.frame_name(frame), time, as_is, max_gap)
    except ValueError as error:
        raise _core.InputError(f"{files[0]}: {error}") from None
    kept = operation_from("", names=_core.ROS_AXES[:dim], axes=axes).sensors.axes or range(dim)
    return Bag(
        mean=mean.take(kept, 1),
        cov=cov.take(kept, 1).take(kept, 2),
        names=[_core.ROS_AXES[axis] for axis in kept],
        sender=sender,
        object=about,
        counter=(time.argsort(kind="stable").argsort() + 1).astype(np.uint64),
        epoch=np.zeros(len(time), np.uint64),
        sender_ids=[topic if topics.count(topic) == 1 else f"{topic}@{own}" for topic, own in sources],
        object_ids=object_ids,
        rejects=rejects,
        time=time,
        frames=frames,
        origin=origin,
        **transforms,
    )
