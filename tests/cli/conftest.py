import csv
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FUSEGRAD_BUILD", "build")

# The sanitizers reserve terabytes, and hold on to what is freed.
SANITIZED = "FUSEGRAD_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()
HANG_SECONDS = 480 if SANITIZED else 120


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def build():
    return BUILD


@pytest.fixture
def program():
    return BUILD / "bin/fusegrad"


@pytest.fixture
def peak_memory(program, tmp_path):
    """Runs a command line, and gives the most bytes that it held."""
    if SANITIZED:
        pytest.skip("needs a build without sanitizers")

    def run(command):
        # A child starts with its parent's peak, so the parent must be a small one.
        script = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        arguments = [sys.executable, "-c", script, program, *command.split()]
        return 1024 * int(subprocess.run(arguments, cwd=tmp_path, capture_output=True, check=True).stdout)

    return run


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def shared():
    if not (ROOT.parent / "shared/cases").is_dir():
        pytest.skip("needs the shared cases and data")
    return ROOT.parent / "shared"


@pytest.fixture(params=["reference", "cpu", "cuda"])
def backend(request, monkeypatch):
    if request.param == "cuda":
        plugin = BUILD / "lib/libfusegrad_cuda_emulated.so"
        if not plugin.exists():
            pytest.skip("needs the CUDA toolkit")
        monkeypatch.setenv("FUSEGRAD_CUDA_PLUGIN", str(plugin))
    return request.param


@pytest.fixture
def fusegrad(tmp_path):
    """Runs a command line in a fresh folder, where each keyword becomes the file `<keyword>.csv`.

    `memory` caps its address space, in bytes.
    """

    def run(command, stdin=b"", memory=None, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        arguments = [BUILD / "bin/fusegrad", *command.split()]
        if memory and not SANITIZED:
            arguments = ["prlimit", f"--as={memory}", *arguments]
        done = subprocess.run(arguments, cwd=tmp_path, input=stdin, capture_output=True, timeout=HANG_SECONDS)
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run
