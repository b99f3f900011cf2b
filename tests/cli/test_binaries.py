"""What the built files export and need."""

import subprocess

import pytest


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_each_instruction_set_shows_the_linker_one_symbol(build):
    objects = sorted((build / "kernels").glob("*.o"))
    assert objects
    for path in objects:
        assert output_of("nm", "-gj", "--defined-only", path).split() == [f"fusegrad_kernels_{path.stem}"]
        assert "no section groups" in output_of("readelf", "-g", path)


def test_the_plugin_exports_one_function_and_needs_no_cuda_library(build):
    plugin = build / "lib/libfusegrad_cuda.so"
    if not plugin.exists():
        pytest.skip("needs the CUDA plug-in, which `make test-cuda` builds where nvcc is")
    assert output_of("nm", "-Dj", "--defined-only", plugin).split() == ["fusegrad_open_cuda"]
    assert "libcu" not in output_of("readelf", "-d", plugin)
