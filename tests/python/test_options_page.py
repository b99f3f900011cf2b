"""docs/options.md names the keywords that Python takes."""

import re

import pytest
from support import ROOT

import fusegrad as fg
from fusegrad import _core


def keywords_on_the_page(place):
    rows = re.findall(
        r"^\| `(?:--)?([\w-]+)[^`]*`(?:, or `(\w+)` in Python)? \|.*\| (.*) \|$",
        (ROOT / "docs/options.md").read_text(),
        re.M,
    )
    return {
        keyword or name.replace("-", "_") for name, keyword, where in rows if place in re.split(r"\W", where)
    }


@pytest.mark.parametrize("place", ["channel", "arrays"])
def test_the_page_has_the_keywords_of_channels_and_arrays(place):
    assert keywords_on_the_page(place) == {*_core.keywords(place)}


def test_the_page_has_the_keywords_that_a_tracker_takes():
    listed = keywords_on_the_page("Tracker")
    assert {"lag", "params"} <= listed <= {*_core.keywords("tracker")}
    for keyword in {*_core.keywords("tracker")} - listed:
        with pytest.raises(TypeError, match=f"no keyword '{keyword}'"):
            fg.Tracker(process_noise=1, **{keyword: 1})
