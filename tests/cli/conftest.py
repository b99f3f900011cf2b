import csv
import io
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FUSEGRAD_BUILD", "build")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def build():
    return BUILD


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
    """Runs a command line in a fresh folder, where each keyword becomes the file `<keyword>.csv`."""

    def run(command, stdin=b"", **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        arguments = [BUILD / "bin/fusegrad", *command.split()]
        done = subprocess.run(arguments, cwd=tmp_path, input=stdin, capture_output=True, timeout=120)
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run
