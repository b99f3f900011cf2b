"""Other ways to give a covariance, a sender, an object or an order."""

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


def test_rename_maps_the_headings_of_every_table(fusegrad):
    files = {
        "m": "Robot;Tag ID;t;time;East;sd east;y;std_y\na;door;1;99;1;1;2;1\nb;door;1;99;3;1;2;1\n",
        "s": "robot,bias_x\nb,2\n",
    }
    renames = "--rename robot=sender,tag_id=object,t=time --rename east=x,sd-east=std_x"
    result = fusegrad(f"transform m.csv --senders s.csv {renames} --rename typo=z", **files)
    assert [(row["sender"], row["object"], row["time"], row["x"]) for row in result.rows] == [
        (sender, "door", "1", "1") for sender in "ab"
    ]
    assert 'No table has a column "typo"' in result.err
    assert fusegrad("transform m.csv --rename east").code == 2


def test_a_missing_header_lists_the_columns_that_were_seen(fusegrad):
    result = fusegrad("fuse m.csv --rule average", m="Run 5\nid;east;north\n1;2;3\n")
    assert result.code == 1
    assert 'The columns seen are "id", "east", "north"; --rename' in result.err


@pytest.mark.parametrize("text", ["x,std_x\n1,1\n3,1\n", '{"mean":[1],"cov":[1]}\n{"mean":[3],"cov":[1]}\n'])
def test_messages_without_objects_are_about_one(fusegrad, text):
    result = fusegrad("fuse m.csv --rule average --keep all", m=text)
    assert [(row["object"], row["count"]) for row in result.rows] == [("robot", "2")]
    assert "--rename COLUMN=object" in result.err
    assert fusegrad("score m.csv --truth t.csv", t="mean_0\n2\n").rows[0]["rmse"] == "1"


def test_a_first_line_of_json_that_only_lost_its_object_is_set_aside(fusegrad):
    result = fusegrad(
        "fuse m.csv --rule average", m='{"mean":[1],"cov":[1]}\n{"object":"a","mean":[3],"cov":[1]}'
    )
    assert [row["object"] for row in result.rows] == ["a"]
    assert "m.csv:1: malformed: object is missing" in result.err


@pytest.mark.parametrize(
    "column", ["covxy", "rho", "xy_cov", "Correlation", "sigma_z", "std_z", "sdxy", "var01"]
)
def test_a_column_like_part_of_a_covariance_is_not_dropped_in_silence(fusegrad, column):
    result = fusegrad(
        "fuse m.csv --rule average", m=f"object,x,y,std_x,std_y,{column},cover\na,1,2,1,1,0.5,0\n"
    )
    assert (result.code, result.out) == (1, "")
    assert f'"{column.lower()}" looks like part of the covariance' in result.err


@pytest.mark.parametrize(
    ("row", "flags", "mean"),
    [("1,,1,inf,", "", [2, 5]), ("1,NA,1,0,", "--zero-is-unmeasured", [2, 5]), ("1,?,1,,", "--axes 0", [2])],
)
def test_a_value_that_is_not_used_need_not_be_a_number(fusegrad, row, flags, mean):
    text = f"sender,object,mean_0,mean_1,var_0,var_1,corr_0_1\na,door,{row}\nb,door,3,5,1,2,0\n"
    (fused,) = fusegrad(f"fuse m.csv --rule information {flags}", m=text).rows
    assert [float(fused[f"mean_{i}"]) for i in range(len(mean))] == pytest.approx(mean)
    assert fusegrad("fuse m.csv --rule information").code == (3 if flags else 0)


def test_json_takes_a_column_vector_and_an_upper_triangle(fusegrad):
    line = '{"object":"a","mean":[[1],[2],[3]],"cov":[1,0.5,0,2,0.25,3]}'
    (fused,) = fusegrad("fuse m.csv --rule average --format jsonl", m=line).objects
    assert (fused["mean"], fused["cov"]) == ([1, 2, 3], [[1, 0.5, 0], [0.5, 2, 0.25], [0, 0.25, 3]])


@pytest.mark.parametrize(
    "poses",
    [
        '{"sender":"a","time":0,"pose":[10,0,0]}\n{"sender":"a","time":"1970-01-01T00:00:02Z","pose":[12,0,0]}\n',
        "Time;X;Y;Yaw\n0;10;0;0\n2;12,0;0;0\n",
        "sender,time,pose_0,pose_1,pose_2\n*,0,10,0,0\n*,2,12,0,0\nb,0,0,0,0\n",
    ],
)
def test_poses_and_senders_take_the_forms_of_messages(fusegrad, poses):
    files = {
        "m": "sender,time,x,y,std_x,std_y\na,1,3,4,1,1\n",
        "s": '{"sender":"a","bias":[1,2]}',
        "p": poses,
    }
    (row,) = fusegrad("transform m.csv --senders s.csv --poses p.csv", **files).rows
    assert (row["x"], row["y"]) == ("13", "2")
