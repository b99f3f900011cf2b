"""Additive secret shares: parties add what they hold, and only the sum need ever be seen."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import HOST, Array


@dataclass(frozen=True)
class Share:
    """What one party holds of some values. It is plain data, to be sent in any way.

    The sum of two of one party's shares is its share of the sum.
    """

    party: int
    world_size: int
    secret: bool
    origin: bytes = field(repr=False)  #: Random for each call of `make_shares`, and summed like a value
    terms: int  #: How many such calls it sums
    values: bytes = field(repr=False)  #: 32 bytes for each, least significant first
    shape: tuple[int, ...]

    def __add__(self, other: "Share") -> "Share":
        if not isinstance(other, Share):
            return NotImplemented
        return Share(*_core.add_shares(self, other), _common_shape([self, other]))

    def __radd__(self, other: int) -> "Share":
        """`sum` starts from 0."""
        return self if other == 0 else NotImplemented


def _common_shape(shares: list[Share]) -> tuple[int, ...]:
    shapes = {tuple(share.shape) for share in shares}
    if len(shapes) != 1:
        raise ValueError(f"shares must have one shape, and these have {sorted(shapes)}")
    return shapes.pop()


def make_shares(values: Array, world_size: int, *, secret: bool = True) -> list[Share]:
    """One share for each party. All but one of them together are uniformly random, unless `secret` is off.

    Values are rounded to multiples of 2⁻¹²⁸, and must be below 2⁹⁵ in size.
    """
    values = HOST.reals("values", values, "float64")
    shares = _core.make_shares(values.ravel(), world_size, secret)
    return [Share(*fields, values.shape) for fields in shares]


def reconstruct(shares: Iterable[Share]) -> NDArray[np.float64]:
    """The values, from every party's share in any order."""
    shares = list(shares)
    shape = _common_shape(shares)
    return _core.reconstruct(shares, shares[0].world_size).reshape(shape)
