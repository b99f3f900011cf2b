"""The tracks of messages that have no ids, for the calls on arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.status import Status
from .host_job import HostJob

_NOT_FOR_THE_SEARCH = "mask", "smooth", "precision", "on_bad", "groups", "backend"


class FoundTracks(NamedTuple):
    object: NDArray[np.int32]  #: [N]: the row of each track's first message, or −1
    segment: NDArray[np.int32]  #: [N]
    first: NDArray[np.int32]  #: [N]: the row of each segment's first message, or −1
    status: NDArray[np.uint8]  #: [N]: `UNCONFIRMED` for a track that is too short
    learnt_process_noise: NDArray[np.float64]  #: Empty if one was given

    @property
    def counts(self) -> NDArray[np.bool_]:
        return np.asarray(self.status == Status.OK)

    @property
    def founders(self) -> NDArray[np.int32]:
        """The first row of each group."""
        return np.asarray(np.unique(self.first[self.counts]))

    @property
    def learnt(self) -> dict[str, Any]:
        return {"process_noise": self.learnt_process_noise} if self.learnt_process_noise.size else {}

    def keywords(self) -> dict[str, Any]:
        """Returns what makes a plain track of each segment. The messages that do not count are in group 0."""
        group = np.searchsorted(self.founders, self.first) * self.counts
        return {"group": group, "restart_after": 0} | self.learnt

    def labels(self, results: dict[str, Any]) -> dict[str, Any]:
        """Returns `object` and `segment` for the rows of that track's results."""
        if "group" in results:
            rows = self.founders[results["group"]]
            return {"object": self.object[rows], "segment": self.segment[rows]}
        segments = {"segment": np.where(self.counts, self.segment, -1)} if "segment" in results else {}
        return {"object": self.object} | segments


def find_tracks(
    keywords: dict[str, Any], on_host: Any = lambda value: value, may_learn: bool = False
) -> FoundTracks | None:
    """Takes `associate` and its options out of a call's keywords, and returns the tracks that they give."""
    gate, confirm, most = (keywords.pop(name, None) for name in ("associate", "confirm", "max_tracks"))
    if not gate:
        if confirm is not None or most is not None:
            raise ValueError("confirm and max_tracks need associate")
        return None
    for name in "group", "dim", "restart_after":
        if keywords.get(name) is not None:
            raise ValueError(f"associate finds the tracks, so it takes no {name}")
    own = {
        name: on_host(value)
        for name, value in keywords.items()
        if value is not None and name not in _NOT_FOR_THE_SEARCH and not name.startswith("grad_")
    }
    for name, rank in (
        ("cov", 2),
        ("var", 1),
        ("scale_tril", 2),
        ("information", 2),
        ("time", 0),
        ("sender", 0),
    ):
        if name in own and np.ndim(own[name]) == rank:  # One serves all.
            own[name] = np.repeat(np.asarray(own[name])[None], len(own["mean"]), 0)
    job = HostJob({"motion": _core.USUAL_MOTION} | own)
    is_masked = np.zeros(len(job.inputs["mean"]), bool)
    if keywords.get("mask") is not None and "time" in job.inputs:
        is_masked = np.asarray(on_host(keywords["mask"])) == 0
        job.inputs["time"] = np.where(is_masked, np.nan, job.inputs["time"])
    limits = (
        _core.USUAL_CONFIRM if confirm is None else confirm,
        _core.USUAL_MAX_TRACKS if most is None else most,
    )
    found = FoundTracks(*job.run(_core.find_tracks, gate, *limits, may_learn))
    found.status[is_masked] = Status.MASKED
    return found
