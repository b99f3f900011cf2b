"""Results that are not to be believed say so, and a bad row decides nothing for a good one."""

import csv
import json
import os
import statistics
import subprocess

import pytest

HEADER = "sender,object,mean_0,var_0\n"
FAR_APART = HEADER + "a,x,0,1\nb,x,1000,1\na,y,0,1\nb,y,1,1\na,alone,0,1\n"
REPEATED = HEADER + "a,x,0,1\n" * 3 + "b,x,4,1\n"


@pytest.mark.parametrize(
    "command",
    [
        "fuse --rule information",
        "fuse --rule intersection",
        "gradients --cost nll --through information",
        "gradients --cost disagreement",
    ],
)
def test_the_summary_counts_the_groups_that_disagree(fusegrad, backend, command):
    result = fusegrad(f"{command} m.csv --backend {backend}", m=FAR_APART)
    assert result.code == 0
    assert "1 of 2 groups failed the agreement test at 0.999" in result.err
    assert "--gate" in result.err
    assert "--angles" in result.err


@pytest.mark.parametrize(("gap", "fails"), [(4.65, False), (4.66, True)])
def test_the_limit_is_the_quantile_for_the_axes_that_were_measured(fusegrad, gap, fails):
    groups = [f"a,{name},0,0,1,1\nb,{name},{gap},0,1,inf\n" for name in "xyz"]
    header, command = "sender,object,mean_0,mean_1,var_0,var_1\n", "fuse m.csv --rule information"
    assert ("3 of 3 groups failed" in fusegrad(command, m=header + "".join(groups)).err) == fails
    assert "agreement" not in fusegrad(command, m=header + groups[0]).err  # Chance can explain one.


def test_the_advice_leaves_out_the_flags_that_were_given(fusegrad):
    command = "fuse m.csv --rule information --keep all --gate 0.99"
    advice = fusegrad(command, m=FAR_APART).err
    assert "--within intersection" in advice
    assert "--gate" not in advice
    assert "--within" not in fusegrad(command + " --within average").err


def test_within_counts_a_senders_repeats_once(fusegrad, backend):
    flags = f"m.csv --keep all --within intersection --backend {backend}"
    assert fusegrad(f"fuse {flags} --rule information", m=REPEATED).out.endswith("x,4,2,0.5\n")
    rows = fusegrad(f"gradients {flags} --cost quadratic --through information").rows
    assert [float(row["grad_mean_0"]) for row in rows] == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1], rel=1e-14)


@pytest.mark.parametrize(
    ("command", "words"),
    [("gradients --cost nll", "--through"), ("fuse --rule average --by sender", "--by object")],
)
def test_within_needs_a_fusion_of_senders(fusegrad, command, words):
    result = fusegrad(f"{command} m.csv --within average", m=REPEATED)
    assert result.code == 2
    assert words in result.err


def test_within_makes_real_repeated_sightings_honest(fusegrad, shared):
    folder = shared / "data/mrclam6"
    with (folder / "truth.csv").open() as file:
        truth = {row["object"]: row for row in csv.DictReader(file)}

    def nees(row):
        x, y = (float(row[name]) - float(truth[row["object"]][name]) for name in ("mean_0", "mean_1"))
        a, b, c = (float(row[name]) for name in ("cov_0_0", "cov_0_1", "cov_1_1"))
        return (c * x * x - 2 * b * x * y + a * y * y) / (a * c - b * b)

    def median_nees(flags):
        rows = fusegrad(f"fuse {folder}/messages.csv --keep all --rule information {flags}").rows
        return statistics.median(map(nees, rows))

    assert median_nees("--within intersection") < 3 < 100 < median_nees("")


@pytest.mark.parametrize(
    "command",
    [
        "fuse --rule information",
        "gradients --cost quadratic --through average",
        "share --parties 2 -o shares",
    ],
)
def test_a_bad_message_does_not_set_its_groups_dimension(fusegrad, command):
    estimates = ([0, 0], [[-1, 0], [0, -1]]), ([1], [[1]]), ([0, 0], [[1, 0], [0, 1]])
    text = "".join(
        json.dumps({"sender": str(k), "object": "x", "mean": mean, "cov": cov}) + "\n"
        for k, (mean, cov) in enumerate(estimates)
    )
    faults = fusegrad(f"{command} -", stdin=text.encode()).err.splitlines()
    assert faults[:2] == ["-:1: negative-variance", "-:3: dimension-mismatch"]
    assert faults[2].startswith("3 rows read: 1 ")


def test_no_target_names_the_object(fusegrad):
    result = fusegrad("gradients m.csv --cost nll --target t.csv", m=FAR_APART, t="object,mean_0\nx,0\ny,0\n")
    assert "m.csv:6: no-target: the target file has none for object 'alone'" in result.err


@pytest.mark.parametrize("closed", [[1], [0, 1], [1, 2]])
def test_results_for_a_closed_output_go_to_no_other_file(program, tmp_path, closed):
    (tmp_path / "m.csv").write_text(REPEATED)
    done = subprocess.run(
        [program, "fuse", "m.csv", "--rule", "average", "--rejects", "r.csv"],
        cwd=tmp_path,
        preexec_fn=lambda: [os.close(stream) for stream in closed],
    )
    assert done.returncode == 1
    assert [path.name for path in tmp_path.iterdir()] == ["m.csv"]
