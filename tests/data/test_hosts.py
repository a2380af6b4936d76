"""Galaxies and surveys read their redshifts and masses alike."""

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

import xcore
from xcore.io.mass_maps import MassMaps
from xcore.response.counts.conversion import luminosity_apertures, rate_apertures

COUNT = 30
Z = np.linspace(0.2, 2.6, 49)
MASSES = np.linspace(9.0, 12.0, 61)
CURVE = {"flux": [1e-15, 1e-14, 1e-11], "area": [0, 0.05, 0.05]}


def normal(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def each(values):
    return np.tile(values, (COUNT, 1))


@pytest.fixture
def table():
    table = xcore.simulate_galaxies(COUNT, z_range=(0.8, 1.2), mass_range=(10, 11))
    table["id"], table.meta["z_grid"] = np.arange(COUNT), Z.tolist()
    return table


_rng = np.random.default_rng(0)
_Z_SAMPLES = _rng.normal(1.0, 0.15, 200)
_MASS_SAMPLES = 10.5 + 2.4 * np.log10(_Z_SAMPLES) + _rng.normal(0, 0.05, 200)
_PDF = normal(Z, 1.0, 0.15)
_PLANE = _PDF[:, None] * normal(MASSES, 10.5 + 2.4 * np.log10(Z[:, None]), 0.08)
_MAPS = MassMaps(np.arange(COUNT), Z, MASSES, [_PLANE / _PLANE.sum()] * COUNT)
_SIDES = np.linspace(-0.6, 1.2, 181)
_SPLIT = normal(_SIDES, 0, np.where(_SIDES < 0, 0.1, 0.3))
# The columns, the maps, and the true redshifts and masses that they allow, with their chances.
FORMS = {
    "z_spec": ({"z": 2.0, "z_err": 0.3, "z_spec": 1.0, "log_mass": 10.5}, None, (1.0, 10.5, 1)),
    "split z": (
        {"z": 1.0, "z_err_lo": 0.1, "z_err_hi": 0.3, "log_mass": 10.5},
        None,
        (1 + _SIDES, 10.5, _SPLIT),
    ),
    "split mass": (
        {"z": 1.0, "log_mass": 10.5, "log_mass_err_lo": 0.1, "log_mass_err_hi": 0.3},
        None,
        (1.0, 10.5 + _SIDES, _SPLIT),
    ),
    "pdf": ({"z_pdf": each(_PDF), "log_mass": 10.5}, None, (Z, 10.5, _PDF)),
    "mass samples": (
        {"z_pdf": each(_PDF), "log_mass_samples": each([*_MASS_SAMPLES, np.nan])},
        None,
        (Z[:, None], _MASS_SAMPLES, _PDF[:, None]),
    ),
    "joint samples": (
        {"z_samples": each(_Z_SAMPLES), "log_mass_samples": each(_MASS_SAMPLES)},
        None,
        (_Z_SAMPLES, _MASS_SAMPLES, 1),
    ),
    "maps": ({}, _MAPS, (Z[:, None], MASSES, _PLANE)),
    "maps and z_spec": ({"z_spec": Z[20], "log_mass": 10.2}, _MAPS, (Z[20], MASSES, _PLANE[20])),
}


def read(table, form, **options):
    columns, maps, _ = FORMS[form]
    del table["z"], table["log_mass"]
    for name, values in columns.items():
        table[name] = values
    return xcore.read_galaxies(table, mass_maps=maps, **options)


@pytest.mark.parametrize("form", FORMS)
def test_both_routes_read_the_same_hosts(table, form):
    ours = read(table, form).hosts
    sources = Table(table[["id", *FORMS[form][0]]])
    sources["flux"] = np.geomspace(3e-15, 3e-14, COUNT)
    theirs = xcore.read_survey(sources, CURVE, band=(0.5, 2), mass_maps=FORMS[form][1]).hosts
    for name in ("z", "log_mass"):
        assert_array_equal(*(list(vars(getattr(h, name)).values()) for h in (ours, theirs)))


@pytest.mark.parametrize("fitted", ["lx", "constant", "marconi"])
@pytest.mark.parametrize("form", FORMS)
def test_counts_are_spread_as_the_form_says(table, form, fitted):
    """By the mean and deviation of log counts from a bright source of known L_X or λ."""
    table["exposure"], table["background"] = 1e7, 0.0
    rate = xcore.AccretionRate(bolometric="constant" if fitted == "lx" else fitted)
    galaxies = read(table, form, assumptions=xcore.Assumptions(accretion_rate=rate))
    z, log_mass, chances = np.broadcast_arrays(*map(np.atleast_1d, FORMS[form][2]))
    if fitted == "lx":
        apertures, value, log_lx = luminosity_apertures(galaxies), 1e44, 44.0
    else:
        apertures, value, log_lx = rate_apertures(galaxies), 1.0, rate.log_lx(0.0, log_mass)
    flux = 10**log_lx * xcore.Spectrum().flux_per_luminosity(z, xcore.Cosmology())
    logs = np.log10(flux * 1e7 * table["eef"][0] / table["ecf"][0])
    mean = np.average(logs, weights=chances)
    deviation = np.sqrt(np.average((logs - mean) ** 2, weights=chances))
    many = apertures[np.zeros(40_000, int)]
    found = np.log10(many.observing(value, np.random.default_rng(0)).counts)
    assert found.mean() == pytest.approx(mean, abs=0.015)
    # Sharing between nodes 0.1 dex apart adds up to 0.05 dex, for the redshift and for the mass.
    assert deviation - 0.01 < found.std() < np.hypot(deviation, 0.07)


def test_the_adopted_redshift(table):
    table["z"][:6], table["z_spec"] = [1, 1, 1, 1, -1, -99], np.nan
    table["z_spec"][:6] = [0.5, 0, -1, 99, 0.6, 0.7]
    assert_array_equal(xcore.read_galaxies(table)["z"][:6], [0.5, 1, 1, 1, 0.6, 0.7])
    del table["z"]
    galaxies = xcore.read_galaxies(table)
    assert galaxies["z"].tolist() == [0.5, 0.6, 0.7]
    assert galaxies.left_out == {"blank z": COUNT - 3}


def test_a_galaxy_with_a_pdf_joins_its_bin_by_z_and_keeps_its_prior(table):
    table["z_pdf"], table["z_prior"] = each(normal(Z, 2.0, 0.1)), each(np.exp(-5 * Z))
    table["z"][:2] = -99, -1
    galaxies = xcore.read_galaxies(table)
    assert galaxies.left_out == {"blank z": 1, "z is not above 0": 1}
    assert_array_equal(galaxies["z"], table["z"][2:])
    assert_allclose(galaxies.hosts.z.value, 2.0, rtol=1e-5)


def test_placeholders_are_no_errors(table):
    for name in ("z_err", "z_err_lo", "z_err_hi", "log_mass_err"):
        table[name] = np.resize([-1, 99, -99, np.nan], COUNT)
    assert rate_apertures(xcore.read_galaxies(table)).gain_shares is None


def test_a_linear_mass_error_stops_only_a_fit_of_lambda(table):
    table["log_mass_err"] = np.where(np.arange(COUNT) == 4, 1e9, 0.1)
    galaxies = xcore.read_galaxies(table)
    assert luminosity_apertures(galaxies).gain_shares is None
    with pytest.raises(xcore.InputError, match=r"row 5\. Give the error in dex"):
        rate_apertures(galaxies[2:])


def test_a_virial_mass_is_no_stellar_mass(table):
    plain = rate_apertures(xcore.read_galaxies(table))
    table["log_bh_mass"] = 9.5
    galaxies = xcore.read_galaxies(table)
    assert_array_equal(galaxies["log_mass"], table["log_mass"])
    assert_array_equal(rate_apertures(galaxies).host, plain.host)


def test_a_subsample_has_its_own_rows_of_each_group(table):
    centres = np.where(np.arange(COUNT) % 3, np.linspace(0.8, 2, COUNT), np.nan)
    table["z_pdf"] = normal(Z, centres[:, None], 0.1)
    hosts = xcore.read_galaxies(table)[[3, 4, 4, 8]].hosts
    (group,) = hosts.groups
    assert group.rows.tolist() == [1, 2, 3]
    assert_allclose(group.redshifts.moments()[0], centres[[4, 4, 8]], rtol=1e-5)
    assert_allclose(hosts.z.value, [table["z"][3], *centres[[4, 4, 8]]], rtol=1e-5)


def test_absent_errors_take_no_memory(table):
    hosts = xcore.read_galaxies(table)[::2].hosts
    assert hosts.z.below.strides == hosts.log_mass.above.strides == (0,)
    assert not hosts.groups


@pytest.mark.parametrize("signed", [False, True])
def test_ends_of_intervals_and_signed_errors_are_not_taken_for_distances(signed):
    table = xcore.simulate_galaxies(50, z_range=(0.5, 1))
    centre = 0 * table["z"] if signed else table["z"]
    table["z_err_lo"], table["z_err_hi"] = centre - 0.03, centre + 0.03
    with pytest.raises(xcore.InputError, match="positive distances"):
        xcore.read_galaxies(table)
