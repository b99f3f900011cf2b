"""What pip installs, each time in a fresh environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, EMULATOR, ROOT

import fusegrad as fg

FUSED = "door,2,1.2,2.2,0.8,0,0,0.8"
MAIN_JOB = """
import sys, fusegrad as fg
read = fg.read_messages(sys.argv[1])
fused = fg.fuse(read.mean, read.cov, read.object, rule="information")
print(fg.__file__, fg.gradients(fused.mean, fused.cov, cost="trace").cost.round(9).tolist())
"""


def run(*command, cwd, check=True, **more):
    outside = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "FUSEGRAD"))
    }
    done = subprocess.run(command, cwd=cwd, env=outside | more, capture_output=True, text=True)
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout + done.stderr


def ask_for_an_absent_library(binary):
    binary.write_bytes(binary.read_bytes().replace(b"libtbb.so.12", b"libtbx.so.12"))


def test_a_library_that_is_missing_at_import_is_named_with_its_line(tmp_path):
    shutil.copytree(BUILD / "python", tmp_path, dirs_exist_ok=True, ignore_dangling_symlinks=True)
    ask_for_an_absent_library(tmp_path / "fusegrad" / Path(fg._core.__file__).name)
    complaint = run(sys.executable, "-c", "import fusegrad", cwd=tmp_path, check=False)
    assert complaint.endswith("sudo apt-get install libtbx12\n")


def test_libraries_that_a_build_lacks_are_named_with_their_line(tmp_path):
    flags = "-DSKBUILD=2", "-DCMAKE_IGNORE_PATH=/usr/include;/include"
    complaint = run("cmake", "-G", "Ninja", ROOT, *flags, cwd=tmp_path, check=False)
    assert "sudo apt-get install libboost-dev libeigen3-dev" in complaint


def test_an_nvcc_that_is_too_old_is_skipped_with_a_message(tmp_path):
    (nvcc := tmp_path / "nvcc").write_text(
        "#!/bin/sh\necho 'Cuda compilation tools, release 11.4, V11.4.315'\n"
    )
    nvcc.chmod(0o755)
    flags = f"-DCMAKE_CUDA_COMPILER={nvcc}", "-DFUSEGRAD_CLI=OFF", "-DFUSEGRAD_TESTS=OFF"
    assert "nvcc is 11.4" in run("cmake", "-G", "Ninja", ROOT, *flags, cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_gives_the_package_and_the_command(way, tmp_path):
    run(sys.executable, "-m", "venv", "fresh", cwd=tmp_path)
    programs = tmp_path / "fresh/bin"
    # ccache finds the ordinary build's objects if this one has its compiler, and is just below the sources.
    flags = ["-Cbuild-dir=build-wheel", f"-Ccmake.define.CMAKE_CXX_COMPILER={os.environ.get('CXX', 'c++')}"]
    flags += [f"-Ccmake.define.CMAKE_{language}_COMPILER_LAUNCHER=ccache" for language in ("CXX", "CUDA")]
    run(programs / "pip", "install", "pip>=23.1", cwd=tmp_path)  # For -C
    if way == "wheel":
        run(programs / "pip", "install", *ROOT.glob("build/wheel/fusegrad-*.whl"), cwd=tmp_path)
    else:
        inside = {"TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path)}
        run(programs / "pip", "install", *flags, f"git+{ROOT.as_uri()}", cwd=tmp_path, **inside)

    messages = ROOT / "examples/messages.csv"
    (package,) = tmp_path.glob("fresh/lib/*/site-packages/fusegrad")
    assert (
        run(programs / "python", "-c", MAIN_JOB, messages, cwd=tmp_path)
        == f"{package}/__init__.py [1.6, 1.25]\n"
    )
    assert FUSED in run(programs / "fusegrad", "fuse", messages, "--rule", "information", cwd=tmp_path)
    assert (package / "py.typed").exists()
    assert "class Plan" in (package / "_core.pyi").read_text()

    plugin = package / "lib/libfusegrad_cuda.so"
    assert plugin.exists() == (
        bool(shutil.which("nvcc")) and "CUDA=OFF" not in os.environ.get("CMAKE_ARGS", "")
    )
    if EMULATOR.exists():  # The emulator takes the plug-in's place, to show which file is loaded.
        plugin.parent.mkdir(exist_ok=True)
        shutil.copy(EMULATOR, plugin)
        assert "an emulator" in run(programs / "fusegrad", "info", cwd=tmp_path)
        assert "an emulator" in run(
            programs / "python", "-c", "import fusegrad as f; print(f.backends())", cwd=tmp_path
        )

    if way == "wheel":  # Beyond its own libraries, it needs only what every Linux has.
        needed = run("ldd", package / "bin/fusegrad", *package.glob("_core*.so"), cwd=tmp_path)
        outside = set(re.findall(rf"(\S+)\.so\S* => (?!{re.escape(str(tmp_path))})", needed))
        assert {"libc"} <= outside <= {"libc", "libm", "libgcc_s", "libstdc++", "libz", "libpthread", "libdl"}
        return
    ask_for_an_absent_library(package / "bin/fusegrad")
    assert "sudo apt-get install libtbx12" in run(programs / "fusegrad", "info", cwd=tmp_path, check=False)
