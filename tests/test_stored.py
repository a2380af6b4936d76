"""Results saved by each release still open, with the numbers that the release read from them."""

import json
import runpy
from pathlib import Path

import pytest

import xcore

REFERENCE = Path(__file__).with_name("reference")
EXPECTED = json.loads((REFERENCE / "format-1" / "readings.json").read_text(encoding="utf-8"))
readings = runpy.run_path(str(REFERENCE / "readings.py"))["readings"]


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1(name, tmp_path):
    fit = xcore.read_result(REFERENCE / "format-1" / f"{name}.fits")
    fit.write(tmp_path / "again.fits")
    for each in (fit, xcore.read_result(tmp_path / "again.fits")):
        found = readings(each, name.split("-")[0])
        for part, columns in EXPECTED[name].items():
            for column, values in columns.items():
                same = values if isinstance(values[0], str) else pytest.approx(values, 1e-6, 0)
                assert found[part][column] == same, (part, column)
