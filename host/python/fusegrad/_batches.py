"""Arrays in, arrays out: `newest`, `fuse`, `gradients` and `pull_back`."""

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _core, _settings
from ._arrays import HOST, Array, check_shape
from ._calls import Caller
from ._context import Context, core_routes, default_context
from ._forms import FORMS
from ._ordinary import ordinary
from ._ports import OF_SENDERS
from ._settings import Axes
from ._steps import Replay, pair, replayed, take_inputs

#: (t, T), where either may be None, or t alone.
Target: TypeAlias = tuple[Array | None, Array | None] | Array | None


@dataclass(frozen=True, eq=False)
class Fused:
    """One estimate for each of G groups. One that was set aside is NaN."""

    mean: Array  #: [G, d]
    cov: Array  #: [G, d, d]
    count: Array  #: [G]: the members used
    status: Array  #: [G]
    member_status: Array  #: [N]: a member's own fault or, if it has none, its group's
    weight: Array | None  #: [N] under `intersection`

    # These stand outside the fields, so that those still unpack as six.
    __slots__ = ("__dict__", "__weakref__", "_more")

    @property
    def agreement(self) -> Array | None:
        """[G]: Σ rᵀS⁻¹r over the members' residuals r, under `information` and `intersection`.

        Honest members give about (n - 1) d. Far more means that the result is not to be believed.
        """
        return getattr(self, "_more", {}).get("agreement")

    @property
    def time(self) -> Array | None:
        """Under a motion, each group's common time: [G], or `at` as it was given."""
        return getattr(self, "_more", {}).get("time")

    @property
    def replay(self) -> Replay | None:
        """With `every`, what the groups and members stand for."""
        return getattr(self, "_more", {}).get("replay")

    @property
    def group_ids(self) -> list[Any] | None:
        """If `group` held names, that of each row."""
        return getattr(self, "_more", {}).get("group_ids")

    def __reduce__(self) -> tuple[Any, ...]:
        return with_more, (getattr(self, "_more", {}), *vars(self).values())


def with_more(more: dict[str, Any], *fields: Array) -> Fused:
    fused = Fused(*fields)
    object.__setattr__(fused, "_more", more)
    return fused


@dataclass(frozen=True, eq=False)
class Gradients:
    """A cost and its derivatives for each estimate, in input order. They are NaN if it was set aside."""

    cost: Array  #: [N], or None from `pull_back`
    grad_mean: Array  #: [N, d]
    grad_cov: Array  #: [N, d, d]: the symmetric G with d cost = trace(G dS)
    status: Array  #: [N]

    # Each is None unless `wrt` names it. It has the shape of its input, so a shared one's is a sum.
    grad_member_weight: ClassVar[Array] = None
    grad_target_mean: ClassVar[Array] = None
    grad_target_cov: ClassVar[Array] = None
    grad_params: ClassVar[Any] = None  #: By name
    grad_time: ClassVar[Array] = None
    grad_process_noise: ClassVar[Array] = None
    # That of the form in which the covariance was given comes with `grad_cov`.
    grad_scale_tril: ClassVar[Array] = None
    grad_var: ClassVar[Array] = None
    grad_information: ClassVar[Array] = None

    replay: ClassVar[Replay | None] = None  #: With `every`, what the rows stand for


_Result = TypeVar("_Result", Fused, Gradients)
_FUSED_PORTS = {"mean": "fused_mean", "cov": "fused_cov", "status": "fused_status"}
DEFAULT_WRT = ("mean", "cov")
INNOVATION = "innovation"
RULE_OUTPUTS = {"information": ["agreement"], "intersection": ["agreement", "weight"]}


def _optional_outputs(rule: str, inputs: Mapping[str, Array]) -> list[str]:
    """Those of a fusion that only some calls have."""
    finds_time = "process_noise" in inputs and "at" not in inputs
    return [*RULE_OUTPUTS.get(rule, []), *["fused_time"] * finds_time]


class Batch(Caller):
    """N estimates, converted and checked, and perhaps their groups."""

    def __init__(
        self,
        mean: Array,
        cov: Array,
        group: Array | None = None,
        *settings: Any,
        sender: Array | None = None,
        member_weight: Array | None = None,
        **keywords: Any,
    ) -> None:
        steps = take_inputs(keywords)
        super().__init__(cov, *settings, **keywords)
        self.mean, self.cov = _arrays.estimates(self.place, mean, self.cov, self.real)
        self.count = len(self.mean)
        self.group = None
        if group is not None:
            self.group, self.groups, self.sorted = self.place.groups("group", group)
            _arrays.check_shape(
                "group", self.group, f"mean has shape {tuple(self.mean.shape)}", (self.count,)
            )
        self.dim = self.sensors.kept_dim(self.mean.shape[1])
        if self.names:
            self.dim = len(self.settings("to_common").result_names())
        self.more = {}  #: The other inputs
        steps |= self.models.arrays
        if steps or sender is not None or member_weight is not None:
            self.more = self.convert("fuse", {"sender": sender, "member_weight": member_weight, **steps})

    def fuse(self, rule: str, weights: str = "det", smoothing: float = 0, out: Fused | None = None) -> Fused:
        fusion = _settings.rule(rule, weights, smoothing)
        wrt = _optional_outputs(rule, self.more)
        reused = _by_port(Fused, out, _FUSED_PORTS)
        if reused and out and "agreement" in wrt and getattr(out.agreement, "shape", None) == (self.groups,):
            reused["agreement"] = "agreement", out.agreement
        results = self.run("fuse", self.members(), wrt, None, fusion, out=reused)
        more = {
            "agreement": results.pop("agreement", None),
            "time": results.pop("fused_time", self.more.get("at")),
        }
        fused = _as_result(Fused, out, results, _FUSED_PORTS)
        object.__setattr__(fused, "_more", more)
        return fused

    def gradients(
        self,
        cost: _core.Cost,
        target: Target = None,
        fusion: _core.Fusion | None = None,
        out: Gradients | None = None,
        wrt: Sequence[str] = DEFAULT_WRT,
    ) -> Gradients:
        if cost.of_group and fusion is None:
            fusion = _core.Fusion("information", "det", 0)
        if fusion is None and self.group is not None:
            raise ValueError("group was given, but no rule to go through, such as through='information'")
        tells_senders = self.poses or self.models.corrections or not self.more.keys().isdisjoint(OF_SENDERS)
        idle_sender = "sender" in self.more and not tells_senders
        if fusion is None and (idle_sender or "member_weight" in self.more or self.within):
            raise ValueError("within, sender and member_weight need group, and a rule to go through")
        operation, inputs = (
            ("cost", {"mean": self.mean, "cov": self.cov, **self.more})
            if fusion is None
            else ("through", self.members())
        )
        inputs |= self._targets(target, "estimates" if fusion is None else "groups")
        results = self.run(operation, inputs, wrt, cost, fusion, out=_by_port(Gradients, out, {}))
        return _as_result(Gradients, out, self.models.name_gradients(results, cost), {})

    def innovations(self, out: Gradients | None, wrt: Sequence[str]) -> Gradients:
        group = (
            self.convert("track", {"group": np.zeros(self.count, np.int32)})
            if self.group is None
            else {"group": self.group}
        )
        more = self.convert("track", self.more)
        inputs = {"mean": self.mean, "cov": self.cov, **group, **more}
        results = self.run(
            "track", inputs, wrt, out=_by_port(Gradients, out, {}), without=("new_mean", "new_cov", "segment")
        )
        return _as_result(Gradients, out, self.models.name_gradients(results, None), {})

    def pull_back(
        self,
        fusion: _core.Fusion,
        grad_mean: Array,
        grad_cov: Array,
        out: Gradients | None = None,
        wrt: Sequence[str] = DEFAULT_WRT,
    ) -> Gradients:
        grad_mean = self.place.reals("grad_mean", grad_mean, self.real)
        grad_cov = self.place.reals("grad_cov", grad_cov, self.real)
        shape = (self.groups, self.dim)
        check_shape("grad_mean", grad_mean, f"the fused mean has shape {shape}", shape)
        check_shape("grad_cov", grad_cov, f"the fused mean has shape {shape}", (*shape, self.dim))
        inputs = self.members() | {"grad_fused_mean": grad_mean, "grad_fused_cov": grad_cov}
        ports = {"status": "member_status"}
        unwanted = ("count", *_FUSED_PORTS.values())
        results = self.run(
            "fuse", inputs, wrt, None, fusion, out=_by_port(Gradients, out, ports), without=unwanted
        )
        return _as_result(Gradients, out, self.models.name_gradients(results, None), ports)

    def members(self) -> dict[str, Array]:
        if self.group is None:
            raise ValueError(
                "a rule or a group's cost needs group, the number of each estimate's group, or dim"
            )
        return {"mean": self.mean, "cov": self.cov, "group": self.group, **self.more}

    def warn(self, result: _Result) -> _Result:
        """Of what the last call set aside."""
        if isinstance(result, Fused):
            self.warn_of(estimates=result.member_status, groups=result.status)
        else:
            self.warn_of(estimates=result.status)
        return result

    def _targets(self, target: Target, items: str) -> dict[str, Array]:
        rows = self.count if items == "estimates" else self.groups
        because = f"the {items}' means have shape {(rows, self.dim)}"
        mean, cov = pair("target", target)
        arrays = {}
        for field, array, dtype, shape in (
            ("mean", mean, "float64", (self.dim,)),
            ("cov", cov, self.real, (self.dim, self.dim)),
        ):
            if array is not None:
                array = arrays[f"target_{field}"] = self.place.reals(f"the target's {field}", array, dtype)
                check_shape(f"the target's {field}", array, because, shape, (rows, *shape))
        return arrays


def _by_port(
    kind: type[_Result], out: _Result | None, ports: Mapping[str, str]
) -> dict[str, tuple[str, Array]] | None:
    """The arrays of an earlier result. `ports` has the names that are not those of its fields."""
    if out is None:
        return None
    if not isinstance(out, kind):
        raise TypeError(f"out must be an earlier {kind.__name__}, not {type(out).__name__}")
    return {
        ports.get(name, name): (name, array)
        for name, array in vars(out).items()
        if name not in ("grad_params", "replay")
        and name.removeprefix("grad_") not in FORMS
        and not name.endswith("_ids")
    }


def _as_result(
    kind: type[_Result], out: _Result | None, results: dict[str, Array], ports: Mapping[str, str]
) -> _Result:
    fields = {
        field.name: results.pop(ports.get(field.name, field.name), None) for field in dataclasses.fields(kind)
    }
    result = kind(**fields) if out is None else out
    for name in "grad_params", "replay":
        vars(result).pop(name, None)
    vars(result).update(results)
    return result


def _counters(name: str, given: Array) -> NDArray[np.uint64]:
    array = HOST.view(name, given)
    try:
        if array.dtype.kind not in "iu":  # NumPy makes floats of a list that has numbers either side of 2⁶³.
            array = np.array([operator.index(number) for number in given], object)
        if not (array < 0).any():
            return np.asarray(array, np.uint64, order="C")
    except (TypeError, OverflowError):
        pass
    raise ValueError(f"{name} must hold integers from 0 to 2**64 - 1")


def newest(
    sender: Array,
    object: Array,
    counter: Array,
    epoch: Array | None = None,
    *,
    backend: str | None = None,
    threads: int | None = None,
    context: Context | None = None,
) -> NDArray[np.int32]:
    """The position of the newest message of each (sender, object), in the order in which they first appear.

    That is the highest epoch, then the highest counter, then the first seen. The arrays are on the host.
    """
    keys: dict[str, Any] = {"counter": _counters("counter", counter)}
    if epoch is not None:
        keys["epoch"] = _counters("epoch", epoch)
    keys["sender"], keys["object"] = HOST.indices("sender", sender)[0], HOST.indices("object", object)[0]
    for name, array in keys.items():
        check_shape(name, array, f"sender has shape {keys['sender'].shape}", (keys["sender"].size,))
    arrays = map(keys.get, ("sender", "object", "counter", "epoch"))
    return (context or default_context())._runtime.newest(core_routes(backend, threads), *arrays)


def _batch(
    arrays: dict[str, Array], every: float | None, *settings: Any, **steps: Any
) -> tuple[Replay | None, Batch]:
    replay = None
    if every is not None:
        replay, arrays = replayed(arrays | take_inputs(steps), every, steps.get("max_age"))
        if not (
            steps.get("within") or steps.get("poses") or steps.get("correct") or arrays.keys() & OF_SENDERS
        ):
            arrays.pop("sender", None)
    return replay, Batch(
        arrays.pop("mean"), arrays.pop("cov"), arrays.pop("group"), *settings, **arrays, **steps
    )


@ordinary("fuse")
def fuse(
    mean: Array,
    cov: Array = None,
    group: Array = None,
    rule: str = "information",
    *,
    weights: str = "det",
    smoothing: float = 0,
    member_weight: Array | None = None,
    within: str | None = None,
    sender: Array | None = None,
    axes: Axes | None = None,
    angles: Axes | None = None,
    gate: float | None = None,
    min_variance: float = 0,
    precision: str | None = None,
    backend: str | None = None,
    threads: int | None = None,
    context: Context | None = None,
    out: Fused | None = None,
    every: float | None = None,
    **steps: Any,
) -> Fused:
    """Fuses the estimates of each group. A bad member is left out of its group.

    `mean` is [N, d] and `cov` [N, d, d]. `group` numbers them from 0, in any order; there are max(group) + 1
    groups. The precision is float32 if `cov` is, unless one is given. `out` is an earlier result to write
    into.

    The arrays may have other leading axes, which broadcast. `dim` then names the axis along which each group
    lies, in place of `group`. `scale_tril`, `var` or `information` may stand for `cov`, and a data frame of
    messages for all three. Items whose `mask` is false are left out.

    `member_weight` is [N], and gives `intersection` its weights. With the rule `within`, each sender's
    members of a group are first fused into one; `sender` is [N].

    The `steps` are the keywords of `to_common`, and `motion`, `process_noise`, `at` and `max_age`. Under a
    motion, the members are first predicted to their group's latest `time`, or to `at`. `every` replays them,
    and the result's `replay` says which message, group and time each row stands for.
    """
    arrays = {"mean": mean, "cov": cov, "group": group, "sender": sender, "member_weight": member_weight}
    settings = axes, angles, gate, min_variance, precision, backend, threads, context
    replay, batch = _batch(arrays, every, *settings, within=within, **steps)
    fused = batch.fuse(rule, weights, smoothing, out)
    if replay:
        object.__setattr__(
            fused, "_more", {"agreement": fused.agreement, "time": replay.time, "replay": replay}
        )
    return batch.warn(fused)


@ordinary("cost")
def gradients(
    mean: Array,
    cov: Array = None,
    cost: str | _core.Cost | None = None,
    target: Target = None,
    *,
    expr: str | None = None,
    params: Mapping[str, Any] | None = None,
    group: Array | None = None,
    through: str | None = None,
    weights: str = "det",
    smoothing: float = 0,
    member_weight: Array | None = None,
    within: str | None = None,
    sender: Array | None = None,
    axes: Axes | None = None,
    angles: Axes | None = None,
    gate: float | None = None,
    min_variance: float = 0,
    precision: str | None = None,
    backend: str | None = None,
    threads: int | None = None,
    context: Context | None = None,
    out: Gradients | None = None,
    wrt: str | Sequence[str] = DEFAULT_WRT,
    every: float | None = None,
    **steps: Any,
) -> Gradients:
    """The cost of each estimate, and its gradients with respect to the mean and the covariance.

    `target` is (t, T), where t is [d] or [N, d], and T is [d, d], [N, d, d] or None. With `group` and the
    rule `through`, the cost is that of each group's fused estimate, with G targets in place of N. Every
    member then gets its group's cost and its own total derivative.

    The cost "innovation" takes the keywords of `track`. Each message gets the cost of its own update, and the
    gradients of the sum over its group.

    `wrt` names the gradients to compute, among "mean", "cov", "target_mean", "target_cov", "params", and any
    other real array that was given. Each comes back as `grad_NAME`. The other keywords are those of `fuse`.
    """
    arrays = {"mean": mean, "cov": cov, "group": group, "sender": sender, "member_weight": member_weight}
    settings = axes, angles, gate, min_variance, precision, backend, threads, context
    replay, batch = _batch(arrays, every, *settings, within=within, params=params, **steps)
    fusion = _settings.fusion(through, weights, smoothing)
    if isinstance(cost, str) and cost == INNOVATION:
        if any(given is not None for given in (target, expr, fusion, every)):
            raise ValueError("the cost innovation takes no target, expr, through or every")
        return batch.warn(batch.innovations(out, _settings.names(wrt)))
    result = batch.gradients(batch.cost_for(cost, expr), target, fusion, out, _settings.names(wrt))
    if replay:
        vars(result)["replay"] = replay
    return batch.warn(result)


@ordinary("fuse")
def pull_back(
    mean: Array,
    cov: Array,
    group: Array,
    rule: str,
    grad_mean: Array,
    grad_cov: Array,
    *,
    weights: str = "det",
    smoothing: float = 0,
    out: Gradients | None = None,
    wrt: str | Sequence[str] = DEFAULT_WRT,
    **keywords: Any,
) -> Gradients:
    """Turns a loss's gradients at what `fuse` gives for these arguments into gradients at the members."""
    batch = Batch(mean, cov, group, **keywords)
    fusion = _settings.rule(rule, weights, smoothing)
    return batch.warn(batch.pull_back(fusion, grad_mean, grad_cov, out, _settings.names(wrt)))
