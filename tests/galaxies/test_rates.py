import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from rates import Z_GRID, duty_cycles, fractions_covered, photometric_sample, published_agn
from scipy import stats

import xcore
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.response.counts.conversion import luminosity_apertures, rate_apertures
from xcore.simulate.galaxies import PowerLawAgn


def coverage(table):
    return np.mean((table["duty_05"] < table["truth"]) & (table["truth"] < table["duty_95"]))


def test_duty_cycles_cover_the_truth():
    table = duty_cycles(PowerLawAgn(), seed=0, count=50_000)
    assert len(table) > 15
    assert coverage(table) > 0.85


def test_and_the_published_distributions(public_data):
    path = public_data / "published/pledd_all.dat"
    table = duty_cycles(
        published_agn(Table.read(path, format="ascii.commented_header", header_start=-1)), 0
    )
    assert coverage(table[table["truth"] > 0]) > 0.85


def test_hosts_alone_are_not_taken_for_agn(tmp_path):
    table = xcore.simulate_galaxies(
        5000, z_range=(1.5, 2), mass_range=(9.5, 10), agn=PowerLawAgn(fraction=0), scatter=0.3
    )
    del table["log_sfr"]
    fit = xcore.fit_rates(table, absorption="none")
    ignored = xcore.fit_rates(
        table,
        host=xcore.HostEmission(relation=MAIN_SEQUENCE_A17.with_values(a=30)),
        absorption="none",
    )
    assert np.median(fit.duty_cycle(1e-3)) < 0.1 < 0.5 < np.median(ignored.duty_cycle(1e-3))
    own_rate = (
        np.median(MAIN_SEQUENCE_A17(log_mass=table["log_mass"], z=table["z"]) - table["log_mass"])
        - 34
    )
    assert fit.contaminated_below == pytest.approx(own_rate + 2 * 0.3, abs=0.03)
    fit.write(tmp_path / "fit.fits")
    copy = xcore.read_result(tmp_path / "fit.fits")
    assert_array_equal(copy.mean_rate(), fit.mean_rate())
    assert copy.contaminated_below == fit.contaminated_below


def test_stars_a_little_brighter_than_predicted_give_no_mean_rate():
    table = xcore.simulate_galaxies(
        2000, z_range=(0.3, 0.5), mass_range=(10, 11), agn=PowerLawAgn(fraction=0)
    )
    del table["log_sfr"]
    host = xcore.HostEmission(relation=MAIN_SEQUENCE_A17.with_values(a=40.55))
    fit = xcore.fit_rates(table, host=host, absorption="none")
    assert fit.mean_rate().status == fit.growth_rate().status == "contaminated"


def averaged(table, column, nodes, chances, weights):
    """The weights at each value of a column, averaged the slow way."""
    total = 0
    for values, chance in zip(nodes, chances, strict=True):
        table[column] = values
        total = total + np.reshape(chance, (-1, 1)) * np.exp(weights(xcore.read_galaxies(table)))
    return total


@pytest.mark.parametrize("column", ["z_err", "z_pdf", "log_mass_err"])
def test_weights_are_averaged_over_the_errors(column):
    table = photometric_sample(0, 40)
    pdf = table["z_pdf"].data
    plain = table[[name for name in table.colnames if name != "z_pdf"]]
    if column == "z_pdf":
        arguments = ("z", Z_GRID, (pdf / pdf.sum(axis=1, keepdims=True)).T)
    else:
        table, name, steps = plain.copy(), column.removesuffix("_err"), np.linspace(-4, 4, 41)
        table[column] = errors = np.linspace(0, 0.1 if name == "z" else 0.4, 40)
        arguments = (name, plain[name].data + np.outer(steps, errors), 0.2 * stats.norm.pdf(steps))

    def weights(galaxies):
        if column == "log_mass_err":
            dark = xcore.HostEmission(relation=MAIN_SEQUENCE_A17.with_values(a=20))
            return rate_apertures(galaxies.assuming(xcore.Assumptions(host=dark))).ln_weights(
                np.arange(-5, 0, 0.2)
            )
        return luminosity_apertures(galaxies).ln_weights(np.arange(38, 45, 0.2))

    ours, exact = np.exp(weights(xcore.read_galaxies(table))), averaged(plain, *arguments, weights)
    largest = exact.max(axis=1, keepdims=True)
    assert_allclose(ours / largest, exact / largest, atol=0.03)


def test_the_distribution_is_recovered_through_photometric_redshifts():
    assert np.mean([fractions_covered(photometric_sample(seed), seed) for seed in range(12)]) > 0.78


def test_a_spectroscopic_redshift_goes_before_a_pdf():
    table = photometric_sample(0, 50)
    table["z_err"] = 0.0
    ours = luminosity_apertures(xcore.read_galaxies(table))
    mean_node = ours.gain_shares @ np.arange(ours.gain_shares.shape[1])
    assert_allclose(ours.lowest_gain * 10 ** (0.1 * mean_node), ours.gain, rtol=1e-4)
