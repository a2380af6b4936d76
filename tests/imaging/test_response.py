"""Count conversion against closed forms and eROSITA's published value."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import xcore
from xcore.physics.absorption import cross_section

EDGES = np.linspace(0.1, 8.1, 801)
BINS = {"ENERG_LO": EDGES[:-1], "ENERG_HI": EDGES[1:]}


@pytest.fixture
def arf(tmp_path):
    table = Table(BINS | {"SPECRESP": np.full(800, 500.0)})
    fits.BinTableHDU(table, name="SPECRESP").writeto(tmp_path / "flat.arf")
    return tmp_path / "flat.arf"


def write_rmf(path, first, scale=1.0):
    """Records half of the photons at their energy, and half 1 keV lower if it can."""
    row = np.arange(800)
    groups = {
        "N_GRP": np.where(row >= 100, 2, 1),
        "F_CHAN": np.c_[row, np.maximum(row - 100, 0)] + first,
        "N_CHAN": np.ones((800, 2), int),
        "MATRIX": np.full((800, 2), 0.5 * scale),
    }
    matrix = fits.BinTableHDU(Table(BINS | groups), name="MATRIX")
    matrix.header["TLMIN4"] = first
    bounds = Table({"CHANNEL": row + first, "E_MIN": EDGES[:-1], "E_MAX": EDGES[1:]})
    fits.HDUList([fits.PrimaryHDU(), matrix, fits.BinTableHDU(bounds, name="EBOUNDS")]).writeto(
        path
    )
    return path


def test_cross_sections():
    assert cross_section([0.5, 1, 2]) * 1e22 == pytest.approx([7.356, 2.422, 0.4301], rel=1e-3)


def test_a_flat_area_gives_the_mean_photon_energy(arf):
    found = xcore.count_conversion(arf, n_h=0, band=(0.503, 2), photon_index=2, map_energy=1.5)
    mean_energy = np.log(2 / 0.503) / (1 / 0.503 - 1 / 2) * 1.602176634e-9
    assert found.ecf * 500 / mean_energy == pytest.approx(1, rel=1e-5)
    assert found.effective_area == 500


@pytest.mark.parametrize("first", [0, 1])
def test_redistribution(arf, tmp_path, first):
    rmf = write_rmf(tmp_path / "split.rmf", first)
    found = xcore.count_conversion(arf, rmf, n_h=0, photon_index=2)
    photons = 0.5 * (1 / 0.5 - 1 / 2) + 0.5 * (1 / 1.5 - 1 / 3)
    assert found.ecf * 500 * photons / np.log(4) / 1.602176634e-9 == pytest.approx(1, rel=1e-5)


def test_refusals(arf, tmp_path):
    with pytest.raises(xcore.InputError, match="cm⁻²"):
        xcore.count_conversion(arf, n_h=0.03)
    with pytest.raises(xcore.InputError, match="leaves out 10 keV"):
        xcore.count_conversion(arf, n_h=0, band=(2, 10))
    with pytest.raises(xcore.InputError, match="already includes"):
        xcore.count_conversion(arf, rsp := write_rmf(tmp_path / "full.rsp", 1, 400), n_h=0)
    with pytest.raises(xcore.InputError, match="as an ARF"):
        xcore.count_conversion(rsp, n_h=0)


def test_erosita_matches_the_published_conversion(public_data):
    names = "onaxis_tm0_arf_filter_2023-01-17.fits.gz", "onaxis_tm0_rmf_2023-01-17.fits.gz"
    found = xcore.count_conversion(*(public_data / "responses" / n for n in names), n_h=3e20)
    assert 1 / found.absorbed_ecf == pytest.approx(1.179e12, rel=0.01)
    assert 1 / found.ecf == pytest.approx(1.075e12, rel=0.01)


@pytest.mark.parametrize("name", ["pn.arf", "cdfs4Ms_179.arf"])
def test_xmm_and_chandra_arfs_equal_a_sum_over_their_bins(public_data, name):
    rows = fits.getdata(path := public_data / "responses" / name, "SPECRESP")
    low, high = (np.clip(rows[edge].astype(float), 0.5, 2) for edge in BINS)
    rate = np.sum(rows["SPECRESP"] * (1 / low - 1 / high))
    found = xcore.count_conversion(path, n_h=0, photon_index=2)
    assert found.ecf * rate / np.log(4) / 1.602176634e-9 == pytest.approx(1, rel=1e-4)
