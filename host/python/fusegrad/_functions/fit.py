"""How well each sender fits its tracks, with no ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arguments.labels import number_labels
from .._base.arrays import Array, Reals
from .._tables import is_table, on_a_table
from .._tables.frames import report
from .host_job import HostJob

_COLUMNS = "count", "nis", "correlation", "outliers", "restarts"


@dataclass(frozen=True, eq=False)
class SenderFit:
    """For each of K senders. A number is NaN if the sender has too few messages for it."""

    count: NDArray[np.int64]  #: The messages that were compared with a prediction
    nis: Reals  #: The median NIS over its honest value. Far above 1, the stated noise is too small.
    correlation: Reals  #: Between successive innovations about one object. Far above 0, errors persist.
    outliers: Reals  #: The share that was softened or gated
    restarts: NDArray[np.int64]  #: How often one of the sender's messages started a track again
    sender_ids: list[Any] | None = None  #: If the senders had names

    def to_frame(self) -> Any:
        """As a pandas data frame."""
        return report(self.sender_ids, {name: getattr(self, name) for name in _COLUMNS})


def fit_from(rows: Sequence[Sequence[float]], sender_ids: list[Any] | None) -> SenderFit:
    count, nis, correlation, outliers, restarts = np.reshape(rows, (-1, len(_COLUMNS))).T
    return SenderFit(
        count.astype(np.int64), nis, correlation, outliers, restarts.astype(np.int64), sender_ids
    )


def sender_fit(
    mean: Array,
    cov: Array = None,
    time: Array | None = None,
    group: Array | None = None,
    sender: Array | None = None,
    **options: Any,
) -> SenderFit:
    """Tracks the messages, and says how well each sender fits. The arguments are those of `track`."""
    given = {"mean": mean, "cov": cov, "time": time, "group": group, "sender": sender, **options}
    if is_table(given):
        return on_a_table(sender_fit, given)  # type: ignore[no-any-return]
    ids = number_labels(given)
    if given.get("transition") is None:
        given["motion"] = given.get("motion") or _core.USUAL_MOTION
    job = HostJob(given)
    job.inputs.setdefault("group", np.zeros(len(job.inputs["mean"]), np.int32))
    if "process_noise" not in job.inputs and "transition" not in job.inputs:
        job.inputs["process_noise"] = job.run(_core.learn_process_noise)
    return fit_from(job.run(_core.sender_fits), ids.get("sender_ids"))
