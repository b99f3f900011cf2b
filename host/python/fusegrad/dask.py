"""`fuse`, `gradients`, `track`, `to_common` and `associate` on a Dask data frame of messages.

Rows are shuffled so that each group is in one partition, and each partition goes through the pipeline by
itself. The results are those of one process, ties included, and their index sorts them into its order.
Workers cannot warn, so a column `status` says what was set aside.
"""

from typing import Any

import numpy as np

from ._base.libraries import from_extra
from ._tables.frames import frame_of, is_source
from ._tables.jobs import TableJob, goes_by_number

with from_extra("dask"):
    import dask.dataframe as dd
    import pandas as pd

__all__ = ["associate", "fuse", "gradients", "to_common", "track"]

_ROW_BITS = 40
_ENOUGH_ROWS = 100_000  # To learn a process noise from
_POSITION, _KEY = "fusegrad position", "fusegrad key"
#: The arrays that may be one for all, with the number of axes that they then have
_RANKS = {"at": 0, "process_noise": 1, "target": 1, "prior": 1, "member_weight": 0, "pose": 1}


def _numbered(frame: pd.DataFrame, partition_info: dict[str, int] | None = None) -> pd.DataFrame:
    """Adds each row's place in the input, which a shuffle would lose and which breaks ties."""
    first = (partition_info["number"] if partition_info else 0) << _ROW_BITS
    return frame.assign(**{_POSITION: np.arange(first, first + len(frame), dtype=np.int64)})


def _with_key(frame: pd.DataFrame, column: Any) -> pd.DataFrame:
    """Adds a hash of each id as the readers see it: with no spaces round it, and no guarding apostrophe."""
    ids = frame[column]
    if ids.dtype.kind == "O":
        ids = ids.astype(str).str.strip().str.lstrip("'")
    return frame.assign(**{_KEY: pd.util.hash_pandas_object(ids, index=False).to_numpy()})


def _surveyed(partition: pd.DataFrame, fact: str, task: str, keywords: dict[str, Any]) -> pd.Series:
    return pd.Series([TableJob(task, keywords).survey(frame_of(partition))[fact]])


def _first_fix(messages: dd.DataFrame, task: str, keywords: dict[str, Any]) -> Any:
    """Returns the origin that one process would take, so that every partition has it."""
    for partition in messages.partitions:
        origin = partition.map_partitions(_surveyed, "origin", task, keywords, meta=(None, object)).compute()
        if origin.iloc[0] is not None:
            return origin.iloc[0]
    return 0, 0, 0


def _process_noise(messages: dd.DataFrame, keywords: dict[str, Any]) -> list[float]:
    """Learns it from the first partitions, so that all have the same."""
    parts: list[pd.DataFrame] = []
    for partition in messages.partitions:
        if sum(map(len, parts)) < _ENOUGH_ROWS:
            parts.append(partition.compute())
    found = TableJob("track", keywords).run(frame_of(pd.concat(parts)), is_a_part=True)
    return found["process_noise"] or [1.0]


def _on_partition(
    partition: pd.DataFrame, until: float | None, has_listed_sender: bool, task: str, keywords: dict[str, Any]
) -> pd.DataFrame:
    """If no partition has a sender that `senders` lists, each refuses that as a whole table would."""
    frame = frame_of(partition.sort_values(_POSITION).set_index(_POSITION).rename_axis(None))
    found = TableJob(task, keywords).run(
        frame, until=until, is_a_part=bool(has_listed_sender) or partition.empty
    )
    table = frame.build(found["columns"], found["first_position"])
    return table.astype({name: "string" for name in ("channel", "status") if name in table})


def _check_keywords(keywords: dict[str, Any]) -> None:
    """Refuses what goes by the numbers of rows or senders, which differ from partition to partition."""
    if goes_by_number(keywords):
        raise TypeError("workers know the senders by their ids; give senders and poses as tables or files")
    for name, rank in _RANKS.items():
        value: Any = keywords.get(name)
        if not is_source(value) and np.ndim(value[0] if isinstance(value, tuple) else value) > rank:
            raise ValueError(f"give one {name} for all messages" + ", or a table" * (name == "target"))


def _run(task: str, messages: dd.DataFrame, keywords: dict[str, Any]) -> dd.DataFrame:
    if not isinstance(messages, dd.DataFrame):
        raise TypeError(f"messages must be a Dask data frame, not {type(messages).__name__}")
    _check_keywords(keywords)
    if messages.index.name is not None and messages.index.name not in messages.columns:
        messages = messages.reset_index()
    empty = _numbered(messages._meta)
    # The empty frame raises now for any wrong keyword, and gives the columns of the results.
    survey = TableJob(task, keywords).survey(frame_of(empty))
    if survey["origin"] is None and "x" in survey["header"][len(empty.columns) :]:  # A fix gives x.
        keywords = keywords | {"origin": _first_fix(messages, task, keywords)}
    if survey["learns_process_noise"]:
        keywords = keywords | {"process_noise": _process_noise(messages, keywords)}
    meta = _on_partition(empty, None, True, task, keywords)
    until = None
    if keywords.get("every") is not None and task != "track":
        until = messages.map_partitions(_surveyed, "last_time", task, keywords, meta=(None, float)).max()
    has_listed_sender = True
    if is_source(keywords.get("senders")):
        has_listed_sender = messages.map_partitions(
            _surveyed, "has_listed_sender", task, keywords, meta=(None, bool)
        ).any()

    associates = task == "associate" or keywords.get("associate")
    key = survey["scene_column"] if associates else keywords.get("by", "object")
    numbered = messages.map_partitions(_numbered, meta=empty)
    if key and key in survey["header"]:
        keyed = numbered.map_partitions(_with_key, messages.columns[survey["header"].index(key)])
        numbered = keyed.shuffle(_KEY).drop(columns=_KEY)
    else:
        numbered = numbered.repartition(npartitions=1)
    return numbered.map_partitions(_on_partition, until, has_listed_sender, task, keywords, meta=meta)


def fuse(messages: dd.DataFrame, rule: str = "robust", **options: Any) -> dd.DataFrame:
    """Gives a row for each object, or `by` each sender, with the keywords of `fusegrad.fuse` on a table."""
    return _run("fuse", messages, {"rule": rule, **options})


def gradients(messages: dd.DataFrame, cost: Any = None, target: Any = None, **options: Any) -> dd.DataFrame:
    """Gives a row for each kept message, with the keywords of `fusegrad.gradients` on a table.

    `target` is one (t, T) for all, or a table or file of targets.
    """
    return _run("gradients", messages, {"cost": cost, "target": target, **options})


def track(
    messages: dd.DataFrame, motion: str | None = None, process_noise: Any = None, **options: Any
) -> dd.DataFrame:
    """Gives a row for each message, with its object's state after it, and the keywords of `fusegrad.track`.

    With `every`, there is a row for each multiple of that period in each segment, indexed by its object's
    first message.
    """
    return _run("track", messages, {"motion": motion, "process_noise": process_noise, **options})


def to_common(messages: dd.DataFrame, **options: Any) -> dd.DataFrame:
    """Gives each message in the common frame, with the keywords of `fusegrad.to_common` on a table."""
    return _run("to_common", messages, options)


def associate(messages: dd.DataFrame, gate: float = 0.999, **options: Any) -> dd.DataFrame:
    """Gives each kept message its group. The numbers tell groups apart only within a `scene`."""
    return _run("associate", messages, {"gate": gate, **options})
