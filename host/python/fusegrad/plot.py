"""Pictures, with Matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes.

Senders and groups keep the names that they had in the call whose result is drawn, unless `names` gives
others. A name has one colour in all the panels of a figure.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ._arguments.labels import number_labels
from ._base.arrays import HOST, Array, Reals, check_shape, host_estimates, one_index_each
from ._base.libraries import from_extra
from ._functions.calibration import Calibration
from ._functions.consistency import Consistency
from ._functions.fit import SenderFit
from ._functions.results import Fused, Gradients, Results

with from_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_hex
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine

__all__ = ["consistency", "estimates", "fit", "residuals", "tracks"]

#: For each figure, the number of the colour that each (kind, name) has there
_COLOUR_NUMBERS: WeakKeyDictionary[Any, dict[tuple[str, str], int]] = WeakKeyDictionary()


def _numbered(
    kind: str, given: Array | None, mean: Array, ids: list[Any] | None = None
) -> tuple[Array, int, list[Any] | None]:
    """Returns each row's number, how many numbers there are, and their names. `ids` are a result's names."""
    keywords = {kind: [0] * len(mean) if given is None else given, f"{kind}_ids": ids}
    ids = number_labels(keywords).get(f"{kind}_ids")
    return *one_index_each(kind, keywords[kind], mean), ids


def _colour(number: int) -> str:
    """Matplotlib's cycle starts again after ten colours, so the later ones come from a wider palette."""
    beyond = number - len(pyplot.rcParams["axes.prop_cycle"])
    return f"C{number}" if beyond < 0 else to_hex(pyplot.get_cmap("tab20b")(beyond * 9 % 20))


def _styles(ax: Axes, kind: str, total: int, *choices: Sequence[Any] | None) -> tuple[list[str], list[str]]:
    """Returns a label and a colour for each number. The labels are the first of `choices` that is given."""
    names = next((choice for choice in choices if choice is not None), None)
    if names is None:
        return [f"{kind} {k}" for k in range(total)], [_colour(k) for k in range(total)]
    if len(names) < total:
        raise ValueError(f"there are {len(names)} names for {total} {kind}s")
    labels = [str(name) for name in names][:total]
    numbers = _COLOUR_NUMBERS.setdefault(ax.figure.figure, {})
    taken = set(numbers.values())
    free = (number for number in count() if number not in taken)
    for label in labels:
        if (kind, label) not in numbers:
            numbers[kind, label] = next(free)
    return labels, [_colour(numbers[kind, label]) for label in labels]


def _new_axes(size: tuple[float, float] | None = None, columns: int = 1, **sharing: Any) -> Any:
    return pyplot.subplots(1, columns, figsize=size, layout="constrained", **sharing)[1]


def _make_room(*panels: Axes) -> None:
    """Lays a caller's figure out again, but only if a label would be cut off or would cover another panel."""
    figure = panels[0].figure
    if not isinstance(figure, Figure) or any(each.get_subplotspec() is None for each in figure.axes):
        return
    if isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine | TightLayoutEngine):
        return
    for panel in panels:
        box = panel.get_tightbbox() or panel.bbox
        is_inside = all(figure.bbox.contains(*corner) for corner in box.corners())
        if not is_inside or any(box.overlaps(other.bbox) for other in figure.axes if other is not panel):
            TightLayoutEngine().execute(figure)
            return


def _pair(axes: tuple[int, int], mean: Reals) -> Array:
    if len(axes) != 2 or not all(0 <= axis < mean.shape[1] for axis in axes):
        raise ValueError(f"axes must be two of the {mean.shape[1]} that the estimates have, not {axes}")
    return np.array(axes)


def _radius(probability: float) -> float:
    if not 0 < probability < 1:
        raise ValueError(f"probability must be between 0 and 1, not {probability}")
    return float(np.sqrt(-2 * np.log1p(-probability)))


def _as_a_map(ax: Axes, labels: list[str]) -> Axes:
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.set_aspect("equal", "datalim")
    ax.autoscale_view()
    ax.legend()
    _make_room(ax)
    return ax


def _ellipses(
    ax: Axes,
    mean: Reals,
    cov: Reals,
    pair: Array,
    radius: float,
    colour: str,
    label: str | None,
    bold: bool = False,
) -> None:
    mean, cov = mean[:, pair], cov[:, pair[:, None], pair]
    drawn = np.isfinite(mean).all(axis=1) & np.isfinite(cov).all(axis=(1, 2))
    variances, directions = np.linalg.eigh(cov[drawn])
    angle = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    circle = radius * np.stack([np.cos(angle), np.sin(angle)])
    outlines = mean[drawn, :, None] + (directions * np.sqrt(variances.clip(0))[:, None, :]) @ circle
    shapes = list(outlines[variances[:, 0] >= -1e-12 * variances[:, 1]].transpose(0, 2, 1))
    ax.add_collection(
        PolyCollection(shapes, facecolors="none", edgecolors=colour, linewidths=2 if bold else 1)
    )
    ax.plot(*mean.T, "+" if bold else ".", color=colour, label=label)


def estimates(
    mean: Array,
    cov: Array,
    sender: Array | None = None,
    *,
    fused: Fused | None = None,
    gradients: Gradients | None = None,
    names: Sequence[str] | None = None,
    axes: tuple[int, int] = (0, 1),
    probability: float = 0.95,
    step: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws two `axes` of the estimates in their senders' colours, and the fused ones in black.

    Each ellipse holds `probability` of its Gaussian; a bad matrix has none. An arrow is −`step` times a
    mean's gradient, which is the way that its sender should move. By default the longest is a tenth of the
    picture.
    """
    mean, cov = host_estimates(mean, cov)
    pair, radius = _pair(axes, mean), _radius(probability)
    numbers, senders, ids = _numbered("sender", sender, mean)
    of_results = (getattr(result, "sender_ids", None) for result in (gradients, fused))
    ax = ax or _new_axes()

    if sender is None:
        labels, colours = ["estimates"], [_colour(0)]
    else:
        labels, colours = _styles(ax, "sender", senders, names, ids, *of_results)
    for k, label in enumerate(labels):
        _ellipses(ax, mean[numbers == k], cov[numbers == k], pair, radius, colours[k], label)
    if fused is not None:
        centre, spread = host_estimates(fused.mean, fused.cov)
        check_shape("the fused mean", centre, f"mean has shape {mean.shape}", (len(centre), mean.shape[1]))
        _ellipses(ax, centre, spread, pair, radius, "black", "fused", bold=True)
    if gradients is not None:
        grad_mean = HOST.reals("grad_mean", gradients.grad_mean, "float64")
        check_shape("grad_mean", grad_mean, f"mean has shape {mean.shape}", mean.shape)
        drawn = np.isfinite(grad_mean).all(axis=1)
        start, grad_mean = mean[drawn][:, pair], grad_mean[drawn][:, pair]
        if step is None:
            step = 0.1 * max(ax.dataLim.size) / (np.linalg.norm(grad_mean, axis=1).max(initial=0) or 1)
        colours = [colours[k] for k in numbers[drawn]]
        ax.quiver(
            *start.T,
            *(-step * grad_mean).T,
            color=colours,
            angles="xy",
            scale_units="xy",
            scale=1,
            width=0.004,
        )
        ax.update_datalim(start - step * grad_mean)

    return _as_a_map(ax, [f"axis {axis}" for axis in axes])


def tracks(
    mean: Array,
    cov: Array,
    time: Array,
    group: Array | None,
    states: Results,
    *,
    names: Sequence[str] | None = None,
    axes: tuple[int, int] = (0, 1),
    probability: float = 0.95,
    ellipses: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draws messages as dots, and the `states` that `track` gave for them as a line for each segment.

    The messages must be in the common frame, with the state's `axes` in the same places. Those that were set
    aside are crosses. Each group gets up to so many `ellipses`.
    """
    mean, cov = host_estimates(mean, cov)
    state, spread = host_estimates(states.mean, states.cov)
    pair, radius = _pair(axes, mean), _radius(probability)
    numbers, groups, ids = _numbered("group", group, mean, getattr(states, "group_ids", None))
    used = HOST.view("status", states.status) == 0
    check_shape("the states' status", used, f"mean has shape {mean.shape}", (len(mean),))
    of_states = np.asarray(getattr(states, "group", numbers))
    times = HOST.reals("time", getattr(states, "time", time), "float64")
    check_shape("time", times, f"the states have shape {state.shape}", (len(state),))
    segment, order = HOST.view("segment", states.segment), np.argsort(times, kind="stable")
    ax = ax or _new_axes()

    for k, (name, colour) in enumerate(zip(*_styles(ax, "group", groups, names, ids), strict=True)):
        rows = order[(of_states[order] == k) & (segment[order] >= 0)]
        ax.plot(*mean[(numbers == k) & used][:, pair].T, ".", color=colour, alpha=0.35, markersize=3)
        ax.plot(*mean[(numbers == k) & ~used][:, pair].T, "x", color=colour, markersize=4)
        line = np.insert(state[rows][:, pair], np.flatnonzero(np.diff(segment[rows])) + 1, np.nan, axis=0)
        ax.plot(*line.T, color=colour, label=name)
        some = rows[np.unique(np.linspace(0, len(rows) - 1, min(ellipses, len(rows))).astype(int))]
        _ellipses(ax, state[some], spread[some], pair, radius, colour, None)
    return _as_a_map(ax, [states.names[axis] if states.names else f"axis {axis}" for axis in axes])


def residuals(
    found: Calibration,
    sender: Array,
    *,
    names: Sequence[str] | None = None,
    axes: tuple[int, int] = (0, 1),
    ax: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """Draws a calibration's residuals in their senders' colours, before and after, on a pair of axes.

    Residuals with one axis are drawn in the order of the messages.
    """
    numbers, senders, ids = _numbered("sender", sender, found.residual, found.sender_ids)
    is_flat = found.residual.shape[1] == 1
    chosen = [0] if is_flat else _pair(axes, found.residual)
    labels = ["message"] * is_flat + [found.names[axis] if found.names else f"axis {axis}" for axis in chosen]
    panels = _new_axes((9, 4.5), 2, sharex=True, sharey=True) if ax is None else ax
    styles = list(zip(*_styles(panels[0], "sender", senders, names, ids), strict=True))
    for panel, when, residual in zip(
        panels, ("before", "after"), (found.residual_before, found.residual), strict=True
    ):
        shown = residual[:, chosen]
        points = np.column_stack([np.arange(len(shown)), shown]) if is_flat else shown
        for k, (name, colour) in enumerate(styles):
            panel.plot(*points[numbers == k].T, ".", color=colour, alpha=0.4, markersize=3, label=name)
        squares = np.sum(shown[np.isfinite(shown).all(axis=1)] ** 2, axis=1)
        panel.set(
            title=f"{when}: {np.sqrt(squares.sum() / max(len(squares), 1)):.3g} RMS",
            xlabel=labels[0],
            ylabel=labels[1],
        )
    panels[1].legend(markerscale=3)
    _make_room(*panels)
    return list(panels)


def consistency(result: Consistency, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draws each sender's average NIS or NEES against its χ² bounds, with its verdict."""
    position = np.arange(len(result.verdict))
    ax = ax or _new_axes((6.4, 1.5 + 0.5 * len(position)))
    senders, colours = _styles(ax, "sender", len(position), names, result.sender_ids)
    ax.barh(position, result.upper - result.lower, 0.6, result.lower, color="0.85", label="χ² bounds")
    ax.scatter(result.average, position, color=colours, zorder=2)
    labels = zip(senders, result.verdict, strict=True)
    ax.set_yticks(position, [f"{name}\n{verdict}" for name, verdict in labels])
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:.3g}")
    ax.minorticks_off()
    ax.use_sticky_edges = False  # Or a bar would touch the frame.
    ax.margins(x=0.15)
    ax.set(xlabel=f"average {result.statistic}", ylim=(len(position) - 0.5, -0.5))
    ax.legend()
    _make_room(ax)
    return ax


def fit(
    report: SenderFit, *, names: Sequence[str] | None = None, ax: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """Draws the report of `sender_fit`, or a calibration's `fit`, on four axes. Honest values are grey."""
    size = 10, 1.5 + 0.35 * len(report.nis)
    panels = _new_axes(size, 4, sharey=True) if ax is None else ax
    position = np.arange(len(report.nis))
    senders, colours = _styles(panels[0], "sender", len(position), names, report.sender_ids)
    # Each panel shows at least its last two numbers, so that a harmless difference does not look large.
    columns = {
        "median NIS / honest": (report.nis, 1, (0.5, 2)),
        "successive correlation": (report.correlation, 0, (-1, 1)),
        "outliers, %": (100 * report.outliers, 0.1, (0, 2)),
        "restarts": (report.restarts, 0, (0, 2)),
    }
    for panel, (label, (values, honest, span)) in zip(panels, columns.items(), strict=True):
        panel.axvline(honest, color="0.7")
        panel.hlines(position, honest, values, colours)
        panel.scatter(values, position, color=colours, zorder=2)
        panel.update_datalim([(end, 0) for end in span])
        panel.set(xlabel=label, ylim=(len(position) - 0.5, -0.5))
        panel.set_yticks(position)
        panel.tick_params(labelleft=panel is panels[0])
        panel.margins(x=0.15)
    panels[0].set_xscale("log", base=2)
    panels[0].xaxis.set_major_formatter("{x:.3g}")
    panels[0].minorticks_off()
    panels[0].set_yticks(position, senders)
    panels[1].set_xlim(-1, 1)
    panels[3].locator_params("x", integer=True, min_n_ticks=1)
    _make_room(*panels)
    return list(panels)
