"""Draws the files of `fusegrad demo --folder FOLDER` as FOLDER/fleet.png: plot_demo.py FOLDER

It needs Matplotlib, but not the fusegrad package.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def read(path: Path) -> Any:
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def split(table: Any, column: str) -> dict[str, Any]:
    return {str(name): table[table[column] == name] for name in np.unique(table[column])}


def rmse(folder: Path, when: str) -> float:
    return float(split(read(folder / f"score_{when}.csv"), "sender")["*"]["rmse"][0])


def draw_map(ax: Axes, folder: Path, when: str) -> None:
    for k, (robot, seen) in enumerate(split(read(folder / f"positions_{when}.csv"), "sender").items()):
        ax.plot(seen["x"], seen["y"], ".", color=f"C{k}", markersize=4, label=f"seen by {robot}")
    for k, path in enumerate(split(read(folder / "truth.csv"), "object").values()):
        ax.plot(path["x"], path["y"], color="0.8", linewidth=5, zorder=1, label=None if k else "true path")
    for k, track in enumerate(split(read(folder / f"tracks_{when}.csv"), "object").values()):
        ax.plot(track["x"], track["y"], color="black", linewidth=0.8, label=None if k else "track")
    title = f"{when.capitalize()} calibration: tracks {100 * rmse(folder, when):.0f} cm off"
    ax.set(title=title, xlabel="x, m", aspect="equal")


def draw_learning(ax: Axes, folder: Path) -> None:
    live = read(folder / "live.csv")
    times, rows = np.unique(live["time"], return_index=True)
    ax.plot(times / 60, 100 * live["rmse"][rows], color="black", label="learning from a node")
    ax.axhline(100 * rmse(folder, "after"), color="0.5", linestyle="--", label="calibrated from the log")
    ax.set(title="The same fleet, learning live", xlabel="minutes", ylabel="error of the tracks, cm")
    ax.set(xlim=0, ylim=0)
    ax.legend()


def draw(folder: Path) -> Figure:
    figure, (before, after, live) = pyplot.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    after.sharex(before)
    after.sharey(before)
    draw_map(before, folder, "before")
    draw_map(after, folder, "after")
    draw_learning(live, folder)
    live.set_box_aspect(before.get_data_ratio())
    before.set_ylabel("y, m")
    figure.legend(*before.get_legend_handles_labels(), loc="outside lower left", ncols=5, markerscale=2.5)
    return figure


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    picture = Path(sys.argv[1]) / "fleet.png"
    draw(picture.parent).savefig(picture, dpi=100)
    print(f"The picture is {picture}.")
