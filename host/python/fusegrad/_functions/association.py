"""Senders that share no ids, and scores against the truth."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arguments.labels import number_labels
from .._base.arrays import HOST, Array, Reals, check_not_sparse, one_index_each
from .._base.status import warn_of
from .._tables import is_table, on_a_table
from .._tables.frames import report
from .host_job import HostJob
from .results import Target, with_ids


@dataclass(frozen=True, eq=False)
class Association:
    #: [N], numbered as they first appear. A message that was set aside is alone in its group.
    group: NDArray[np.int32]
    status: NDArray[np.uint8]  #: [N]
    time: Reals | None  #: [G]: under a motion, that of each group's scene, for `fuse`'s keyword `at`


@dataclass(frozen=True, eq=False)
class Matches:
    target: NDArray[np.int32]  #: [N]: a row of the targets, or −1
    status: NDArray[np.uint8]  #: [N]


class Score(NamedTuple):
    count: int  # type: ignore[assignment]
    rmse: float
    nees: float  #: The average NEES
    nees_low: float  #: An honest sender's average lies between these χ² bounds, at 0.95.
    nees_high: float
    gospa: float  #: The average GOSPA over the scenes, or NaN without a cutoff
    missed: int
    false: int


class TrackScore(NamedTuple):
    """The fields of `Score`, and three more for results and a truth that both have ids."""

    count: int  # type: ignore[assignment]
    rmse: float
    nees: float
    nees_low: float
    nees_high: float
    gospa: float
    missed: int
    false: int
    switches: int  #: How often a true object passed from one result's id to another
    mota: float  #: 1 − (missed + false + switches) / true objects
    idf1: float  #: The share that has the right id, under the best one-to-one matching of the ids


@dataclass(frozen=True, eq=False)
class Scores:
    senders: list[Any]  #: Each is a `Score`, or with ids a `TrackScore`.
    all: Any
    status: NDArray[np.uint8]  #: [N]
    sender_ids: ClassVar[list[Any] | None] = None  #: If the senders had names

    def to_frame(self) -> Any:
        """As a pandas data frame, with a row for each sender and then `*` for all."""
        index = [*(self.sender_ids or range(len(self.senders)))][: len(self.senders)]
        return report(
            [*index, "*"], dict(zip(self.all._fields, zip(*self.senders, self.all, strict=True), strict=True))
        )


def associate(
    mean: Array,
    cov: Array = None,
    sender: Array = None,
    scene: Array | None = None,
    gate: float = 0.999,
    **options: Any,
) -> Association:
    """Finds which messages are about one object. The result's `group` can then go to `fuse`.

    A group has at most one message of each sender, and lies in one scene. Two estimates may be of one object
    if they are within the probability `gate` of each other. The options are those of `to_common`.
    Under a `motion`, the messages are first predicted to their scene's latest time, or to `at`.
    """
    given = {"mean": mean, "cov": cov, "sender": sender, "scene": scene, **options}
    if is_table(given):
        return on_a_table(associate, given | {"gate": gate})  # type: ignore[no-any-return]
    ids, job = number_labels(given), HostJob(given)
    group, status, time = job.run(_core.associate, gate)
    warn_of(estimates=status)
    time = np.nan_to_num(time[np.unique(group, return_index=True)[1]]) if job.operation.motion.model else None
    return with_ids(Association(group, status, time), ids)


def match(
    mean: Array,
    cov: Array = None,
    target: Target = None,
    *,
    sender: Array | None = None,
    scene: Array | None = None,
    target_scene: Array | None = None,
    gate: float = 0.999,
    **options: Any,
) -> Matches:
    """Matches estimates to M targets (t, T) that have no ids, where T may be None.

    A target gets at most one estimate of each sender in a scene. Without `target_scene`, every target is in
    every scene. The rest is as in `associate`.
    """
    given = {"mean": mean, "cov": cov, "target": target, "sender": sender, "scene": scene, **options}
    given["target_scene"] = target_scene
    if is_table(given):
        return on_a_table(match, given | {"gate": gate})  # type: ignore[no-any-return]
    ids = number_labels(given)
    rows, status, _ = HostJob(given).run(_core.match, gate)
    warn_of(estimates=status)
    return with_ids(Matches(rows, status), ids)


def assign(cost: Array, unmatched_cost: float = np.inf) -> NDArray[np.int32]:
    """Each row's column in the optimal assignment, or −1. A pair that is infinite or NaN is forbidden.

    It matches as many rows as it can, and then at the least total cost. With a finite `unmatched_cost`, a row
    may instead be left out at that cost.
    """
    cost = HOST.reals("cost", cost, "float64")
    if cost.ndim != 2:
        raise ValueError(f"cost has shape {cost.shape}, but it must be (rows, columns)")
    return _core.assign(cost, unmatched_cost)


def score(
    mean: Array,
    cov: Array = None,
    truth: Array = None,
    *,
    sender: Array | None = None,
    gospa: float | None = None,
    scene: Array | None = None,
    truth_scene: Array | None = None,
    object: Any = None,
    truth_object: Any = None,
    **options: Any,
) -> Scores:
    """How far estimates are from the `truth`, which is [N, k] for their first k axes, and NaN where unknown.

    With `gospa`, a cutoff distance, the truth is [M, k] and has no ids. Each sender's estimates in a `scene`
    are then matched to the true objects there. The options are those of `to_common`, which comes first.

    `object` and `truth_object` are ids of any kind. With them each score is a `TrackScore`, and the scenes
    follow each other by their numbers.
    """
    given = {"mean": mean, "cov": cov, "sender": sender, "scene": scene, **options}
    if is_table(given):
        given |= {"truth": truth, "gospa": gospa, "truth_scene": truth_scene}
        given |= {"object": object, "truth_object": truth_object}
        return on_a_table(score, given)  # type: ignore[no-any-return]
    ids, job = number_labels(given), HostJob(given)
    count, dim = job.inputs["mean"].shape
    if sender is not None:
        check_not_sparse("sender", job.count("sender"), count, 256)
    dim = len(job.operation.common_names) or job.operation.sensors.kept_dim(dim)
    truth = HOST.reals("truth", truth, "float64")
    if truth.ndim != 2 or not 0 < truth.shape[1] <= dim:
        raise ValueError(f"truth has shape {truth.shape}, but it must have rows of 1 to {dim} numbers")
    if gospa is None and (scene is not None or truth_scene is not None):
        raise ValueError("scenes are for gospa")
    scenes = np.empty(0, np.int32)
    if truth_scene is not None:
        scenes = one_index_each("truth_scene", truth_scene, truth)[0]
    whole = np.pad(truth, ((0, 0), (0, dim - truth.shape[1])), constant_values=np.nan)
    objects = None
    if truth_object is not None or object is not None:
        if gospa is None or truth_object is None or object is None:
            raise ValueError("object and truth_object go together, and are for gospa")
        objects = tuple(
            np.unique(own, return_inverse=True)[1].ravel().tolist() for own in (object, truth_object)
        )
    rows, status = job.run(_core.score, whole, scenes, gospa, objects)
    warn_of(estimates=status)
    *senders, everyone = (TrackScore(*row) if objects else Score(*row[: len(Score._fields)]) for row in rows)
    return with_ids(Scores(senders, everyone, status), ids)
