"""Arrays with leading axes that broadcast become the rows that the engine takes, and results go back."""

import math
from typing import Any

from .._base.arrays import Array, Shape
from .._engine.ports import Signature


def row_counts(signature: Signature, arrays: dict[str, Array], per_item: bool) -> list[int] | None:
    """Returns the length of each array that has a row for each item, or None if one must be reshaped.

    With `per_item`, items may not share an estimate.
    """
    counts, ports = [], signature.ports
    for name, array in arrays.items():
        shape, rank = array.shape, ports[name].rank
        if len(shape) > rank:
            if signature.rows_of(name, arrays) == "item":
                if len(shape) > rank + 1:
                    return None
                counts.append(shape[0])
        elif name in ("mask", "member_weight") or (per_item and name in ("mean", "cov")):
            return None
    return counts


def _broadcast(first: Shape, second: Shape) -> Shape | None:
    """Returns the shape that both broadcast to, if any. NumPy's own cannot take the compiler's symbols."""
    extra = len(second) - len(first)
    pairs = [*zip((1,) * max(extra, 0) + first, (1,) * max(-extra, 0) + second, strict=True)]
    if any(ours != 1 and theirs != 1 and ours != theirs for ours, theirs in pairs):
        return None
    return tuple(theirs if ours == 1 else ours for ours, theirs in pairs)


class LeadingAxes:
    """`rows` are the arrays as the engine takes them. With `dim`, each group lies along that axis."""

    def __init__(
        self, xp: Any, signature: Signature, arrays: dict[str, Array], dim: int | None, per_item: bool
    ) -> None:
        self.xp, self.signature, self.arrays = xp, signature, arrays
        if dim is not None and "group" in arrays:
            raise ValueError("give group or dim, not both")
        mean, cov = tuple(arrays["mean"].shape), tuple(arrays["cov"].shape)
        if cov[-2:] != mean[-1:] * 2:
            raise ValueError(
                f"mean has shape {mean} and cov {cov}, but they must be (..., d) and (..., d, d)"
            )
        self.given = [*arrays, *["group"] * (dim is not None)]
        self.shape: Shape = ()
        for name, array in arrays.items():
            if self._kind(name) != "item":
                continue
            lead = self._lead(name, array)
            if (shape := _broadcast(self.shape, lead)) is None:
                raise ValueError(
                    f"{name} has shape {tuple(array.shape)}, but mean has shape {mean}, "
                    f"and the leading axes {lead} and {self.shape} do not broadcast"
                )
            self.shape = shape
        if "group" in arrays and (group := tuple(arrays["group"].shape)) != self.shape:
            raise ValueError(
                f"group has shape {group}, but mean has shape {mean}, so it must be {self.shape}; "
                "or give dim, the axis along which each group lies"
            )
        self.dim = None if dim is None else self._axis(dim)
        self.group_shape = None if self.dim is None else self.shape[: self.dim] + self.shape[self.dim + 1 :]
        self.rows = {name: self._as_rows(name, array, per_item) for name, array in arrays.items()}

    def _kind(self, name: str) -> str:
        return self.signature.rows_of(name, self.given)

    def _lead(self, name: str, array: Array) -> Shape:
        return tuple(array.shape[: max(array.ndim - self.signature.ports[name].rank, 0)])

    def _axis(self, dim: int) -> int:
        """A negative `dim` counts the axes of `mean`. No group lies along the last, so −1 is taken as −2."""
        axis = dim if dim >= 0 else len(self.shape) + min(dim + 1, -1)
        if not 0 <= axis < len(self.shape):
            raise ValueError(f"dim is {dim}, but the estimates' leading axes are {self.shape}")
        return axis

    def _move_axis(self, array: Array, source: int, destination: int) -> Array:
        move = self.xp.movedim if self.xp.__name__ == "torch" else self.xp.moveaxis  # For vmap
        return move(array, source, destination)

    def _shape_for(self, name: str) -> Shape | None:
        return {"item": self.shape, "group": self.group_shape}.get(self._kind(name))

    def _as_rows(self, name: str, array: Array, per_item: bool) -> Array:
        shape, lead = self._shape_for(name), self._lead(name, array)
        trail = tuple(array.shape[len(lead) :])
        may_share = self.signature.ports[name].dtype != "int32" and not (
            name in ("mean", "mask", "member_weight")
            or name.startswith("grad_")
            or (per_item and name == "cov")
        )
        if shape is None or (may_share and not lead):
            return array
        if self._kind(name) == "group" and _broadcast(shape, lead) != shape:
            raise ValueError(
                f"{name} has shape {tuple(array.shape)}, but the groups' leading axes are {shape}"
            )
        array = self.xp.broadcast_to(array, shape + trail)
        if self.dim is not None and self._kind(name) == "item":
            array = self._move_axis(array, self.dim, len(shape) - 1)
        return array.reshape((math.prod(shape), *trail))

    def restored(self, rows: Array, kind: str) -> Array:
        """Gives the leading axes back to a result that has a row for each `kind`."""
        if kind != "item" or self.dim is None:
            shape = self.shape if kind == "item" else self.group_shape
            return rows if shape is None else rows.reshape(shape + tuple(rows.shape[1:]))
        assert self.group_shape is not None
        array = rows.reshape((*self.group_shape, self.shape[self.dim], *rows.shape[1:]))
        return self._move_axis(array, len(self.shape) - 1, self.dim)

    def summed(self, name: str, rows: Array, valid: Array) -> Array:
        """Returns an input's gradient in that input's own shape. Sums cover only the `valid` items."""
        given = self.arrays[name]
        if self.rows[name] is given:
            return rows
        lead, shape = self._lead(name, given), self._shape_for(name) or ()
        if math.prod(lead) < math.prod(shape):
            of_items = self._kind(name) == "item"
            invalid = ~valid.reshape((-1,) + (1,) * (rows.ndim - 1)) if of_items else self.xp.isnan(rows)
            rows = self.xp.where(invalid, 0, rows)
        whole = self.restored(rows, self._kind(name))
        extra = len(shape) - len(lead)
        axes = tuple(k for k in range(len(shape)) if k < extra or lead[k - extra] != shape[k])
        return (whole.sum(axes) if axes else whole).reshape(lead + tuple(rows.shape[1:]))
