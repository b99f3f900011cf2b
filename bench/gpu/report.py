"""Describes each operation's kernels without a GPU: report.py BUILD

Registers and local memory are the compiler's, for sm_90. The rest is counted by the emulator. The jobs
are in float64, on 256 estimates or above d = 6 on 64. Groups are sorted and have 8 members.

- `launches` counts each use of Thrust as one, but Thrust's bytes are left out.
- `bytes` is what all the launches read and write, over the size of the job's inputs and results.
- `registers`, `shared B` and `occupancy` are those of the launch that moves the most data. `local B` is the
  most of any launch.
- `touched` and `requested` count 32-byte sectors of device memory, over the least that would hold the bytes
  which each launch uses. `touched` counts a sector once for each warp. `requested` counts it once for each
  instruction, as if there were no cache.

The crews' own memory and a track's records are left out, and expressions are interpreted.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# One multiprocessor of an H100
REGISTERS, SHARED_BYTES, WARPS, BLOCKS = 65536, 228 << 10, 64, 32
SECTOR_BYTES = 32


@dataclass
class Launch:
    registers: int
    local_bytes: int
    threads: int
    shared_bytes: int
    needed: int
    touched: int
    requested: int

    @property
    def occupancy(self) -> float:
        """Registers come 8 at a time, and each block has a kilobyte of shared memory for the driver."""
        warps = -(-self.threads // 32)
        by_registers = REGISTERS // (-(-self.registers // 8) * 8 * 32 * warps)
        return (
            min(by_registers, SHARED_BYTES // (self.shared_bytes + 1024), WARPS // warps, BLOCKS)
            * warps
            / WARPS
        )


def short(name: str) -> str:
    """As cmake/report-registers has it."""
    return re.sub(r"^void |fusegrad::kernels::|\(.*", "", name.replace("(anonymous namespace)::", ""))


def output_of(*command: str | Path, **environment: str) -> list[str]:
    done = subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return done.stdout.splitlines()


def compiled(build: Path) -> dict[str, tuple[int, int]]:
    """Each kernel's registers and local memory."""
    text = "".join(file.read_text() for file in (build / "registers").iterdir())
    found = re.findall(r"sm_90 +(\d+) registers +(\d+) B local .* spilled  (.*)", text)
    return {name: (int(registers), int(local_bytes)) for registers, local_bytes, name in found}


def row(launches: list[Launch], sorts: int, least_bytes: int) -> str:
    main = max(launches, key=lambda launch: launch.needed)
    needed = sum(launch.needed for launch in launches)
    touched = sum(launch.touched for launch in launches)
    requested = sum(launch.requested for launch in launches)
    return (
        f"{len(launches) + sorts:8} {SECTOR_BYTES * needed / least_bytes:6.2f} {main.registers:9} "
        f"{max(launch.local_bytes for launch in launches):7} "
        f"{main.shared_bytes:8} {main.occupancy:9.0%} {touched / needed:7.2f} {requested / needed:9.2f}"
    )


def main(build: Path) -> None:
    plugin = build / "lib/libfusegrad_cuda_emulated_traced.so"
    symbols = (line.split(" ", 2) for line in output_of("nm", "--demangle", "--defined-only", plugin))
    names = {int(address, 16): short(name) for address, _, name in symbols}
    kernels = compiled(build)
    print(f"{'':40} launches  bytes registers local B shared B occupancy touched requested")
    launches: list[Launch] = []
    sorts = 0
    for line in output_of(build / "bin/fusegrad_bench_gpu", "--once", FUSEGRAD_CUDA_PLUGIN=str(plugin)):
        kind, *fields = line.split("\t")
        if kind == "launch":
            launches.append(Launch(*kernels[names[int(fields[0])]], *map(int, fields[1:])))
        elif kind == "thrust":
            sorts += 1
        else:
            if kind == "job":
                print(f"{fields[0]:35} d={fields[1]:2} {row(launches, sorts, int(fields[2]))}")
            launches, sorts = [], 0


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
