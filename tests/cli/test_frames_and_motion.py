"""Named axes, senders' own frames, and things that move."""

import csv
import math

import numpy as np
import pytest

POSITIONS = "sender,object,time,x,y,std_x,std_y\n"
SIGHTINGS = "sender,object,time,range,bearing,std_range,std_bearing\n"
STATES = "sender,object,time,x,vx,std_x,std_vx\n"
POSES = "sender,time,pose_0,pose_1,pose_2\n"
CV = "--motion constant-velocity --process-noise 0"
WALK = "--motion random-walk --process-noise 0"


def numbers(result, *columns):
    assert result.code == 0, result.err
    return [[pytest.approx(float(row[column]), abs=1e-9) for column in columns] for row in result.rows]


def test_files_are_matched_by_name_and_results_keep_the_names(fusegrad):
    a = "object,x,y,var_x,var_y,corr_x_y\no,1,2,4,4,0\n"
    b = "Object;Y;Std_Y\no;4;2\n"
    fused = fusegrad("fuse a.csv b.csv --rule information", a=a, b=b)
    assert numbers(fused, "x", "y", "cov_x_x", "cov_y_y") == [[1, 3, 4, 2]]
    gradients = fusegrad(
        "gradients a.csv --cost quadratic --target t.csv --axes y,x", t="object,x,y\no,0,7\n"
    )
    assert list(gradients.rows[0])[5:8] == ["grad_y", "grad_x", "grad_cov_y_y"]
    assert float(gradients.rows[0]["grad_y"]) / float(gradients.rows[0]["grad_x"]) == -5


def test_a_yaw_wraps_unasked_and_other_axes_when_named(fusegrad):
    table = "sender,object,yaw,phase,std_yaw,std_phase\na,o,3.1,3.1,1,1\nb,o,-3.1,-3.1,1,1\n"
    assert numbers(fusegrad("fuse m.csv --rule information", m=table), "phase") == [[0]]
    row = fusegrad("fuse m.csv --rule information --angles phase").rows[0]
    assert [abs(float(row[axis])) for axis in ("yaw", "phase")] == pytest.approx([math.pi] * 2)


def test_a_column_that_cannot_be_placed_stops_the_run(fusegrad):
    stopped = fusegrad("fuse m.csv --rule average", m="object,x,y,std_x,std_y,cov_x_w\no,1,2,1,1,0\n")
    assert stopped.code == 1
    assert "cov_x_w" in stopped.err
    unread = fusegrad(
        "fuse m.csv --rule average", m="object,x,y,cov_x_x,cov_x_y,cov_y_y,cov_x_w\no,1,2,1,0,1,0\n"
    )
    assert unread.code == 1
    assert "--rename cov_x_w=" in unread.err


def test_poses_are_interpolated_to_the_corrected_time(fusegrad):
    files = {
        "m": SIGHTINGS + "a,o,1.5,2,0,1,1\na,o,3,2,0,1,1\nb,o,1,2,0,1,1\n",
        "p": POSES + "a,0,0,0,3\na,2,4,0,-3\n",
        "s": "sender,delay\na,0.5\n",
    }
    result = fusegrad("transform m.csv --poses p.csv --senders s.csv", **files)
    assert (result.code, "2 no-pose" in result.err) == (3, True)
    assert numbers(
        fusegrad("transform m.csv --poses p.csv --senders s.csv --rejects r.csv"), "time", "x", "y"
    ) == [[1, 0, 0]]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_what_transform_writes_can_be_read_again(fusegrad, form):
    table = (
        SIGHTINGS.replace("time", "counter,epoch,time")
        + "a,o,5,0,1,2,0.3,1,0.1\na,o,1,1,2,3,0.2,1,0.1\nb,o,1,0,2,4,0,1,0.1\n"
    )
    assert fusegrad(f"transform m.csv -o common.{form}", m=table).code == 0
    direct, again = (
        fusegrad(f"fuse {name} --rule information {WALK}").out for name in ("m.csv", f"common.{form}")
    )
    assert direct == again != ""


def test_a_part_of_a_state_cannot_be_predicted(fusegrad):
    result = fusegrad(
        f"fuse m.csv --rule information {WALK}", m=POSITIONS + "a,o,1,0,0,1,1\nb,o,2,0,0,1,inf\n"
    )
    assert (result.code, "m.csv:3: dimension-mismatch" in result.err) == (3, True)


def test_at_takes_the_newest_message_up_to_then_and_old_ones_expire(fusegrad):
    table = STATES + "a,o,1,0,1,1,1\na,o,2,10,1,1,1\na,o,9,99,1,1,1\nb,o,-5,77,1,1,1\n"
    result = fusegrad(f"fuse m.csv --rule information {CV} --at 1970-01-01T00:00:04 --max-age 3", m=table)
    assert numbers(result, "count", "time", "x") == [[1, 4, 12]]
    assert "4 rows read: 1 fused, 1 superseded, 1 later than --at, 1 set aside (1 expired)" in result.err


def test_every_replays_the_log(fusegrad):
    table = (
        STATES + "a,o,0.05,0,1,1,1\nb,p,0.1,5,0,1,1\na,o,0.25,7,2,1,1\nb,p,0.3,nan,0,1,1\na,q,0.41,0,0,1,1\n"
    )
    flags = f"m.csv {CV} --every 0.1 --rejects r.csv"
    fused = fusegrad(f"fuse {flags} --rule information", m=table)
    assert [row["object"] + row["time"] for row in fused.rows] == [
        "o0.1",
        "p0.1",
        "o0.2",
        "p0.2",
        "o0.3",
        "o0.4",
    ]
    assert numbers(fused, "x") == [[0.05], [5], [0.15], [5], [7.1], [7.3]]
    assert "5 rows read: 3 fused, 1 superseded, 1 set aside (1 not-finite)" in fused.err
    gradients = fusegrad(f"gradients {flags} --expr m[0] --through information")
    assert numbers(gradients, "time", "cost", "grad_vx", "grad_time")[-1] == [0.4, 7.3, 0.15, -2]


def test_a_long_replay_has_every_moment_once(fusegrad):
    table = STATES + "".join(f"s{k},o,0,0,1,1,1\n" for k in range(3)) + "a,p,20000,0,0,1,1\n"
    rows = fusegrad(f"fuse m.csv --rule average {CV} --every 1", m=table).rows
    assert [(float(row["x"]), row["count"]) for row in rows[:-1]] == [(t, "3") for t in range(20001)]


def test_a_bad_start_does_not_lock_the_good_messages_out(fusegrad):
    table = POSITIONS + "a,o,0,500,0,1,1\n" + "".join(f"a,o,{t},0,0,1,1\n" for t in range(1, 9))
    for flag, first in ("", 6), ("--restart-after 2", 3):
        result = fusegrad(f"track m.csv {WALK} --gate 0.99 {flag}", m=table)
        assert numbers(result, "segment", "time") == [[0, 0], *([1, t] for t in range(first, 9))]


def test_a_track_starts_with_every_base_axis_and_takes_any_after_that(fusegrad):
    files = {"a": POSITIONS + "a,o,1,0,0,1,1\n", "b": "object,time,vx,std_vx\no,0,9,1\no,1,4,1\n"}
    result = fusegrad(f"track a.csv b.csv {CV} --initial-variance 1", **files)
    assert "1 unobserved" in result.err
    assert [(row["sender"], float(row["vx"])) for row in result.rows] == [("a", 0), ("b", pytest.approx(2))]


def test_every_gives_rows_inside_each_segment(fusegrad):
    table = POSITIONS + "a,o,0.5,0,0,1,1\na,p,0,1,0,1,1\na,o,2,4,0,1,1\na,o,9.5,8,0,1,1\na,o,10.5,8,0,1,1\n"
    result = fusegrad(f"track m.csv {WALK} --every 1 --max-age 5 --smooth", m=table)
    assert list(result.rows[0])[:4] == ["object", "segment", "time", "x"]
    assert numbers(result, "segment", "time", "x") == [[0, 1, 2], [0, 2, 2], [1, 10, 8], [0, 0, 1]]


def test_the_senders_file_has_the_process_noise_unless_the_flag_does(fusegrad):
    files = {"m": POSITIONS + "a,o,0,0,0,1,1\na,o,1,4,0,1,1\n", "s": "sender,scale,process_noise\na,1,2\n"}
    assert numbers(fusegrad("track m.csv --motion random-walk --senders s.csv", **files), "x")[1] == [3]
    assert numbers(fusegrad(f"track m.csv {WALK} --senders s.csv"), "x")[1] == [2]


@pytest.mark.parametrize(
    "command",
    ["track", "transform --senders s.csv", "gradients --cost innovation", "fuse --rule average --every 1"],
)
def test_no_rows_give_a_header(fusegrad, command):
    result = fusegrad(
        f"{command} m.csv {'' if 'transform' in command else WALK}", m=POSITIONS, s="sender,delay\na,1\n"
    )
    assert (result.code, result.rows) == (0, []), result.err
    assert "cov_x_y" in result.out


@pytest.mark.parametrize(
    ("command", "table", "words"),
    [
        (
            f"track {CV}",
            "object,x,std_x\no,1,1\n",
            "m.csv:1: the header has no column time, which --motion needs",
        ),
        (
            "transform --poses p.csv",
            "object,time,heat,std_heat\no,1,1,1\n",
            "none of the axes heat is a position",
        ),
        ("transform --poses p.csv", "object,time,mean_0,std_0\no,1,1,1\n", "give --names"),
        (f"track {WALK}", STATES + "a,o,1,1,1,1,1\n", "--motion random-walk has no axis vx"),
        (f"fuse --rule average {CV}", POSITIONS + "a,o,1,1,1,1,1\n", "predicts the whole state x,y,vx,vy"),
        (f"track {CV},1,2", POSITIONS + "a,o,1,1,1,1,1\n", "--process-noise has 3 numbers"),
        ("track --motion bouncing", POSITIONS, "constant-acceleration"),
        ("gradients --cost innovation", POSITIONS + "a,o,1,1,1,1,1\n", "needs --process-noise"),
        (f"gradients --cost nll {WALK}", POSITIONS, "--motion needs --through"),
        ("fuse --rule average --axes x,w", POSITIONS, "--axes has 'w', but the axes are x,y"),
        (
            "fuse --rule average --names a,b,c",
            "object,mean_0,std_0\no,1,1\n",
            "--names has 3 names, but m.csv has 1",
        ),
        (f"track {CV} --every 1e-6", POSITIONS + "a,o,0,1,1,1,1\na,o,99,1,1,1,1\n", "the limit is 10000000"),
        ("transform --names a,b", POSITIONS, "m.csv calls its own x,y"),
        (f"gradients --cost innovation {CV} --keep newest", POSITIONS, "--keep must be all"),
        ("track --keep newest", POSITIONS, "newest not in {all}"),
        ("transform --senders p.csv", POSITIONS, "scale, bias_0"),
        ("transform --poses p.csv -o p.csv", POSITIONS, "p.csv"),
        ("share --parties 2 -o ours", SIGHTINGS + "a,o,1,1,1,1,1\n", "run transform"),
    ],
)
def test_a_mistake_is_named_with_its_flag(fusegrad, command, table, words):
    result = fusegrad(f"{command} m.csv", m=table, p=POSES + "m,0,0,0,0\nm,2,0,0,0\n")
    assert result.code in (1, 2)
    assert words in result.err


def test_the_cost_innovation_has_the_motion_of_a_track(fusegrad):
    table = POSITIONS + "".join(f"a,o,{t},{t * t},0,1,1\n" for t in range(4))
    result = fusegrad("gradients m.csv --cost innovation --process-noise 1", m=table)
    named = fusegrad("gradients m.csv --cost innovation --process-noise 1 --motion constant-velocity")
    assert (result.code, result.out) == (0, named.out)


def columns(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows])


@pytest.mark.parametrize("precision", ["f64", "f32"])
def test_the_fleets_errors_are_the_published_ones(shared, fusegrad, backend, precision):
    data = shared / "data/fleet"
    flags = f"--poses {data}/poses.csv --backend {backend} --precision {precision}"
    survey, poses = (
        list(csv.DictReader((data / name).read_text().splitlines())) for name in ("survey.csv", "poses.csv")
    )

    def errors(rows):
        truth = np.zeros((len(rows), 2))
        for name in {row["object"] for row in rows}:
            own = np.array([row["object"] == name for row in rows])
            if path := [row for row in poses if row["sender"] == name]:
                time, *axes = columns(path, "time", "pose_0", "pose_1").T
                truth[own] = np.transpose(
                    [np.interp(columns(rows, "time")[own, 0], time, axis) for axis in axes]
                )
            else:
                truth[own] = columns([row for row in survey if row["object"] == name], "x", "y")
        return np.linalg.norm(columns(rows, "x", "y") - truth, axis=1)

    def rmse(command, **files):
        return round(math.sqrt(np.mean(errors(fusegrad(f"{command} {flags}", **files).rows) ** 2)), 3)

    header, *lines = (data / "robots.csv").read_text().splitlines(keepends=True)
    is_close = errors(fusegrad(f"transform {data}/robots.csv {flags}").rows) <= 1
    robots = header + "".join(line for line, keep in zip(lines, is_close, strict=True) if keep)
    assert rmse(f"fuse --rule information --keep all {data}/landmarks.csv") == 0.039
    assert rmse("transform m.csv", m=robots) == 0.124
    motion = "--motion constant-velocity --process-noise 3e-4 --initial-variance 0.01 --max-age 5"
    assert rmse(f"track m.csv {motion} --outliers keep", m=robots) == 0.109


def test_the_ships_innovation_is_the_published_one(shared, fusegrad, backend):
    flags = f"--cost innovation --motion constant-velocity --process-noise 1 --backend {backend}"
    flags += " --outliers keep --initial-variance 1e4"
    rows = fusegrad(f"gradients {shared}/data/solent_ais/messages.csv {flags}").rows
    assert round(columns(rows, "cost").sum(), 4) == 90218.8039
