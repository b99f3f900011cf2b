"""Inputs with known answers, read in place from the shared folder."""

import csv
import math
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "cases", ["core", "real_core", "full", "field", "real_full", "expressions", "frames", "tracks"]
)
def test_the_shared_cases_pass(shared, build, backend, cases):
    command = [shared / "check_cases.py", build / "bin/fusegrad", shared / f"cases/{cases}.jsonl"]
    done = subprocess.run(
        [sys.executable, *command, "--", "--backend", backend], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("precision", ["f64", "f32"])
def test_five_robots_find_the_surveyed_landmarks(shared, fusegrad, backend, precision):
    data = shared / "data/mrclam6"
    rows = fusegrad(
        f"fuse {data}/messages.csv --rule information --keep all --backend {backend} --precision {precision}"
    ).rows
    survey = {row["object"]: row for row in csv.DictReader((data / "truth.csv").read_text().splitlines())}
    squares = [
        (float(row[axis]) - float(survey[row["object"]][axis])) ** 2
        for row in rows
        for axis in ("mean_0", "mean_1")
    ]
    assert len(rows) == 15
    assert round(math.sqrt(sum(squares) / 15), 4) == 0.0390


def test_float32_fuses_earth_centred_positions_to_a_micrometre(shared, fusegrad, backend):
    command = f"fuse {shared}/data/gnss_rtklib/messages.csv --rule information --backend {backend}"
    single, double = fusegrad(f"{command} --precision f32").rows, fusegrad(command).rows
    errors = [
        abs(float(a[f"mean_{i}"]) - float(b[f"mean_{i}"]))
        for a, b in zip(single, double, strict=True)
        for i in range(3)
    ]
    assert max(errors) < 1e-6
