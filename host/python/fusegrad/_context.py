"""Contexts, routes and runtimes."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core, _settings
from ._arrays import HOST, Array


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
        return self._core.compile(source, _settings.parameters(params))

    @property
    def routes(self) -> Routes:
        """Those that hold on this thread now."""
        routes = self._core.routes()
        return Routes(routes.select, routes.fuse, routes.cost, routes.threads)

    @contextlib.contextmanager
    def route(self, backend: str | None = None, *, threads: int = 0, **families: str) -> Iterator[None]:
        """Overrides the routes on this thread: all, or `select=`, `fuse=` and `cost=`. Scopes nest."""
        scope = _core.RouteScope(self._core, core_routes(backend, threads, **families))
        try:
            yield
        finally:
            scope.close()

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
    """That of every call that is given none."""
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


class VarMeta(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    place: str  #: "host" or "cuda:0"


class Runtime:
    """Named arrays that stay on a back end between runs."""

    def __init__(self, context: Context | None = None) -> None:
        self.context = context or _default
        self._core = _core.Runtime(self.context._core)

    def set_var(self, name: str, values: Array) -> None:
        """Copies them to where costs are routed. Flat integers are indices; a mean must be float64."""
        values = HOST.view(name, values)
        if values.dtype.kind in "iu" and values.ndim == 1:
            self._core.set_var(name, HOST.indices(name, values)[0])
        else:
            real = "float32" if values.dtype == np.float32 else "float64"
            self._core.set_var(name, HOST.reals(name, values, real))

    def get_var(self, name: str) -> NDArray[Any]:
        return self._core.get_var(name, self._core.get_var_meta(name))

    def get_var_meta(self, name: str) -> VarMeta:
        """Neither copies nor waits."""
        meta = self._core.get_var_meta(name)
        dtype = ("float64", "float32", "int32", "uint8")[meta.precision]
        return VarMeta(tuple(meta.shape), np.dtype(dtype), meta.place)

    def del_var(self, name: str) -> None:
        self._core.del_var(name)

    def clear(self) -> None:
        self._core.clear()

    def run(
        self,
        cost: str | _core.Cost | None = None,
        *,
        rule: str | None = None,
        pull_back: bool = False,
        bindings: Mapping[str, str] | None = None,
        weights: str = "det",
        smoothing: float = 0,
        axes: Sequence[int] | None = None,
        angles: Sequence[int] | None = None,
        gate: float | None = None,
        min_variance: float = 0,
    ) -> None:
        """Runs a cost, a rule, a cost through a rule or a rule's pull-back on variables.

        `bindings` names the variable at each port. A port that is left out takes the variable of its own
        name, unless it is optional. These are the ports, with the optional ones in brackets:

        - A cost: from mean, cov, [target_mean, target_cov, target_index] to cost, grad_mean, grad_cov and
          status. Through a rule, it also takes group.
        - A rule: from mean, cov and group to fused_mean, fused_cov, count, fused_status, member_status and,
          under `intersection`, weight.
        - A pull-back: from mean, cov, group, fused_grad_mean and fused_grad_cov to grad_mean, grad_cov and
          status.
        """
        self._core.run(
            _core.Cost(cost) if isinstance(cost, str) else cost,
            _settings.fusion(rule, weights, smoothing),
            pull_back,
            _settings.sensors(axes, angles, gate, min_variance),
            dict(bindings or {}),
        )

    def apply(
        self,
        operation: str,
        *,
        bindings: Mapping[str, str] | None = None,
        wrt: Sequence[str] = (),
        cost: str | _core.Cost | None = None,
        rule: str | None = None,
        weights: str = "det",
        smoothing: float = 0,
        axes: Sequence[int] | None = None,
        angles: Sequence[int] | None = None,
        gate: float | None = None,
        min_variance: float = 0,
    ) -> None:
        """`fusegrad.apply` on variables. An optional input, or an output's gradient, must be bound."""
        settings = _core.Operation(
            operation,
            _core.Cost(cost) if isinstance(cost, str) else cost,
            _settings.fusion(rule, weights, smoothing),
            _settings.sensors(axes, angles, gate, min_variance),
            0,
            None,
        )
        self._core.apply(settings, dict(bindings or {}), _settings.names(wrt))
