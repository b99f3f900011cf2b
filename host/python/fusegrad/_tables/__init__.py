"""Files and tables of messages. pandas, Polars and Arrow are imported only by those who use them."""

from collections.abc import Callable, Mapping
from typing import Any

from .._arguments.forms import FORMS, pair
from . import array_calls, jobs
from .files import Messages
from .frames import is_frame
from .unpacking import unpacked

__all__ = ["Messages", "is_table", "on_a_table", "paired", "unpacked"]


def is_table(keywords: Mapping[str, Any]) -> bool:
    """Whether a call's `mean` is a table or `Messages`, which stand for the estimates and their ids."""
    if keywords["cov"] is not None or not keywords.keys().isdisjoint(FORMS):
        return False
    return isinstance(keywords["mean"], Messages) or is_frame(keywords["mean"])


def on_a_table(function: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    """Calls a public function on the messages in the table `keywords["mean"]`."""
    table = keywords["mean"]
    if isinstance(table, Messages):
        return function(**unpacked(function.__name__, keywords))
    given = {name: value for name, value in keywords.items() if value is not None and name != "mean"}
    if function.__name__ in jobs.TASKS:
        return jobs.run(function.__name__, table, given)
    return array_calls.run(function, table, given)


def paired(estimates: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Adds the first argument of `pairwise`, which is (mean, cov) or `Messages`, to the other keywords."""
    if isinstance(estimates, Messages):
        return unpacked("pairwise", keywords | {"mean": estimates})
    mean, cov = pair("estimates", estimates)
    return {**keywords, "mean": mean, "cov": cov}
