"""Judges a call's gradients by central differences, and by the reference back end."""

import numpy as np

import fusegrad as fg


def direction_for(rng, name, array):
    """A covariance stays symmetric, and an axis that is not measured stays so."""
    direction = rng.normal(size=np.shape(array))
    if name in ("cov", "noise"):
        direction = (direction + np.swapaxes(direction, -1, -2)) * np.min(np.diagonal(array, 0, -1, -2))
    return direction


def assert_exact_gradients(rng, operation, arrays, wrt, outputs, step=1e-6, rtol=2e-5, **options):
    """The loss is a random weighting of those finite entries of `outputs`."""
    first = fg.apply(operation, arrays, **options)
    weights = {name: rng.normal(size=first[name].shape) * np.isfinite(first[name]) for name in outputs}
    weights = {
        name: own + np.swapaxes(own, -1, -2) if "cov" in name else own for name, own in weights.items()
    }
    given = arrays | {f"grad_{name}": own for name, own in weights.items()}
    found = fg.apply(operation, given, wrt=wrt, **options)
    judge = fg.apply(operation, given, wrt=wrt, backend="reference", **options)
    for name, values in found.items():
        size = np.max(abs(values), where=np.isfinite(values), initial=1)
        np.testing.assert_allclose(values, judge[name], rtol=1e-7, atol=1e-8 * size, err_msg=name)

    def loss(name, change):
        results = fg.apply(operation, arrays | {name: arrays[name] + change}, **options)
        return sum(np.sum(own[own != 0] * results[output][own != 0]) for output, own in weights.items())

    for name in wrt:
        direction = direction_for(rng, name, arrays[name])
        wanted = (loss(name, step * direction) - loss(name, -step * direction)) / (2 * step)
        summands = found[f"grad_{name}"] * direction
        np.testing.assert_allclose(
            summands.sum(), wanted, atol=rtol * np.sqrt(np.sum(summands**2)) + 1e-7, err_msg=name
        )
