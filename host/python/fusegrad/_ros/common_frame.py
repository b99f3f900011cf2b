"""The way from each topic's frame to the common one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Reals
from . import tf
from .samples import Source


def default_frame(sources: Sequence[Source], trees: Mapping[str, tf.FrameTree]) -> str:
    """Returns the first root. One to which another robot's tree gives a parent comes last."""
    roots = [trees[own.topic].ancestry(own.frame)[-1] for own in sources if own.frame and not own.is_fix]
    roots.sort(key=lambda root: any(root in tree.links for tree in trees.values()))
    return roots[0] if roots else sources[0].frame


@dataclass(frozen=True)
class CommonFrame:
    name: str
    trees: Mapping[str, tf.FrameTree]  #: By topic
    as_is: set[str]  #: The frames that need not be connected to it
    max_gap: float | None

    def __post_init__(self) -> None:
        links = [tree.links[self.name] for tree in self.trees.values() if self.name in tree.links]
        places = {(link.parent, *sorted({*map(tuple, link.samples.values())})) for link in links}
        if len(places) > 1:
            raise ValueError(
                f"each robot has a frame {self.name} of its own, so it is not common to them; give `frame` "
                "or --frame one that they share, or read one robot's topics"
            )

    def chains(self, sources: Sequence[Source]) -> list[tf.Chain]:
        chains = [self.trees[own.topic].chain(self.name, own.frame or self.name) for own in sources]
        apart = [own for own, chain in zip(sources, chains, strict=True) if chain is None]
        if apart := [own for own in apart if own.frame not in self.as_is]:
            raise ValueError(
                f"no transform leads from {', '.join(sorted({own.frame for own in apart}))} to {self.name}; "
                f"leave {', '.join(sorted({own.topic for own in apart}))} out or, if you have a mount for "
                "them or will learn one, name their frames in `as_is` or --as-is"
            )
        return [chain or [] for chain in chains]

    def mounts_and_poses(
        self, senders: Sequence[Source], time: Reals
    ) -> tuple[Reals | None, tuple[NDArray[np.int32], Reals, Reals] | None]:
        """Returns the senders' mounts, and the senders, times and poses of a table. Either may be None."""
        chains = self.chains(senders)
        # A second to spare lets a delay be learnt.
        span = time.min() - 1, time.max() + 1
        times, poses, mounts = zip(*(tf.split(chain, span, self.max_gap) for chain in chains), strict=True)
        pose, mount = np.concatenate(poses), np.array(mounts)
        if not pose[:, 2:5].any() and not mount[:, 2:5].any():
            pose, mount = pose.take([0, 1, 5], 1), mount.take([0, 1, 5], 1)
        sender = np.repeat(np.arange(len(senders), dtype=np.int32), [len(own) for own in times])
        moves = pose.any() or not all(np.array_equal(own, span) for own in times)
        return mount if mount.any() else None, (sender, np.concatenate(times), pose) if moves else None

    def true_poses(self, source: Source, to_base: tf.Chain, time: Reals, poses: Reals) -> Reals:
        """Takes [N, 7] poses of a source's child to those of its base in this frame. NaN marks an unknown."""
        [chain], found = self.chains([source]), np.full(poses.shape, np.nan)
        known = np.ones(len(time), bool)
        for link, _ in chain:
            known &= link.covers(time, self.max_gap)
        if known.any():
            shift, turn = tf.along(chain, time[known])
            own = poses[known, :3], tf.rotations().Rotation.from_quat(poses[known, 3:])
            for next_shift, next_turn in own, tf.along(to_base, time[known]):
                shift, turn = shift + turn.apply(next_shift), turn * next_turn
            found[known] = np.hstack([shift, turn.as_quat()])
        return found
