"""Calibrates three simulated robots, and draws the result: calibrate_and_plot.py docs/fusion.png

Each robot sees every landmark, best across its line of sight. One states covariances that are too small, and
one too large.
"""

import sys

import numpy as np
from matplotlib import pyplot

import fusegrad as fg

NAMES = ["robot1", "robot2", "robot3"]
PLACES = np.array([[-12.0, -3.0], [14.0, -6.0], [2.0, 14.0]])
FACTORS = np.array([1, 3, 0.4])
SURVEY = np.array([[0.0, 0.0], [3.2, 1.6], [6.0, -0.2]])  # The landmarks that are drawn


def main(path: str) -> None:
    rng = np.random.default_rng(1)
    truth = np.vstack([SURVEY, rng.uniform(-6, 6, (500, 2))])
    sender, group = np.tile(np.arange(3), len(truth)), np.repeat(np.arange(len(truth)), 3)
    along = truth[group] - PLACES[sender]
    root = np.stack([0.04 * along, 0.012 * along[:, ::-1] * [-1, 1]], axis=2)
    mean = truth[group] + np.einsum("nij,nj->ni", root, rng.normal(size=along.shape))
    stated = root @ root.transpose(0, 2, 1) / FACTORS[sender, None, None]

    found = fg.calibrate(mean, stated, sender, group)
    for name, scale, error, factor in zip(NAMES, found.scale, found.scale_error, FACTORS, strict=True):
        print(f"{name} needs a factor of {scale:.2f} ± {error:.2f} (simulated: {factor})")

    few = group < len(SURVEY)
    drawn = mean[few], (stated * found.scale[sender, None, None])[few]
    fused = fg.fuse(*drawn, group[few], rule="information")
    gradients = fg.gradients(
        *drawn, cost="nll", target=(SURVEY, None), group=group[few], through="information"
    )

    figure, (left, right) = pyplot.subplots(
        1, 2, figsize=(10, 3.8), width_ratios=[2, 1], layout="constrained"
    )
    left.plot(*SURVEY.T, "*", color="tab:red", label="survey", zorder=3)
    fg.plot.estimates(*drawn, sender[few], fused=fused, gradients=gradients, names=NAMES, ax=left)
    left.set(title="Estimates, their fusion, and how each should move", xlabel="x", ylabel="y")
    fg.plot.consistency(fg.consistency(mean, stated, sender, group, truth), names=NAMES, ax=right)
    right.set(title="Before calibration")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "fusion.png")
