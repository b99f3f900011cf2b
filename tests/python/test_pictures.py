import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from support import sightings

import fusegrad as fg

PANELS = {"estimates": 1, "tracks": 1, "residuals": 2, "consistency": 1, "fit": 4}
OF_SENDERS = [kind for kind in PANELS if kind != "tracks"]
NAMES = ["the rear left lidar of the forklift", "camera", "radar"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def draw(kind, rng, ids, ax=None, **keywords):
    """Draws three senders, or three tracks, that have these ids in the call. Returns the panels."""
    mean, cov, sender, group, _ = sightings(rng, [2, 1, 0.6], 100, d=2)
    sender, time = np.array(ids)[sender], group.astype(float)
    arguments = {
        "estimates": lambda: (mean, cov, sender),
        "tracks": lambda: (mean, cov, time, sender, fg.track(mean, cov, time, sender, process_noise=1e3)),
        "residuals": lambda: (fg.calibrate(mean, cov, sender, group, learn="scale"), sender),
        "consistency": lambda: (fg.consistency(mean, cov, sender, group),),
        "fit": lambda: (fg.sender_fit(mean, cov, time, group, sender, process_noise=1.0),),
    }
    return np.ravel(getattr(fg.plot, kind)(*arguments[kind](), ax=ax, **keywords))


def colours_of(kind, panels):
    """Returns the colour of each name that the picture shows."""
    if kind in ("consistency", "fit"):
        names = [label.get_text().split("\n")[0] for label in panels[0].get_yticklabels()]
        return dict(zip(names, map(to_hex, panels[0].collections[-1].get_facecolors()), strict=True))
    lines, names = panels[-1].get_legend_handles_labels()
    return {name: to_hex(line.get_color()) for name, line in zip(names, lines, strict=True)}


def test_ellipses_hold_their_probability_and_arrows_point_downhill(rng):
    mean, cov, sender, group, truth = sightings(rng, [1, 1], 2)
    fused = fg.fuse(mean, cov, group, "information")
    gradients = fg.gradients(mean, cov, "quadratic", truth[group])
    cov[3] = -1
    ax = fg.plot.estimates(
        mean, cov, sender, fused=fused, gradients=gradients, names="ab", axes=(2, 0), step=1
    )
    ax.figure.canvas.draw()
    first, second, black, arrows = ax.collections
    assert [len(each.get_paths()) for each in (first, second, black)] == [2, 1, 2]
    offset = black.get_paths()[1].vertices - fused.mean[1, [2, 0]]
    q = np.einsum("ni,ij,nj->n", offset, np.linalg.inv(fused.cov[1][np.ix_([2, 0], [2, 0])]), offset)
    assert q == pytest.approx(5.991, rel=1e-4)  # χ² for 2 degrees of freedom at 0.95
    np.testing.assert_allclose(np.c_[arrows.X + arrows.U, arrows.Y + arrows.V], truth[group][:, [2, 0]])
    assert [text.get_text() for text in ax.get_legend().texts] == ["a", "b", "fused"]


def test_the_chart_shows_each_verdict_against_its_bounds(rng):
    result = fg.consistency(*sightings(rng, [9, 0.1], 50))
    ax = fg.plot.consistency(result, names=["a", "b"])
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a\noverconfident", "b\nunderconfident"]
    assert [bar.get_x() for bar in ax.patches] == pytest.approx(result.lower)
    assert ax.collections[0].get_offsets()[:, 0].tolist() == result.average.tolist()


@pytest.mark.parametrize("kind", PANELS)
def test_the_names_of_a_call_appear_in_its_picture(rng, kind):
    assert list(colours_of(kind, draw(kind, rng, NAMES))) == NAMES
    assert list(colours_of(kind, draw(kind, rng, NAMES, names=np.array([*"xyz"])))) == [*"xyz"]
    word = "group" if kind == "tracks" else "sender"
    assert list(colours_of(kind, draw(kind, rng, range(3)))) == [f"{word} {k}" for k in range(3)]


def test_numbered_senders_take_their_names_from_the_result(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 1, 1], 40, d=2)
    found = fg.calibrate(mean, cov, np.array(NAMES)[sender], group, learn="scale")
    assert list(colours_of("residuals", fg.plot.residuals(found, sender))) == NAMES
    fused = fg.fuse(mean, cov, group, sender=np.array(NAMES)[sender])
    ax = fg.plot.estimates(mean, cov, sender, fused=fused)
    assert list(colours_of("estimates", [ax])) == [*NAMES, "fused"]


@pytest.mark.parametrize("kind", OF_SENDERS)
def test_a_sender_has_one_colour_in_a_figure_whatever_its_number(rng, kind):
    first, *others = pyplot.subplots(1, 1 + PANELS[kind], figsize=(20, 4))[1]
    want = colours_of("estimates", draw("estimates", rng, NAMES, first))
    got = colours_of(kind, draw(kind, rng, ["new", NAMES[2], NAMES[0]], others if others[1:] else others[0]))
    assert [got[name] for name in NAMES[::2]] == [want[name] for name in NAMES[::2]]
    assert got["new"] not in want.values()


@pytest.mark.parametrize("senders", [NAMES, range(3)])
def test_the_same_senders_have_the_same_colours_in_every_kind_of_picture(rng, senders):
    first, *others = (colours_of(kind, draw(kind, rng, senders)) for kind in OF_SENDERS)
    assert others == [first] * len(others)


def test_a_track_does_not_take_the_colour_of_a_sender(rng):
    left, right = pyplot.subplots(1, 2)[1]
    senders = colours_of("estimates", draw("estimates", rng, NAMES, left))
    tracks = colours_of("tracks", draw("tracks", rng, [*"abc"], right))
    assert len({*senders.values(), *tracks.values()}) == 6


def test_thirty_senders_have_thirty_colours(rng):
    ax = fg.plot.consistency(fg.consistency(*sightings(rng, [1] * 30, 5)))
    assert len(set(colours_of("consistency", [ax]).values())) == 30


@pytest.mark.parametrize("place", ["new figure", "first in the caller's", "last in the caller's"])
@pytest.mark.parametrize("kind", PANELS)
def test_no_label_is_cut_off_or_covers_another_panel(rng, kind, place):
    given = None
    if place != "new figure":
        row = pyplot.subplots(1, PANELS[kind] + 1, figsize=(8 + 3 * PANELS[kind], 3))[1]
        given = np.squeeze(row[:-1] if place.startswith("first") else row[1:]).tolist()
    panels = draw(kind, rng, NAMES, given)
    figure = panels[0].figure
    figure.canvas.draw()
    for panel in panels:
        box = panel.get_tightbbox()
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        assert not any(box.overlaps(other.bbox) for other in figure.axes if other is not panel)


def test_a_callers_layout_stays_if_it_has_room(rng):
    figure, ax = pyplot.subplots()
    figure.subplots_adjust(left=0.6)
    draw("consistency", rng, NAMES, ax)
    assert ax.get_position().x0 == pytest.approx(0.6)


def test_a_good_fit_is_not_magnified_until_it_looks_bad():
    report = fg.SenderFit(*np.array([[100, 100], [0.97, 1.02], [0.01, 0], [0, 0.002], [0, 0]]))
    for panel in fg.plot.fit(report):
        panel.figure.canvas.draw()
        points = panel.transData.transform(panel.collections[-1].get_offsets())
        assert np.ptp(points[:, 0]) < panel.bbox.width / 10
