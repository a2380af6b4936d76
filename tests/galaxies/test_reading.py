import numpy as np
import pytest
from astropy.table import MaskedColumn, Table
from numpy.testing import assert_array_equal

import xcore


@pytest.fixture
def table(reference):
    return Table.read(reference / "bright_bin.csv")[:60]


def changed(table, name, row, value):
    table[name] = table[name].astype(float)
    table[name][row] = value
    return table


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("counts", -3, "negative.*without subtracting"),
        ("counts", 2.5, "whole number.*resampled"),
        ("counts", 2e7, "limit"),
        ("background", -0.5, "negative"),
        ("exposure", np.inf, "infinite"),
        ("eef", 70, "percentage"),
        ("ecf", 1.5e11, "reciprocal"),
        ("log_mass", 3e10, "log10"),
        ("z", 3000, "velocities"),
    ],
)
def test_an_impossible_value_names_file_column_row_and_remedy(table, tmp_path, name, value, words):
    changed(table, name, 4, value).write(tmp_path / "mine.csv")
    with pytest.raises(xcore.InputError, match=rf"mine\.csv: column '{name}'.* row 5 ") as error:
        xcore.read_galaxies(tmp_path / "mine.csv")
    assert error.match(words)


@pytest.mark.parametrize(
    "name", ["counts", "background", "exposure", "ecf", "eef", "z", "log_mass"]
)
def test_a_missing_column_is_named(table, name):
    del table[name]
    with pytest.raises(xcore.InputError, match=f"no column '{name}'"):
        xcore.read_galaxies(table)


@pytest.mark.parametrize("ending", ["csv", "fits", "ecsv"])
def test_a_blank_is_left_out_and_is_never_a_zero(table, tmp_path, ending):
    table["counts"] = MaskedColumn(table["counts"], mask=np.arange(60) < 3)
    table["counts"][3], table["exposure"][4], table["z"][5], table["log_mass"][6] = (
        -99,
        0,
        np.nan,
        -99,
    )
    table.write(tmp_path / f"mine.{ending}")
    galaxies = xcore.read_galaxies(tmp_path / f"mine.{ending}")
    assert galaxies.left_out == {
        "blank counts": 4,
        "zero exposure": 1,
        "blank z": 1,
        "blank log_mass": 1,
    }
    assert_array_equal(galaxies["counts"], table["counts"][7:])


def test_every_kind_of_source_gives_the_same_galaxies(table):
    expected = xcore.read_galaxies(table).counts_per_luminosity()
    bare = table[[name for name in table.colnames if name not in ("ecf", "eef")]]
    with_meta = Table(bare, meta={"ECF": 6.5e-12, "eef": 0.7})
    renamed = {("N" if name == "counts" else name): bare[name].data for name in bare.colnames}
    for galaxies in (
        xcore.read_galaxies(table.to_pandas()),
        xcore.read_galaxies(with_meta),
        xcore.read_galaxies(renamed, columns={"counts": "N"}, ecf=6.5e-12, eef=0.7),
    ):
        assert_array_equal(galaxies.counts_per_luminosity(), expected)


def test_an_inverted_background_ratio_is_caught():
    rng = np.random.default_rng(0)
    table = {"counts": rng.poisson(2, 200), "background_counts": rng.poisson(10, 200)}
    table |= {
        name: np.full(200, v)
        for name, v in [("background_ratio", 0.2), ("exposure", 1e3), ("z", 0.1), ("log_mass", 9)]
    }
    with pytest.raises(xcore.InputError, match="background region over the aperture"):
        xcore.read_galaxies(table, ecf=1e-12, eef=0.6)
