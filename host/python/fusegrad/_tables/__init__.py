"""Files and data frames of messages. Only `files` loads without pandas."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from .._arguments.forms import FORMS


def is_table(keywords: Mapping[str, Any]) -> bool:
    """Whether a call's `mean` is a data frame that stands for the estimates and their ids."""
    if keywords["cov"] is not None or not keywords.keys().isdisjoint(FORMS):
        return False
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(keywords["mean"], pandas.DataFrame)


def on_a_table(function: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    """Calls a public function on the messages in the data frame `keywords["mean"]`."""
    from .calls import call_on_a_table

    return call_on_a_table(function, keywords)
