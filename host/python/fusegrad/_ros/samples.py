"""The numbers in a bag's poses and fixes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import Reals
from .._base.status import Status
from .recording import FIX, ODOMETRY, POSE, Stamp
from .tf import frame_name, numbers_of

#: The frame of a fix, once it is converted
EAST_NORTH_UP = "east-north-up"
#: Positions in `_core.ROS_AXES`
Z, ROLL, PITCH, YAW = 2, 3, 4, 5
ANGLES, VELOCITY, RATES = [3, 4, 5], [6, 7, 8], [9, 10, 11]

_NO_ROTATION = Status.MALFORMED, "the orientation is all zeros, which is no rotation"


class Source(NamedTuple):
    """A topic's messages that give the pose of one frame in another."""

    topic: str
    frame: str
    child: str  #: Empty if the message does not say. A fix's child is its antenna.

    @property
    def is_fix(self) -> bool:
        return self.frame == EAST_NORTH_UP


class Sample(NamedTuple):
    line: int  #: The message's position among the poses and fixes that were read, counted from 1
    source: Source
    stamp: Stamp
    values: list[float]  #: A position, a quaternion and a twist; for a fix, the position is its place
    cov: Reals


class UnusableError(Exception):
    """A message is to be set aside. The arguments are a `Status` and the cause."""


def is_measured(cov: Reals) -> NDArray[np.bool_]:
    return np.asarray(~(np.diagonal(cov, axis1=-2, axis2=-1) >= 1e300))


def mark_unmeasured(cov: Reals, axes: Sequence[int]) -> None:
    cov[..., axes, :] = cov[..., :, axes] = 0
    cov[..., axes, axes] = np.inf


def source_of(topic: str, kind: str, message: Any) -> Source:
    frame = frame_name(message.header.frame_id)
    if kind == FIX:
        return Source(topic, EAST_NORTH_UP, frame)
    return Source(topic, frame, frame_name(getattr(message, "child_frame_id", "")))


def read_fix(message: Any, dim: int) -> tuple[list[float], Reals]:
    place = [message.latitude, message.longitude, message.altitude]
    if message.status.status < 0 or not np.isfinite(place[:2]).all():
        raise UnusableError(Status.UNOBSERVED, "there is no fix")
    if message.position_covariance_type == 0:
        raise UnusableError(Status.UNOBSERVED, "the fix's covariance is marked as unknown")
    if abs(place[0]) > 90:
        raise UnusableError(Status.MALFORMED, f"the latitude {place[0]:g} is beyond 90 degrees")
    cov = np.diag(np.full(dim, np.inf))
    cov[:3, :3] = message.position_covariance.reshape(3, 3)
    if not np.isfinite(place[Z]):
        place[Z] = np.nan
        mark_unmeasured(cov, [Z])
    return [*place, 0, 0, 0, 1, *[0] * (dim - 6)], cov


def read_estimate(
    kind: str, message: Any, dim: int, kept: Sequence[int], zero_is_unmeasured: bool
) -> tuple[list[float], Reals]:
    """An orientation of all zeros is accepted if the angles are left out or unmeasured."""
    if kind == FIX:
        return read_fix(message, dim)
    cov = np.diag(np.full(dim, np.inf))
    cov[:6, :6] = message.pose.covariance.reshape(6, 6)
    values = numbers_of(message.pose.pose.position, message.pose.pose.orientation) + [0] * (dim - 6)
    if not any(values[3:7]):
        measured = is_measured(cov) & ~(zero_is_unmeasured & (cov.diagonal() == 0))
        if any(measured[axis] for axis in ANGLES if axis in kept):
            raise UnusableError(*_NO_ROTATION)
        values[6] = 1
        mark_unmeasured(cov, ANGLES)
    if kind == ODOMETRY and dim > 6:
        twist = message.twist.twist
        values[7:] = [getattr(part, axis) for part in (twist.linear, twist.angular) for axis in "xyz"]
        cov[6:, 6:] = message.twist.covariance.reshape(6, 6)
    return values, cov


def read_true_pose(kind: str, message: Any) -> tuple[list[float], Reals]:
    pose = message.pose if kind == POSE else message.pose.pose
    values = numbers_of(pose.position, pose.orientation)
    if not np.isfinite(values).all():
        raise UnusableError(Status.NOT_FINITE, "the true pose is not finite")
    if not any(values[3:]):
        raise UnusableError(*_NO_ROTATION)
    return values, np.empty(0)


def convert_fixes(
    values: Reals, cov: Reals, is_fix: NDArray[np.bool_], origin: Sequence[float] | None
) -> tuple[float, float, float] | None:
    """Turns the fixes into east, north and up, in place, and returns their origin."""
    if not is_fix.any():
        return None
    places = values[is_fix, :3]
    if origin is None:
        origin = *places[0, :2], next((height for height in places[:, Z] if not np.isnan(height)), 0)
    origin = [*map(float, origin)]
    values[is_fix, :3], cov[is_fix, :3, :3] = _core.east_north_up(places, cov[is_fix, :3, :3], origin)
    latitude, longitude, height, *_ = *origin, 0.0
    return latitude, longitude, height
