"""Files as people save them give the clean result, and the rest a message that names the cause."""

import pytest

HEADER = "sender,object,counter,mean_0,cov_0_0\n"
CLEAN = HEADER + "a,007,7,1.5,0.25\nb,7,1,-2,4\n"
COMMAND = "gradients m.csv --cost nll"

VARIANTS = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": HEADER + 'a,007,7,"1,5","0,25"\nb,7,1,-2,4\n',
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace(HEADER, "Sender,OBJECT,Counter,Mean 0,COV_0_0\n"),
    "title and blank rows": 'Run 5, "north\n# mean_0 is x\n\n' + CLEAN.replace("\n", "\n,,,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "other columns": ",cov_0_0,note,mean_0,counter,object,sender\n"
    + '0,.25,"two\nlines",+1.5,7.0,007,a\n1,4,,-2E0,1,7,b\n',
    "comments": CLEAN.replace("b,7", "# second robot\nb,7"),
    "rows commented out": CLEAN.replace("b,7", "# b,7,2,100,1\n// checked, see notes\nb,7"),
    "a counter as R writes it": CLEAN.replace("007,7,", "007,7e+00,"),
    "comments that name columns": "# in metres: mean_0, mean_1, cov_0_0\n# has sender, object, mean_0\n"
    + CLEAN.replace(",", ";"),
    "title in brackets": "[Run 5]\n" + CLEAN,
    "NumPy's header and numbers": "# " + HEADER + "a,007,7.000000e+00,1.5e+00,2.5e-01\nb,7,1.0e+00,-2,4\n",
    "variances": CLEAN.replace("cov_0_0", "var_0"),
    "standard deviations": HEADER.replace("cov_0_0", "STD_0") + "a,007,7,1.5,0.5\nb,7,1,-2,2\n",
    "files joined": CLEAN.replace("b,7", HEADER + "b,7"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_ordinary_file_reads_like_a_clean_one(fusegrad, variant):
    clean = fusegrad(COMMAND, m=CLEAN)
    assert [(row["object"], row["grad_mean_0"]) for row in clean.rows] == [("007", "6"), ("7", "-0.5")]
    assert fusegrad(COMMAND, m=VARIANTS[variant]) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c,x,1,,1", "mean_0 is empty"),
        ("c,x,1,1", "the row has 4 cells, but the header has 5"),
        ("c,x,1,1,5,1", "the row has 6 cells"),
        ("c,x,1,1.5m,1", 'mean_0 is "1.5m"'),
        ('c,x,1,"1,500",1', 'mean_0 is "1,500"'),
        ("c,x,-1,1,1", 'counter is "-1"'),
        ("c,x,1.5,1,1", 'counter is "1.5"'),
        ("c,x,18446744073709551616,1,1", "counter is"),
        ("c,x,1.23457E+11,1,1", 'counter is "1.23457E+11"'),
        ("c,x,1.000,1,1", 'counter is "1.000"'),
        ("c,x,,1,1", "counter is empty"),
        (",x,1,1,1", "sender is empty"),
    ],
)
def test_a_row_that_cannot_be_read_is_set_aside(fusegrad, row, cause):
    result = fusegrad(COMMAND, m=f"{CLEAN}\n{row}\n")
    assert (result.code, len(result.rows)) == (3, 2)
    assert f"m.csv:5: malformed: {cause}" in result.err


REFUSED = {
    "m.csv: the file is empty": "",
    "m.csv: no header found": "a,x,1,1,1\n",
    "m.csv: this is not UTF-8 text": CLEAN.encode("utf-16"),
    "m.csv:2: the header has no column mean_0": "Run 5\n" + CLEAN.replace("mean_0", "x"),
    "m.csv:1: the header has no column cov_0_0, var_0 or std_0": CLEAN.replace("cov_0_0", "sigma"),
    "m.csv:1: the header has no column field.pose.position.y": "%time,field.pose.position.x\n",
    "m.csv:3: the header has no column mean_0": "object, time\n\nobject,time,mean_1,var_0\nx,1,1,1\n",
    "m.csv:1: the header has no column var_1": "object,mean_0,mean_1,var_0\n",
    "m.csv:1: the header has no column cov_0_1": "object,mean_0,mean_1,cov_0_0,cov_1_1\n",
    "m.csv:1: the header has no column cov_2_1": "object,mean_0,mean_1,mean_2,"
    + ",".join(f"cov_{i}_{j}" for i in range(3) for j in range(3) if (i, j) != (2, 1)),
    "m.csv:1: there are more covariance columns": "object,mean_0,std_0,std_1\n",
    "m.csv:3: this is not UTF-8 text": CLEAN.replace("b,7", "é,7").encode("latin-1"),
    "m.csv:4: here is a second header": CLEAN + "sender,object,counter,cov_0_0,mean_0\nc,x,1,1,5\n",
    "m.csv:4: the row has more than 524288 cells": CLEAN + "," * 16_000_000,
    "m.csv:1: the row has more than 524288 cells": '"",' * 5_000_000,
    "m.csv:1: JSON Lines needs each object on one line": '[\n  {"object": "x"}\n]\n',
    "m.csv:1: the header has no column mean_1": "sender,object,counter,mean_0,mean_2\n",
    "m.csv:1: the header has the column object twice": CLEAN.replace("counter", "counter,object"),
    "is mean_1 missing?": "sender,object,counter,mean_0,cov_0_0,cov_0_1,cov_1_0,cov_1_1\n",
    "d is at most": "object," + ",".join(f"mean_{i}" for i in range(2000)),
    "m.csv:4: a quote opens here and is never closed": CLEAN + 'c,"x,1,1,1\nd,x,1,1,1\n',
    "m.csv:4: the line is longer than": CLEAN + "x" * 20_000_000,
    "m.csv:2: the ',' in '1,500' may mark": HEADER + 'a,x,1,"1,500",1\n',
    "m.csv:2: the '.' in '1.500' may mark": HEADER.replace(",", ";") + "a;x;1;1.500;0,5\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_cannot_be_read_is_refused(fusegrad, message):
    result = fusegrad(COMMAND, memory=2**30, m=REFUSED[message])
    assert (result.code, result.out) == (1, "")
    assert message in result.err


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ("7,1\n7,2\n", 't.csv:3: object "7" already has a target, on line 2'),
        ("7,n/a\n", 't.csv:2: mean_0 is "n/a"'),
    ],
)
def test_a_doubtful_target_stops_the_run(fusegrad, targets, message):
    result = fusegrad(f"{COMMAND} --target t.csv", m=CLEAN, t="object,mean_0\n" + targets)
    assert result.code == 1
    assert message in result.err


def test_a_file_with_no_rows_gives_a_header(fusegrad):
    result = fusegrad("fuse m.csv --rule average", m=HEADER)
    assert (result.code, result.out) == (0, "object,count,mean_0,cov_0_0\n")


def test_ids_stay_text_and_read_back_unchanged(fusegrad):
    ids = {
        "=1+1": "'=1+1",
        "@x": "'@x",
        "-1+1": "'-1+1",
        "-5": "-5",
        "'a": "'a",
        'a,"b"': 'a,"b"',
        " 門 ": " 門 ",
    }
    rows = "".join('s,"{}",1,{},1\n'.format(text.replace('"', '""'), i) for i, text in enumerate(ids))
    fused = fusegrad("fuse m.csv --rule average", m=HEADER + rows)
    assert [row["object"] for row in fused.rows] == list(ids.values())
    answered = fusegrad("gradients m.csv --cost quadratic --target t.csv", t=fused.out)
    assert [row["cost"] for row in answered.rows] == ["0"] * len(ids)


def test_an_id_that_starts_like_a_comment_is_read_back(fusegrad):
    first = fusegrad("fuse m.csv --rule average", m=HEADER + 'a,"# 1",1,3,1\n')
    assert [row["object"] for row in fusegrad("fuse f.csv --rule average", f=first.out).rows] == ["# 1"]


def test_a_counter_with_an_exponent_supersedes(fusegrad):
    result = fusegrad("fuse m.csv --rule average", m=HEADER + "a,x,99999,1,1\na,x,1e+05,2,1\n")
    assert (result.code, result.rows[0]["mean_0"]) == (0, "2")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("object,mean_0,sigma_0\n*,1,2\n", 't.csv:1: "sigma_0" looks like part of the covariance'),
        ('{"object":"*","mean":[1],"covariance":[[4]]}\n', "t.csv:1: the key cov is missing"),
        ('{"mean":[1]}\n', "t.csv:1: object is missing"),
    ],
)
def test_a_target_with_a_misnamed_part_is_refused(fusegrad, target, cause):
    result = fusegrad("gradients m.csv --cost quadratic --target t.csv", m=CLEAN, t=target)
    assert result.code == 1
    assert cause in result.err
