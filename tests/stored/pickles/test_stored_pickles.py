"""Pickles that a release wrote must open whole. `pickled_objects.py` wrote them, with 0.2.0 on the path."""

import copy
import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parents[2] / os.environ.get("FUSEGRAD_BUILD", "build") / "python"
SAMPLE = HERE / "objects-0.2.0.pickle"
if not any(PACKAGE.glob("fusegrad/_core*.so")):
    pytest.skip("needs the Python package", allow_module_level=True)
sys.path.insert(0, str(PACKAGE))

import pickled_objects  # noqa: E402

import fusegrad as fg  # noqa: E402


def assert_alike(stored, fresh, where):
    """Another CPU rounds otherwise, and a fit then ends within its own tolerance of the same place."""
    assert type(stored) is type(fresh), where
    if isinstance(fresh, dict):
        assert stored.keys() == fresh.keys(), where
        for key in fresh:
            assert_alike(stored[key], fresh[key], f"{where}.{key}")
    elif isinstance(fresh, list | tuple):
        assert_alike(dict(enumerate(stored)), dict(enumerate(fresh)), where)
    elif isinstance(fresh, np.ndarray | float):
        assert np.shape(stored) == np.shape(fresh), where
        np.testing.assert_allclose(stored, fresh, rtol=1e-6, atol=1e-6, err_msg=where)
    elif isinstance(fresh, Warning):
        assert stored.args == fresh.args
    elif isinstance(fresh, fg.Cost):
        assert pickle.dumps(stored) == pickle.dumps(fresh), where
    elif type(fresh).__eq__ is object.__eq__ and not hasattr(fresh, "_value_") and fresh is not None:
        assert_alike({name: getattr(stored, name) for name in vars(fresh)}, vars(fresh), where)
    else:
        assert stored == fresh, where


@pytest.fixture(scope="module")
def fresh():
    return pickled_objects.results() | pickled_objects.values()


def test_every_stored_object_has_all_that_a_fresh_one_has(fresh):
    unreported = copy.copy(fresh["calibration"])
    vars(unreported).update(learnt=None, fit=None)  # Release 0.2 made no report.
    assert_alike(pickle.loads(SAMPLE.read_bytes()), fresh | {"calibration": unreported}, "")


def test_a_stored_calibration_can_be_applied(fresh):
    stored = pickle.loads(SAMPLE.read_bytes())["calibration"]
    arguments = [[1, 2]], [np.eye(2)], ["c"]
    assert_alike(stored.apply(*arguments), fresh["calibration"].apply(*arguments), "")


def test_a_stored_pickle_opens_before_the_package_is_imported():
    source = f"import pickle; print(pickle.load(open({str(SAMPLE)!r}, 'rb'))['fused'].group_ids[1])"
    environment = os.environ | {"PYTHONPATH": str(PACKAGE)}
    assert subprocess.check_output([sys.executable, "-c", source], env=environment, text=True) == "object 1\n"


def test_a_new_pickle_opens_and_names_no_module_that_may_move(fresh):
    data = pickle.dumps(fresh, 2)
    assert_alike(pickle.loads(data), fresh, "")
    modules = {name.split()[0] for code, name, _ in pickletools.genops(data) if code.name == "GLOBAL"}
    assert {name for name in modules if name.startswith("fusegrad.")} == {
        "fusegrad._bags",
        "fusegrad._settings",
    }
