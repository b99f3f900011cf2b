"""Other ways to give a covariance, a sender or an order, and ROS exports."""

import math

import pytest

MEANS = "sender,object,counter,mean_0,mean_1,mean_2"
COV = {(0, 0): 4, (0, 1): 1, (0, 2): -2, (1, 1): 9, (1, 2): 3, (2, 2): 16}
UPPER = {f"cov_{i}_{j}": value for (i, j), value in COV.items()}
LOWER = {f"cov_{j}_{i}": value for (i, j), value in COV.items()}
VARIANCES = {"var_0": 4, "var_1": 9, "var_2": 16}
FULL, DIAGONAL = "4,1,-2,1,9,3,-2,3,16", "4,0,0,0,9,0,0,0,16"


@pytest.mark.parametrize(
    ("columns", "cov"),
    [
        (UPPER, FULL),
        (LOWER, FULL),
        (UPPER | LOWER | {"std_0": 7}, FULL),
        (VARIANCES | {"cov_0_1": 1, "cov_0_2": -2, "cov_1_2": 3}, FULL),
        (VARIANCES, DIAGONAL),
        ({"std_2": 4, "std_1": 3, "std_0": 2}, DIAGONAL),
    ],
)
def test_each_form_of_covariance_gives_the_matrix(fusegrad, columns, cov):
    text = f"{MEANS},{','.join(columns)}\na,x,1,1,2,3,{','.join(map(str, columns.values()))}\n"
    assert fusegrad("fuse m.csv --rule average", m=text).out.splitlines()[1] == f"x,1,1,2,3,{cov}"


def test_a_negative_deviation_is_not_squared_away(fusegrad):
    result = fusegrad("fuse m.csv --rule average", m="object,mean_0,std_0\nx,1,-1\n")
    assert "m.csv:2: negative-variance" in result.err


def test_targets_take_those_forms_too(fusegrad):
    result = fusegrad(
        "gradients m.csv --cost quadratic --target t.csv",
        m="object,mean_0,var_0\nx,9,1\n",
        t="object,mean_0,std_0\nx,1,2\n",
    )
    assert result.rows[0]["grad_mean_0"] == "2"


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ("10", "9.5"),
        ("-1", "-2"),
        ("0.5", "-3"),
        ("1765344868.963104", "1765344868.963103"),
        ("1765344868963104000", "1765344868963103000"),
        ("2024-03-01T00:00:00Z", "2024-02-29T23:59:59.999Z"),
        ("2024-03-01T09:00:00.000002Z", "2024-03-01T09:00:00.000001Z"),
        ("2024-03-01T08:31:00Z", "2024-03-01T09:30:00+01:00"),
        ("2024-03-01 04:00:00-0500", "2024-03-01 08:59"),
        ("20240301T090001Z", "2024-03-01 09:00:00 UTC"),
        ("2024-03-02", "2024-03-01T23:00:00"),
        ("1709283601", "2024-03-01T09:00:00Z"),
        ("2024-03-01T09:00:00Z", "1709283599"),
    ],
)
def test_with_no_counter_the_time_decides(fusegrad, newer, older):
    text = f"object,time,mean_0,var_0\nx,{older},1,1\nx,{newer},2,1\nx,{older},3,1\n"
    result = fusegrad("gradients m.csv --cost quadratic", m=text)
    assert [(row["counter"], row["grad_mean_0"]) for row in result.rows] == [("2", "2")]
    assert result.err.splitlines() == [
        "3 rows read: 1 answered, 2 superseded, 0 set aside",
        "With no sender, all the rows of a file count as one sender's.",
    ]


@pytest.mark.parametrize("time", ["01/02/2024", "01-02-24", "2023-02-29", "2024-03-01T09:00 CET", "nan", ""])
def test_a_doubtful_time_is_set_aside(fusegrad, time):
    result = fusegrad("fuse m.csv --rule average", m=f"object,time,mean_0,var_0\nx,{time},1,1\n")
    assert (result.code, result.rows) == (3, [])
    assert "m.csv:2: malformed: time is" in result.err


def test_a_counter_comes_before_the_time(fusegrad):
    text = "object,counter,time,mean_0,var_0\nx,2,noon,1,1\nx,1,9,2,1\n"
    assert fusegrad("fuse m.csv --rule average", m=text).rows[0]["mean_0"] == "1"


def test_with_neither_the_last_row_of_the_last_file_is_the_newest(fusegrad):
    header = "sender,object,mean_0,var_0\n"
    result = fusegrad(
        "fuse m.csv n.csv --rule average", m=header + "a,x,1,1\na,y,2,1\na,y,3,1\n", n=header + "a,x,4,1\n"
    )
    assert [row["mean_0"] for row in result.rows] == ["4", "3"]
    assert "the last row of a sender and object counts as the newest" in result.err


def test_a_counter_is_never_compared_with_a_time(fusegrad):
    counted = "sender,object,counter,mean_0,var_0\na,x,7,1,1\n"
    timed = counted.replace("counter", "time")
    result = fusegrad("fuse m.csv n.csv --rule average", m=counted, n=timed)
    assert result.code == 1
    assert "n.csv:2: this row has only a time, and m.csv:2 has a counter" in result.err
    assert fusegrad("fuse m.csv n.csv --rule average", n=timed.replace("a,x", "b,x")).rows[0]["count"] == "2"


def test_with_no_sender_the_file_is_the_sender(fusegrad, tmp_path):
    text = "object,mean_0,var_0\nx,1,1\n"
    (tmp_path / "old").mkdir()
    (tmp_path / "old/log.csv").write_text(text)
    result = fusegrad(
        "gradients robot1.csv - log.csv old/log.csv --cost nll", stdin=text.encode(), robot1=text, log=text
    )
    assert [row["receiver"] for row in result.rows] == ["robot1", "stdin", "log.csv", "old/log.csv"]


def ros_export(quaternion, variances):
    header = [
        "%time,field.header.seq,field.header.stamp,field.header.frame_id",
        *(f"field.pose.pose.position.{axis}" for axis in "xyz"),
        *(f"field.pose.pose.orientation.{axis}" for axis in "xyzw"),
        *(f"field.pose.covariance{k}" for k in range(36)),
    ]
    cov = [variances[i] if i == j else 0 for i in range(6) for j in range(6)]
    return f"{','.join(header)}\n{','.join(map(str, [5, 17, 4, 'map', 1, 2, 3, *quaternion, *cov]))}\n"


def test_a_ros_quaternion_becomes_fixed_axis_angles(fusegrad):
    angles = [0.3, -0.7, 2.5]
    (cr, cp, cy), (sr, sp, sy) = ([f(angle / 2) for angle in angles] for f in (math.cos, math.sin))
    unit = [
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    ]
    text = ros_export([-2 * part for part in unit], [1] * 6)
    (row,) = fusegrad("gradients amcl.csv --cost quadratic", amcl=text).rows
    assert (row["receiver"], row["object"], row["counter"]) == ("amcl", "robot", "17")
    assert [float(row[f"grad_mean_{i}"]) for i in range(6)] == pytest.approx([1, 2, 3, *angles], abs=1e-15)
    assert (
        "orientation is all zeros"
        in fusegrad("fuse m.csv --rule average", m=ros_export([0] * 4, [1] * 6)).err
    )


@pytest.mark.parametrize("command", ["fuse m.csv --rule information", "gradients m.csv --cost nll"])
@pytest.mark.parametrize(
    ("variances", "advice", "flags"),
    [([1, 1, 0, 0, 0, 1], "--axes 0,1,5", "--axes 0,1,5"), ([0] * 6, "--min-variance", "--min-variance 1")],
)
def test_zero_variances_get_advice_that_works(fusegrad, command, variances, advice, flags):
    result = fusegrad(command, m=ros_export([0, 0, 0, 1], variances))
    assert result.code == 3
    assert f"Add {advice} " in result.err
    assert fusegrad(f"{command} {flags}").code == 0


@pytest.mark.parametrize("name", ["amcl", "odom"])
def test_real_ros_exports_give_the_converted_estimates(shared, fusegrad, name):
    folder = shared / f"data/ros_{name}"
    # With no target, this gradient is the mean, and `average` gives back a group's covariances.
    for command in ("gradients {} --cost quadratic --keep all", "fuse {} --rule average --keep all"):
        exported = fusegrad(command.format(folder / f"original_{name}.csv")).rows
        converted = fusegrad(command.format(folder / "messages.csv")).rows
        assert converted
        for ours, theirs in zip(exported, converted, strict=True):
            assert ours["object"] == theirs["object"]
            numbers = [column for column in theirs if column not in ("receiver", "object", "channel")]
            assert [float(ours[column]) for column in numbers] == pytest.approx(
                [float(theirs[column]) for column in numbers], rel=1e-15, abs=1e-15
            )
