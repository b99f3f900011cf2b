"""The command lines and stored files of release 0.1.0. This file is frozen: see README.md."""

import csv
import io
import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PROGRAM = HERE.parents[1] / os.environ.get("FUSEGRAD_BUILD", "build") / "bin/fusegrad"
FUSED = {"door": [2, 2, 3, 0.8, 0, 0, 0.8], "pillar": [1, 5, 5, 1, 0, 0, 1]}  # count, mean, cov
GRADIENTS = "gradients messages.csv --cost quadratic --target survey.csv --through information"


@pytest.fixture(autouse=True)
def _among_copies_of_the_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "samples", tmp_path / "samples"))


def run(command, code=0, stdin=""):
    done = subprocess.run(
        [PROGRAM, *command.split()], input=stdin, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == code, done.stderr
    return done.stdout


def column(table, name):
    return [float(row[name]) for row in csv.DictReader(io.StringIO(table))]


def assert_fused(table, expected):
    rows = {key: list(map(float, numbers)) for key, *numbers in list(csv.reader(io.StringIO(table)))[1:]}
    assert rows == {key: pytest.approx(numbers, abs=1e-6) for key, numbers in expected.items()}


def contents(path):
    """A file's rows with their numbers rounded, since the last digit depends on the machine."""

    def rounded(text):
        return round(float(text), 9) if re.fullmatch(r"-?\d[\d.e+-]*", text) else text

    lines = Path(path).read_text().splitlines()
    if path.endswith(".jsonl"):
        return [json.loads(line, parse_float=rounded) for line in lines]
    return [list(map(rounded, row)) for row in csv.reader(lines)]


@pytest.mark.parametrize(
    ("file", "code"), [("messages.csv", 3), ("messages.jsonl", 0), ("triangle.csv", 0), ("deviations.csv", 0)]
)
def test_each_form_of_messages_opens(file, code):
    assert_fused(run(f"fuse {file} --rule information", code), FUSED)


def test_a_ros_export_opens():
    table = run("fuse ros.csv --rule average --axes 0,1,5 --angles 2")
    assert_fused(table, {"robot": [1, 1, 2, 0, 4, 1, 0, 1, 2, 0, 0, 0, 0.5]})


@pytest.mark.parametrize("file", ["fused.csv", "fused.jsonl"])
def test_a_stored_fusion_opens_as_targets(file):
    table = run(f"gradients messages.jsonl --cost quadratic --target {file}")
    assert column(table, "cost") == pytest.approx([1.25, 20, 0])


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("name", "command"), [("fused", "fuse messages.csv --rule information"), ("gradients", GRADIENTS)]
)
def test_results_are_written_as_the_release_wrote_them(name, command, ending):
    run(f"{command} -o new.{ending} --rejects new-rejects.csv")
    assert contents(f"new.{ending}") == contents(f"{name}.{ending}")
    assert contents("new-rejects.csv") == contents("rejects.csv")


def test_a_stored_configuration_opens():
    table = run("gradients messages.jsonl --config node.toml")
    assert [row["channel"] for row in csv.DictReader(io.StringIO(table))] == ["map", "own", "map", "map"]
    assert column(table, "cost") == pytest.approx([2, 10, 2, 25])
    assert column(table, "grad_mean_0") == pytest.approx([1.6, 3, 0.4, 8])


def test_stored_shares_and_sums_reveal_their_fusion():
    assert_fused(run("combine --reveal share-0 share-1"), FUSED)
    twice = {"door": [4, 2, 3, 0.4, 0, 0, 0.4], "pillar": [2, 5, 5, 0.5, 0, 0, 0.5]}
    assert_fused(run("combine --reveal sum-1 sum-0 --format csv"), twice)


def test_stored_sums_add_to_new_shares():
    run("share messages.jsonl --parties 2 -o new --keep newest --axes 0,1 --min-variance 1 --rejects bad.csv")
    for party in (0, 1):
        run(f"combine sum-{party} new/share-{party} --output total-{party}")
    thrice = {"door": [6, 2, 3, 0.8 / 3, 0, 0, 0.8 / 3], "pillar": [3, 5, 5, 1 / 3, 0, 0, 1 / 3]}
    assert_fused(run("combine --reveal total-0 total-1"), thrice)


@pytest.mark.parametrize(
    ("flags", "name", "expected"),
    [
        ("fuse --rule average --by sender --keep all --target survey.csv", "mean_0", [0.5, 5.5]),
        ("fuse --rule intersection --weights equal --smoothing 0", "cov_0_0", [1.6, 1]),
        ("fuse --rule information --axes 1 --min-variance 4", "mean_0", [4.5, 5]),
        ("fuse --rule mixture --backend cpu --threads 1 --device 0 --precision f32", "cov_0_1", [6.25, 0]),
        (
            "gradients --cost huber --set delta=3 --target survey.csv --gate 0.999",
            "cost",
            [0, 3 * 12.5**0.5 - 4.5],
        ),
        ("gradients --cost quadratic --angles 0", "grad_mean_0", [1, 6 - math.tau, 5 - math.tau]),
        ("gradients --expr k*m[1] --set k=2 --backend reference", "cost", [4, 14, 10]),
    ],
)
def test_flags_keep_their_meaning(flags, name, expected):
    table = run(f"{flags} -", stdin=Path("messages.jsonl").read_text())
    assert column(table, name) == pytest.approx(expected)


def test_the_other_commands_remain():
    assert {"--config", "--shard"} <= set(run("serve --help").split())
    assert {"--entries", "--backend", "--threads"} <= set(run("bench --help").split())
    assert "cpu" in run("info")
    assert run("demo")
    assert not run("fuse messages.csv", code=2)
