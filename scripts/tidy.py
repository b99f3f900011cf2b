"""Runs clang-tidy once on each source file of a build: tidy.py BUILD_DIR JOBS

The build compiles the CPU kernels for each instruction set, and the CUDA sources with both nvcc and
g++. Only the first g++ command of each file is taken, without the flags that are meant for g++ alone.
Files that the build compiles together are taken one by one. nanobind's own sources are left out.
"""

import json
import subprocess
import sys
from pathlib import Path

GCC_ONLY_FLAGS = (
    " -fno-gnu-unique",
    " -fno-weak",
    " -fno-tree-loop-distribute-patterns",
    " --param=max-combine-insns=2",
    " --param=sccvn-max-alias-queries-per-access=200",
    " --param=sccvn-max-alias-queries-per-access=1000",
    " --param=max-unroll-times=4",
    " -fno-tree-pre",
    " -fno-tree-sink",
    " -ftree-pre",
    " -fno-gcse",
    " -fno-schedule-insns2",
    " -fschedule-insns",
    " -fsched-pressure",
    " -fvect-cost-model=dynamic",
    " -mstringop-strategy=libcall",
    " -mtls-dialect=gnu2",
    " -Wno-subobject-linkage",
    " -Werror",
)


def sources_in(file: str) -> list[str]:
    if not file.endswith(".together.cpp"):
        return [file]
    return [line.split('"')[1] for line in Path(file).read_text().splitlines()]


def main(build: Path, jobs: str) -> int:
    entries: dict[str, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "nvcc" in entry["command"] or "site-packages" in entry["file"]:
            continue
        for flag in GCC_ONLY_FLAGS:
            entry["command"] = entry["command"].replace(flag, "")
        for source in sources_in(entry["file"]):
            command = entry["command"].replace(entry["file"], source)
            entries.setdefault(source, {**entry, "file": source, "command": command})
    folder = build / "tidy"
    folder.mkdir(exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    return subprocess.run(["run-clang-tidy-22", "-quiet", "-p", folder, "-j", jobs], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2]))
