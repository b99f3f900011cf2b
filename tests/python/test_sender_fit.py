"""What `track` finds out unasked: the process noise, and how well each sender fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fusegrad as fg


def drive(rng, rows=3000, density=0.04):
    """A constant velocity's positions in the plane, one second apart."""
    push = np.sqrt(density) * rng.normal(size=(2, rows, 2))
    speed = push[0].cumsum(axis=0)
    return (speed - push[0] / 2 + push[1] / np.sqrt(12)).cumsum(axis=0)


def stated(mean):
    return {"mean": mean, "var": np.ones_like(mean), "time": np.arange(len(mean), dtype=float)}


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_the_process_noise_is_learnt_in_any_unit(rng, unit):
    log = stated(unit * (drive(rng) + rng.normal(size=(3000, 2))))
    found = fg.track(**log | {"var": unit**2 * log["var"]}, names=["x", "y"])
    assert found.process_noise == pytest.approx(0.04 * unit**2, rel=0.15)


def test_misread_rows_and_a_jump_do_not_pass_for_motion(rng):
    mean = drive(rng) + rng.normal(size=(3000, 2))
    mean[rng.choice(3000, 60)] += 300
    mean[1500:] += 1000
    found = fg.track(**stated(mean), names=["x", "y"])
    assert found.process_noise == pytest.approx(0.04, rel=0.25)
    assert found.segment[-1] == 1


def test_understated_noise_does_not_pass_for_motion(rng):
    truth = drive(rng)
    found = fg.track(**stated(truth + 10 * rng.normal(size=truth.shape)), names=["x", "y"], smooth=True)
    assert found.process_noise == pytest.approx(0.04, rel=0.25)
    assert 1 < fg.score(found.mean[:, :2], found.cov[:, :2, :2], truth).all.nees < 3


def test_a_table_and_its_partitions_get_the_same_process_noise(rng):
    dask = pytest.importorskip("dask.dataframe")
    x, y = (drive(rng, 900) + rng.normal(size=(900, 2))).T
    rows = np.arange(900)
    table = pd.DataFrame({"object": rows // 300, "time": rows, "x": x, "y": y, "std_x": 1, "std_y": 1})
    whole = fg.track(table)
    assert whole.attrs["process_noise"] == pytest.approx([0.04], rel=0.25)
    parts = fg.dask.track(dask.from_pandas(table, npartitions=3)).compute().sort_values("time")
    np.testing.assert_allclose(parts["x"], whole["x"], rtol=1e-9)


@pytest.fixture
def report(rng):
    errors = rng.normal(size=(4, 2000, 2))
    errors[1] *= 1.5
    errors[2] = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], errors[2], axis=0)
    errors[3, 10::20] += 50
    truth = drive(rng, 8000, 1e-8)
    truth[4001:] += 100
    sender = np.tile(["honest", "understated", "drifting", "misreading"], 2000)
    mean = truth + errors.transpose(1, 0, 2).reshape(-1, 2)
    return fg.sender_fit(**stated(mean), sender=sender, process_noise=1e-8)


def test_each_kind_of_fault_shows_in_its_own_column(report):
    assert report.sender_ids == ["honest", "understated", "drifting", "misreading"]
    assert report.nis == pytest.approx([1, 2.25, 1, 1], rel=0.2)
    assert report.correlation == pytest.approx([0, 0, 0.9, 0], abs=0.1)
    assert report.outliers[[0, 2, 3]] == pytest.approx([0, 0, 0.05], abs=0.005)
    assert report.restarts.tolist() == [0, 1, 0, 0]


def test_the_report_is_drawn_with_the_senders_names(report):
    panels = fg.plot.fit(report)
    panels[0].figure.canvas.draw()
    assert [label.get_text() for label in panels[0].get_yticklabels()] == report.sender_ids
    columns = report.nis, report.correlation, 100 * report.outliers, report.restarts
    for panel, values in zip(panels, columns, strict=True):
        assert panel.collections[-1].get_offsets()[:, 0].tolist() == values.tolist()
