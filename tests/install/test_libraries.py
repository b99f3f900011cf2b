"""Configuring names each library that is missing or too old, and says what to install."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def configure(folder, *flags):
    """Returns the exit code, and the complaint on one line. `folder` comes before the system's prefixes."""
    settings = "-DFUSEGRAD_CUDA=OFF", "-DFUSEGRAD_TESTS=OFF", f"-DCMAKE_PREFIX_PATH={folder}", *flags
    command = "cmake", "-G", "Ninja", "-S", ROOT, "-B", folder / "build", *settings
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


def pretend_package(prefix, name, version):
    (folder := prefix / "lib/cmake" / name).mkdir(parents=True)
    target = f"if(NOT TARGET {name})\n  add_library({name} INTERFACE IMPORTED)\nendif()\n"
    (folder / f"{name}Config.cmake").write_text(target)
    (folder / f"{name}ConfigVersion.cmake").write_text(f"set(PACKAGE_VERSION {version})\n")


def test_libraries_that_are_too_old_are_named_together(tmp_path):
    pretend_package(tmp_path, "xsimd", "7.6.0")
    pretend_package(tmp_path, "CLI11", "1.9.1")
    (tmp_path / "include/sodium").mkdir(parents=True)
    (tmp_path / "include/sodium/version.h").write_text('#define SODIUM_VERSION_STRING "1.0.9"\n')
    (tmp_path / "include/mosquitto.h").write_text(
        "#define LIBMOSQUITTO_MAJOR 1\n#define LIBMOSQUITTO_MINOR 6\n#define LIBMOSQUITTO_REVISION 9\n"
    )
    code, complaint = configure(tmp_path)
    assert code != 0
    assert "xsimd 7.6.0 is too old: 8.1 or newer is needed." in complaint
    assert "CLI11 1.9.1 is too old: 2.0 or newer is needed." in complaint
    assert "libmosquitto 1.6.9 is too old: 2.0 or newer is needed." in complaint
    assert "libsodium 1.0.9 is too old: 1.0.17 or newer is needed." in complaint
    assert complaint.count("too old") == 4
    assert "sudo cmake --install xsimd/build" in complaint


def test_the_next_run_finds_a_newer_release_though_the_old_one_is_still_there(tmp_path):
    pretend_package(tmp_path, "xsimd", "8.0.5")
    assert configure(tmp_path, "-DFUSEGRAD_CLI=OFF")[0] != 0
    pretend_package(tmp_path / "newer", "xsimd", "10.0.0")
    assert configure(tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path / 'newer'};{tmp_path}")[0] == 0


def test_libraries_that_are_missing_are_named_with_their_packages(tmp_path):
    hidden = (f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("xsimd", "tomlplusplus"))
    code, complaint = configure(tmp_path, *hidden)
    assert code != 0
    assert "xsimd is missing. tomlplusplus is missing." in complaint
    assert "sudo apt-get install libxsimd-dev libtomlplusplus-dev" in complaint
