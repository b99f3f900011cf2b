"""A bag's tree of frames, and the poses and mounts that it gives."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import Reals
from .._base.libraries import from_extra

#: [N, 3] shifts, and a SciPy `Rotation` of that length
Rigid = tuple[Reals, Any]


def frame_name(text: str) -> str:
    return text.removeprefix("/")  # ROS 1 took "/map" for "map".


def seconds(stamp: Any, recorded: int) -> float:
    """A message that was not stamped takes the time of its recording, in nanoseconds."""
    return float(stamp.sec + stamp.nanosec / 1e9) or recorded / 1e9


def numbers_of(shift: Any, turn: Any) -> list[float]:
    return [shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w]


def rotations() -> Any:
    with from_extra("bags"):
        from scipy.spatial import transform
    return transform


@dataclass
class Link:
    """Where a frame is in its parent."""

    parent: str
    is_static: bool
    samples: dict[float, list[float]] = field(default_factory=dict)  #: By time

    def holes(self, max_gap: float | None) -> tuple[Reals, NDArray[np.bool_]]:
        """Returns the link's times, and marks each gap that is too long to interpolate across."""
        known = np.array(sorted(self.samples))
        moved = np.diff([self.samples[time] for time in known], axis=0).any(1)
        return known, moved & (
            np.diff(known) > (_core.longest_usual_gap(known) if max_gap is None else max_gap)
        )

    def at(self, times: Reals) -> Rigid:
        known = np.array(sorted(self.samples))
        values = np.array([self.samples[time] for time in known])
        if self.is_static or len(known) == 1:
            values = np.tile(values[-1], (len(times), 1))
            return values[:, :3], rotations().Rotation.from_quat(values[:, 3:])
        shift = np.stack([np.interp(times, known, column) for column in values.T[:3]], -1)
        return shift, rotations().Slerp(known, rotations().Rotation.from_quat(values[:, 3:]))(times)


#: Each link with whether it is passed from the parent to the child. The first is nearest the common frame.
Chain = list[tuple[Link, bool]]


def composed(chain: Chain, times: Reals) -> Reals:
    """[N, 6] poses of the chain's end in its start."""
    if not chain:
        return np.zeros((len(times), 6))
    shift, turn = np.zeros((len(times), 3)), rotations().Rotation.identity(len(times))
    for link, downwards in chain:
        own_shift, own_turn = link.at(times)
        if not downwards:
            own_shift, own_turn = -own_turn.inv().apply(own_shift), own_turn.inv()
        shift, turn = shift + turn.apply(own_shift), turn * own_turn
    poses = np.hstack([shift, turn.as_quat()])
    return np.asarray(_core.ros_estimates(poses, np.zeros((len(times), 6, 6)), False)[0])


class FrameTree:
    def __init__(self) -> None:
        self.links: dict[str, Link] = {}
        self.faults: dict[str, str] = defaultdict(str)  #: By frame. They count only if the frame is used.

    def add(self, message: Any, is_static: bool, recorded: int) -> None:
        for one in message.transforms:
            child, parent = frame_name(one.child_frame_id), frame_name(one.header.frame_id)
            values = numbers_of(one.transform.translation, one.transform.rotation)
            if not np.isfinite(values).all() or not any(values[3:]):
                continue  # As tf itself passes over it
            link = self.links.setdefault(child, Link(parent, is_static))
            if link.parent != parent:
                self.faults[child] = f"the frame {child!r} has two parents, {link.parent!r} and {parent!r}"
            link.samples[seconds(one.header.stamp, recorded)] = values

    def ancestry(self, frame: str) -> list[str]:
        """From the frame to its root."""
        frames = [frame]
        while frames[-1] in self.links:
            if fault := self.faults[frames[-1]]:
                raise ValueError(fault)
            if (parent := self.links[frames[-1]].parent) in frames:
                raise ValueError(f"the frame {parent!r} is its own ancestor")
            frames.append(parent)
        return frames

    def chain(self, common: str, frame: str) -> Chain | None:
        """None if the two are not connected."""
        up, down = self.ancestry(common), self.ancestry(frame)
        if up[-1] != down[-1]:
            return None
        return [(self.links[name], False) for name in up if name not in down] + [
            (self.links[name], True) for name in reversed(down) if name not in up
        ]


def shared_times(links: list[Link], max_gap: float | None) -> Reals:
    """Returns the links' times at which every link is known. They have a hole just where a link has."""
    known, holes = zip(*(link.holes(max_gap) for link in links), strict=True)
    times: Reals = np.concatenate(known)
    if len(links) > 1:
        # Links that tick almost together would make the usual gap tiny, and a hole of each step.
        steps = max(known, key=len)
        times = np.append(times, np.linspace(steps[:-1], steps[1:], len(links) + 2)[1:-1])
    times = np.unique(times)
    for own, is_hole in zip(known, holes, strict=True):
        times = times[(times >= own[0]) & (times <= own[-1])]
        times = times[np.isin(times, own) | ~np.append(False, is_hole)[np.searchsorted(own, times)]]
    return times


def split(chain: Chain, span: tuple[float, float], max_gap: float | None) -> tuple[Reals, Reals, Reals]:
    """Times, the poses at those times, and the mount, which is the chain's still end.

    The poses cover the times at which every link is known. Those of a still chain cover `span`.
    """
    moving = [not link.is_static and len({*map(tuple, link.samples.values())}) > 1 for link, _ in chain]
    cut = max((place + 1 for place, moves in enumerate(moving) if moves), default=0)
    links = [link for (link, _), moves in zip(chain, moving, strict=True) if moves]
    times = shared_times(links, max_gap) if links else np.array(span)
    held = [
        (Link(link.parent, not moves, link.samples), downwards)
        for (link, downwards), moves in zip(chain, moving, strict=True)
    ]
    poses = composed(held[:cut], times) if len(times) else np.zeros((0, 6))
    return times, poses, composed(held[cut:], np.zeros(1))[0]
