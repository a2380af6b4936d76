"""A table that xcore writes reads back with the same meaning."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table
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
    with pytest.raises(xcore.InputError, match="vectors in 'a'"):
        write_table(Table({"a": np.array([np.ones(2), np.ones(3)], object)}), tmp_path / "t.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [fits.BinTableHDU, fits.TableHDU])
@pytest.mark.parametrize("name", ["t.fits", "t.ecsv", "t.csv"])
def test_a_fits_table_is_copied_whole_whatever_its_header_says(tmp_path, kind, name):
    form = "D" if kind is fits.BinTableHDU else "E16.8"
    hdu = kind.from_columns([fits.Column("z", form, disp="F4.1", array=[1.2345, 2.5e-14])])
    hdu.header.extend([("COMMENT", "made today"), ("HISTORY", "twice"), ("EMPTY", None)])
    hdu.writeto(tmp_path / "in.fits")
    write_table(read_table(tmp_path / "in.fits").table, tmp_path / name)
    assert list(read_table(tmp_path / name).numbers("z")) == [1.2345, 2.5e-14]


def test_coordinates_can_be_written(tmp_path):
    table = Table({"at": SkyCoord([1, 2], [3, 4], unit="deg"), "name": ["é", "a"]})
    for name in ("t.fits", "t.ecsv", "t.csv"):
        write_table(table, tmp_path / name)
        assert list(read_table(tmp_path / name).text("name")) == ["é", "a"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.sed", "# flux flux\n1 4 # uv\n2 5 9\n3 6\n"),
        ("c.csv", "\ufeffwavelength,flux,more\r\n1,4,9\r\n2,5,9\r\n3,6,9\r\n"),
        ("c.csv", "1;4\n2;5\n3;6\n"),
    ],
)
def test_a_curve_is_a_table_s_first_two_columns(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    curve = Curve.of(tmp_path / name, "a template")
    assert_array_equal([curve.x, curve.y], [[1, 2, 3], [4, 5, 6]])


def test_a_curve_whose_columns_are_swapped_is_refused():
    with pytest.raises(xcore.InputError, match="put column 'Wavelength' first"):
        Curve.of({"flux": [4, 5], "Wavelength": [1, 2]}, "a template")


def test_a_fits_table_in_slabs_is_the_same_file(tmp_path, monkeypatch):
    rows = np.arange(50)
    columns = {
        "late_blanks": np.ma.masked_greater(rows, 40),
        "flux": np.ma.masked_less(rows / 3, 2),
        "name": ["é" * (n // 9) for n in rows],
        "near": rows % 3 == 0,
        "unsigned": rows.astype("u2"),
        "vector": np.outer(rows, [1, 2]).astype("f4"),
    }
    table = Table(columns, units={"flux": "Jy"}, meta={"UNREAD": "long " * 40, "longer_key": 1})
    write_table(table, tmp_path / "whole.fits")
    monkeypatch.setattr("xcore.io.formats.fits_tables._SLAB", 500)
    write_table(table, tmp_path / "slabs.fits")
    assert (tmp_path / "slabs.fits").read_bytes() == (tmp_path / "whole.fits").read_bytes()
