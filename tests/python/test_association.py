import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.stats import chi2
from support import gaussians, sightings

import fusegrad as fg


def partition(group, labels=None):
    labels = np.arange(len(group)) if labels is None else labels
    return {frozenset(labels[group == number]) for number in np.unique(group)}


def total(cost, columns):
    rows = np.flatnonzero(columns >= 0)
    assert len(set(columns[rows])) == len(rows)
    return len(rows), cost[rows, columns[rows]].sum()


def optimum(cost):
    """How many pairs can be made, and their least cost."""
    rows, columns = linear_sum_assignment(np.where(np.isfinite(cost), cost, 1e6))
    chosen = cost[rows, columns]
    return np.isfinite(chosen).sum(), chosen[np.isfinite(chosen)].sum()


@pytest.mark.parametrize("forbidden", [0, 0.3, 0.9])
@pytest.mark.parametrize("tied", [False, True])
def test_an_assignment_is_as_good_as_scipys(rng, forbidden, tied):
    for _ in range(100):
        shape = rng.integers(0, 14, 2)
        cost = rng.integers(-2, 3, shape).astype(float) if tied else rng.normal(size=shape)
        cost[rng.random(shape) < forbidden] = np.inf
        assert total(cost, fg.assign(cost)) == pytest.approx(optimum(cost), abs=1e-9)
        padded = np.hstack([cost, np.where(np.eye(shape[0]) > 0, 0.2, np.inf)])
        pairs, spent = total(cost, fg.assign(cost, unmatched_cost=0.2))
        assert spent + 0.2 * (shape[0] - pairs) == pytest.approx(optimum(padded)[1], abs=1e-9)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("d", [1, 2, 5])
def test_two_crowded_sets_are_matched_as_a_search_of_all_pairs_would(rng, d, backend):
    (mean, cov), (target, spread) = gaussians(rng, 60, d), gaussians(rng, 45, d)
    size = 40 ** (1 / d)
    mean, target, cov = mean * size, target * size, cov * rng.lognormal(-1, 1.5, (60, 1, 1))
    error, both = mean[:, None] - target, cov[:, None] + spread
    distance = np.einsum("nmi,nmij,nmj->nm", error, np.linalg.inv(both), error)
    cost = np.where(distance <= chi2.ppf(0.9, d), distance + np.linalg.slogdet(both)[1], np.inf)
    found = fg.match(mean, cov, (target, spread), gate=0.9, backend=backend)
    log_det = np.where(np.isfinite(cost), np.linalg.slogdet(both)[1], -1e9)
    gain = np.minimum(
        cost - (1.5 * chi2.ppf(0.9, d) + log_det.max(1, keepdims=True)), 0
    )  # Over staying unmatched
    assert total(gain, found.target)[1] == pytest.approx(gain[linear_sum_assignment(gain)].sum(), abs=1e-9)
    assert np.isfinite(total(cost, found.target)[1])


def test_well_spread_objects_are_all_found_within_their_scenes(rng):
    mean, cov, sender, group, truth = sightings(rng, [1] * 4, 300, d=2)
    mean += (np.column_stack([group % 10, group // 10 % 10]) * 100) - truth[group]
    seen = rng.random(len(group)) < 0.7
    found = fg.associate(mean[seen], cov[seen], sender[seen], scene=group[seen] // 100, gate=1 - 1e-9)
    assert partition(found.group) == partition(group[seen])


def test_the_order_of_rows_and_senders_changes_no_group(rng):
    mean, cov, sender, _, _ = sightings(rng, [1] * 5, 80, d=2)
    first, order = fg.associate(mean, cov, sender).group, rng.permutation(len(sender))
    again = fg.associate(mean[order], cov[order], 4 - sender[order]).group
    assert partition(again, order) == partition(first)
    assert len({*zip(first, sender, strict=True)}) == len(sender)


def test_a_bad_message_and_a_stray_one_are_each_alone():
    mean, cov = [[0, 3.1], [0, -3.1], [0, 3.1], [50, 0], [7, 3.13]], np.tile(0.01 * np.eye(2), (5, 1, 1))
    cov[2], cov[4, 0, 0] = -1, np.inf
    with pytest.warns(fg.SetAsideWarning, match="1 negative-variance"):
        found = fg.associate(mean, cov, [0, 1, 2, 2, 3], names=["x", "yaw"])
    assert found.group.tolist() == [0, 0, 1, 2, 0]


def test_senders_at_other_times_and_poses_meet():
    mean, cov = [[0, 10], [30, -10], [-80, 10], [-90, -10]], np.tile(0.01 * np.eye(2), (4, 1, 1))
    preprocessing = {
        "names": ["x", "vx"],
        "time": [0, 0, 2, 2],
        "motion": "constant-velocity",
        "process_noise": 0.01,
    }
    preprocessing |= {"sender": [0, 0, 1, 1], "bias": [[0, 0], [-100, 0]]}
    found = fg.associate(mean, cov, **preprocessing)
    assert (found.group.tolist(), found.time.tolist()) == ([0, 1, 0, 1], [2, 2])
    np.testing.assert_allclose(
        fg.fuse(mean, cov, found.group, at=found.time, **preprocessing).mean, [[20, 10], [10, -10]]
    )


def test_a_scene_in_which_everything_overlaps_is_refused():
    with pytest.raises(ValueError, match="too much overlaps"):
        fg.associate(np.zeros((6000, 1)), np.ones((6000, 1, 1)), np.arange(6000) % 2)


def test_a_score_has_the_tabulated_bounds_and_leaves_out_unknown_axes():
    scores = fg.score([[1, 2, 9]] * 5, [2 * np.eye(3)] * 5, np.zeros((5, 2)), sender=[1] * 5)
    assert scores.senders[0].count == 0
    assert scores.all[:5] == pytest.approx((5, np.sqrt(5), 2.5, 3.247 / 5, 20.483 / 5), 1e-4)


def test_gospa_is_that_of_its_definition(rng):
    mean, truth, cutoff = rng.uniform(0, 10, (40, 2)), rng.uniform(0, 10, (33, 2)), 1.5
    scene, truth_scene, want = np.arange(40) % 3, np.arange(33) % 4, []
    for k in range(4):
        squares = np.minimum(((mean[scene == k, None] - truth[truth_scene == k]) ** 2).sum(axis=2), cutoff**2)
        want.append(
            np.sqrt(squares[linear_sum_assignment(squares)].sum() + cutoff**2 / 2 * np.ptp(squares.shape))
        )
    got = fg.score(
        mean, gaussians(rng, 40, 2)[1], truth, gospa=cutoff, scene=scene, truth_scene=truth_scene
    ).all
    assert got.gospa == pytest.approx(np.mean(want), rel=1e-12)
    assert (got.count + got.false, got.count + got.missed) == (40, 33)


def test_senders_that_never_share_a_scene_miss_nothing_in_the_others():
    given = {"mean": [[0], [0], [0]], "cov": np.ones((3, 1, 1)), "truth": [[0]], "gospa": 1}
    assert fg.score(**given, sender=[0, 1, 0], scene=[0, 1, 2]).all.missed == 0
    assert fg.score(**given, sender=[0, 1, 0], scene=[0, 0, 2]).all.missed == 1
