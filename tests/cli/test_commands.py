import re
from pathlib import Path

import pytest

HEADER = "sender,object,counter,mean_0,cov_0_0\n"
GOOD = HEADER + "a,x,1,9,1\nb,x,1,3,4\na,x,2,1,2\n"
ONE_BAD = GOOD + "c,x,7,1,-1\n"
PLANE = (
    "sender,object,counter,mean_0,mean_1,cov_0_0,cov_0_1,cov_1_0,cov_1_1\n"
    + "c,x,1,1,2,1,0,0,1\nc,y,1,1,2,1,0,0,1\n"
)


def test_gradients_answers_the_newest_of_each_pair(fusegrad, backend):
    result = fusegrad(f"gradients m.csv --cost quadratic --backend {backend}", m=GOOD)
    assert result.out == (
        "receiver,object,channel,counter,cost,grad_mean_0,grad_cov_0_0\na,x,quadratic,2,0.5,1,0\nb,x,quadratic,1,4.5,3,0\n"
    )
    assert (result.code, result.err) == (0, "3 rows read: 2 answered, 1 superseded, 0 set aside\n")


def test_standard_input_and_files_are_read_as_one(fusegrad):
    result = fusegrad("fuse m.csv - --rule average", stdin=f"{HEADER}b,x,2,5,4\n".encode(), m=GOOD)
    assert result.out == "object,count,mean_0,cov_0_0\nx,2,3,3\n"


def test_selection_along_the_way_equals_selection_at_the_end(fusegrad, backend):
    rows = [(f"s{i % 7}", f"o{i * i % 101}", i * 7919 % 50, i) for i in range(40_000)]
    newest = {}
    for sender, thing, counter, mean in rows:
        if counter > newest.setdefault((sender, thing), (counter, mean))[0]:
            newest[sender, thing] = counter, mean
    text = HEADER + "".join(f"{s},{o},{c},{m},1\n" for s, o, c, m in rows)
    result = fusegrad(f"gradients m.csv --cost quadratic --backend {backend}", m=text)
    assert [float(row["grad_mean_0"]) for row in result.rows] == [mean for _, mean in newest.values()]
    assert f"{40_000 - len(newest)} superseded" in result.err


@pytest.mark.parametrize("newest", ["a,x,3,nan,1", "a,x,3,oops,1"])
def test_no_older_message_stands_in_for_a_bad_one(fusegrad, newest):
    result = fusegrad("gradients m.csv --cost nll", m=f"{GOOD}{newest}\n")
    assert [row["receiver"] for row in result.rows] == ["b"]
    assert "4 rows read: 1 answered, 2 superseded, 1 set aside" in result.err


def test_rows_set_aside_give_exit_3_unless_a_file_takes_them(fusegrad, tmp_path):
    result = fusegrad("fuse m.csv --rule average", m=ONE_BAD)
    assert (result.code, len(result.rows)) == (3, 1)
    assert "m.csv:5: negative-variance" in result.err
    assert fusegrad("fuse m.csv --rule average --rejects r.csv").code == 0
    assert (
        tmp_path / "r.csv"
    ).read_text() == "file,line,sender,object,counter,reason\nm.csv,5,c,x,7,negative-variance\n"


def test_gated_rows_leave_the_exit_code_alone(fusegrad):
    result = fusegrad("gradients --gate 0.7 --cost quadratic m.csv", m=GOOD)
    assert (result.code, [row["receiver"] for row in result.rows]) == (0, ["a"])
    assert "1 gated" in result.err


def test_a_parameter_reaches_its_cost(fusegrad):
    result = fusegrad("gradients --cost huber --set delta=0.5 m.csv", m=GOOD)
    assert result.rows[1]["cost"] == "0.625"


def test_chosen_axes_let_files_of_different_dimensions_meet(fusegrad):
    result = fusegrad("fuse --axes 0 m.csv p.csv --rule average", m=GOOD, p=PLANE)
    assert [row["count"] for row in result.rows] == ["3", "1"]


def test_a_group_without_a_target_is_set_aside_whole(fusegrad):
    result = fusegrad(
        "gradients m.csv --cost nll --through average --target t.csv", m=GOOD, t="object,mean_0\ny,0\n"
    )
    assert "2 no-target" in result.err


def test_the_largest_dimension_goes_through_a_file(fusegrad):
    axes = range(512)
    header = [
        "sender,object,counter",
        *(f"mean_{i}" for i in axes),
        *(f"cov_{i}_{j}" for i in axes for j in axes),
    ]
    row = ["a,x,1", *("1" for _ in axes), *("2" if i == j else "0" for i in axes for j in axes)]
    result = fusegrad("gradients m.csv --cost expected-quadratic", m=f"{','.join(header)}\n{','.join(row)}\n")
    assert result.rows[0]["cost"] == "768"
    assert "use --weights equal" in fusegrad("fuse m.csv --rule intersection").err


def test_files_may_differ_in_dimension(fusegrad):
    result = fusegrad("fuse m.csv p.csv --rule average", m=GOOD, p=PLANE)
    assert result.out.splitlines()[1:] == ["x,2,2,,3,,,", "y,1,1,2,1,0,0,1"]
    assert "p.csv:2: dimension-mismatch" in result.err


@pytest.mark.parametrize(("by", "errors"), [("object", ["-1", "1"]), ("sender", ["0", "0"])])
def test_fused_output_serves_as_targets(fusegrad, by, errors):
    fusegrad(f"fuse m.csv --rule average --by {by} -o t.csv", m=HEADER + "a,x,1,1,1\nb,x,1,3,1\n")
    assert [
        row["grad_mean_0"] for row in fusegrad("gradients m.csv --cost quadratic --target t.csv").rows
    ] == errors


def test_a_senders_own_target_comes_first(fusegrad):
    result = fusegrad(
        "gradients m.csv --cost linear --target t.csv", m=GOOD, t="sender,object,mean_0\n,x,5\nb,x,7\n"
    )
    assert [row["grad_mean_0"] for row in result.rows] == ["5", "7"]


def test_a_bad_target_is_blamed(fusegrad):
    result = fusegrad("gradients m.csv --cost kl --target t.csv", m=GOOD, t="object,mean_0,cov_0_0\nx,0,0\n")
    assert "m.csv:3: not-positive-definite: see object 'x' in the target file" in result.err


def test_float32_prints_its_own_shortest_digits(fusegrad):
    result = fusegrad("fuse m.csv --rule average --precision f32", m=HEADER + "a,x,1,6378137.001,0.1\n")
    assert result.out.splitlines()[1] == "x,1,6378137.001,0.1"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "Usage"),
        ("gradients m.csv", "one of --cost, --expr and --config"),
        ("gradients m.csv --cost KL", "choose from linear"),
        ("fuse m.csv --rule mean", "choose from average"),
        ("fuse m.csv --rule average --keep some", "--keep"),
        ("fuse m.csv --rule average --backend tpu", "choose from auto"),
        ("fuse m.csv --rule average --threads -2", "threads"),
        ("gradients m.csv --cost huber --set nu=3", "it has delta"),
        ("gradients m.csv --cost huber --set delta", "NAME=NUMBER"),
        ("gradients m.csv --cost nll --weights trace", "only intersection"),
        ("gradients m.csv --cost disagreement --through average", "goes through information"),
        ("fuse m.csv --rule average --axes 0,1", "axes from 0 to 0"),
        ("fuse m.csv --rule average --gate 99", "probability"),
        ("fuse m.csv --rule average -o ./m.csv", "m.csv is an input"),
        ("fuse m.csv --rule average --rejects m.csv", "m.csv is an input"),
        ("fuse m.csv --rule average -o a.csv --rejects a.csv", "a file each"),
    ],
)
def test_wrong_usage_gives_exit_2(fusegrad, tmp_path, command, words):
    result = fusegrad(command, m=GOOD)
    assert (result.code, result.out) == (2, "")
    assert words in result.err
    assert (tmp_path / "m.csv").read_text() == GOOD


def test_a_failed_run_leaves_the_earlier_output(fusegrad, tmp_path):
    result = fusegrad("fuse m.csv missing.csv --rule average -o out.csv", m=GOOD, out="earlier")
    assert (result.code, result.err) == (1, "fusegrad: missing.csv: No such file or directory\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.csv", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_full_disk_is_an_error(fusegrad):
    result = fusegrad("fuse m.csv --rule average -o /dev/full", m=GOOD)
    assert (result.code, result.err) == (1, "fusegrad: cannot write /dev/full: No space left on device\n")


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a machine without a GPU")
def test_cuda_without_a_driver_is_one_sentence(fusegrad, build):
    result = fusegrad("fuse m.csv --rule average --backend cuda", m=GOOD)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert ("driver" if (build / "lib/libfusegrad_cuda.so").exists() else "plug-in") in result.err
    assert re.search(r"cuda +unavailable", fusegrad("info").out)
    assert fusegrad("fuse m.csv --rule average --backend auto").code == 0


def test_help_has_an_example_for_each_command_and_lists_the_costs_and_rules(fusegrad):
    overview = fusegrad("--help").out
    commands = re.findall(r"^  (\w+)", overview.split("Subcommands:")[1].split("Costs:")[0], re.M)
    assert {"gradients", "fuse", "demo", "info"} <= set(commands)
    for command in commands:
        assert f"\n  fusegrad {command}" in overview
        assert f"\n  fusegrad {command}" in fusegrad(f"{command} --help").out
    for text in (overview, fusegrad("gradients --help").out):
        assert re.search(r"\n  student-t .*\(nu=4\)\n", text)
        assert "\n  intersection " in text
