"""Starts the `fusegrad` command of an installed package, and names the system libraries that are missing.

It is outside the package so that the command does not wait for NumPy to load.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path


def missing_libraries(binary: Path) -> str:
    """What to tell the user, or nothing if the binary has all that it needs."""
    try:
        listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=False).stdout
    except FileNotFoundError:
        return ""
    missing = dict(re.findall(r"(\S+)\.so\.(\S+) => not found", listing))
    if not missing:
        return ""
    files = ", ".join(f"{name}.so.{version}" for name, version in missing.items())
    # Debian names a library's package after its soname.
    packages = " ".join(name + "-" * name[-1].isdigit() + version for name, version in missing.items())
    return (
        f"fusegrad needs {files}, which this system lacks. On Debian or Ubuntu, run\n"
        f"  sudo apt-get install {packages}"
    )


def main() -> None:
    command = Path(__file__).parent / "fusegrad/bin/fusegrad"
    if complaint := missing_libraries(command):
        sys.exit(complaint)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command, ["fusegrad", *sys.argv[1:]])
