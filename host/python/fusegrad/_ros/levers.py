"""Sensors' places on their objects, in the form that the engine can apply to the axes that are kept."""

import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import Reals
from .._base.status import SetAsideWarning
from .._functions.operations import to_common
from . import tf
from .objects import Subject
from .samples import ANGLES, PITCH, RATES, ROLL, VELOCITY, YAW, Source, Z, mark_unmeasured

PLANAR, TILT = [0, 1, YAW], [ROLL, PITCH]
#: Metres or radians. A smaller part of a lever is what rounding left of a 0.
NEGLIGIBLE = 1e-9

Flags = NDArray[np.bool_]


def lever_of(subject: Subject) -> Reals:
    from_base = [(link, not downwards) for link, downwards in reversed(subject.to_base)]
    lever = tf.composed(from_base, np.zeros(1))[0]
    return np.where(abs(lever) < NEGLIGIBLE, 0, lever)


def is_level(lever: Reals, kept: Flags) -> bool:
    """Whether neither the sensor nor the axes that are kept have a roll or a pitch."""
    return not lever[TILT].any() and not kept[TILT].any()


def lacks_rates(kept: Flags) -> bool:
    return len(kept) > 6 and bool(kept[VELOCITY].any() and kept[RATES].sum() < kept[ANGLES].sum())


def choose_levers(
    subjects: Mapping[Source, Subject], measured: Mapping[Source, Flags], is_kept: Flags
) -> tuple[dict[Source, Reals], dict[Source, Reals]]:
    """Returns each source's lever for the engine, and those that need axes which the engine will not see.

    The engine's levers all have 3 numbers, or all have 6. `measured` marks the axes that each source has.
    """
    kept = {own: measured[own] & is_kept for own in subjects}
    levers, early = {own: lever_of(subject) for own, subject in subjects.items()}, {}
    for own, lever in levers.items():
        peers = [other for other in subjects if subjects[other].object == subjects[own].object]
        if not measured[own][ANGLES].any():
            # Only a track's orientation can turn this lever. With none, the sensor stands for its object,
            # unless that would mix the positions of different child frames.
            is_mixed = len({other.child for other in peers if not other.is_fix} - {""}) > 1
            lever[ANGLES] = 0
            if not any(kept[other][ANGLES].any() for other in peers) and (own.is_fix or not is_mixed):
                lever[:] = 0
            elif not is_kept[[Z, *TILT]].any():
                lever[Z] = 0
            continue
        if is_level(lever, kept[own]) and not kept[own][Z]:
            lever[Z] = 0
        is_planar = kept[own][YAW] and is_level(lever, kept[own]) and not lever[Z]
        if lever.any() and (lacks_rates(kept[own]) or not (kept[own][ANGLES].all() or is_planar)):
            early[own] = lever.copy()
            lever[:] = 0
    if not any(lever[[Z, *TILT]].any() for lever in levers.values()):
        return {own: lever[PLANAR] for own, lever in levers.items()}, early
    for own, lever in levers.items():
        if lever.any() and kept[own][ANGLES].sum() == 1:  # A yaw alone takes no lever of 6 numbers.
            early[own] = lever.copy()
            lever[:] = 0
    return levers, early


def without_lever(
    mean: Reals, cov: Reals, lever: Reals, kept: Flags
) -> tuple[Reals, Reals, NDArray[np.uint8]]:
    """Returns the object's estimates and their statuses, from a sensor's on all of a ROS message's axes."""
    dim, height = mean.shape[1], 0.0
    if is_level(lever, kept):
        # A planar robot's roll and pitch often have huge variances, which must not reach its position.
        tilt = TILT + RATES[:2] if dim > 6 else TILT
        mean[:, tilt] = 0
        mark_unmeasured(cov, tilt)
        lever, height = lever[PLANAR], lever[Z]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SetAsideWarning)
        found = to_common(mean, cov, _core.ROS_AXES[:dim], lever=lever, precision="f64")
    return found.mean - height * (np.arange(dim) == Z), found.cov, found.status
