"""Calibrations of the guides' scenes, with seeds at which a search can go astray."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.long

CAR = "gnss.csv wheels.csv gyro.csv --motion constant-turn"
TAG = "ranges.csv --senders anchors.csv --motion constant-velocity --state x,y --measure range=sqrt(x^2+y^2)"


@pytest.fixture
def calibrate(fusegrad, root, tmp_path):
    """Simulates a scene, and returns the calibration's result and its numbers by sender."""

    def run(scene, seed, flags):
        simulate = [sys.executable, root / "examples/simulate.py", scene, "--seed", str(seed)]
        subprocess.run(simulate, cwd=tmp_path, check=True)
        done = fusegrad(f"calibrate {flags}")
        assert done.code == 0, done.err
        rows = {row.pop("sender"): row for row in done.rows}
        return done, {sender: {name: float(row[name]) for name in row} for sender, row in rows.items()}

    return run


def holds(row, name, truth):
    return abs(row[name] - truth) < 3 * row[f"{name}_error"] < float("inf")


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_a_gyros_bias_is_found_unasked(calibrate, seed):
    done, found = calibrate("wheels-and-gyro", seed, CAR)
    assert found["gyro"]["bias_turn"] == pytest.approx(0.01, abs=0.001)
    assert "--anchor" not in done.err


def test_axes_that_are_not_measured_and_densities_near_zero_raise_no_alarm(calibrate):
    done, found = calibrate("wheels-and-gyro", 0, f"{CAR} --learn gyro.bias")
    assert "cannot determine" not in done.err
    assert found["gyro"]["bias_x_error"] == 0
    assert holds(found["gyro"], "process_noise_3", 0)


def test_a_fit_converges_where_the_first_ranges_suit_a_false_start(calibrate):
    _, found = calibrate("anchors", 4, f"{TAG} --learn bias")
    for sender, bias in zip("abcd", [0, 0, 0.3, 0], strict=True):
        assert holds(found[sender], "bias_range", bias)


def test_a_shift_of_a_whole_nonlinear_track_stays_undetermined(calibrate):
    _, found = calibrate("wheels-and-gyro", 0, f"{CAR} --learn bias")
    assert found["gnss"]["bias_x_error"] == found["gnss"]["bias_y_error"] == float("inf")


@pytest.mark.parametrize("seed", [0, 7])
def test_an_anchors_constant_bias_is_not_taken_for_a_drift(calibrate, seed):
    done, found = calibrate("anchors", seed, TAG)
    assert holds(found["c"], "bias_range", 0.3)
    assert "drift" not in found["c"]
    assert "cannot determine" not in done.err


def test_a_drift_that_the_search_has_stranded_near_zero_is_recovered(calibrate):
    _, found = calibrate("gnss", 7, "fixes.csv --motion constant-velocity --anchor roof --learn scale,delay")
    for sender, std in ("roof", 1.5), ("dash", 2), ("phone", 4):
        assert holds(found[sender], "scale", (std / 2) ** 2)
        assert holds(found[sender], "drift", 0.8)
