"""The GPU bundle's script, rehearsed on the emulator."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FUSEGRAD_BUILD", "build")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    if not all((BUILD / part).exists() for part in ("lib/libfusegrad_cuda.so", "bin/fusegrad_bench_gpu")):
        pytest.skip("needs the CUDA plug-in, which `make test-cuda` builds where nvcc is")
    subprocess.run([ROOT / "bench/gpu/pack", BUILD], check=True)
    return shutil.copytree(BUILD / "gpu-bundle", tmp_path_factory.mktemp("elsewhere") / "bundle")


def run(bundle, report, **environment):
    code = subprocess.run(
        [bundle / "run", report], env=os.environ | environment, capture_output=True
    ).returncode
    return code, report.read_text()


def rehearse(bundle, report, python):
    return run(
        bundle,
        report,
        FUSEGRAD_REHEARSAL=str(BUILD / "lib/libfusegrad_cuda_emulated.so"),
        PYTHON=python,
        PYTHONPATH=str(BUILD / "python"),
    )


def test_without_a_gpu_it_says_so_and_fails(bundle, tmp_path):
    code, report = run(bundle, tmp_path / "report", CUDA_VISIBLE_DEVICES="")
    assert code == 1
    assert "No GPU can be used here" in report


def test_a_rehearsal_passes_every_part(bundle, tmp_path):
    pytest.importorskip("torch")
    code, report = rehearse(bundle, tmp_path / "report", sys.executable)
    assert code == 0, report
    assert report.count("passed   ") + report.count("skipped  compute-sanitizer") == 8
    assert len(re.findall("^through +d=3 ", report, re.MULTILINE)) == 2
    assert re.search(r"^\d: \[ RUN +\] DeviceArrays", report, re.MULTILINE)


def test_it_goes_on_after_a_failure_and_reports_it(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("GTEST_OUTPUT", "xml:/dev/null/report.xml")  # Which the suite cannot write
    code, report = rehearse(bundle, tmp_path / "report", "no-such-python")
    assert code == 1
    assert "FAILED   The suite" in report
    assert "passed   Timings\n" in report
    assert "no-such-python is not installed" in report


def tune(bundle, *arguments):
    environment = os.environ | {"ARCH": "sm_90", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run([bundle / "tune", *arguments], env=environment, capture_output=True, text=True)


def test_tune_builds_one_kernel_with_other_numbers(bundle):
    done = tune(bundle, "through", "3", "kLeastTripBlocksUpToD3=8")
    assert int(re.search(r"Used (\d+) registers", done.stdout)[1]) <= 64
    assert (done.returncode, done.stderr[:5]) == (1, "CUDA:")
    assert "tuning.hpp has no kSpeed" in tune(bundle, "kl", "3", "kSpeed=11").stderr
