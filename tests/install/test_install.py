import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / os.environ.get("FUSEGRAD_BUILD", "build")


def output_of(*command):
    environment = {name: value for name, value in os.environ.items() if name != "FUSEGRAD_CUDA_PLUGIN"}
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment).stdout


def test_an_outside_project_builds_against_an_install_that_was_moved(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    output_of("cmake", "-S", HERE / "outside", "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    assert output_of(tmp_path / "build/outside").startswith("4.5\n")

    plugin = prefix / "lib/libfusegrad_cuda.so"
    assert plugin.exists() == (BUILD / "lib" / plugin.name).exists()
    if plugin.exists():  # The emulator takes its place, to show which file is loaded.
        shutil.copy(BUILD / "lib/libfusegrad_cuda_emulated.so", plugin)
        assert "an emulator" in output_of(tmp_path / "build/outside")
        assert "an emulator" in output_of(prefix / "bin/fusegrad", "info")


def test_a_program_that_clang_compiles_links_with_the_library(tmp_path):
    clang = shutil.which("clang++-19")
    if not clang:
        pytest.skip("needs clang++-19")
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path)
    settings = f"-DCMAKE_PREFIX_PATH={tmp_path}", f"-DCMAKE_CXX_COMPILER={clang}"
    output_of("cmake", "-S", HERE / "outside", "-B", tmp_path / "build", *settings)
    output_of("cmake", "--build", tmp_path / "build")
    assert output_of(tmp_path / "build/outside").startswith("4.5\n")


def test_find_package_takes_this_release_for_an_earlier_one_but_not_for_a_later_one(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        """
        cmake_minimum_required(VERSION 3.22)
        project(asking CXX)
        foreach(wanted IN ITEMS 0.1 0.2 0.3 99)
          find_package(fusegrad ${wanted} QUIET)
          message(STATUS "asked for ${wanted}, found ${fusegrad_FOUND}")
        endforeach()
        """
    )
    said = output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={tmp_path}")
    assert re.findall(r"asked for (\S+), found 1", said) == ["0.1", "0.2", "0.3"]


def test_the_changelog_has_a_section_for_this_version():
    version = output_of(BUILD / "bin/fusegrad", "--version").strip()
    assert f"\n## {version}\n" in (HERE.parents[1] / "CHANGELOG.md").read_text()
