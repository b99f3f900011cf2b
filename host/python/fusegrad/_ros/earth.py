"""From latitude, longitude and height on WGS 84 to east, north and up."""

import numpy as np

from .._base.arrays import Reals

EQUATORIAL_RADIUS = 6378137.0  # Metres
FLATTENING = 1 / 298.257223563


def local_axes(places: Reals) -> Reals:
    """[..., 3, 3], whose rows are east, north and up in the Earth's own axes."""
    latitude, longitude = np.radians(places[..., 0]), np.radians(places[..., 1])
    east = np.stack([-np.sin(longitude), np.cos(longitude), np.zeros_like(longitude)], -1)
    up = np.stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], -1
    )
    return np.stack([east, np.cross(up, east), up], -2)


def from_centre(places: Reals) -> Reals:
    up = local_axes(places)[..., 2, :]
    squash = (1 - FLATTENING) ** 2
    radius = EQUATORIAL_RADIUS / np.sqrt(1 - (1 - squash) * up[..., 2:] ** 2)
    return np.asarray(up * (radius * [1, 1, squash] + places[..., 2:]))


def east_north_up(places: Reals, cov: Reals, origin: Reals) -> tuple[Reals, Reals]:
    """[N, 3] places, in degrees and metres, as seen from `origin`. Each covariance is in its own axes."""
    axes = local_axes(origin)
    turn = axes @ local_axes(places).swapaxes(-1, -2)
    return (from_centre(places) - from_centre(origin)) @ axes.T, turn @ cov @ turn.swapaxes(-1, -2)
