"""Estimates from ROS bags."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import Reals
from .._engine.poses import Poses
from .._tables.files import Messages, warn_of_rejects
from . import tf
from .common_frame import CommonFrame, default_frame
from .objects import subjects_of
from .reading import Reading, numbered
from .recording import absolute, recorded_in
from .samples import (
    Source,
    convert_fixes,
)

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
    lever: Reals | None = None  #: A row for each sender, or None if no sender needs one
    max_gap: float | None = None  #: As in `Poses`
    #: The columns object, time, x, y, z, qx, qy, qz and qw, in the common frame, if any were asked for
    truth: dict[str, NDArray[Any]] | None = None

    @property
    def poses(self) -> Poses | None:
        """For the keyword `poses`."""
        return Poses(*self.pose_rows, max_gap=self.max_gap) if self.pose_rows else None


def senders_of(levers: Mapping[Source, Reals]) -> dict[Source, str]:
    """Returns each source's sender. A topic has one for each of its frames, and for each lever."""
    senders = {}
    for own, lever in levers.items():
        peers = [other for other in levers if other.topic == own.topic]
        has_frames = any(other.frame != own.frame for other in peers)
        has_levers = any(other.frame == own.frame and (levers[other] != lever).any() for other in peers)
        senders[own] = own.topic + f"@{own.frame}" * has_frames + f"@{own.child}" * has_levers
    return senders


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
    truth: Sequence[str] = (),
) -> Bag:
    """Reads Odometry, PoseWithCovarianceStamped and NavSatFix from ROS 1 or 2 bags. Topics are senders.

    `axes` may name a twist's, such as `vx`. `objects` says what some topics are about. `frame` is the common
    one, by default the root of the tree in `tf`. A fix becomes east, north and up from `origin`, by default
    the first usable fix. A frame that `tf` does not connect is refused, unless it is in `as_is`. `max_gap` is
    as in `Poses`. The topics in `truth`, which may hold PoseStamped, go to `Bag.truth` and are no senders.
    A bag that cannot be read raises `InputError`.
    """
    files = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    as_is, truth = (own.split(",") if isinstance(own, str) else own for own in (as_is, truth))
    reading, of_truth = Reading(str(files[0]), axes, zero_is_unmeasured), {*map(absolute, truth)}
    topics = [topics] if isinstance(topics, str) else topics
    for topic, kind, message, recorded in recorded_in(files, topics, truth):
        reading.add(topic, kind, message, recorded, absolute(topic) in of_truth)

    values = np.array([one.values for one in reading.samples], float)
    cov = np.array([one.cov for one in reading.samples])
    is_fix = np.array([one.source.is_fix for one in reading.samples])
    start = convert_fixes(values, cov, is_fix, origin)
    if axes is None and is_fix.all():
        reading.kept = reading.kept[:3]
    try:
        reading.require(reading.samples, "estimate")
        sources = [*dict.fromkeys(one.source for one in reading.samples + reading.true_samples)]
        trees = {own.topic: reading.transforms.tree_of(own.topic) for own in sources}
        subjects = subjects_of(sources, trees, objects or {})
        mean, cov, levers = reading.estimates(values, cov, subjects)
        name = tf.frame_name(frame) if frame else default_frame([*levers], trees)
        common = CommonFrame(name, trees, {*map(tf.frame_name, as_is)}, max_gap)
        ids = senders_of(levers)
        sender, sender_ids = numbered(ids[one.source] for one in reading.samples)
        senders = [next(own for own in ids if ids[own] == one) for one in sender_ids]
        time = reading.times(reading.samples)
        mount, pose_rows = common.mounts_and_poses(senders, time)
        true_poses = reading.truth(common, subjects) if truth else None
    except ValueError as error:
        raise _core.InputError(f"{files[0]}: {error}") from None
    about, object_ids = numbered(subjects[one.source].object for one in reading.samples)
    lever = np.array([levers[own] for own in senders])
    rejects = sorted(reading.rejects, key=lambda own: own.line)
    warn_of_rejects(rejects)
    return Bag(
        mean=mean,
        cov=cov,
        names=[_core.ROS_AXES[axis] for axis in reading.kept],
        sender=sender,
        object=about,
        counter=(time.argsort(kind="stable").argsort() + 1).astype(np.uint64),
        epoch=np.zeros(len(time), np.uint64),
        sender_ids=sender_ids,
        object_ids=object_ids,
        rejects=rejects,
        time=time,
        frames=[own.frame for own in senders],
        common_frame=common.name,
        mount=mount,
        pose_rows=PoseRows(*pose_rows) if pose_rows else None,
        lever=lever if lever.any() else None,
        max_gap=max_gap,
        truth=true_poses,
        origin=start,
        _units={"origin": start} if start else None,
    )
