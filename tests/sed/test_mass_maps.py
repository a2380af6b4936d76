import numpy as np
import pytest
from astropy.io import fits
from matplotlib.figure import Figure

from xcore import InputError
from xcore.io.mass_maps import MassMaps


def parts(ids=(7, 3)):
    cells = np.random.default_rng(1).dirichlet(np.ones(12), 2).reshape(2, 3, 4)
    return {"ids": ids, "z": [0.5, 1, 2], "log_mass": [9, 10, 11, 12], "probability": cells}


@pytest.mark.parametrize("ids", [(7, 3), ("a", "long name")])
def test_the_file_has_the_agreed_layout_and_reads_back(tmp_path, ids):
    given = parts(ids)
    MassMaps(**given).write(tmp_path / "maps.fits")
    assert fits.getdata(tmp_path / "maps.fits", "PROBABILITY").dtype == ">f4"
    maps = MassMaps.read(tmp_path / "maps.fits")
    assert maps.ids.tolist() == list(ids)
    assert maps.probability.dtype.isnative
    for name in ("z", "log_mass", "probability"):
        np.testing.assert_allclose(getattr(maps, name), given[name], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ids": [1, 1]}, "several maps"),
        ({"z": [2, 1, 0.5]}, "increasing"),
        ({"log_mass": [9, 10]}, "shape"),
        ({"probability": np.ones((2, 3, 4))}, "sums to 12"),
        ({"probability": np.full((2, 3, 4), np.nan)}, "sums to nan"),
    ],
)
def test_bad_maps_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        MassMaps(**parts() | change)


def test_another_kind_of_file_is_named(tmp_path):
    fits.writeto(tmp_path / "image.fits", np.ones((2, 2)))
    with pytest.raises(InputError, match=r"image\.fits.*no extension PROBABILITY"):
        MassMaps.read(tmp_path / "image.fits")


def test_a_bad_file_is_named(tmp_path):
    MassMaps(**parts()).write(tmp_path / "maps.fits")
    with fits.open(tmp_path / "maps.fits", "update") as hdus:
        hdus["PROBABILITY"].data *= 2
    with pytest.raises(InputError, match=r"maps\.fits.*sums to 2"):
        MassMaps.read(tmp_path / "maps.fits")


def test_the_table_and_the_figure_show_each_map():
    cells = np.zeros((2, 3, 4))
    cells[0, 1, 2] = 1
    cells[1, [0, 2], [0, 3]] = 0.5
    maps = MassMaps(**parts() | {"probability": cells})
    assert maps.to_table().as_array().tolist() == [(7, 1, 0, 11, 0), (3, 1.25, 0.75, 10.5, 1.5)]
    assert "log_mass_err" in maps._repr_html_()
    for galaxy, expected in ((3, cells[1]), (None, cells.sum(axis=0))):
        mesh = maps.plot(galaxy, ax=Figure().subplots()).collections[0]
        np.testing.assert_array_equal(mesh.get_array().filled(0), expected.T)
