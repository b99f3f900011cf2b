"""Times `fusegrad gradients` on a d = 3 CSV file beside pandas: command_line.py FUSEGRAD [ROWS]

pandas only reads the same messages and writes the same gradients; it computes nothing. Every row has a key of
its own and full-length numbers, so none is superseded and every digit is parsed and printed.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]

DIM, SENDERS, REPEATS = 3, 1000, 3

# A child starts with its parent's peak memory, so a small parent starts it and measures.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


@dataclass
class Usage:
    wall: float
    cpu: float
    mebibytes: float = 0


def write_messages(path: Path, rows: int) -> None:
    random = np.random.default_rng(1)
    roots = random.normal(size=(rows, DIM, DIM))
    cov = roots @ roots.swapaxes(1, 2) + np.eye(DIM)
    numbers = np.hstack([10 * random.normal(size=(rows, DIM)), cov.reshape(rows, -1)])
    axes = range(DIM)
    names = [*(f"mean_{i}" for i in axes), *(f"cov_{i}_{j}" for i in axes for j in axes)]
    with path.open("w") as file:
        print("sender,object,counter", *names, sep=",", file=file)
        for k, row in enumerate(numbers):
            file.write(f"robot{k % SENDERS},landmark{k // SENDERS},{k},{','.join(map(repr, row.tolist()))}\n")


def time_fusegrad(program: str, messages: Path, gradients: Path, keep: str) -> Usage:
    command = [program, "gradients", str(messages), "--cost", "nll", "--keep", keep, "-o", str(gradients)]
    runs = []
    for _ in range(REPEATS):
        gradients.unlink(missing_ok=True)
        done = subprocess.run([sys.executable, "-c", MEASURE, *command], capture_output=True, check=True)
        runs.append(Usage(*map(float, done.stdout.split())))
    return min(runs, key=lambda run: run.cpu)


def time_pandas(messages: Path, gradients: Path) -> Usage:
    results = pd.read_csv(gradients)
    runs = []
    for _ in range(REPEATS):
        gradients.unlink()
        wall, cpu = time.perf_counter(), time.process_time()
        pd.read_csv(messages)
        results.to_csv(gradients, index=False)
        runs.append(Usage(time.perf_counter() - wall, time.process_time() - cpu))
    return min(runs, key=lambda run: run.cpu)


def main(program: str, most_rows: int) -> None:
    print(f"{'rows':>9}  {'':<24}{'wall s':>8}{'CPU s':>8}{'MiB':>6}   pandas / fusegrad: wall, CPU")
    with tempfile.TemporaryDirectory() as folder:
        messages, gradients = Path(folder, "messages.csv"), Path(folder, "gradients.csv")
        for rows in (most_rows // 10, most_rows):
            write_messages(messages, rows)
            ours = {keep: time_fusegrad(program, messages, gradients, keep) for keep in ("newest", "all")}
            theirs = time_pandas(messages, gradients)
            print(f"{rows:>9}  {'pandas ' + pd.__version__:<24}{theirs.wall:>8.2f}{theirs.cpu:>8.2f}")
            for keep, run in ours.items():
                print(
                    f"{rows:>9}  {'fusegrad --keep ' + keep:<24}{run.wall:>8.2f}{run.cpu:>8.2f}"
                    f"{run.mebibytes:>6.0f}   {theirs.wall / run.wall:.1f}x, {theirs.cpu / run.cpu:.1f}x"
                )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000)
