import numpy as np
import pytest
from support import sightings

import fusegrad as fg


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
