"""Importing this puts the build's package on the path, here and in child processes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FUSEGRAD_BUILD", "build")
EMULATOR = BUILD / "lib/libfusegrad_cuda_emulated.so"

sys.path.insert(0, str(BUILD / "python"))
sys.path.append(str(ROOT / "bench"))  # For its simulations and peers
os.environ["PYTHONPATH"] = str(BUILD / "python")
os.environ["MPLBACKEND"] = "agg"


def gaussians(rng, n, d):
    a = rng.uniform(-1, 1, (n, d, d))
    return rng.uniform(-1, 1, (n, d)), a @ a.transpose(0, 2, 1) * (3 / d) + 0.5 * np.eye(d)


def sightings(rng, factors, objects, d=3):
    """Every sender sees every object, with errors whose covariance is its factor times what it states."""
    sender, group = np.tile(np.arange(len(factors)), objects), np.repeat(np.arange(objects), len(factors))
    truth, cov = rng.normal(0, 10, (objects, d)), gaussians(rng, len(sender), d)[1]
    root = np.linalg.cholesky(cov * np.array(factors)[sender, None, None])
    return (
        truth[group] + np.einsum("nij,nj->ni", root, rng.normal(size=(len(sender), d))),
        cov,
        sender,
        group,
        truth,
    )


def assert_same(one, other):
    for name, array in vars(one).items():
        np.testing.assert_array_equal(array, getattr(other, name), name)


def python(source, **environment):
    """What a fresh interpreter prints."""
    command = [sys.executable, "-c", source]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
