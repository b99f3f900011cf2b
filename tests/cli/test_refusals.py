"""What a file plainly means is used or refused. The flag that a refusal names then gives the right result."""

import math
from typing import NamedTuple

import pytest

XY = "x,y,std_x,std_y"
SEEN = f"sender,object,time,{XY}\na,o,50,1,0,1,1\n"
POSES = "sender,time,pose_x,pose_y,pose_yaw\n"
MOVING = "--motion constant-velocity --process-noise 0.01"


class Case(NamedTuple):
    command: str
    files: dict
    words: str  #: Each of them is in the refusal.
    remedy: str
    last_row: dict  #: With the remedy


CASES = {
    "objects under another heading": Case(
        "fuse m.csv",
        {"m": f"sender,tag,{XY}\na,door,1,0,1,1\na,wall,9,0,1,1\n"},
        "m.csv:3 --rename tag=object",
        "--rename tag=object",
        {"x": 9, "count": 1},
    ),
    "senders under another heading": Case(
        "fuse m.csv",
        {"m": f"robot,object,{XY}\na,o,10,0,1,1\nb,o,12,0,1,1\n"},
        "--rename robot=sender",
        "--rename robot=sender",
        {"x": 11},
    ),
    "a note that only looks like an id": Case(
        "fuse m.csv",
        {"m": f"note,object,{XY}\nfirst,o,10,0,1,1\nsecond,o,12,0,1,1\n"},
        "--rename note=",
        "--rename note=",
        {"x": 12},
    ),
    "senders under another key": Case(
        "fuse m.csv --format csv",
        {"m": "".join(f'{{"robot":"r{x}","object":"o","mean":[{x}],"cov":[[1]]}}\n' for x in (10, 12))},
        "--rename robot=sender",
        "--rename robot=sender",
        {"mean_0": 11},
    ),
    "times under another heading": Case(
        "fuse m.csv",
        {"m": f"sender,object,gps_stamp,{XY}\na,o,9,3,0,1,1\na,o,1,7,0,1,1\n"},
        "gps_stamp --rename",
        "--rename gps_stamp=time",
        {"x": 3},
    ),
    "an axis with no spread": Case(
        "fuse m.csv",
        {"m": f"object,z,{XY}\no,5,1,2,1,1\n"},
        "std_z",
        "--rename z=",
        {"x": 1},
    ),
    "a spread that is not read": Case(
        "fuse m.csv",
        {"m": f"object,rho,{XY}\no,0.5,1,2,2,3\n"},
        "rho --rename",
        "--rename rho=corr_x_y",
        {"cov_x_y": 3},
    ),
    "a target's spread that is not read": Case(
        "gradients m.csv --cost quadratic --target t.csv",
        {"m": "object,x,std_x\no,2,1\n", "t": "object,x,sigma_x\no,0,2\n"},
        "t.csv sigma_x",
        "--rename sigma_x=std_x",
        {"cost": 0.5},
    ),
    "a pose beside numbered axes": Case(
        "fuse m.csv",
        {"m": "object,mean_0,mean_1,var_0,var_1,pose_x,pose_y,pose_yaw\no,1,0,1,1,100,0,0\n"},
        "--names",
        "--names x,y",
        {"mean_0": 101},
    ),
    "a column of senders that is not known": Case(
        "transform m.csv --senders s.csv",
        {"m": SEEN, "s": "sender,offset_x\na,3\n"},
        "s.csv offset_x",
        "--rename offset_x=bias_x",
        {"x": -2},
    ),
    "two platforms' poses as one": Case(
        "transform m.csv --poses p.csv",
        {
            "m": SEEN,
            "p": "robot,time,pose_x,pose_y,pose_yaw\na,0,0,0,0\nb,0,70,0,0\na,99,0,0,0\nb,99,70,0,0\n",
        },
        "p.csv robot",
        "--rename robot=sender",
        {"x": 1},
    ),
    "a bearing in degrees": Case(
        "transform m.csv",
        {"m": "object,range,bearing,std_range,std_bearing\no,10,90,0.1,1\n"},
        "bearing --degrees --radians",
        "--degrees",
        {"y": 10, "cov_x_x": math.radians(10) ** 2},
    ),
    "a yaw that has wound on": Case(
        "transform m.csv --poses p.csv",
        {"m": SEEN, "p": POSES + f"a,0,0,0,{4.5 * math.pi}\na,99,0,0,{4.5 * math.pi}\n"},
        "p.csv:2 --degrees --radians",
        "--radians",
        {"y": 1},
    ),
    "a mount in degrees": Case(
        "transform m.csv --senders s.csv",
        {"m": SEEN, "s": "sender,mount_yaw\na,90\n"},
        "s.csv:2 --degrees",
        "--degrees",
        {"y": 1},
    ),
    "times in milliseconds": Case(
        f"track m.csv {MOVING}",
        {"m": "time,x,std_x\n" + "".join(f"{1709285400000 + 1000 * k},{2 * k},0.5\n" for k in range(4))},
        "--time-unit",
        "--time-unit ms",
        {"vx": 2},
    ),
    "states of different times": Case(
        "fuse m.csv",
        {"m": "sender,object,time,x,vx,std_x,std_vx\na,o,0,0,2,0.1,0.01\nb,o,2,4,2,0.1,0.01\n"},
        "--motion",
        MOVING,
        {"x": 4},
    ),
}


def assert_row(row, expected):
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_a_refusal_names_the_flag_that_gives_the_right_result(fusegrad, name):
    command, files, words, remedy, last_row = CASES[name]
    refused = fusegrad(command, **files)
    assert (refused.code in (1, 2), refused.rows) == (True, [])
    assert [word for word in words.split() if word not in refused.err] == []
    mended = fusegrad(f"{command} {remedy}")
    assert mended.code == 0, mended.err
    assert_row(mended.rows[-1], last_row)


def test_columns_that_mean_nothing_are_passed_over(fusegrad):
    done = fusegrad("fuse m.csv", m=f"sender,object,corr_id,battery,note,{XY}\na,o,7f,0.5,hello,1,2,1,1\n")
    assert (done.code, done.err.count("\n")) == (0, 1)
    assert_row(done.rows[0], {"x": 1, "y": 2})


def test_a_file_of_senders_must_match_somebody(fusegrad):
    refused = fusegrad("transform m.csv --senders s.csv", m=SEEN, s="sender,bias_x\nA,1\n")
    assert (refused.code, refused.rows) == (1, [])
    assert '"A"' in refused.err
    assert_row(fusegrad("transform m.csv --senders s.csv", s="sender,bias_x\nA,5\na,1\n").rows[0], {"x": 0})


def test_a_negative_range_is_set_aside(fusegrad):
    done = fusegrad("transform m.csv", m="object,range,bearing,std_range,std_bearing\no,-1,0,0.1,0.1\n")
    assert (done.code, done.rows) == (3, [])


@pytest.mark.parametrize(
    ("far_end", "flags", "x"), [(100, "", None), (100, "--max-gap 100", 51), (9, "", 10)]
)
def test_poses_are_not_interpolated_across_a_hole(fusegrad, far_end, flags, x):
    poses = POSES + "".join(f"a,{t},{t},0,0\n" for t in range(10)) + f"a,100,{far_end},0,0\n"
    done = fusegrad(f"transform m.csv --poses p.csv {flags}", m=SEEN, p=poses)
    assert [float(row["x"]) for row in done.rows] == pytest.approx([x] if x else [])
    assert ("no-pose" in done.err) == (x is None)


def test_the_truth_is_not_interpolated_across_a_hole(fusegrad):
    truth = "object,time,x\n" + "".join(f"o,{t},{t % 50}\n" for t in (0, 1, 1, 2, 3, 103, 104, 105))
    results = "sender,object,time,x,std_x\na,o,0.5,0.6,1\na,o,60,10,1\na,o,104,3.9,1\n"
    done = fusegrad("score m.csv --truth t.csv", m=results, t=truth.replace("o,103,3\n", "o,103,3.5\n"))
    assert_row(done.rows[-1], {"count": 2, "rmse": 0.1})
    assert "m.csv:3: no-target" in done.err


@pytest.mark.parametrize(("flags", "rmse"), [("", 5), ("--axes yaw", 1)])
def test_rmse_does_not_mix_metres_with_other_units(fusegrad, flags, rmse):
    results = "object,x,y,yaw,vx,std_x,std_y,std_yaw,std_vx\no,3,4,1,7,1,1,1,1\n"
    done = fusegrad(f"score m.csv --truth t.csv {flags}", m=results, t="object,x,y,yaw,vx\no,0,0,0,0\n")
    assert_row(done.rows[-1], {"rmse": rmse, "nees": 1 if flags else 75})


def test_scenes_that_are_numbers_match_by_value(fusegrad):
    files = {"m": f"sender,time,{XY}\na,1,0.5,0,1,1\n", "t": "time,x,y\n1.0,0,0\n"}
    done = fusegrad("score m.csv --truth t.csv --gospa 2 --scene time", **files)
    assert_row(done.rows[-1], {"gospa": 0.5, "missed": 0})


def test_the_latest_time_is_the_newest_whatever_the_counters_say(fusegrad):
    restarted = "sender,object,counter,time,x,std_x\na,o,900,1,10,1\na,o,1,2,50,1\n"
    assert_row(fusegrad("fuse m.csv", m=restarted).rows[0], {"x": 50})
    moved = fusegrad("transform m.csv", m="sender,object,time,x,std_x\na,o,9,3,1\na,o,1,7,1\n").out
    assert_row(fusegrad("fuse -", stdin=moved.encode()).rows[0], {"x": 3})


def test_json_may_list_the_names(fusegrad):
    line = '{"object":"o","names":["x","y"],"mean":[1,0],"cov":[[1,0],[0,1]],"pose":[100,0,0]}\n'
    assert fusegrad("fuse m.csv --format jsonl", m=line).objects[0]["mean"] == [101, 0]


def test_association_does_not_shift_a_row_of_posts(fusegrad):
    rows = [
        f"{sender},p{k},{4 * k},0,1,1"
        for sender, first in (("a", 0), ("b", 1))
        for k in range(first, first + 4)
    ]
    done = fusegrad("fuse m.csv --associate 0.999", m="\n".join([f"sender,object,{XY}", *rows]))
    assert [(float(row["x"]), row["count"]) for row in done.rows] == [
        (0, "1"),
        (4, "2"),
        (8, "2"),
        (12, "2"),
        (16, "1"),
    ]


def test_a_date_that_is_ambiguous_in_the_poses_names_the_form_that_is_read(fusegrad):
    done = fusegrad("transform m.csv --poses p.csv", m=SEEN, p=POSES + "a,01/03/2024 09:30,0,0,0\n")
    assert done.code == 1
    assert 'p.csv:2: time is "01/03/2024 09:30", not seconds or an ISO 8601 time' in done.err
