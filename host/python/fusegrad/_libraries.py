"""Errors for missing libraries, each with the line that installs it."""

import contextlib
import importlib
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


try:
    importlib.import_module("fusegrad._core")
except ImportError as failure:
    if failure.path and (complaint := missing_libraries(Path(failure.path))):
        raise ImportError(complaint) from None
    raise
