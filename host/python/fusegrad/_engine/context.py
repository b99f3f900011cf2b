"""Contexts and routes."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .. import _core
from .parameters import scalars


class Routes(NamedTuple):
    """The back end of each family of operations, and the most threads (0 is every core)."""

    select: str
    fuse: str
    cost: str
    threads: int


def core_routes(
    backend: str | None, threads: int | None, select: str = "", fuse: str = "", cost: str = ""
) -> _core.Routes:
    backend = backend or ""
    return _core.Routes(select or backend, fuse or backend, cost or backend, threads or 0)


class Context:
    """What calls and nodes share: back ends, routes and compiled expressions. Any thread may use one.

    `backend` is "auto", "cpu", "cuda", "reference" or an alias. One that cannot run raises RuntimeError.
    """

    def __init__(
        self,
        backend: str = "auto",
        *,
        threads: int = 0,
        device: int = 0,
        instruction_set: str = "",
        chunk_bytes: int = 0,
    ) -> None:
        self._core = _core.Context(core_routes(backend, threads), instruction_set, device, chunk_bytes)
        self._runtime = _core.Runtime(self._core)

    def compile(self, source: str, params: Mapping[str, float] | None = None) -> _core.Cost:
        """Turns an expression into a cost, with its gradients. A mistake raises `CompileError`."""
        return self._core.compile(source, scalars(params))

    @property
    def routes(self) -> Routes:
        """The routes that hold on this thread now."""
        routes = self._core.routes()
        return Routes(routes.select, routes.fuse, routes.cost, routes.threads)

    @contextlib.contextmanager
    def route(self, backend: str | None = None, *, threads: int = 0, **families: str) -> Iterator[None]:
        """Overrides the routes on this thread: all, or `select=`, `fuse=` and `cost=`. Scopes nest."""
        with contextlib.closing(_core.RouteScope(self._core, core_routes(backend, threads, **families))):
            yield

    def add_alias(self, name: str, backend: str | None = None, *, threads: int = 0, **families: str) -> None:
        """Names some routes, for use wherever a back end is named."""
        self._core.add_alias(name, core_routes(backend, threads, **families))

    def running_nodes(self) -> list[str]:
        return self._core.running_nodes()

    def shutdown(self) -> None:
        """Stops the nodes that are in `run`, and waits for each to finish its step."""
        self._core.shutdown()


_default = Context()
_never_released = threading.Lock()


def default_context() -> Context:
    """Returns the context of every call that is given none."""
    return _default


def init(backend: str = "auto", **options: Any) -> Context:
    """Makes `Context(backend, **options)` the default. A second call raises RuntimeError."""
    global _default
    context = Context(backend, **options)
    if not _never_released.acquire(blocking=False):
        raise RuntimeError("the default context is set once, and init was called before; make a Context")
    _default = context
    return context


def is_initialized() -> bool:
    """Whether `init` has been called."""
    return _never_released.locked()


def compile(source: str, params: Mapping[str, float] | None = None) -> _core.Cost:
    """`Context.compile` in the default context."""
    return _default.compile(source, params)


def route(
    backend: str | None = None, *, threads: int = 0, **families: str
) -> contextlib.AbstractContextManager[None]:
    """`Context.route` in the default context."""
    return _default.route(backend, threads=threads, **families)


def backends() -> dict[str, tuple[bool, str]]:
    """Tries each back end. Gives whether it is available, and what it runs on or why it cannot."""
    return {name: (available, detail) for name, available, detail in _core.backends()}
