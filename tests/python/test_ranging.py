"""Calibrations of simulated ranges to anchors, whose tracks can hide slow errors."""

import warnings

import numpy as np
import pytest
from slow_errors import MODEL, scene, scores

import fusegrad as fg

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _values_may_be_undetermined(_no_unexpected_warnings):
    warnings.simplefilter("ignore", fg.UndeterminedWarning)


# The seeds are not among those that the rule's constants were chosen on.
@pytest.mark.parametrize(("seed", "radius"), [(100, 2), (101, 4), (102, 8), (103, 12), (104, 30)])
def test_a_calibration_leaves_the_tracks_honest(seed, radius):
    messages, truth = scene(seed, radius, steps=500)
    found = fg.calibrate(**MODEL, **messages)
    assert scores(messages, truth, **found.keywords)[1] < 8


@pytest.mark.parametrize(("delay", "learn"), [(7, None), (-12, "delay")])
def test_a_clock_that_is_many_seconds_off_is_found(delay, learn):
    messages, truth = scene(0, 30, steps=500)
    messages["time"] = messages["time"] + delay * (messages["sender"] == 2)
    found = fg.calibrate(**MODEL, **messages, learn=learn, anchor=0 if learn else None)
    assert found.delay - found.delay[0] == pytest.approx(delay * (np.arange(len(found.delay)) == 2), abs=0.3)
    assert scores(messages, truth, **found.keywords)[0] < 0.3
