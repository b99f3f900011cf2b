"""The messages of a bag's files, and their times."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import _core
from .._base.libraries import from_extra

ODOMETRY, FIX, POSE = "nav_msgs/msg/Odometry", "sensor_msgs/msg/NavSatFix", "geometry_msgs/msg/PoseStamped"
POSE_WITH_COVARIANCE = "geometry_msgs/msg/PoseWithCovarianceStamped"
ESTIMATES = ODOMETRY, POSE_WITH_COVARIANCE, FIX
TRUTHS = POSE, ODOMETRY, POSE_WITH_COVARIANCE
TRANSFORMS = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"

DAY = 86_400  # Seconds

#: How to recover a file that was cut short, by the bytes that it starts with
_RECOVERY = {
    b"#ROSBAG": "run `rosbag reindex {}`, and see that the file's name ends in .bag",
    # The pragma lets SQLite open a file that is shorter than its header says. Its `.recover` may fail there.
    b"SQLite format 3": (
        "run `sqlite3 {} 'PRAGMA writable_schema=ON' .dump | sed 's/^ROLLBACK.*/COMMIT;/' | "
        "sqlite3 recovered.db3`, and read recovered.db3"
    ),
    b"\x89MCAP": "run `mcap recover {} -o recovered.mcap`, and read recovered.mcap",
}


class Stamp(NamedTuple):
    topic: str
    stamped: float  #: Seconds, by the message's header
    recorded: float  #: Seconds, by the recorder's clock


class Clocks:
    """Gives each stamp its time, once all of them have been noted."""

    def __init__(self) -> None:
        self.simulated: set[str] = set()  #: The topics whose stamps are not on the recorder's clock

    def note(self, topic: str, header: Any, recorded: float) -> Stamp:
        stamped = float(header.stamp.sec + header.stamp.nanosec / 1e9)
        if stamped and abs(stamped - recorded) > DAY:
            self.simulated.add(topic)
        return Stamp(topic, stamped, recorded)

    def seconds(self, stamp: Stamp) -> float:
        """A driver that does not stamp its messages leaves 0. In a simulation, 0 is a time like any other."""
        return stamp.stamped if stamp.stamped or stamp.topic in self.simulated else stamp.recorded


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def recovery_of(path: Path) -> str:
    """Returns advice for a bag that could not be read, or nothing if it is in no known format."""
    try:
        files = sorted(own for own in path.iterdir() if own.is_file()) if path.is_dir() else [path]
        # A recorder numbers its files, and the last is the one that it left unfinished.
        for file in sorted(files, key=lambda own: len(own.name))[::-1]:
            with file.open("rb") as data:
                start = data.read(16)
            for magic, advice in _RECOVERY.items():
                if start.startswith(magic):
                    steps = advice.format(shlex.quote(str(file)))
                    if path.is_dir() and not (path / "metadata.yaml").exists():
                        steps = f"run `ros2 bag reindex {shlex.quote(str(path))}`; if that fails, {steps}"
                    return f". If the recording was cut short, {steps}"
    except OSError:
        pass
    return ""


def topics_among(connections: Sequence[Any], kinds: Sequence[str], asked: Sequence[str] | None) -> set[str]:
    """Returns the topics that were asked for, or else all that have one of these types."""
    usable = sorted({one.topic for one in connections if one.msgtype in kinds})
    known = {*map(absolute, usable)}
    wanted = known if asked is None else {*map(absolute, asked)}
    if wanted - known or not wanted:
        *others, last = (kind.rpartition("/")[2] for kind in kinds)
        raise _core.InputError(
            f"there is no {', '.join(others)} or {last} in {', '.join(sorted(wanted - known)) or 'it'}"
            + f"; those are in {', '.join(usable)}" * bool(usable)
        )
    return wanted


def recorded_in(
    paths: list[Path], topics: Sequence[str] | None, truth: Sequence[str]
) -> Iterator[tuple[str, str, Any, float]]:
    """Yields the topic, the type, the message and the time of recording, for each pose, fix and transform."""
    with from_extra("bags"):
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    names = ", ".join(map(str, paths))
    try:
        with AnyReader(paths, default_typestore=get_typestore(Stores.LATEST)) as reader:
            of_estimates = topics_among(reader.connections, ESTIMATES, topics)
            of_truth = topics_among(reader.connections, TRUTHS, truth) if truth else set()
            connections = [
                one
                for one in reader.connections
                if one.msgtype in TRANSFORMS
                or (absolute(one.topic) in of_estimates and one.msgtype in ESTIMATES)
                or (absolute(one.topic) in of_truth and one.msgtype in TRUTHS)
            ]
            for one, recorded, data in reader.messages(connections):
                yield one.topic, one.msgtype, reader.deserialize(data, one.msgtype), recorded / 1e9
    except (_core.InputError, PermissionError) as error:
        raise _core.InputError(f"{names}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # For a damaged file, rosbags passes on what SQLite or a decompressor raises.
        advice = next(filter(None, map(recovery_of, paths[::-1])), "")
        raise _core.InputError(f"{names}: {str(error).rstrip('.')}{advice}") from None
