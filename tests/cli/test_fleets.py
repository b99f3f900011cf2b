"""Models, `calibrate`, `score` and `associate` on the command line."""

import bisect
import collections
import csv
import math

import numpy as np
import pytest

CAMERA = "range=range/(s*cos(bearing))"
TWO = "sender,object,time,x,std_x\na,p,0,2,1\nb,p,1,3,1\nc,p,2,5,1\n"
UNLABELLED = """sender,object,frame,x,y,std_x,std_y
car,1,f1,0,0,1,1
car,2,f1,20,0,1,1
radar,1,f1,21,0,1,1
radar,7,f1,1,0,1,1
radar,8,f1,90,0,1,1
car,1,f2,20,0,1,1
"""


def column(result, name):
    return [float(row[name]) for row in result.rows]


def test_a_senders_own_model_and_parameters_outrank_the_flags(fusegrad, backend):
    senders = 'sender,S,correct\na,4,\nb,,"x = max(x, 0) + S"\n'
    done = fusegrad(
        f"transform m.csv --senders s.csv --correct x=x*S --set S=10 --backend {backend}", m=TWO, s=senders
    )
    assert (column(done, "x"), column(done, "cov_x_x")) == ([8, 13, 50], [16, 1, 100])


def test_a_cost_and_a_model_each_get_their_parameters(fusegrad):
    done = fusegrad("gradients m.csv --expr w*s*m[0] --correct x=x*s --set s=2 --set w=3", m=TWO)
    assert (column(done, "cost"), column(done, "grad_x")) == ([24, 36, 60], [12] * 3)


def test_a_motion_of_your_own_starts_where_it_is_told(fusegrad, backend):
    flags = "--motion x=x+k*v*dt --state x,v --initial v=3 --initial-variance 0 --process-noise 0"
    done = fusegrad(f"track m.csv {flags} --senders s.csv --backend {backend}", m=TWO, s="sender,k\na,0.5\n")
    assert column(done, "x") == pytest.approx([2, 3.25, 4.5 + 1 / 3])


@pytest.mark.parametrize(
    ("command", "senders", "code", "cause"),
    [
        ("transform m.csv --correct x=x*s", "", 2, "column 5"),
        ("transform m.csv --set s=1", "", 2, "no model has that parameter"),
        ("transform m.csv --senders s.csv", "sender,correct\na,\nb,x=x+(\n", 1, "s.csv:3: in correct: "),
        (
            "transform m.csv --senders s.csv",
            "sender,s,correct\na,big,x=x*s\n",
            1,
            "s.csv:2: s is not a finite",
        ),
        ("transform m.csv --senders s.csv --correct x=x*s", "sender,s\na,2\n", 2, "'b' has no value"),
        ("track m.csv --motion y=y --state y --process-noise 1", "", 2, "assign it in --measure"),
        ("calibrate m.csv --learn gain", "", 2, "--learn has 'gain'"),
        ("calibrate m.csv --learn bias --anchor z", "", 2, "no message is from that sender"),
        ("calibrate m.csv --learn bias --target s.csv", "object,x\nq,1\n", 1, "no message is left"),
        ("score m.csv --truth s.csv", "object,x\np,1\np,2\n", 1, "s.csv:3: object"),
        ("score m.csv --truth s.csv", "object,y\np,1\n", 1, "s.csv"),
        ("score m.csv --truth s.csv --gospa 0", "x\n1\n", 2, "--gospa takes a cutoff"),
        ("associate m.csv --gate 1", "", 2, "between 0 and 1"),
        ("associate m.csv --gate 0.9 --scene frame", "", 1, "no column frame"),
        ("gradients m.csv --cost nll --associate 0.9", "", 2, "--through"),
    ],
)
def test_a_mistake_is_named(fusegrad, command, senders, code, cause):
    done = fusegrad(command, m=TWO, s=senders)
    assert (done.code, cause in done.err) == (code, True), done.err


def test_a_calibration_is_a_file_of_senders(fusegrad, backend, tmp_path):
    # In each group one of three senders is off by 3, so every factor is 3. The last has a bias of 7.
    rows = (
        f"{sender},o{k},{3 * (k % 3 == i) + 7 * (i == 2)},1"
        for k in range(60)
        for i, sender in enumerate(["a", "=b", "c"])
    )
    messages = "sender,object,mean_0,var_0\n" + "\n".join(rows)
    done = fusegrad(f"calibrate m.csv --learn scale,bias --anchor a --backend {backend}", m=messages)
    assert list(done.rows[0]) == ["sender", "scale", "scale_error", "bias_0", "bias_0_error"]
    assert [row["sender"] for row in done.rows] == ["a", "'=b", "c"]
    assert column(done, "scale") + column(done, "bias_0") == pytest.approx([3, 3, 3, 0, 0, 7], abs=1e-3)
    assert column(done, "bias_0_error") == pytest.approx([0, 0.1**0.5, 0.1**0.5], rel=1e-2)
    assert "round 1: cost" in done.err
    fused = fusegrad("fuse m.csv --rule information --senders s.csv", s=done.out)
    assert column(fused, "mean_0") + column(fused, "cov_0_0") == pytest.approx([1] * 120, abs=1e-3)

    loose = fusegrad("calibrate m.csv --learn scale,bias")
    assert (
        "cannot determine these, so they stay as near their start as a best fit can: bias_0 of a, =b, c"
        in loose.err
    )
    assert column(loose, "bias_0_error") == [math.inf] * 3
    assert np.diff(column(loose, "bias_0")) == pytest.approx([0, 7], abs=1e-3)
    assert column(loose, "bias_0")[0] == pytest.approx(-7 / 3, abs=0.5)


def test_a_calibration_that_cannot_be_right_writes_no_file(fusegrad, tmp_path):
    rows = (f"{'abc'[k % 3]},cart,{k},{k + k % 2 / 10},0.1" for k in range(60))
    messages = "sender,object,time,x,std_x\n" + "\n".join(rows)
    done = fusegrad("calibrate m.csv --learn bias,scale --anchor a -o s.csv", m=messages)
    assert done.code == 1
    assert "the objects move, so give a --motion" in done.err
    assert not (tmp_path / "s.csv").exists()


def test_a_score_follows_poses_in_time_and_round_the_circle(fusegrad):
    results = f"sender,object,time,x,yaw,vx,std_x,std_yaw,std_vx\na,r,1,4,{math.pi},9,2,1,1\n"
    results += "b,r,2,2,-3,9,1,1,1\nb,r,3,0,0,0,1,1,1\n"
    done = fusegrad(
        "score r.csv --truth t.csv", r=results, t="sender,time,pose_0,pose_1,pose_2\nr,2,2,5,-3\nr,0,0,5,3\n"
    )
    assert [row["sender"] for row in done.rows] == ["a", "b", "*"]
    assert column(done, "rmse") + column(done, "nees") == pytest.approx([3, 0, 4.5**0.5, 2.25, 0, 1.125])
    assert column(done, "nees_high") == pytest.approx([7.378, 7.378, 11.143 / 2], rel=1e-4)
    assert (done.code, "r.csv:4: no-target" in done.err) == (3, True)
    assert "the truth lacks them: vx" in done.err


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_unlabelled_messages_are_grouped_fused_and_scored(fusegrad, backend, form):
    flags = f"--scene frame --backend {backend}"
    groups = fusegrad(f"associate m.csv --gate 0.999 {flags}", m=UNLABELLED)
    assert [",".join(row.values()) for row in groups.rows] == [
        "f1,car,1,0",
        "f1,car,2,1",
        "f1,radar,1,1",
        "f1,radar,7,0",
        "f1,radar,8,2",
        "f2,car,1,3",
    ]
    fused = fusegrad(f"fuse m.csv --rule information --associate 0.999 --format {form} {flags}")
    rows = fused.rows if form == "csv" else fused.objects
    assert [f"{row['scene']} {row['group']} {row['count']}" for row in rows] == [
        "f1 0 2",
        "f1 1 2",
        "f1 2 1",
        "f2 3 1",
    ]
    score = fusegrad("score f.csv --truth t.csv --gospa 2 --scene scene", f=fused.out, t="x,y\n0,0\n20,0\n")
    assert [(row["sender"], row["count"], row["missed"], row["false"]) for row in score.rows] == [
        ("*", "3", "1", "1")
    ]
    assert column(score, "gospa") == pytest.approx([(2.5**0.5 + 2**0.5) / 2])


@pytest.mark.parametrize(("through", "gradients"), [("--through average", [0.25] * 4), ("", [0, 0, 1, 1])])
def test_each_sender_hears_of_the_target_that_it_matches_under_its_own_label(fusegrad, through, gradients):
    command = f"gradients m.csv --cost quadratic --target t.csv --associate 0.999 --scene frame {through}"
    done = fusegrad(command, m=UNLABELLED, t="frame,x,y\nf1,20,0\nf1,0,0\n")
    assert [row["receiver"] + row["object"] for row in done.rows] == ["car1", "car2", "radar1", "radar7"]
    assert column(done, "grad_x") == gradients
    assert "2 no-target" in done.err
    assert len(fusegrad(command, t="object,x,y\n*,0,0\n").rows) == 6


def test_a_replay_associates_at_each_moment(fusegrad):
    messages = "sender,object,time,x,vx,std_x,std_vx\na,1,0,0,10,1,1\nb,9,1,10,10,1,1\nb,8,2,70,0,1,1\n"
    motion = "--motion constant-velocity --process-noise 1 --every 1"
    done = fusegrad(f"fuse m.csv --rule information --associate 0.99 {motion}", m=messages)
    assert [" ".join(list(row.values())[1:4]) for row in done.rows] == ["0 1 0", "1 2 1", "2 2 2", "3 1 2"]
    assert column(done, "x") == pytest.approx([0, 10, 20, 70])


@pytest.mark.parametrize(
    ("folder", "motion", "want"),
    [
        ("nile", "random-walk", (1.509852, 1469.177)),
        ("solent_ais", "constant-velocity", (0.058980, 0.020697)),
    ],
)
def test_real_series_get_their_maximum_likelihood(fusegrad, shared, folder, motion, want):
    flags = f"--motion {motion} --learn scale,process-noise --outliers keep"
    done = fusegrad(f"calibrate {shared}/data/{folder}/messages.csv {flags}")
    assert column(done, "scale") + column(done, "process_noise") == pytest.approx(want, rel=0.002)


def pair_f1(found, true):
    def pairs(labels):
        return sum(math.comb(count, 2) for count in collections.Counter(labels).values())

    return 2 * pairs(zip(found, true, strict=True)) / (pairs(found) + pairs(true))


def well_read(fusegrad, data):
    """The robots' sightings of each other, without those that are over 1 m wrong."""
    poses = collections.defaultdict(list)
    with (data / "poses.csv").open() as file:
        for row in csv.DictReader(file):
            poses[row["sender"]].append([float(row[name]) for name in ("time", "pose_0", "pose_1")])
    header, *lines = (data / "robots.csv").read_text().splitlines()
    kept = []
    for line, row in zip(
        lines, fusegrad(f"transform {data}/robots.csv --poses {data}/poses.csv").rows, strict=True
    ):
        path = poses[row["object"]]
        if (
            math.dist(path[bisect.bisect(path, [float(row["time"])])][1:], (float(row["x"]), float(row["y"])))
            <= 1
        ):
            kept.append(line)
    assert len(lines) - len(kept) == 7
    return "\n".join([header, *kept])


def test_a_real_fleet_is_calibrated_with_no_survey(fusegrad, shared, tmp_path):
    data = shared / "data/fleet"
    poses = f"--poses {data}/poses.csv"
    sightings = f"{data}/landmarks.csv {poses} --gate 0.999"
    fusegrad(f"calibrate {sightings} --learn axis-scale,bias,delay,s --correct {CAMERA} -o s.csv")
    fusegrad(f"fuse {sightings} --senders s.csv --keep all --rule information -o map.csv")
    assert column(fusegrad(f"score map.csv --truth {data}/survey.csv"), "rmse")[-1] < 0.023

    motion = "--motion constant-velocity --process-noise 3e-4 --initial-variance 0.01 --max-age 5"
    fusegrad(
        f"track robots.csv {poses} --senders s.csv {motion} -o tracks.csv", robots=well_read(fusegrad, data)
    )
    assert column(fusegrad(f"score tracks.csv --truth {data}/poses.csv"), "rmse")[-1] < 0.038

    with (data / "unlabelled.csv").open() as file:
        truth = {
            (row["scene"], row["sender"], row["object"]): (row["scene"], row["true_object"])
            for row in csv.DictReader(file)
        }
    for senders, floor in ("", 0.88), ("--senders s.csv", 0.935):
        rows = fusegrad(f"associate {data}/unlabelled.csv {poses} {senders} --scene scene --gate 0.999").rows
        assert (
            pair_f1(
                [row["group"] for row in rows],
                [truth[row["scene"], row["sender"], row["object"]] for row in rows],
            )
            > floor
        )


def test_a_nodes_moving_channel_gives_the_results_of_its_flags(fusegrad, tmp_path, root):
    rows = "sender,object,time,range,bearing,std_range,std_bearing\na,x,0,2,0,1,1\nb,x,1,3,0.1,1,1\n"
    (tmp_path / "seen.csv").write_text(rows)
    command = f"gradients {tmp_path}/seen.csv --at 2"
    flags = "--cost nll --through information --motion random-walk --process-noise 0.01"
    want = fusegrad(f"{command} {flags}").out.replace(",nll,", ",fleet,")
    assert len(want.splitlines()) == 3
    assert fusegrad(f"{command} --config {root}/examples/service/fleet.toml").out == want


def test_a_row_that_determines_no_axis_of_the_truth_is_not_counted_and_raises_no_alarm(fusegrad):
    results = "object,time,x,vx,std_x,std_vx\no,0,9,1,inf,1\no,1,2,1,1,1\n"
    done = fusegrad("score m.csv --truth t.csv", m=results, t="object,time,x\no,0,0\no,1,1\n")
    assert (done.code, column(done, "count"), column(done, "rmse")) == (0, [1], [1])
    assert "0 set aside" in done.err
    done = fusegrad("score m.csv --truth t.csv", t="object,time,x\no,0.5,0\no,1,1\n")
    assert (done.code, "m.csv:2: no-target" in done.err) == (3, True)
