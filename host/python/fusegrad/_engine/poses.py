"""Tables of the poses of senders' platforms."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from .._base.arrays import HOST, Array, check_shape
from .._base.times import as_seconds


class Poses:
    """Where each sender's platform was: [M] senders and times, and [M, 3] or [M, 6] poses.

    A message gets its sender's pose at its corrected time, or is `NO_POSE` outside that sender's times and
    in their holes. A hole is a gap of over `max_gap` seconds, by default ten times the sender's usual gap,
    between poses that differ. With `names`, the rows are on those axes instead, as moving targets may be.
    """

    def __init__(
        self,
        sender: Array,
        time: Array,
        pose: Array,
        cov: Array | None = None,
        *,
        max_gap: float | None = None,
        names: Sequence[str] = (),
    ) -> None:
        pose = HOST.reals("pose", pose, "float64")
        sizes, why = (
            ([len(names)], "that is the number of names") if names else ([3, 6], "a pose has 3 or 6 numbers")
        )
        check_shape("pose", pose, why, *((pose.size // size, size) for size in sizes))
        (rows, size), because = pose.shape, f"pose has shape {pose.shape}"
        sender, time = HOST.indices("sender", sender)[0], HOST.reals("time", time, "float64")
        check_shape("sender", sender, because, (rows,))
        check_shape("time", time, because, (rows,))
        if cov is not None:
            check_shape("cov", cov := HOST.reals("cov", cov, "float64"), because, (rows, size, size))
        self._table = _core.PoseTable(
            size, sender, time, pose, np.empty(0) if cov is None else cov, as_seconds(max_gap), [*names]
        )

    @classmethod
    def _around(cls, table: _core.PoseTable) -> "Poses":
        poses = cls.__new__(cls)
        poses._table = table
        return poses
