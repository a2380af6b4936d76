"""The absorbed spectrum against XSPEC's, and the priors on N_H."""

from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

import xcore
from xcore.data.areas import arf_curve, folded_curve
from xcore.physics.gas import columns
from xcore.physics.gas.absorption import agn_photons, reflected_photons

BANDS = Table.read(Path(__file__).parents[1] / "reference/absorbed_bands.csv")
SHARED = Path(__file__).parents[3] / "shared"
SOFT, HARD = (0.5, 2.0), (2.0, 7.0)


def xspec(model, gamma=1.9):
    return BANDS[(BANDS["model"] == model) & (BANDS["gamma"] == gamma)]


@pytest.mark.parametrize("gamma", [1.7, 1.9, 2.1])
@pytest.mark.parametrize(("model", "reflection", "dex"), [("scat", 0, 0.01), ("refl", 1, 0.05)])
def test_band_fluxes_match_xspec(model, reflection, dex, gamma):
    rows = xspec(model, gamma)
    stretch, rest = 1 + rows["z"].data[:, None], np.geomspace(2, 10, 2000)
    emitted = np.trapezoid(rest * agn_photons(rest, -np.inf, gamma, 0.02), rest)
    for column, band in {"f_0p5_2": SOFT, "f_2_7": HARD, "f_2_10": (2, 10)}.items():
        energies = stretch * np.geomspace(*band, 2000)
        photons = agn_photons(energies, rows["lognh"].data[:, None], gamma, 0.02)
        photons += reflection * reflected_photons(energies, gamma)
        flux = np.trapezoid(energies * photons, energies) / emitted
        assert np.abs(np.log10(flux / rows[column])).max() < dex


def relative_error(arf, band, column):
    """Of the count rates, which may all differ from XSPEC's by one factor."""
    rows, spectrum = xspec("scat"), xcore.Spectrum(band=band, arf=arf)
    ours = xcore.Absorption(reflection=0).transmission(spectrum, rows["lognh"].data, rows["z"].data)
    errors = np.log10(ours * (1 + rows["z"]) ** 0.1 / rows[column])
    return np.abs(errors - errors[(rows["lognh"] == 20) & (rows["z"] == 1)]).max()


@pytest.mark.parametrize(
    ("arf", "band", "column", "dex"),
    [
        ("chandra", SOFT, "acis_cdfs_soft", 0.03),
        ("chandra", HARD, "acis_cdfs_hard", 0.03),
        ("xmm", SOFT, "pn_soft", 0.03),
        ("xmm", HARD, "pn_hard", 0.03),
        ("erosita", (0.2, 2.3), "erosita_soft", 0.03),
        ("erosita", (2.3, 5), "erosita_hard", 0.03),
        ("generic", SOFT, "acis_cy0_soft", 0.1),
        ("generic", SOFT, "pn_soft", 0.12),
    ],
)
def test_built_in_areas_give_xspecs_count_rates(arf, band, column, dex):
    assert relative_error(arf, band, column) < dex


@pytest.mark.skipif(not (SHARED / "data/responses").exists(), reason="needs the public ARFs")
@pytest.mark.parametrize(("band", "name"), [(SOFT, "soft"), (HARD, "hard")])
def test_a_users_arf_gives_xspecs_count_rates(band, name):
    curve = arf_curve(SHARED / "data/responses/acisi_aimpt_cy19.arf", band)
    assert relative_error(curve, band, f"acis_cy19_{name}") < 0.02


def test_a_catalogues_photon_index_only_converts_its_counts():
    """Whatever it is, an AGN of one luminosity gives the same counts."""
    energies = np.geomspace(*SOFT, 2001)
    flat = folded_curve(energies[:, None], np.ones((2000, 1)), SOFT, 0.0)
    rates = []
    for index in (1.4, 1.9):
        spectrum = xcore.Spectrum(photon_index=index, arf=flat)
        per_flux = np.trapezoid(energies**-index, energies) / spectrum.energy_flux(SOFT)
        flux = spectrum.flux_per_luminosity(2.0, xcore.Cosmology())
        rates.append(per_flux * flux * xcore.Absorption().transmission(spectrum, 22.5, 2.0))
    assert rates[0] == pytest.approx(rates[1], rel=1e-3)


def test_a_curve_of_another_band_is_refused():
    with pytest.raises(xcore.InputError, match="not that of the band"):
        xcore.Spectrum(band=HARD, arf="0.5:100,1:200,2")


def test_ueda_has_its_published_shares():
    shares = columns.by_class(xcore.Absorption().shares(44.0, 1.0))
    np.testing.assert_allclose(shares, [0.2604, 0.1999, 0.1999, 0.3398, 0.5397], atol=1e-4)
    faint = columns.by_class(xcore.Absorption().shares(41.0, 1.0))
    np.testing.assert_allclose(faint[:2], [2 / 3 - 0.84 * 6.4 / 8.1, 1 / 3 - 0.84 * 1.7 / 8.1])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(36, 49), st.floats(0, 10), st.integers(0, 100))
def test_thin_shares_sum_to_one_however_they_are_tilted(log_lx, z, seed):
    shares = columns.by_class(xcore.Absorption().shares(log_lx, z))
    tilts = columns.drawn_tilts(16, np.random.default_rng(seed))
    moved = columns.tilted(shares, columns.tilt_design(log_lx, z), tilts)
    assert (moved > 0).all()
    np.testing.assert_allclose(np.vstack([shares, moved])[:, :4].sum(axis=1), 1)
    np.testing.assert_allclose(tilts.std(axis=0), columns.TILT_WIDTHS)


def test_a_table_and_a_function_give_the_same_prior():
    table = {
        "log_lx": [42, 42, 44, 44],
        "log_nh_min": [20, 22, 20, 22],
        "log_nh_max": [22, 24, 22, 24],
        "share": [20, 80, 0.6, 0.4],
    }

    def density(log_nh, log_lx, z):
        obscured = np.interp(log_lx, [42, 44], [0.8, 0.4])
        return np.where(log_nh < 22, 1 - obscured, obscured) * (log_nh < 24)

    for source in (table, density):
        prior = xcore.Assumptions(absorption=source).absorption
        shares = columns.by_class(prior.shares([41, 43, 46], 1.3))
        np.testing.assert_allclose(shares[:, 2:4].sum(axis=1), [0.8, 0.6, 0.4], atol=1e-6)
        assert not shares[:, 4].any()
        assert xcore.Absorption.from_settings(prior.to_settings()) == prior


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_nh_min": [1e20, 1e22]}, "log10 of the column"),
        ({"log_nh_max": [23, 24]}, "overlaps"),
        ({"share": [-0.3, -0.3]}, "negative"),
        ({"log_nh_min": [24, 25], "log_nh_max": [25, 26]}, "under log N_H = 24"),
    ],
)
def test_a_bad_table_is_refused(change, message):
    table = {"log_nh_min": [20, 22], "log_nh_max": [22, 24], "share": [0.5, 0.5]}
    with pytest.raises(xcore.InputError, match=message):
        xcore.Assumptions(absorption=table | change)
