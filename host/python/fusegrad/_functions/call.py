"""The call that each public function on arrays makes."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from .._arguments import forms
from .._arguments.labels import number_labels
from .._arguments.normalise import Arguments, Library, normalise, time_output
from .._arguments.replay import replayed
from .._base.arrays import HOST, Array, device_of
from .._base.status import warn_of
from .._base.times import as_seconds
from .._engine.parameters import gradients_by_name
from .._engine.plan import Plan, plan_for
from .._engine.ports import Signature, signature_of
from .found_tracks import find_tracks

DEFAULT_WRT = ("mean", "cov")


def call(
    operation: str,
    keywords: dict[str, Any],
    *,
    wrt: str | Sequence[str] | None = None,
    out: Mapping[str, Array] | None = None,
    every: float | None = None,
    outputs: Container[str] | None = None,
    per_item: bool = False,
    with_optional: bool = False,
) -> tuple[dict[str, Any], Plan]:
    """Runs an operation on a caller's arrays and options, which are all among the keywords.

    Returns the results by port, with any `replay` and NAME_ids, and the plan. `outputs` limits the outputs,
    and `with_optional` adds a fusion's optional ones.
    """
    signature = signature_of(operation)
    extra: dict[str, Any] = number_labels(keywords)
    has_gradients = bool(wrt) or any(name.startswith("grad_") for name in keywords)
    found = find_tracks(keywords, may_learn=not has_gradients) if signature.is_scan else None
    if found is not None:
        keywords |= found.keywords()
        if every is None:
            keywords["mask"] = found.counts
        else:
            keywords["time"] = np.where(found.counts, HOST.reals("time", keywords["time"], "float64"), np.nan)
    estimates = _, form, spread = forms.take_estimates(keywords)
    library = Library(spread)
    arguments = normalise(signature, keywords, library, estimates, per_item)
    if arguments.leading is not None and (out is not None or every is not None):
        raise ValueError("out and every need mean of shape (N, d) and cov of shape (N, d, d)")
    plan, rows = plan_for(operation, arguments.options), arguments.rows
    every = as_seconds(every)
    if every is not None and not signature.is_scan:
        extra["replay"], rows = replayed(signature, rows, arguments.options, every)

    wanted = _wanted(plan, rows, wrt, form)
    if signature.is_scan and not {"process_noise", "transition"} & rows.keys() and plan.offers_all(wanted):
        extra["process_noise"] = rows["process_noise"] = plan.learn_process_noise(rows)
    if with_optional:
        wanted += plan.rule_outputs() + time_output(signature, rows)
    if every is not None and signature.is_scan:
        results, may_have_faults, _ = plan.resample(rows, every)
    else:
        if out and "grad_process_noise" in out and out["grad_process_noise"].ndim == 0:
            out = {**out, "grad_process_noise": out["grad_process_noise"].reshape(1)}
        results, may_have_faults, _ = plan.run(rows, wanted, outputs=outputs, out=out)
    if found is not None:
        results["status"][~found.counts] = found.status[~found.counts]
    if may_have_faults:
        warn_of(
            **{items: device_of(own).to_host(own).ravel() for items, own in plan.statuses(results).items()}
        )

    if "mask" in rows:
        _zero_masked(signature, rows, results)
    if arguments.leading is not None:
        _restore_leading_axes(signature, arguments, results)
    if found is not None:
        extra |= found.labels(results) | found.learnt
    if "grad_process_noise" in results and arguments.given["process_noise"].ndim == 0:
        results["grad_process_noise"] = results["grad_process_noise"].reshape(())
    if "grad_params" in results or any(f"grad_{port}" in results for port, _ in plan.tables):
        results["grad_params"] = gradients_by_name(results, plan.tables, keywords.get("params") or {})
    if form != "cov" and "grad_cov" in results:
        if plan.axes:
            raise ValueError(f"axes does not go with the gradient at {form}; pick the axes first")
        at = library.spread(form, spread), arguments.given["cov"]
        results[f"grad_{form}"] = forms.pulled_back(library.xp, form, *at, results["grad_cov"])
    return results | extra, plan


def _wanted(
    plan: Plan, rows: Mapping[str, Array], wrt: str | Sequence[str] | None, form: str
) -> tuple[str, ...]:
    """Returns the ports whose gradients `wrt` asks for. "params" stands for each port that has parameters."""
    if wrt is None:
        return DEFAULT_WRT if any(name.startswith("grad_") for name in rows) else ()
    names = (wrt,) if isinstance(wrt, str) else tuple(wrt)
    if form != "cov":
        names = tuple("cov" if name == form else name for name in names)
    if plan.tables and "params" in names:
        names = *(name for name in names if name != "params"), *(port for port, _ in plan.tables)
    return names


def _zero_masked(signature: Signature, rows: Mapping[str, Array], results: dict[str, Array]) -> None:
    """Gives each masked item a cost and gradients of 0."""
    for name, result in results.items():
        of_items = signature.rows_of(name, rows) == "item" and result.ndim > signature.ports[name].rank
        if name == "cost" or (name.startswith("grad_") and of_items):
            result[~rows["mask"]] = 0


def _restore_leading_axes(signature: Signature, arguments: Arguments, results: dict[str, Array]) -> None:
    leading, valid = arguments.leading, results[signature.statuses[0]] == 0
    assert leading is not None
    for name, result in results.items():
        if not name.startswith("grad_"):
            results[name] = leading.restored(result, signature.rows_of(name, arguments.rows))
        elif (port := name.removeprefix("grad_")) in leading.arrays:
            results[name] = leading.summed(port, result, valid)
