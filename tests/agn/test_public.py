import runpy
from pathlib import Path

import numpy as np
import pytest

import xcore

cosmos = runpy.run_path(str(Path(__file__).with_name("cosmos.py")))


@pytest.fixture(scope="module")
def survey(public_data):
    return cosmos["read_cosmos"](public_data)


def test_the_luminosity_function_of_xmm_cosmos_is_that_of_aird_2015(survey):
    table = cosmos["against_lade"](survey)
    assert len(table) == 7
    assert table["constrained"].all()
    assert np.abs(table["offset"]).max() < 0.15


def test_its_accretion_rates_are_those_of_aird_2018(survey, public_data):
    fit = xcore.fit_accretion(survey, z_bins=cosmos["Z_EDGES"], assumptions=cosmos["NONE"])
    table = cosmos["against_aird18"](fit, public_data)
    assert not fit.warnings
    assert len(table) >= 10
    assert table["overlap"].mean() > 0.8
    assert abs(np.median(table["offset"])) < 0.15
