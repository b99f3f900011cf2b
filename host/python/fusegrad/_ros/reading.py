"""A bag's messages as arrays, and those that are set aside."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import Reals
from .._base.status import Status
from .._engine.options import operation_from
from .._tables.files import Reject
from . import tf
from .common_frame import CommonFrame
from .levers import choose_levers, without_lever
from .objects import Subject
from .recording import TRANSFORMS, Clocks
from .samples import (
    ANGLES,
    Sample,
    Source,
    UnusableError,
    is_measured,
    read_estimate,
    read_true_pose,
    source_of,
)

_LEVER_NEEDS = (
    "the sensor's place on the robot needs all of its orientation, or a level sensor's yaw; and with a "
    "velocity, the rates of those angles"
)


def numbered(ids: Iterable[Any]) -> tuple[NDArray[np.int32], list[Any]]:
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(one, len(numbers)) for one in ids], np.int32), list(numbers)


class Reading:
    """The messages of a bag, on their way to becoming a `Bag`."""

    def __init__(self, name: str, axes: Sequence[str] | None, zero_is_unmeasured: bool) -> None:
        self.name, self.zero_is_unmeasured = name, zero_is_unmeasured
        self.dim = 12 if {*(axes or ())} & {*_core.ROS_AXES[6:]} else 6
        named = operation_from("", names=_core.ROS_AXES[: self.dim], axes=axes).sensors.axes
        self.kept = [*(named or range(self.dim))]
        self.samples: list[Sample] = []
        self.true_samples: list[Sample] = []
        self.rejects: list[Reject] = []
        self.clocks, self.transforms = Clocks(), tf.Transforms()

    def set_aside(self, line: int, topic: str, reason: Status, cause: str) -> None:
        self.rejects.append(Reject(self.name, line, topic, "", "", reason, cause))

    def add(self, topic: str, kind: str, message: Any, recorded: float, is_truth: bool) -> None:
        if kind in TRANSFORMS:
            self.transforms.add(topic, message, recorded)
            return
        line = len(self.samples) + len(self.true_samples) + len(self.rejects) + 1
        stamp = self.clocks.note(topic, message.header, recorded)
        try:
            if is_truth:
                numbers = read_true_pose(kind, message)
            else:
                numbers = read_estimate(kind, message, self.dim, self.kept, self.zero_is_unmeasured)
        except UnusableError as error:
            self.set_aside(line, topic, *error.args)
            return
        sample = Sample(line, source_of(topic, kind, message), stamp, *numbers)
        (self.true_samples if is_truth else self.samples).append(sample)

    def require(self, samples: list[Sample], what: str) -> None:
        if not samples:
            causes = "; ".join(dict.fromkeys(f"{own.sender}: {own.cause}" for own in self.rejects[:100]))
            raise ValueError(f"the topics have no {what}" + f" that can be used ({causes})" * bool(causes))

    def times(self, samples: list[Sample]) -> Reals:
        return np.array([self.clocks.seconds(one.stamp) for one in samples])

    def estimates(
        self, values: Reals, given_cov: Reals, subjects: Mapping[Source, Subject]
    ) -> tuple[Reals, Reals, dict[Source, Reals]]:
        """Returns the means, the covariances and the engine's levers. Samples may be set aside."""
        is_kept = np.isin(np.arange(self.dim), self.kept)
        mean, cov = _core.ros_estimates(
            values, given_cov, self.zero_is_unmeasured, bool(is_kept[ANGLES].all())
        )
        number, sources = numbered(one.source for one in self.samples)
        rows = {own: number == k for k, own in enumerate(sources)}
        measured = {own: is_measured(cov)[rows[own]].any(0) for own in sources}
        levers, early = choose_levers({own: subjects[own] for own in sources}, measured, is_kept)
        status = np.zeros(len(mean), np.uint8)
        for own, lever in early.items():
            at = rows[own]
            own_mean, own_cov = _core.ros_estimates(values[at], given_cov[at], self.zero_is_unmeasured, True)
            mean[at], cov[at], status[at] = without_lever(own_mean, own_cov, lever, measured[own] & is_kept)
        for row in np.flatnonzero(status):
            reason, one = Status(status[row]), self.samples[row]
            cause = _LEVER_NEEDS if reason == Status.DIMENSION_MISMATCH else str(reason)
            self.set_aside(one.line, one.source.topic, reason, cause)
        self.samples = [one for one, fault in zip(self.samples, status, strict=True) if not fault]
        self.require(self.samples, "estimate")
        return (
            mean[status == 0].take(self.kept, 1),
            cov[status == 0].take(self.kept, 1).take(self.kept, 2),
            levers,
        )

    def truth(self, common: CommonFrame, subjects: Mapping[Source, Subject]) -> dict[str, NDArray[Any]]:
        samples = self.true_samples
        number, sources = numbered(one.source for one in samples)
        time, poses = self.times(samples), np.array([one.values for one in samples], float)
        for k, own in enumerate(sources):
            at = number == k
            poses[at] = common.true_poses(own, subjects[own].to_base, time[at], poses[at])
        known = ~np.isnan(poses[:, 0]) if samples else np.zeros(0, bool)
        for one in (samples[row] for row in np.flatnonzero(~known)):
            cause = f"tf does not place {one.source.frame} at this time"
            self.set_aside(one.line, one.source.topic, Status.NO_POSE, cause)
        self.require([samples[row] for row in np.flatnonzero(known)], "true pose")
        about = np.array([subjects[one.source].object for one in samples], object)
        names = "object", "time", "x", "y", "z", "qx", "qy", "qz", "qw"
        return {name: column[known] for name, column in zip(names, (about, time, *poses.T), strict=True)}
