"""`fuse` with no rule: right on real sensors, honest about disagreement, and quiet on clean data."""

import re

import numpy as np
import pytest

HEADER = "sender,object,x,std_x\n"


def fused(done):
    return [float(done.rows[-1][name]) for name in ("count", "x", "cov_x_x")]


def test_members_that_disagree_widen_the_result(fusegrad, backend):
    _, x, variance = fused(fusegrad(f"fuse m.csv --backend {backend}", m=HEADER + "a,o,0,1\nb,o,1000,1\n"))
    assert (x, variance**0.5) == pytest.approx((500, 500), rel=1e-4)


def test_a_gross_outlier_is_left_out_and_reported(fusegrad, backend):
    done = fusegrad(f"fuse m.csv --backend {backend}", m=HEADER + "a,o,0,1\nb,o,1,1\nc,o,90,1\nd,o,2,1\n")
    assert fused(done) == pytest.approx([3, 1, 1 / 3])
    assert "m.csv:4: gated" in done.err


def test_a_senders_repeats_are_not_new_evidence(fusegrad, backend):
    rows = "".join(f"a,o,{k % 2},1\n" for k in range(100)) + "b,o,1.5,1\n"
    assert fused(fusegrad(f"fuse m.csv --keep all --backend {backend}", m=HEADER + rows))[
        1:
    ] == pytest.approx([1, 0.5])


def test_a_cost_goes_through_it(fusegrad, backend):
    done = fusegrad(
        f"gradients m.csv --cost quadratic --through robust --backend {backend}",
        m=HEADER + "a,o,2,1\nb,o,4,1\n",
    )
    assert [float(row["grad_x"]) for row in done.rows] == [1.5, 1.5]


def test_a_log_that_is_given_twice_counts_once(fusegrad):
    log, flags = "sender,time,x,std_x\na,0,0,1\na,1,3,1\n", "--motion random-walk --process-noise 1"
    assert fusegrad(f"track m.csv m.csv {flags}", m=log).out == fusegrad(f"track m.csv {flags}").out


def test_sightings_supersede_nothing(fusegrad):
    rows = "".join(f"a,o,{k},{10 + k % 2},0,1,0.01\n" for k in range(4))
    text = "sender,object,time,range,bearing,std_range,std_bearing\n" + rows
    assert fused(fusegrad("fuse m.csv", m=text))[0] == 4
    assert fused(fusegrad("fuse m.csv --rule information"))[0] == 1


def test_a_real_map_needs_no_flag(fusegrad, shared):
    data = shared / "data/fleet"
    fusegrad(f"fuse {data}/landmarks.csv --poses {data}/poses.csv -o map.csv")
    score = fusegrad(f"score map.csv --truth {data}/survey.csv").rows[-1]
    assert float(score["rmse"]) < 0.037
    assert float(score["nees"]) < 3.5


@pytest.mark.parametrize(("groups", "flags"), [(1_000_000, ""), (100_000, "--rule information --gate 0.999")])
def test_clean_groups_raise_no_alarm(fusegrad, groups, flags):
    errors = np.random.default_rng(1).normal(size=3 * groups).round(3).tolist()
    text = HEADER + "".join(f"{k % 3},{k // 3},{x},1\n" for k, x in enumerate(errors))
    done = fusegrad(f"fuse m.csv -o out.csv {flags}", m=text)
    assert done.code == 0
    summary = re.fullmatch(
        r"\d+ rows read: \d+ fused, 0 superseded, \d+ set aside \((\d+) gated\)\n", done.err
    )
    assert int(summary[1]) < 0.0015 * len(errors)
