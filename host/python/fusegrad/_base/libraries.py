"""Errors for missing libraries, each with the line that installs it."""

import contextlib
import ctypes
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from _fusegrad_launcher import missing_libraries


@contextlib.contextmanager
def from_extra(extra: str) -> Iterator[None]:
    """For the imports of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"this part of fusegrad needs {error.name}: pip install 'fusegrad[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None


def _prefer_the_environments_runtime() -> None:
    """A process has one libstdc++. If the system's came first, conda's packages would find it too old."""

    def newest(*files: Path) -> int:
        return max((int(file.suffix[1:]) for file in files if file.suffix[1:].isdigit()), default=0)

    own = Path(sys.prefix, "lib/libstdc++.so.6")
    systems = (
        file
        for folder in ("lib64", "lib/*-linux-gnu")
        for file in Path("/usr").glob(f"{folder}/libstdc++.so.6.*")
    )
    if own.exists() and newest(own.resolve()) > newest(*systems):
        ctypes.CDLL(str(own))


_prefer_the_environments_runtime()
try:
    importlib.import_module("fusegrad._core")
except ImportError as failure:
    if failure.path and (complaint := missing_libraries(Path(failure.path))):
        raise ImportError(complaint) from None
    raise
