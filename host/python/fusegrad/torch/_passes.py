"""A plan's forward and backward pass on tensors, with `on_bad` applied. Nothing here is traced."""

import atexit
import collections
from typing import Any

import torch
from torch import Tensor

from .._base.arrays import check_not_sparse
from .._base.status import describe_faults, is_fault, warn_of
from .._engine.plan import Run, plan_for

Tensors = dict[str, Tensor]

_POSITIONS = {"pose", "mount", "lever", "offset", "measured_mean", "prior_mean"}

#: The statuses of calls on a GPU, each with the event after which it has reached the host
_unread: collections.deque[tuple[Any, Tensors]] = collections.deque()


@atexit.register
def read_statuses(wait: bool = True) -> None:
    """Gives the warnings of the earlier calls on a GPU."""
    while _unread and (wait or _unread[0][0].query()):
        event, statuses = _unread.popleft()
        event.synchronize()
        warn_of(**{items: status.numpy().ravel() for items, status in statuses.items()})


def _filled(values: Tensor, rows: Tensor, value: float) -> Tensor:
    return values.masked_fill(rows.reshape(*rows.shape, *[1] * (values.ndim - rows.ndim)), value)


def _groups_with(members: Tensor, group: Tensor, groups: int) -> Tensor:
    """Marks each group that has a marked member."""
    rows = torch.where(members, group.to(members.device, torch.int64), groups)
    return members.new_zeros(groups + 1).index_fill_(0, rows, True)[:-1]


class Passes:
    """Unlike the plan itself, this gives a group's cost one row for each group."""

    def __init__(self, operation: str, options: dict[str, Any]) -> None:
        self.options, options = options, dict(options)  # The first keeps a context or poses alive.
        self.on_bad = options.pop("on_bad", "nan")
        if self.on_bad not in ("zero", "nan", "raise"):
            raise ValueError(f"on_bad is 'zero', 'nan' or 'raise', not {self.on_bad!r}")
        self.quiet, self.is_regular = options.pop("_quiet", False), options.pop("_regular", False)
        self.plan = plan_for(operation, options)
        self.signature = self.plan.signature
        self.status = self.signature.statuses[0]
        has_limit = any(options.get(name) is not None for name in ("gate", "max_age"))
        self.filters = has_limit or "robust" in (options.get("rule"), options.get("within"))

    def has_coarse_means(self, inputs: Tensors) -> bool:
        """Whether the new means are float32, which would round a position on the Earth to half a metre."""
        if inputs["mean"].dtype != torch.float32 or self.options.get("poses") is not None:
            return False
        return all(inputs[name].dtype != torch.float64 for name in inputs.keys() & _POSITIONS)

    def forward(self, inputs: Tensors, wrt: tuple[str, ...], groups: int) -> Run:
        """`wrt` names optional outputs, and inputs that have a row for each item."""
        run = results, may_have_faults, groups = self._run(inputs, wrt, groups, None)
        status = results[self.status]
        if may_have_faults and not self.quiet:
            self._report(self.plan.statuses(results))
        for name, values in results.items() if may_have_faults or self.plan.axes else ():
            if may_have_faults and (
                name.startswith("grad_") or (name == "cost" and not self.signature.on_pairs)
            ):
                values = self._replace_bad(values, status, inputs)
            results[name] = self._on_every_axis(name, values, inputs)
        if self.signature.has_group_cost:
            cost, group = results["cost"], inputs["group"].to(status.device, torch.int64)
            check_not_sparse("group", groups, len(group), cost.element_size())
            rows = torch.where(status == 0, group, groups) if may_have_faults else group
            results["cost"] = cost.new_zeros(groups + 1).scatter_(0, rows, cost)[:-1].clone()
        if may_have_faults and self.on_bad == "nan" and self.plan.fusion:
            spoilt = _groups_with(is_fault(status), inputs["group"], groups)
            for name in results.keys() & {"cost", "fused_mean", "fused_cov"}:
                results[name] = _filled(results[name], spoilt, torch.nan)
        if self.has_coarse_means(inputs):
            for name in results.keys() & {"new_mean", "fused_mean"}:
                results[name] = results[name].float()
        return run

    def backward(self, inputs: Tensors, wrt: tuple[str, ...], groups: int, status: Tensor) -> Tensors:
        """The inputs include the loss's gradients at the outputs. `status` is that of the forward pass."""
        results, may_have_faults, groups = self._run(inputs, wrt, groups, (self.status,))
        failed_now = results.pop(self.status) != status if may_have_faults else results.pop(self.status)
        for name, gradient in results.items():
            if may_have_faults:
                gradient = self._without_faults(name, gradient, inputs, status, failed_now, groups)
            results[name] = self._on_every_axis(name, gradient, inputs).to(inputs[name.removeprefix("grad_")])
        return results

    def _run(self, inputs: Tensors, wrt: tuple[str, ...], groups: int, outputs: tuple[str] | None) -> Run:
        if not inputs["cov"].is_cpu:
            return self.plan.run(inputs, wrt, outputs=outputs, groups=groups, is_regular=self.is_regular)
        arrays = {
            name: own.numpy(force=True) if own.is_cpu and own.dtype != torch.bfloat16 else own
            for name, own in inputs.items()
        }
        run = self.plan.run(arrays, wrt, outputs=outputs, groups=groups, is_regular=self.is_regular)
        for name, array in run.results.items():
            run.results[name] = torch.from_numpy(array)
        return run

    def _report(self, statuses: Tensors) -> None:
        first = next(iter(statuses.values()))
        if first.is_cuda and self.on_bad != "raise":
            if torch.cuda.is_current_stream_capturing():  # A replay runs no Python, so it cannot warn.
                return
            read_statuses(wait=False)
            copies = {items: status.to("cpu", non_blocking=True) for items, status in statuses.items()}
            _unread.append((torch.cuda.current_stream(first.device).record_event(), copies))
            return
        arrays = {items: status.cpu().numpy().ravel() for items, status in statuses.items()}
        if self.on_bad == "raise" and (text := describe_faults(arrays)):
            raise ValueError(text)
        warn_of(**arrays)

    def _replace_bad(self, values: Tensor, status: Tensor, inputs: Tensors) -> Tensor:
        """The engine gave NaN to the items that were set aside. That becomes 0, unless it is to show a fault.

        A GPU is not asked whether there are any, so a pass over the values is spared where there can be none.
        """
        if self.on_bad == "zero":
            return _filled(values, status != 0, 0)
        may_filter = self.filters or "mask" in inputs
        return _filled(values, (status != 0) & ~is_fault(status), 0) if may_filter else values

    def _without_faults(
        self, name: str, gradient: Tensor, inputs: Tensors, status: Tensor, failed_now: Tensor, groups: int
    ) -> Tensor:
        """Gives 0 to an item that was set aside. If one failed only in this pass, the sums are NaN."""
        kind, has_rows = self.signature.rows_of(name, inputs), gradient.ndim > self.signature.ports[name].rank
        # A track moves on even at a message that was set aside.
        moves_on = self.signature.is_scan and name in ("grad_transition", "grad_noise")
        if kind == "item" and (has_rows or status.ndim == 0) and status.ndim < 2 and not moves_on:
            return self._replace_bad(gradient, status, inputs)
        if kind == "group" and has_rows and name.startswith("grad_target_"):
            gradient = _filled(gradient, ~_groups_with(status == 0, inputs["group"], groups), 0)
        spoilt = failed_now | is_fault(status) if self.on_bad == "nan" else failed_now
        return gradient.masked_fill(spoilt.any(), torch.nan)

    def _on_every_axis(self, name: str, gradient: Tensor, inputs: Tensors) -> Tensor:
        """Pads an estimate's gradient with 0, since the engine gives it only on the kept axes."""
        if not self.plan.axes or name not in ("grad_mean", "grad_cov"):
            return gradient
        kept, rank = torch.tensor(self.plan.axes, device=gradient.device), self.signature.ports[name].rank
        whole = gradient.new_zeros((*gradient.shape[:-rank], *[inputs["cov"].shape[-1]] * rank))
        whole[(..., kept) if rank == 1 else (..., kept[:, None], kept)] = gradient
        return whole
