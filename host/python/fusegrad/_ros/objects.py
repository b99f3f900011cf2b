"""What each topic is about, and where its sensor is on that object."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from . import tf
from .recording import absolute
from .samples import Source

#: The conventional names of a robot's base, the preferred one first, and of frames that are on no robot
BASES = "base_link", "base_footprint"
WORLDS = "earth", "world", "map", "odom"


class Subject(NamedTuple):
    object: str
    to_base: tf.Chain  #: The still links from the child frame to the one whose pose is the object's


def last_word(frame: str) -> str:
    return frame.rpartition("/")[2]


def base_of(source: Source, tree: tf.FrameTree, children: Collection[str]) -> tuple[str, tf.Chain]:
    """Returns the base among the frames that still links join to the source's child, and the way to it.

    A base that is one of the `children` is preferred, since that topic then needs no lever.
    """
    outside = tree.ancestry(source.frame)

    def way_up(frame: str) -> list[str]:
        # A robot that stands still is not part of its world.
        frames = [frame]
        while (link := tree.links.get(frames[-1])) and not (link.moves or link.fault):
            if link.parent in (*outside, *frames) or last_word(link.parent) in WORLDS:
                break
            frames.append(link.parent)
        return frames

    def rank(way: list[str]) -> tuple[object, ...]:
        return way[0] not in children, BASES.index(last_word(way[0])), len({*way} ^ {*up}), way[0]

    up = way_up(source.child)
    ways = [way_up(frame) for frame in {*up, *tree.links} if last_word(frame) in BASES]
    down = min((way for way in ways if way[-1] == up[-1]), key=rank, default=up[-1:])
    return down[0], tree.between(up, down)


def subjects_of(
    sources: Sequence[Source], trees: Mapping[str, tf.FrameTree], given: Mapping[str, str]
) -> dict[Source, Subject]:
    """An object is `robot`, or its namespace if several have trees. A topic may have an object per child."""
    names = {absolute(topic): name for topic, name in given.items()}
    if strangers := names.keys() - {absolute(own.topic) for own in sources}:
        raise ValueError(f"objects has {', '.join(sorted(strangers))}, which is not among the topics read")
    children = {own.child for own in sources}
    ways = {own: base_of(own, trees[own.topic], children) for own in sources}
    bases = {own: base for own, (base, _) in ways.items()}
    framed = [own for own in sources if own.child and not own.is_fix]

    subjects: dict[Source, Subject] = {}
    unnamed: dict[str, list[Source]] = {}
    for own in sources:
        name = names.get(absolute(own.topic))
        if not name and own in framed and len({bases[one] for one in framed if one.topic == own.topic}) > 1:
            subjects[own] = Subject(own.child, [])
            continue
        subjects[own] = Subject(name or trees[own.topic].robot or "robot", ways[own][1])
        if not name and own in framed:
            unnamed.setdefault(subjects[own].object, []).append(own)
    for merged in unnamed.values():
        if len({bases[own] for own in merged}) > 1:
            listed = ", ".join(dict.fromkeys(f"{own.topic} ({own.child})" for own in merged))
            raise ValueError(
                "these topics have different child frames, which tf does not join rigidly, so they may be "
                f"about different robots: {listed}; say what each is about, with `objects` or "
                "--object TOPIC=NAME"
            )
    return subjects
