"""Tracks and calibrations of public recordings, with no tuning flag. Only the scores see the truth."""

import csv

import pytest

pytestmark = pytest.mark.long

RANGES = "--state x,y,z --measure range=sqrt(x^2+y^2+z^2) --motion constant-velocity"
RANGES += " --process-noise 0.3,0.3,0.001"


def scores(fusegrad, flags):
    row = fusegrad(f"score tracks.csv {flags}").rows[-1]
    return float(row["rmse"]), float(row["nees"])


@pytest.mark.parametrize("learn", ["", "--learn scale,process-noise"])
def test_two_phones_stay_accurate_and_honest_once_calibrated(fusegrad, shared, learn):
    fixes = f"{shared}/data/phones/fixes.csv --std 2 --motion constant-velocity"
    assert fusegrad(f"calibrate {fixes} {learn} -o s.csv").code == 0
    fusegrad(f"track {fixes} --senders s.csv --smooth -o tracks.csv")
    rmse, nees = scores(fusegrad, f"--truth {shared}/data/phones/truth.csv")
    assert rmse < 1.4
    assert 1 < nees < 5


# The references are those of an extended Kalman filter in NumPy, with a gate and a robust start.
@pytest.mark.parametrize(
    ("run", "reference"), [("los1", 0.714), ("los3", 0.374), ("nlos1", 0.734), ("nlos3", 0.341)]
)
def test_ranges_to_anchors_need_no_start_and_no_gate(fusegrad, shared, run, reference):
    data = f"{shared}/data/uwb/{run}"
    fusegrad(f"track {data}_ranges.csv {RANGES} --senders {data}_anchors.csv -o tracks.csv")
    assert scores(fusegrad, f"--truth {data}_truth.csv --axes x,y")[0] < 1.1 * reference


def test_ranges_to_anchors_are_honest_once_calibrated(fusegrad, shared):
    data = f"{shared}/data/uwb/nlos3"
    assert fusegrad(f"calibrate {data}_ranges.csv {RANGES} --senders {data}_anchors.csv -o s.csv").code == 0
    fusegrad(f"track {data}_ranges.csv {RANGES} --senders s.csv -o tracks.csv")
    rmse, nees = scores(fusegrad, f"--truth {data}_truth.csv --axes x,y")
    assert rmse < 1.5 * 0.341
    assert nees < 8


def test_a_fleets_tracks_are_honest_and_survive_misread_rows(fusegrad, shared, tmp_path):
    data = shared / "data/fleet"
    poses, model = f"--poses {data}/poses.csv", "--correct range=range/(s*cos(bearing))"
    fusegrad(f"calibrate {data}/landmarks.csv {poses} --learn axis-scale,bias,delay,s {model} -o s.csv")
    misread = {795, 854, 2637, 2672, 2675, 2678, 3851}  # These rows are over 1 m wrong.
    for smooth in "", "--smooth":
        rows = fusegrad(f"track {data}/robots.csv {poses} --senders s.csv {smooth}").rows
        with (tmp_path / "tracks.csv").open("w") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row for row in rows if int(row["counter"]) not in misread)
        rmse, nees = scores(fusegrad, f"--truth {data}/poses.csv --axes x,y")
        assert rmse < 0.04
        assert 1 < nees < 3.5
