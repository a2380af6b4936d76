"""A table that xcore writes reads back with the same meaning."""

import numpy as np
import pytest
from astropy.table import MaskedColumn
from numpy.testing import assert_array_equal

import xcore
from xcore.io.curves import Curve
from xcore.io.files import write_table
from xcore.io.tables import read_table


@pytest.mark.parametrize("name", ["t.fits", "t.fits.gz", "t.ecsv", "t.csv"])
def test_blanks_and_the_spectrum_survive_a_reader_that_does_not_ask_for_them(tmp_path, name):
    table = xcore.simulate_galaxies(3)
    table["star"] = MaskedColumn([False, True, True], mask=[0, 0, 1])
    table["number"] = MaskedColumn([999999, 1, 2], mask=[0, 0, 1])
    table.meta = {"band": [2.0, 7.0], "photon_index": 1.4, "left_out": {"é": 1}, "ln_z": np.nan}
    write_table(table, tmp_path / name)
    write_table(read_table(tmp_path / name).table, tmp_path / f"again-{name}")
    galaxies = xcore.read_galaxies(tmp_path / f"again-{name}")
    assert galaxies.spectrum == xcore.Spectrum(band=(2, 7), photon_index=1.4)
    assert_array_equal(
        [galaxies["star"], galaxies["number"]], [[0, 1, np.nan], [999999, 1, np.nan]]
    )
    assert table.meta.keys() == {"band", "photon_index", "left_out", "ln_z"}
    assert table["field"].dtype.kind == "U"


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    table = xcore.simulate_galaxies(3)
    table["λ"] = np.ones((3, 2))
    for name, cause in [("t.csv", "vectors in 'λ'"), ("t.fits", "cannot name"), ("t", "end the")]:
        with pytest.raises(xcore.InputError, match=cause):
            write_table(table, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "1 4\n2 5\n3 6\n",
        "# A template\n# from a paper\n1 4 9\n2 5 9\n3 6 9\n",
        "\ufeffwavelength,flux\r\n1,4\r\n2,5\r\n3,6\r\n",
        "1;4\n2;5\n3;6\n",
    ],
)
def test_a_curve_is_a_table_s_first_two_columns(tmp_path, text):
    (tmp_path / "curve.txt").write_bytes(text.encode())
    curve = Curve.of(tmp_path / "curve.txt", "a template")
    assert_array_equal([curve.x, curve.y], [[1, 2, 3], [4, 5, 6]])


def test_a_curve_whose_columns_are_swapped_is_refused():
    with pytest.raises(xcore.InputError, match="put column 'Wavelength' first"):
        Curve.of({"flux": [4, 5], "Wavelength": [1, 2]}, "a template")
