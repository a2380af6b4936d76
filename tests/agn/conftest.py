import runpy
from pathlib import Path

import numpy as np
import pytest

import xcore
from xcore.simulate.agn import simulate_surveys

NONE = xcore.Assumptions(absorption="none")


@pytest.fixture(scope="session")
def mock():
    return simulate_surveys(seed=0)


@pytest.fixture(scope="session")
def surveys(mock):
    return mock.surveys()


@pytest.fixture(scope="session")
def fit(surveys):
    return xcore.fit_accretion(surveys, assumptions=NONE)


@pytest.fixture(scope="session")
def xlf(surveys):
    return xcore.fit_xlf(surveys, assumptions=NONE)


@pytest.fixture(scope="session")
def quadrature():
    return runpy.run_path(str(Path(__file__).with_name("quadrature.py")))


@pytest.fixture
def curve():
    return {"flux": np.array([1e-15, 3e-15, 1e-14, 1e-11]), "area": np.array([0, 0.02, 0.05, 0.05])}


@pytest.fixture
def catalogue():
    rng = np.random.default_rng(0)
    return {
        "flux": 10 ** rng.uniform(-14.5, -13.5, 30),
        "z": rng.uniform(0.3, 2.5, 30),
        "log_mass": rng.uniform(10.0, 11.3, 30),
    }
