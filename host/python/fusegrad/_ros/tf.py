"""A bag's trees of frames, and the poses and mounts that they give."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import Reals
from .._base.libraries import from_extra
from .recording import Clocks, Stamp, absolute

#: [N, 3] shifts, and a SciPy `Rotation` of that length
Rigid = tuple[Reals, Any]


def frame_name(text: str) -> str:
    return text.removeprefix("/")  # ROS 1 took "/map" for "map".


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
    fault: str = ""  #: The fault counts only if the link is used.

    @cached_property
    def moves(self) -> bool:
        return not self.is_static and len({*map(tuple, self.samples.values())}) > 1

    def holes(self, max_gap: float | None) -> tuple[Reals, NDArray[np.bool_]]:
        """Returns the link's times, and marks each gap that is too long to interpolate across."""
        known = np.array(sorted(self.samples))
        moved = np.diff([self.samples[time] for time in known], axis=0).any(1)
        return known, moved & (
            np.diff(known) > (_core.longest_usual_gap(known) if max_gap is None else max_gap)
        )

    def covers(self, times: Reals, max_gap: float | None) -> NDArray[np.bool_]:
        if not self.moves:
            return np.ones(len(times), bool)
        known, is_hole = self.holes(max_gap)
        is_unknown = np.concatenate([[True], is_hole, [True]])  # Before, between and after the known times
        return np.asarray(np.isin(times, known) | ~is_unknown[np.searchsorted(known, times)])

    def at(self, times: Reals) -> Rigid:
        known = np.array(sorted(self.samples))
        values = np.array([self.samples[time] for time in known])
        if not self.moves:
            values = np.tile(values[-1], (len(times), 1))
            return values[:, :3], rotations().Rotation.from_quat(values[:, 3:])
        shift = np.stack([np.interp(times, known, column) for column in values.T[:3]], -1)
        return shift, rotations().Slerp(known, rotations().Rotation.from_quat(values[:, 3:]))(times)


#: Each link with whether it is passed from the parent to the child. The first is nearest the common frame.
Chain = list[tuple[Link, bool]]


def along(chain: Chain, times: Reals) -> Rigid:
    """Returns the poses of the chain's end in its start."""
    shift, turn = np.zeros((len(times), 3)), rotations().Rotation.identity(len(times))
    for link, downwards in chain:
        own_shift, own_turn = link.at(times)
        if not downwards:
            own_shift, own_turn = -own_turn.inv().apply(own_shift), own_turn.inv()
        shift, turn = shift + turn.apply(own_shift), turn * own_turn
    return shift, turn


def composed(chain: Chain, times: Reals) -> Reals:
    """Returns the poses of the chain's end in its start, as [N, 6]: x, y, z, roll, pitch and yaw."""
    if not chain:
        return np.zeros((len(times), 6))
    shift, turn = along(chain, times)
    poses = np.hstack([shift, turn.as_quat()])
    return np.asarray(_core.ros_estimates(poses, np.zeros((len(times), 6, 6)), False, True)[0])


@dataclass(frozen=True, eq=False)
class FrameTree:
    """The frames as one topic sees them."""

    links: dict[str, Link]  #: By child
    robot: str  #: The namespace whose own transforms these include, if several namespaces have some

    def ancestry(self, frame: str) -> list[str]:
        """From the frame to its root."""
        frames = [frame]
        while link := self.links.get(frames[-1]):
            if link.fault:
                raise ValueError(link.fault)
            if link.parent in frames:
                raise ValueError(f"the frame {link.parent!r} is its own ancestor")
            frames.append(link.parent)
        return frames

    def chain(self, common: str, frame: str) -> Chain | None:
        """None if the two are not connected."""
        up, down = self.ancestry(common), self.ancestry(frame)
        return self.between(up, down) if up[-1] == down[-1] else None

    def between(self, up: list[str], down: list[str]) -> Chain:
        """Returns the chain from `up[0]` to `down[0]`. Each list leads from its frame to one ancestor."""
        return [(self.links[name], False) for name in up if name not in down] + [
            (self.links[name], True) for name in reversed(down) if name not in up
        ]


class Transforms:
    """Every transform of a bag. `/NAME/tf` and `/NAME/tf_static` are the namespace NAME's own."""

    def __init__(self) -> None:
        self.clocks = Clocks()
        self.received: list[tuple[Stamp, str, str, list[float]]] = []

    def add(self, topic: str, message: Any, recorded: float) -> None:
        for one in message.transforms:
            values = numbers_of(one.transform.translation, one.transform.rotation)
            if np.isfinite(values).all() and any(values[3:]):  # tf itself passes over the others.
                child, parent = frame_name(one.child_frame_id), frame_name(one.header.frame_id)
                self.received.append((self.clocks.note(topic, one.header, recorded), child, parent, values))

    @cached_property
    def links(self) -> dict[str, dict[str, Link]]:
        """The links by namespace and child. The global namespace is "", and any other ends in a slash."""
        spaces: dict[str, dict[str, Link]] = {"": {}}
        for stamp, child, parent, values in self.received:
            space, slash, name = absolute(stamp.topic)[1:].rpartition("/")
            space = space + slash if name in ("tf", "tf_static") else ""
            links = spaces.setdefault(space, {})
            if child.startswith(space):  # A name such as r1/odom means one frame to every robot.
                links = spaces[""]
            link = links.setdefault(child, Link(parent, name.endswith("tf_static")))
            if link.is_static:  # As in tf2, the last one received holds.
                link.parent, link.samples = parent, {}
            elif link.parent != parent:
                link.fault = f"the frame {child!r} has two parents, {link.parent!r} and {parent!r}"
            link.samples[self.clocks.seconds(stamp)] = values
        return spaces

    def tree_of(self, topic: str) -> FrameTree:
        """A link of the topic's own namespace takes the place of a global one with the same child."""
        topic, has_robots = absolute(topic)[1:], len(self.links) > 2
        takes_all = not has_robots and "/" not in topic
        spaces = sorted(space for space in self.links if takes_all or topic.startswith(space))
        links = {child: link for space in spaces for child, link in self.links[space].items()}
        return FrameTree(links, spaces[-1].rstrip("/") if has_robots else "")


def shared_times(links: list[Link], max_gap: float | None) -> Reals:
    """Returns the links' times at which every link is known. They have a hole just where a link has."""
    known = [np.array(sorted(link.samples)) for link in links]
    times: Reals = np.concatenate(known)
    if len(links) > 1:
        # Links that tick almost together would make the usual gap tiny, and a hole of each step.
        steps = max(known, key=len)
        times = np.append(times, np.linspace(steps[:-1], steps[1:], len(links) + 2)[1:-1])
    times = np.unique(times)
    for link in links:
        times = times[link.covers(times, max_gap)]
    return times


def split(chain: Chain, span: tuple[float, float], max_gap: float | None) -> tuple[Reals, Reals, Reals]:
    """Times, the poses at those times, and the mount, which is the chain's still end.

    The poses cover the times at which every link is known. Those of a still chain cover `span`.
    """
    cut = max((place + 1 for place, (link, _) in enumerate(chain) if link.moves), default=0)
    links = [link for link, _ in chain if link.moves]
    times = shared_times(links, max_gap) if links else np.array(span)
    poses = composed(chain[:cut], times) if len(times) else np.zeros((0, 6))
    return times, poses, composed(chain[cut:], np.zeros(1))[0]
