import numpy as np
import pytest
from support import sightings

import fusegrad as fg

FACTORS = [1, 4, 0.25, 2]


@pytest.mark.parametrize("unit", [1, 1e-8, 1e8])
def test_four_senders_factors_are_recovered_within_15_percent(rng, unit):
    mean, cov, sender, group, _ = sightings(rng, FACTORS, 4000)
    found = fg.calibrate(mean, cov / unit, sender, group)
    np.testing.assert_allclose(found.scale / unit, FACTORS, rtol=0.15)
    assert found.determined.all()
    assert not found.bias.any()


def test_senders_may_be_wrong_by_very_different_amounts(rng):
    mean, cov, sender, group, _ = sightings(rng, FACTORS, 1000)
    wrong = np.array([1e-6, 1, 1e5, 30])
    found = fg.calibrate(mean, cov / wrong[sender, None, None], sender, group)
    np.testing.assert_allclose(found.scale / wrong, fg.calibrate(mean, cov, sender, group).scale, rtol=1e-4)


def test_standard_errors_match_the_scatter_of_factors_and_biases(rng):
    factors, bias, scores = [1, 2, 1.5], np.array([[30, -2], [0, 0], [0.5, 0]]), []
    for _ in range(25):
        mean, cov, sender, group, _ = sightings(rng, factors, 200, d=2)
        found = fg.calibrate(mean + bias[sender], cov, sender, group, anchor=1)
        of_bias = (found.bias - bias)[::2] / found.bias_error[::2]
        scores.append([*(found.scale - factors) / found.scale_error, *of_bias.flat])
    rms = [np.sqrt(np.mean(part**2)) for part in np.split(np.array(scores), [3], axis=1)]
    assert rms == pytest.approx([1, 1], abs=0.25)  # Three σ for 75 scores


def test_two_senders_with_like_covariances_are_not_determined_and_spoil_no_one_else(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 2, 1], 500, d=1)
    pair = np.tile([3, 4], 500)
    arrays = [mean, rng.normal(size=(1000, 1))], [cov, np.ones((1000, 1, 1))], [sender, pair + 1]
    groups = np.r_[group, 500 + np.arange(1000) // 2]
    with pytest.warns(fg.UndeterminedWarning, match=r"senders \[3, 4, 5\]"):
        found = fg.calibrate(*map(np.concatenate, arrays), groups, outliers="keep")
    assert np.isinf(found.scale_error).tolist() == [False] * 3 + [True] * 3
    alone = fg.calibrate(mean, cov, sender, group, outliers="keep")
    np.testing.assert_allclose(found.scale[:3], alone.scale, rtol=1e-4)


def test_a_warning_calls_senders_by_their_names(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 1, 1], 100, d=1)
    with pytest.warns(fg.UndeterminedWarning, match=r"senders \['roof', 'dash', 'phone'\], in bias"):
        fg.calibrate(mean, cov, np.array(["roof", "dash", "phone"])[sender], group, learn="bias")


def test_biases_of_senders_with_no_tie_to_the_anchor_are_not_determined(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 1, 1], 600, d=2)
    with pytest.warns(fg.UndeterminedWarning):
        found = fg.calibrate(mean, cov, sender + 3 * (group % 2), group, anchor=0)
    assert found.determined.tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize("copies", [1, 3])
def test_nothing_is_determined_without_disagreement(rng, copies):
    mean, cov, _, group, _ = sightings(rng, [1], 20)
    arrays = (np.repeat(array, copies, axis=0) for array in (mean, cov))
    with pytest.warns(fg.UndeterminedWarning):
        found = fg.calibrate(*arrays, np.tile(np.arange(copies), 20), np.repeat(group, copies), gate=0.99)
    assert not found.determined.any()


def test_a_gate_finds_misread_rows_in_pairs_too(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 2, 1], 3000, d=2)
    mean[:20:4] += 300
    seen = (group >= 4) | (sender < 2)
    arrays = mean[seen], cov[seen], sender[seen], group[seen]
    found = fg.calibrate(*arrays, gate=0.9999)
    np.testing.assert_allclose(found.scale, [1, 2, 1], rtol=0.15)
    assert (found.status[np.abs(arrays[0]).max(axis=1) > 200] == fg.Status.GATED).all()


def test_a_gate_on_clean_data_leaves_the_factors_as_they_are(rng):
    arrays = sightings(rng, [1, 2, 1], 4000, d=2)[:4]
    plain, gated = fg.calibrate(*arrays), fg.calibrate(*arrays, gate=0.98)
    assert (gated.status == fg.Status.GATED).mean() > 0.01
    assert (abs(gated.scale - plain.scale) < 2 * plain.scale_error).all()


def test_bad_matrices_unmeasured_axes_and_angles_are_taken_in_stride(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 4, 2], 1500)
    mean, cov = mean / 10, cov / 100
    mean[:, 2] = (mean[:, 2] + 3 + np.pi) % (2 * np.pi) - np.pi
    cov[sender == 1, 1, 1], mean[sender == 1, 1], cov[0] = 1e300, 77, -1
    with pytest.warns(fg.SetAsideWarning, match="1 of 4500"):
        found = fg.calibrate(mean, cov, sender, group, axes=[2, 1, 0], angles=[0])
    np.testing.assert_allclose(found.scale, [1, 4, 2], rtol=0.15)


def test_nine_misread_rows_of_real_data_sway_a_factor_only_if_kept(shared):
    data = fg.read_messages(shared / "data/mrclam6/messages.csv", keep="all")
    truth = dict(line.split(",", 1) for line in (shared / "data/mrclam6/truth.csv").read_text().splitlines())
    survey = np.array([truth[name].split(",") for name in data.object_ids], float)
    misread = np.linalg.norm(data.mean - survey[data.object], axis=1) > 1
    arrays = data.mean, data.cov, data.sender, data.object
    swayed = fg.calibrate(*arrays, learn="scale", outliers="keep")
    clean = fg.calibrate(*(array[~misread] for array in arrays), learn="scale", outliers="keep")
    worst = np.argmax(swayed.scale / clean.scale)
    assert (misread.sum(), round(clean.scale[worst], 1), round(swayed.scale[worst], 1)) == (9, 1.5, 6.8)
    gated = fg.calibrate(*arrays, learn="scale", gate=0.999)
    assert (gated.status[misread] == fg.Status.GATED).all()
    assert fg.calibrate(*arrays, learn="scale").scale[worst] == pytest.approx(1.5, rel=0.15)
    assert gated.scale[worst] == pytest.approx(1.5, rel=0.15)


def test_nis_is_the_distance_from_the_fusion_of_the_others(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 3, 1], 1)
    cov[0, 1, 1] = np.inf
    result = fg.consistency(mean, cov, sender, group)
    for k, axes in enumerate([[0, 2], [0, 1, 2], [0, 1, 2]]):
        others = fg.fuse(mean[sender != k], cov[sender != k], [0, 0], "information")
        error, spread = (mean[k] - others.mean[0])[axes], (cov[k] + others.cov[0])[np.ix_(axes, axes)]
        assert result.average[k] == pytest.approx(error @ np.linalg.solve(spread, error), rel=1e-12)
    assert result.expected.tolist() == [2, 3, 3]


def test_nees_has_the_tabulated_bounds():
    result = fg.consistency([[1, 2]] * 5, [2 * np.eye(2)] * 5, [1] * 5, range(5), np.zeros((5, 2)))
    assert (result.average[1], result.lower[1], result.upper[1]) == pytest.approx(
        (2.5, 3.247 / 5, 20.483 / 5), 1e-4
    )
    assert result.verdict == ["no data", "consistent"]


def test_verdicts_tell_who_is_wrong_until_they_are_calibrated(rng):
    mean, cov, sender, group, truth = sightings(rng, FACTORS, 500)
    before = fg.consistency(mean, cov, sender, group, truth, confidence=0.999)
    assert before.verdict == ["consistent", "overconfident", "underconfident", "overconfident"]
    assert "NEES" in str(before)
    scale = fg.calibrate(mean, cov, sender, group).scale
    assert fg.consistency(mean, cov * scale[sender, None, None], sender, group).verdict == ["consistent"] * 4


def test_a_gate_too_low_to_make_up_for_is_refused():
    with pytest.raises(ValueError, match="cuts too much"):
        fg.calibrate([[0], [1]], np.ones((2, 1, 1)), [0, 1], [0, 0], gate=0.8)
