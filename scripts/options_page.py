"""Prints docs/options.md: options_page.py build/bin/fusegrad > docs/options.md

The rows come from the table of options, since no help shows those that only a channel or a `Tracker` has.
The defaults, the choices and the flags that are outside the table come from the program's help.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "host/options/table.cpp"
READERS = "gradients", "fuse", "track", "transform", "associate", "calibrate", "score", "share"
COMMANDS = *READERS, "combine", "serve"
OTHER_USES = {"channel": "channel", "node": "node", "tracker": "Tracker", "arrays": "arrays"}
#: The table gives these to every use that reads messages, but Python's `Tracker` refuses them.
NOT_FOR_TRACKER = "keep", "precision", "backend", "device", "threads"
HEADER = "| Option | Meaning | Default | Where |\n| --- | --- | --- | --- |"

INTRODUCTION = """\
<!-- scripts/options_page.py writes this page from host/options/table.cpp. Edit those files instead. -->
# Options

The flag `--max-gap` is the keyword `max_gap` in Python, and the key `max_gap` in a node's file. A name with
two meanings has two rows. An option that shows no default is off, or 0. [Maths](maths.md) has the costs and
the rules. The last column says where an option applies:

| Where | The option is |
| --- | --- |
| A command | Its flag, and a keyword of Python's call of that name on a table. `transform` is `to_common`. |
| all | A flag of `gradients`, `fuse`, `track`, `transform`, `associate`, `calibrate`, `score` and `share` |
| channel | A key of `[[channel]]`, and a keyword of Python's `ChannelCost` |
| node | A key of `[node]` |
| Tracker | A keyword of Python's `Tracker` |
| arrays | A keyword of Python's calls on arrays |

[Python](python.md) describes the keywords that take arrays or objects, and the `Context` that holds `device`.
[The node](node.md) describes the keys for its channels' names, its broker and its bounds. `fusegrad bench`
and `fusegrad demo` list their flags under `--help`."""

TEXT = r'(?:"(?:[^"\\]|\\.)*"\s*)+'
ROW = re.compile(
    rf"^  // (?P<heading>.*)$|"
    rf'^  \{{"(?P<name>\w+)", (?P<uses>[\w |]+),\s+FIELD\(.*?\),\s+(?P<help>(?s:{TEXT}))'
    rf'(?:,\s+\{{\}}, nullptr, "(?P<keyword>\w+)")?',
    re.M,
)
# CLI11 shows a default as =VALUE, or from its version 2.2 as [VALUE].
FLAG = re.compile(
    r"(?P<short>-\w, ?)?--(?P<name>[\w-]+)(?: (?:TEXT|INT|FLOAT)(?::\{(?P<choices>\S+)\})?)?"
    r"(?:=(?P<old>\S+)| \[(?P<new>\S+)\])?(?: \.\.\.)?(?P<required> REQUIRED)? (?P<help>.*)"
)


@dataclass(frozen=True)
class Flag:
    spelling: str
    default: str
    help: str


def flags_of(program: str, command: str) -> dict[str, Flag]:
    """Returns the flags in a command's help, by the names of their options."""
    shown = subprocess.run([program, command, "--help"], capture_output=True, text=True, check=True).stdout
    flags = {}
    for entry in re.findall(r"^ {2,10}(-.*(?:\n {20,}\S.*)*)", shown, re.M):
        found = FLAG.fullmatch(" ".join(entry.split()))
        if not found:
            raise ValueError(f"cannot read this line of `{command} --help`: {entry}")
        short = found["short"][:2] + ", " if found["short"] else ""
        choices = " " + found["choices"].replace(",", "\\|") if found["choices"] else ""
        value = found["old"] or found["new"]
        default = "Required" if found["required"] else f"`{value}`" if value else ""
        spelling = f"{short}--{found['name']}{choices}"
        flags[found["name"].replace("-", "_")] = Flag(spelling, default, found["help"])
    del flags["help"]
    return flags


def uses_in(mask: str, source: str) -> set[str]:
    """Returns the uses in a mask such as `kGrouping | kForTrack`, in lower case."""
    uses = set()
    for word in mask.split(" | "):
        if word.startswith("kFor"):
            uses.add(word.removeprefix("kFor").lower())
        else:
            uses |= uses_in(re.findall(rf"constexpr int {word} = (.*);", source)[0], source)
    return uses


def where(uses: Iterable[str]) -> str:
    named = {*uses}
    left_out = [command for command in READERS if command not in named]
    commands = [command for command in COMMANDS if command in named]
    if len(left_out) <= 2:
        every = "all but " + " and ".join(left_out) if left_out else "all"
        commands = [f"combine, and {every}" if "combine" in named else every]
    others = [shown for use, shown in OTHER_USES.items() if use in named]
    return "; ".join(", ".join(part) for part in (commands, others) if part)


def default_of(flags: dict[str, Flag]) -> str:
    """Returns the first command's default, followed by each other one with its commands."""
    commands = defaultdict(list)
    for command, flag in flags.items():
        commands[flag.default].append(command)
    first, *others = commands or [""]
    return "; ".join([first, *(f"{other} for {', '.join(commands[other])}" for other in others)])


def row(name: str, text: str, flags: dict[str, Flag], uses: Iterable[str], keyword: str = "") -> str:
    meaning, _, stated = text.partition(" (default: ")
    default = stated.removesuffix(")") or default_of(flags)
    spelling = next((flag.spelling for flag in flags.values()), name)
    in_python = f", or `{keyword}` in Python" if keyword else ""
    return f"| `{spelling}`{in_python} | {meaning} | {default} | {where(uses)} |"


def lines_of_page(program: str) -> Iterator[str]:
    source = TABLE.read_text()
    entries = [*ROW.finditer(source.partition("kOptions = ")[2])]
    if sum(bool(entry["name"]) for entry in entries) != len(re.findall(r",\s+FIELD\(", source)):
        raise ValueError(f"cannot read every row of {TABLE}")
    unlisted = {command: flags_of(program, command) for command in COMMANDS}

    yield INTRODUCTION
    for entry in entries:
        if entry["heading"]:
            yield f"\n## {entry['heading']}\n\n{HEADER}"
            continue
        uses = uses_in(entry["uses"], source)
        if "runtime" in uses:
            uses.add("combine")
        if entry["name"] in NOT_FOR_TRACKER:
            uses.discard("tracker")
        text = "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', entry["help"])).replace('\\"', '"')
        flags = {command: unlisted[command].pop(entry["name"]) for command in COMMANDS if command in uses}
        yield row(entry["name"], text, flags, uses, entry["keyword"])

    yield f"\n## Only on the command line\n\n{HEADER}"
    alike: dict[tuple[str, str], dict[str, Flag]] = defaultdict(dict)
    for command, own in unlisted.items():
        for name, flag in own.items():
            alike[name, flag.help][command] = flag
    for (name, text), flags in alike.items():
        yield row(name, text, flags, flags)


if __name__ == "__main__":
    print("\n".join(lines_of_page(sys.argv[1])))
