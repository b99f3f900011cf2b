"""The other ways to give a Gaussian. `xp` is the arrays' library: NumPy or PyTorch."""

from collections.abc import Callable
from typing import Any

from .._base.arrays import Array

#: Each may stand in place of `cov`.
FORMS = "scale_tril", "var", "information"
_SPREADS = "cov", *FORMS
#: The distance from 1 to the next number, in the types that are too coarse for the engine's test of symmetry
COARSE_TYPES = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


def is_distribution(given: Any) -> bool:
    return hasattr(given, "log_prob") or hasattr(given, "logpdf")


def moments_of(distribution: Any) -> tuple[Array, str, Array]:
    """Returns the mean of a PyTorch or SciPy Gaussian, and the form and value of its spread."""
    plain = distribution.base_dist if type(distribution).__name__ == "Independent" else distribution
    if hasattr(plain, "covariance_matrix"):
        return plain.mean, "cov", plain.covariance_matrix
    if type(plain).__name__ == "Normal":
        return plain.mean, "var", plain.variance
    if type(plain).__name__ == "multivariate_normal_frozen":
        return plain.mean, "cov", plain.cov
    raise TypeError(f"a {type(distribution).__name__} is not a Gaussian")


def take_estimates(keywords: dict[str, Any]) -> tuple[Array, str, Array]:
    """Takes the estimates out of the keywords. Returns the mean, and the form and value of its spread."""
    mean = keywords.pop("mean", None)
    spreads = [(name, own) for name in _SPREADS if (own := keywords.pop(name, None)) is not None]
    if is_distribution(mean):
        if spreads:
            raise ValueError(
                "a distribution stands for both mean and cov, so give what follows it by keyword"
            )
        return moments_of(mean)
    if len(spreads) != 1:
        raise ValueError("give one of cov, scale_tril, var and information")
    return mean, spreads[0][0], spreads[0][1]


def pair(name: str, given: Any) -> tuple[Any, Any]:
    """Returns (mean, cov) from such a tuple, or from a mean alone."""
    parts = given if isinstance(given, tuple) else (given, None)
    if len(parts) != 2:
        raise ValueError(f"{name} must be the pair (mean, cov), not a tuple of {len(parts)}")
    return parts


def diagonal_of(matrix: Array) -> Array:
    return matrix.diagonal(0, -2, -1)


def identity_for(xp: Any, array: Array) -> Array:
    """Returns a boolean identity matrix with the size of the array's last axis."""
    where = {"device": array.device} if xp.__name__ == "torch" else {}
    return xp.eye(array.shape[-1], dtype=bool, **where)


def as_cov(xp: Any, form: str, spread: Array, invert: Callable[[Array], Array]) -> Array:
    """Returns the covariance that a spread in one of the `FORMS` stands for."""
    if spread.ndim < (1 if form == "var" else 2) or (form != "var" and spread.shape[-1] != spread.shape[-2]):
        raise ValueError(
            f"{form} has shape {tuple(spread.shape)}, but it must be (..., d{', d' * (form != 'var')})"
        )
    if form == "scale_tril":
        # A factor with NaN in it would turn the 0 that a bad item gets into NaN, on the way back.
        root = xp.tril(spread)
        spoilt = (root.detach() if xp.__name__ == "torch" else root).sum((-2, -1))[..., None, None] * 0
        root = xp.nan_to_num(root)
        if root.shape[-1] <= 4:
            return (root[..., :, None, :] * root[..., None, :, :]).sum(-1) + spoilt
        return root @ root.swapaxes(-1, -2) + spoilt
    if form == "var":
        return xp.where(identity_for(xp, spread), spread[..., None], 0)
    # An axis with no information is unmeasured. It stands aside while the others are inverted.
    unmeasured = identity_for(xp, spread) & (spread == 0).all(-1)[..., None]
    return xp.where(unmeasured, float("inf"), invert(xp.where(unmeasured, 1, spread)))


def unmeasured_at(xp: Any, axes: Array, cov: Array) -> Array:
    """Gives the marked axes an infinite variance, and no covariance with any other."""
    crossed = axes[..., :, None] | axes[..., None, :]
    return xp.where(crossed & identity_for(xp, cov), float("inf"), xp.where(crossed, 0, cov))


def pulled_back(xp: Any, form: str, spread: Array, cov: Array, grad_cov: Array) -> Array:
    """Turns the gradient at the result of `as_cov` into the gradient at its argument."""
    if form == "var":
        return diagonal_of(grad_cov) + 0
    if form == "scale_tril":
        return xp.tril(2 * grad_cov @ xp.tril(xp.nan_to_num(spread)))
    finite = xp.where(xp.isfinite(cov), cov, 0)
    return -(finite @ grad_cov @ finite)


def symmetrised(xp: Any, cov: Array, spacing: float) -> Array:
    """Averages the two triangles where they differ by no more than the rounding of a few products."""
    if cov.ndim < 2 or cov.shape[-1] != cov.shape[-2]:
        return cov
    other, deviation = cov.swapaxes(-1, -2), abs(diagonal_of(cov)) ** 0.5
    rounding = 4 * spacing * deviation[..., :, None] * deviation[..., None, :]
    return xp.where(abs(cov - other) <= rounding, (cov + other) / 2, cov)
