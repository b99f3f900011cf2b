import warnings

import numpy as np
import pytest
from support import ROOT


@pytest.fixture(autouse=True)
def _no_unexpected_warnings():
    import fusegrad as fg

    with warnings.catch_warnings():
        for category in (fg.SetAsideWarning, fg.UndeterminedWarning, RuntimeWarning):
            warnings.simplefilter("error", category)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def shared():
    if not (ROOT.parent / "shared/cases").is_dir():
        pytest.skip("needs the shared cases and data")
    return ROOT.parent / "shared"
