"""The stored text files and shares, through the command. README.md says where each sample came from."""

import csv
import io
import json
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
    for folder in ("text", "shares", "fleet"):
        shutil.copytree(HERE / folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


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
def test_results_are_still_written_as_they_were_stored(name, command, ending):
    run(f"{command} -o new.{ending} --rejects new-rejects.csv")
    assert contents(f"new.{ending}") == contents(f"{name}.{ending}")
    assert contents("new-rejects.csv") == contents("rejects.csv")


def test_a_stored_configuration_opens():
    table = run("gradients messages.jsonl --config node.toml")
    assert [row["channel"] for row in csv.DictReader(io.StringIO(table))] == ["map", "own", "map", "map"]
    assert column(table, "cost") == pytest.approx([2, 10, 2, 25])
    assert column(table, "grad_mean_0") == pytest.approx([1.6, 3, 0.4, 8])


def test_stored_shares_of_version_2_have_their_names_and_add_to_those_of_version_1():
    table = run("combine --reveal named-0 named-1 --min-count 1")
    run("combine named-0 share-0 -o both-0", code=1)  # One names its axes, and the other does not.
    assert_fused(table, FUSED)
    for party in 0, 1:
        run(f"combine named-{party} share-{party} --names x,y -o both-{party}")
    assert column(run("combine --reveal both-0 both-1"), "cov_0_0") == pytest.approx([0.4, 0.5])


def test_stored_shares_and_sums_reveal_their_fusion():
    assert_fused(run("combine --reveal share-0 share-1 --min-count 1"), FUSED)
    assert_fused(run("combine --reveal share-0 share-1", code=3), {"door": FUSED["door"]})
    twice = {"door": [4, 2, 3, 0.4, 0, 0, 0.4], "pillar": [2, 5, 5, 0.5, 0, 0, 0.5]}
    assert_fused(run("combine --reveal sum-1 sum-0 --format csv"), twice)


def test_stored_sums_add_to_new_shares():
    run("share messages.jsonl --parties 2 -o new --keep newest --axes 0,1 --min-variance 1 --rejects bad.csv")
    for party in (0, 1):
        run(f"combine sum-{party} new/share-{party} --output total-{party}")
    thrice = {"door": [6, 2, 3, 0.8 / 3, 0, 0, 0.8 / 3], "pillar": [3, 5, 5, 1 / 3, 0, 0, 1 / 3]}
    assert_fused(run("combine --reveal total-0 total-1"), thrice)


def assert_in_the_common_frame(table):
    """See README.md for each step."""
    expected = {
        "time": [1, 3, 3],
        "x": [2, 6, 4],
        "y": [7, 1, 4],
        "cov_x_x": [2, 5, 1],
        "cov_x_y": [0, 0, 0],
        "cov_y_y": [8, 9, 1],
    }
    for name, values in expected.items():
        assert column(table, name) == pytest.approx(values, abs=1e-12), name


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_senders_and_poses_bring_fixes_to_the_common_frame(ending):
    assert_in_the_common_frame(run(f"transform fixes.csv --senders senders.{ending} --poses poses.{ending}"))


@pytest.mark.parametrize("file", ["common.csv", "common.jsonl"])
def test_a_stored_transform_opens_as_messages(file):
    assert_in_the_common_frame(run(f"transform {file} --format csv"))


@pytest.mark.parametrize("file", ["senders.csv", "senders.jsonl"])
def test_a_file_of_senders_gives_the_process_noise(file):
    fixes = "sender,time,x,y,std_x,std_y\nb,0,0,0,1,1\nb,1,5,10,1,1\n"
    table = run(f"track - --motion random-walk --outliers keep --senders {file}", stdin=fixes)
    assert column(table, "y") == pytest.approx([0, 8])  # The gain is (1 + 3) / (1 + 3 + 1).


def test_poses_in_space_serve_every_sender():
    # The pose is at (1, 2, 1), and turns (x, y, z) into (z, x, y).
    table = run(
        "transform - --poses poses-in-space.csv", stdin="time,x,y,z,var_x,var_y,var_z\n1,10,20,30,1,2,3\n"
    )
    found = [column(table, name)[0] for name in ("x", "y", "z", "cov_x_x", "cov_y_y", "cov_z_z")]
    assert found == pytest.approx([31, 12, 21, 3, 1, 2])


def test_a_stored_calibration_opens_as_senders():
    table = run("transform weights.csv --senders learnt.csv")  # The biases are 0, 2 and −1.
    assert column(table, "kg") == pytest.approx([10, 10, 10, 20, 21, 20, 30, 29, 30], abs=1e-12)
