"""The command `fusegrad-bag`, or `python -m fusegrad.bag`, which turns a ROS bag into tables."""

import argparse
import csv
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from . import _core
from ._ros.bags import Bag, read_bag
from ._ros.samples import EAST_NORTH_UP


def as_cell(text: str) -> str:
    """A spreadsheet must not run an id as a formula."""
    return "'" * _core.needs_apostrophe(text) + text


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    draft = path.with_suffix(".part")
    with draft.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(header)
        table.writerows(rows)
    draft.replace(path)


def write_tables(bag: Bag, folder: Path) -> list[str]:
    """Returns the arguments that give them to `fusegrad`."""
    folder.mkdir(parents=True, exist_ok=True)
    senders, objects = [*map(as_cell, bag.sender_ids)], [*map(as_cell, bag.object_ids)]
    names = bag.names or []
    numbers = np.column_stack([bag.time, bag.mean, bag.cov.reshape(len(bag.cov), -1)])
    write_table(
        folder / "messages.csv",
        ["sender", "object", "time", *names, *(f"cov_{i}_{j}" for i in names for j in names)],
        (
            [senders[i], objects[j], *row.tolist()]
            for i, j, row in zip(bag.sender, bag.object, numbers, strict=True)
        ),
    )
    arguments = [str(folder / "messages.csv")]
    if parts := {name: own for name, own in (("mount", bag.mount), ("lever", bag.lever)) if own is not None}:
        write_table(
            folder / "senders.csv",
            ["sender", *(f"{name}_{i}" for name, own in parts.items() for i in range(own.shape[1]))],
            (
                [sender, *row]
                for sender, row in zip(senders, np.hstack([*parts.values()]).tolist(), strict=True)
            ),
        )
        arguments += ["--senders", str(folder / "senders.csv")]
    if bag.pose_rows:
        write_table(
            folder / "poses.csv",
            ["sender", "time", *(f"pose_{i}" for i in range(bag.pose_rows.pose.shape[1]))],
            ([senders[i], float(time), *pose.tolist()] for i, time, pose in zip(*bag.pose_rows, strict=True)),
        )
        arguments += ["--poses", str(folder / "poses.csv")]
        arguments += [] if bag.max_gap is None else ["--max-gap", str(bag.max_gap)]
    if bag.origin and bag.common_frame == EAST_NORTH_UP:
        arguments.append("--origin={},{},{}".format(*bag.origin))
    if bag.truth:
        rows = zip(*(column.tolist() for column in bag.truth.values()), strict=True)
        write_table(folder / "truth.csv", [*bag.truth], ([as_cell(about), *rest] for about, *rest in rows))
    return arguments


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def place(text: str) -> list[float]:
    return [float(word) for word in words(text)]


def assignment(text: str) -> tuple[str, str]:
    topic, name = text.split("=", 1)
    return topic, name


def main() -> None:
    flags = argparse.ArgumentParser(
        prog="fusegrad-bag", description="Turns a ROS 1 or ROS 2 bag into tables."
    )
    flags.add_argument(
        "paths", metavar="BAG", nargs="+", help="a .bag, .db3 or .mcap file, or a bag's folder"
    )
    flags.add_argument("-o", "--output", type=Path, required=True, help="the folder for the tables")
    flags.add_argument("--topics", type=words, help="only these (default: each that has estimates)")
    flags.add_argument("--axes", type=words, help="keep these axes, as in x,y,yaw,vx,vy")
    flags.add_argument(
        "--zero-is-unmeasured", action="store_true", help='a variance of 0 means "not measured"'
    )
    flags.add_argument(
        "--object",
        type=assignment,
        action="append",
        default=[],
        metavar="TOPIC=NAME",
        help="what a topic is about",
    )
    flags.add_argument(
        "--truth",
        type=words,
        action="extend",
        default=[],
        metavar="TOPIC,...",
        help="write these topics' poses to truth.csv, and not as messages",
    )
    flags.add_argument("--frame", help="the common frame (default: the root of tf's tree)")
    flags.add_argument(
        "--origin", type=place, metavar="LAT,LON,HEIGHT", help="of the fixes (default: the first usable one)"
    )
    flags.add_argument(
        "--as-is",
        type=words,
        default=[],
        metavar="FRAME,...",
        help="read these frames, though tf does not connect them",
    )
    flags.add_argument(
        "--max-gap",
        type=float,
        metavar="S",
        help="the longest gap in tf to interpolate across (default: 10 usual ones)",
    )
    options = vars(flags.parse_args())
    folder, objects = options.pop("output"), dict(options.pop("object"))
    warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
    try:
        bag = read_bag(**options, objects=objects)
        arguments = write_tables(bag, folder)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        sys.exit(f"fusegrad-bag: {error}")
    print(
        f"{len(bag.mean)} messages from {', '.join(bag.sender_ids)}. The common frame is {bag.common_frame}."
    )
    if bag.origin:
        print("The fixes' origin is {},{},{}.".format(*bag.origin))
    if bag.truth:
        print(f"{len(bag.truth['time'])} true poses are in {folder / 'truth.csv'}, for --truth or --target.")
    print("Give fusegrad these arguments:", *arguments)


if __name__ == "__main__":
    main()
