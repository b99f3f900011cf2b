"""Files and tables of messages. pandas, Polars and Arrow are imported only by those who use them."""

from collections.abc import Callable, Mapping
from typing import Any

from .._arguments.forms import FORMS
from . import array_calls, jobs
from .frames import is_frame


def is_table(keywords: Mapping[str, Any]) -> bool:
    """Whether a call's `mean` is a table that stands for the estimates and their ids."""
    return keywords["cov"] is None and keywords.keys().isdisjoint(FORMS) and is_frame(keywords["mean"])


def on_a_table(function: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    """Calls a public function on the messages in the table `keywords["mean"]`."""
    table = keywords["mean"]
    given = {name: value for name, value in keywords.items() if value is not None and name != "mean"}
    if function.__name__ in jobs.TASKS:
        return jobs.run(function.__name__, table, given)
    return array_calls.run(function, table, given)
