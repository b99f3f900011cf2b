"""Arrays with leading axes that broadcast become the rows that the engine takes, and results go back."""

import math
from collections.abc import Callable
from typing import Any

from ._arrays import Array
from ._ports import INDICES, rank_of, rows_of


def _lead(name: str, array: Array) -> tuple[int, ...]:
    return tuple(array.shape[: max(array.ndim - rank_of(name), 0)])


def _trail(name: str, array: Array) -> tuple[int, ...]:
    return tuple(array.shape[len(_lead(name, array)) :])


def is_plain(
    operation: str, arrays: dict[str, Array], need_rows: bool, is_one: Callable[[int], bool]
) -> bool:
    """Whether the engine takes them as they are. With `need_rows`, each item needs its own estimate."""
    ones = others = False
    for name, array in arrays.items():
        axes = array.ndim - rank_of(name)
        if axes == 0 and (name in ("mask", "member_weight") or (need_rows and name in ("mean", "cov"))):
            return False
        if axes > 0 and (name in ("mean", "cov") or rows_of(operation, name, arrays) == "item"):
            if axes > 1:
                return False
            ones, others = (True, others) if is_one(array.shape[0]) else (ones, True)
    return not (ones and others)


class LeadingAxes:
    """`rows` are the arrays as the engine takes them. With `dim`, each group lies along that axis."""

    def __init__(
        self, xp: Any, operation: str, arrays: dict[str, Array], dim: int | None, need_rows: bool
    ) -> None:
        self.xp, self.operation = xp, operation
        if dim is not None and "group" in arrays:
            raise ValueError("give group or dim, not both")
        mean, cov = tuple(arrays["mean"].shape), tuple(arrays["cov"].shape)
        if cov[-2:] != mean[-1:] * 2:
            raise ValueError(
                f"mean has shape {mean} and cov {cov}, but they must be (..., d) and (..., d, d)"
            )
        self.given = [*arrays, *["group"] * (dim is not None)]
        leads = {name: _lead(name, array) for name, array in arrays.items() if self._kind(name) == "item"}
        self.shape = self._broadcast(arrays, leads)
        if leads.get("group", self.shape) != self.shape:
            raise ValueError(
                f"group has shape {leads['group']}, but mean has shape {tuple(arrays['mean'].shape)}, so it "
                f"must be {self.shape}; or give dim, the axis along which each group lies"
            )
        self.dim = None if dim is None else self._axis(dim)
        self.group_shape = None if self.dim is None else self.shape[: self.dim] + self.shape[self.dim + 1 :]
        self.rows = {name: self._as_rows(name, array, need_rows) for name, array in arrays.items()}

    def _kind(self, name: str) -> str:
        return rows_of(self.operation, name, self.given)

    def _axis(self, dim: int) -> int:
        """A negative one counts the axes of `mean`. No group lies along the last, so −1 is taken as −2."""
        axis = dim if dim >= 0 else len(self.shape) + min(dim + 1, -1)
        if not 0 <= axis < len(self.shape):
            raise ValueError(f"dim is {dim}, but the estimates' leading axes are {self.shape}")
        return axis

    def _broadcast(self, arrays: dict[str, Array], leads: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
        shape: tuple[int, ...] = ()
        for name, lead in leads.items():
            width = max(len(shape), len(lead))
            pairs = [
                *zip((1,) * (width - len(shape)) + shape, (1,) * (width - len(lead)) + lead, strict=True)
            ]
            if any(ours != 1 and theirs != 1 and ours != theirs for ours, theirs in pairs):
                raise ValueError(
                    f"{name} has shape {tuple(arrays[name].shape)}, but mean has shape "
                    f"{tuple(arrays['mean'].shape)}, and the leading axes {lead} and {shape} do not broadcast"
                )
            shape = tuple(theirs if ours == 1 else ours for ours, theirs in pairs)
        return shape

    def _move_axis(self, array: Array, source: int, destination: int) -> Array:
        move = self.xp.movedim if self.xp.__name__ == "torch" else self.xp.moveaxis  # For vmap
        return move(array, source, destination)

    def _shape_for(self, name: str) -> tuple[int, ...] | None:
        return {"item": self.shape, "group": self.group_shape}.get(self._kind(name))

    def _as_rows(self, name: str, array: Array, need_rows: bool) -> Array:
        shape, lead, trail = self._shape_for(name), _lead(name, array), _trail(name, array)
        whole = name in ("mean", "mask", "member_weight", *INDICES) or (need_rows and name == "cov")
        if shape is None or not (lead or whole or name.startswith("grad_")):
            return array
        if len(lead) > len(shape) or any(
            own != 1 and own != wanted
            for own, wanted in zip(lead, shape[len(shape) - len(lead) :], strict=True)
        ):
            raise ValueError(
                f"{name} has shape {tuple(array.shape)}, but the groups' leading axes are {shape}"
            )
        array = self.xp.broadcast_to(array, shape + trail)
        if self.dim is not None and self._kind(name) == "item":
            array = self._move_axis(array, self.dim, len(shape) - 1)
        return array.reshape((math.prod(shape), *trail))

    def groups(self, arange: Callable[[int], Array]) -> tuple[Array, int]:
        """With `dim`: each row's group, and how many there are."""
        assert self.dim is not None
        assert self.group_shape is not None
        count, members = math.prod(self.group_shape), self.shape[self.dim]
        return arange(count * members) // max(members, 1), count

    def restored(self, name: str, rows: Array, kind: str | None = None) -> Array:
        """A result, with the leading axes. `kind` is what it has rows for, if its name does not say."""
        kind = kind or self._kind(name)
        if kind != "item" or self.dim is None:
            shape = self.shape if kind == "item" else self.group_shape
            return rows if shape is None else rows.reshape(shape + tuple(rows.shape[1:]))
        assert self.group_shape is not None
        array = rows.reshape((*self.group_shape, self.shape[self.dim], *rows.shape[1:]))
        return self._move_axis(array, len(self.shape) - 1, self.dim)

    def summed(self, name: str, rows: Array, given: Array, sound: Array | None) -> Array:
        """The gradient at an input that was `given` so. A sum leaves out the items that are not `sound`."""
        if self.rows[name] is given:
            return rows
        lead, shape = _lead(name, given), self._shape_for(name) or ()
        if math.prod(lead) < math.prod(shape):
            unsound = self.xp.isnan(rows) if sound is None else ~sound.reshape((-1,) + (1,) * (rows.ndim - 1))
            rows = self.xp.where(unsound, 0, rows)
        whole = self.restored(name, rows)
        extra = len(shape) - len(lead)
        axes = tuple(k for k in range(len(shape)) if k < extra or lead[k - extra] != shape[k])
        return (whole.sum(axes) if axes else whole).reshape(lead + tuple(rows.shape[1:]))
