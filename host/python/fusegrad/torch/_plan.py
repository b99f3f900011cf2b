"""One operation with its settings, on tensors that have rows. Nothing here is traced or differentiated."""

import atexit
import collections
import functools
import json
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _arrays, _core, _settings
from .._arrays import HOST
from .._calls import Caller, execute
from .._context import default_context
from .._ports import INDICES, PORTS, ports, rank_of, rows_of
from .._status import account_of, is_fault, warn_of

Tensors = dict[str, Tensor]
ON_BAD = "zero", "nan", "raise"
_ITEMS = {"member_status": "estimates", "fused_status": "groups"}

#: Contexts, poses and timed costs, which a plan's text can only point to
_objects: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
#: The statuses of calls on a GPU, each with the event after which it has reached the host
_unread: collections.deque[tuple[Any, Tensors]] = collections.deque()


def _encoded(value: Any) -> Any:
    if isinstance(value, _core.Cost):
        state = _settings.state_of(value)
        if (1, np.inf) not in state[-1]:
            return {"$cost": state}
    if isinstance(value, np.generic | np.ndarray | Tensor):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    _objects[id(value)] = value
    return {"$object": id(value)}


def _decoded(fields: dict[str, Any]) -> Any:
    if "$cost" in fields:
        return _settings.restored_cost(*fields["$cost"])
    return _objects[fields["$object"]] if "$object" in fields else fields


def text_of(operation: str, keywords: dict[str, Any]) -> str:
    """What a registered operator gets in place of a plan."""
    return json.dumps([operation, keywords], default=_encoded)


@atexit.register
def read_statuses(wait: bool = True) -> None:
    """Gives the warnings of the earlier calls on a GPU."""
    while _unread and (wait or _unread[0][0].query()):
        event, statuses = _unread.popleft()
        event.synchronize()
        warn_of(**{items: status.numpy().ravel() for items, status in statuses.items()})


def _by_rows(flags: Tensor, values: Tensor) -> Tensor:
    return flags.reshape(*flags.shape, *[1] * (values.ndim - flags.ndim))


class Plan:
    def __init__(self, text: str) -> None:
        self.text = text
        self.operation, keywords = json.loads(text, object_hook=_decoded)
        self.on_bad = keywords.pop("on_bad", "zero")
        if self.on_bad not in (*ON_BAD, "silent" if self.operation == "invert" else "zero"):
            raise ValueError(f"on_bad is 'zero', 'nan' or 'raise', not {self.on_bad!r}")
        self.precision, self.context = keywords.pop("precision", None), keywords.get("context")
        self.sorted = keywords.pop("sorted", False)
        cost, expr = keywords.pop("cost", None), keywords.pop("expr", None)
        rule = keywords.pop("rule", None), keywords.pop("weights", "det"), keywords.pop("smoothing", 0)
        self.caller = Caller(np.empty(0), **keywords)
        takes_a_cost = (
            cost is not None or expr is not None or self.operation in ("cost", "through", "pairwise")
        )
        self.cost = self.caller.cost_for(cost, expr) if takes_a_cost else None
        if self.cost is None:
            self.caller.models.check_all_are_taken()
        elif self.cost.of_group and rule[0] is None:
            rule = "information", "det", 0
        self.fusion = _settings.fusion(*rule)
        if self.operation == "through" and self.fusion is None:
            raise ValueError("group was given, but no rule to go through, such as through='information'")
        if self.operation == "cost" and self.fusion is not None:
            raise ValueError(
                "a rule or a group's cost needs group, the number of each estimate's group, or dim"
            )
        self.status_name = "member_status" if self.operation == "fuse" else "status"
        self.output_names = _core.outputs(self.operation)
        self.axis_names = self.caller.settings(self.operation).result_names()
        self.layouts = functools.lru_cache(64)(self._layouts)

    def real_type(self, cov: Tensor) -> str:
        return _settings.real_type(self.precision or ("f32" if cov.dtype == torch.float32 else "f64"))

    def _layouts(
        self,
        real: str,
        shapes: tuple[tuple[str, Any], ...],
        wrt: tuple[str, ...],
        groups: int,
        is_sorted: bool,
    ) -> tuple[_core.Operation, dict[str, tuple[Any, str]]]:
        """The engine's settings, and each result's shape and type, for inputs of these shapes."""
        settings = self.caller.settings(self.operation, self.cost, self.fusion)
        settings.groups, settings.sorted = groups, is_sorted
        declared = ports(self.operation, real)
        inputs = {name: (shape, declared[name].dtype if name in declared else real) for name, shape in shapes}
        return settings, settings.results(inputs, list(wrt))

    def _converted(
        self, place: _arrays.Device, real: str, inputs: Tensors, groups: int
    ) -> tuple[dict[str, Any], int, bool]:
        declared, arrays, is_sorted = ports(self.operation, real), {}, self.sorted
        for name, tensor in inputs.items():
            if name == "group" and groups and tensor.is_cuda:
                torch._assert_async(((tensor >= 0) & (tensor < groups)).all())
                arrays[name] = place.convert(tensor, "int32")
            elif name in INDICES:
                arrays[name], count, never_falls = place.groups(name, tensor)
                if name == "group" and 0 < groups < count:
                    raise ValueError(f"group holds {count - 1}, but groups is {groups}")
                if name == "group":
                    groups, is_sorted = groups or count, is_sorted or never_falls
                if place.on_gpu:
                    self.caller.check_index(name, count, inputs, self.operation)
            elif name not in ("mask", "params", "seen"):
                dtype = declared[name].dtype if name in declared else real
                if place is HOST and tensor.dtype in (torch.float64, torch.float32) and tensor.is_cpu:
                    arrays[name] = np.asarray(tensor.numpy(force=True), dtype, order="C")
                else:
                    arrays[name] = place.reals(name, tensor, dtype)
        return arrays, groups, is_sorted

    def _engine(
        self, inputs: Tensors, wrt: tuple[str, ...], groups: int, only: str = ""
    ) -> tuple[Tensors, bool, int]:
        """Every result, or `only` that one and the gradients; whether any may be faulty; the groups."""
        cov = inputs["cov"]
        place, real = HOST if cov.is_cpu else _arrays.device_of(cov), self.real_type(cov)
        arrays, groups, is_sorted = self._converted(place, real, inputs, groups)
        shapes = tuple([(name, array.shape) for name, array in arrays.items()])
        settings, layouts = self.layouts(real, shapes, wrt, groups, is_sorted)
        if "params" in inputs and self.cost is not None:
            cost = self.cost.with_params(dict(zip(self.cost.params, inputs["params"].tolist(), strict=True)))
            settings = self.caller.settings(self.operation, cost, self.fusion)
            settings.groups, settings.sorted = groups, is_sorted
        results = {
            name: place.empty(shape, dtype)
            for name, (shape, dtype) in layouts.items()
            if not only or name == only or name.startswith("grad_")
        }
        mask = place.view("mask", inputs["mask"]) if "mask" in inputs else None
        context = self.context or default_context()
        faulty = execute(place, context, self.caller.routes, settings, arrays, results, mask)
        if place is HOST:
            results = {name: torch.from_numpy(array) for name, array in results.items()}
        return results, faulty, groups

    def _report(self, results: Tensors) -> None:
        items = "pairs" if self.operation == "pairwise" else "estimates"
        statuses = {_ITEMS.get(name, items): own for name, own in results.items() if name.endswith("status")}
        if results[self.status_name].is_cuda and self.on_bad != "raise":
            read_statuses(wait=False)
            copies = {name: status.to("cpu", non_blocking=True) for name, status in statuses.items()}
            _unread.append(
                (torch.cuda.current_stream(results[self.status_name].device).record_event(), copies)
            )
            return
        arrays = {name: status.cpu().numpy().ravel() for name, status in statuses.items()}
        if self.on_bad == "raise" and (account := account_of(arrays)):
            raise ValueError(account)
        warn_of(**arrays)

    def _stand_in(self, status: Tensor, values: Tensor) -> Tensor:
        """With 0 for the items that were set aside, or under on_bad="nan" with NaN for the faulty ones."""
        values = values.masked_fill(_by_rows(status != 0, values), 0)
        return (
            values.masked_fill(_by_rows(is_fault(status), values), torch.nan)
            if self.on_bad == "nan"
            else values
        )

    @staticmethod
    def _groups_with(flags: Tensor, group: Tensor, groups: int) -> Tensor:
        return flags.new_zeros(groups + 1).index_fill_(0, torch.where(flags, group, groups), True)[:-1]

    def _on_every_axis(self, name: str, gradient: Tensor, dim: int) -> Tensor:
        """The engine gives an estimate's gradients on the kept axes. The others' are 0."""
        if name not in ("grad_mean", "grad_cov") or not self.caller.axes:
            return gradient
        kept, rank = torch.tensor(self.caller.axes, device=gradient.device), rank_of(name)
        whole = gradient.new_zeros((*gradient.shape[:-rank], *[dim] * rank))
        whole[(..., kept) if rank == 1 else (..., kept[:, None], kept)] = gradient
        return whole

    def forward(self, inputs: Tensors, wrt: tuple[str, ...], groups: int) -> tuple[Tensors, bool]:
        """The results, and whether any may be faulty. `wrt` names optional outputs, and inputs with rows."""
        results, faulty, groups = self._engine(inputs, wrt, groups)
        status = results[self.status_name]
        if faulty:
            if self.on_bad != "silent":
                self._report(results)
            for name, values in results.items():
                if name.startswith("grad_") or (name == "cost" and self.operation != "pairwise"):
                    results[name] = self._stand_in(status, values)
        if self.caller.axes:
            results = {
                name: self._on_every_axis(name, own, inputs["cov"].shape[-1]) for name, own in results.items()
            }
        if self.fusion is not None:
            self._finish_groups(results, inputs["group"].to(status.device, torch.int64), groups, faulty)
        for name in "new_mean", "fused_mean":
            if name in results and inputs["mean"].dtype == torch.float32:
                results[name] = results[name].float()
        return results, faulty

    def _finish_groups(self, results: Tensors, group: Tensor, groups: int, faulty: bool) -> None:
        status = results[self.status_name]
        if "cost" in results:  # Each member carries its group's.
            _arrays.check_not_sparse("group", groups, len(group), results["cost"].element_size())
            rows = torch.where(status == 0, group, groups) if faulty else group
            results["cost"] = (
                results["cost"].new_zeros(groups + 1).scatter_(0, rows, results["cost"])[:-1].clone()
            )
        if faulty and self.on_bad == "nan":
            spoilt = self._groups_with(is_fault(status), group, groups)
            for name in results.keys() & {"cost", "fused_mean", "fused_cov"}:
                results[name] = results[name].masked_fill(_by_rows(spoilt, results[name]), torch.nan)

    def backward(self, inputs: Tensors, wrt: tuple[str, ...], groups: int) -> Tensors:
        """The inputs also have the slopes `grad_NAME`, and as `seen` the statuses of the way forward."""
        results, faulty, groups = self._engine(inputs, wrt, groups, self.status_name)
        status, seen = results.pop(self.status_name), inputs["seen"]
        for name, gradient in results.items():
            given = inputs[name.removeprefix("grad_")]
            if faulty:
                gradient = self._finished(name, gradient, inputs, status, seen, groups)
            results[name] = self._on_every_axis(name, gradient, given.shape[-1] if given.ndim else 0).to(
                given
            )
        return results

    def _finished(
        self, name: str, gradient: Tensor, inputs: Tensors, status: Tensor, seen: Tensor, groups: int
    ) -> Tensor:
        """An item that was set aside gets 0. One that failed only on the way back is NaN, and so are sums."""
        kind, has_rows = rows_of(self.operation, name, inputs), gradient.ndim > rank_of(name)
        # A track moves on even at a message that was set aside.
        moves_on = self.operation == "track" and name in ("grad_transition", "grad_noise")
        if kind == "item" and (has_rows or seen.ndim == 0) and seen.ndim < 2 and not moves_on:
            return self._stand_in(seen, gradient)
        if kind == "group" and has_rows and name.startswith("grad_target_"):
            used = self._groups_with(seen == 0, inputs["group"].to(seen.device, torch.int64), groups)
            gradient = gradient.masked_fill(_by_rows(~used, gradient), 0)
        spoilt = (status != seen) | is_fault(seen) if self.on_bad == "nan" else status != seen
        return gradient.masked_fill(spoilt.any(), torch.nan)

    def outputs(self, inputs: Tensors, wrt: tuple[str, ...], groups: Any) -> Tensors:
        """Empty tensors like those of `forward`. Sizes may be symbols, so the engine gets small ones."""
        stand_ins = {"item": 2, "target": 3, "group": 5, "sender": 7}
        sizes, shapes = {5: groups}, []
        for name, tensor in inputs.items():
            shape, rank = tuple(tensor.shape), rank_of(name)
            if len(shape) > rank:
                rows = stand_ins[rows_of(self.operation, name, inputs)]
                sizes.setdefault(rows, shape[0])
                shape = rows, *shape[1:]
            if name not in ("mask", "params"):
                shapes.append((name, tuple(map(int, shape))))
        layouts = self.layouts(
            self.real_type(inputs["cov"]), tuple(shapes), wrt, 5 * ("group" in inputs), False
        )[1]
        empties = {}
        for name, (shape, dtype) in layouts.items():
            lead = (
                [5]
                if rows_of(self.operation, name, inputs) == "group"
                else shape[: len(shape) - PORTS[name].rank]
            )
            narrow = name.endswith("_mean") and inputs["mean"].dtype == torch.float32
            empties[name] = inputs["cov"].new_empty(
                [*(sizes.get(rows, rows) for rows in lead), *shape[len(lead) :]],
                dtype=torch.float32 if narrow else getattr(torch, dtype),
            )
        return empties


plan_of = functools.lru_cache(256)(Plan)


@functools.lru_cache(256, typed=True)
def _hashed_plan(operation: str, **keywords: Any) -> Plan:
    return plan_of(text_of(operation, keywords))


def plan_for(operation: str, keywords: dict[str, Any]) -> Plan:
    if any(isinstance(value, list | dict | np.ndarray | Tensor) for value in keywords.values()):
        return plan_of(text_of(operation, keywords))
    return _hashed_plan(operation, **keywords)
