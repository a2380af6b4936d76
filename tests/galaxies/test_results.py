"""One battery over every result of the galaxy fits."""

import dataclasses
import pickle

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import xcore

BINS = {"z": [0.2, 0.6, 1.0, 1.5], "log_mass": [9.5, 10.3, 11.3]}
KINDS = ["distribution", "rates", "sequence", "peaks", "duty cycles", "relation", "survey"]


@pytest.fixture(scope="module")
def table():
    return xcore.simulate_galaxies(8000, z_range=(0.2, 1.5), mass_range=(9.5, 11.3))


@pytest.fixture(scope="module")
def results(table):
    survey = xcore.analyse_survey(table, BINS, jackknife=False)
    return {
        "distribution": survey.binned.fits[-1],
        "rates": xcore.fit_rates(table[:1000], jobs=2),
        "sequence": survey.sequence,
        "peaks": survey.binned,
        "duty cycles": xcore.fit_bins(table, BINS, quantity="lambda"),
        "relation": survey.relations["main sequence"],
        "survey": survey,
    }


@pytest.mark.parametrize("kind", KINDS)
def test_every_result_does_the_same_things(results, kind, tmp_path):
    result = results[kind]
    table = result.to_table()
    assert 20 < len(repr(result)) < 200
    assert all(f"<th>{name}</th>" in result._repr_html_() for name in table.colnames)
    assert str(pickle.loads(pickle.dumps(result)).to_table()) == str(table)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.seed = 1
    ax = Figure().subplots()
    assert result.plot(ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel()
    if hasattr(result, "diagnostics"):
        assert (result.converged, result.ess >= 400) == (True, True)
        result.write(tmp_path / "r.fits")
        again = xcore.read_result(tmp_path / "r.fits")
        assert again.plot(Figure().subplots()).has_data()
        saved = again.to_table()
    else:
        result.write(tmp_path / ("" if kind == "survey" else "peaks.ecsv"))
        saved = Table.read(tmp_path / "peaks.ecsv")
        for name in ("t.fits", "t.csv") if kind != "survey" else ():
            result.write(tmp_path / name)
            assert Table.read(tmp_path / name).colnames == table.colnames
    for name in table.colnames:
        assert_array_equal(saved[name], table[name])


def test_a_distribution_s_table_follows_the_truth_where_it_is_constrained():
    table = xcore.simulate_galaxies(8000, z_range=(1, 1.5), mass_range=(10, 10.5))
    rows = xcore.fit_distribution(table).to_table()
    assert_allclose(0.2 * rows["p_50"].sum(), rows["above_50"][0], atol=0.05)
    sure = rows[rows["constrained"]]
    assert 10 < len(sure) < len(rows)
    # Each share is the true one at a luminosity within 0.15 dex, the components' resolution.
    most, least = (
        (table["true_log_lx"][:, None] > sure["log_lx"] + shift).mean(axis=0)
        for shift in (-0.15, 0.15)
    )
    inside = (sure["above_95"] > least) & (sure["above_05"] < most)
    assert inside.all()
    table["counts"] = np.random.default_rng(0).poisson(table["background"])
    assert not xcore.fit_distribution(table).to_table()["constrained"].any()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_sampled_relation_goes_to_arviz(results):
    pytest.importorskip("arviz")
    fit = xcore.fit_relation(results["peaks"].to_table(), method="ultranest")
    draws = fit.to_arviz()
    assert_allclose([draws[name].mean() for name in "abc"], fit.relation.values)
    with pytest.raises(xcore.InputError, match="no draws"):
        results["relation"].to_arviz()


def test_a_sample_with_no_fitted_bin_still_draws(table):
    for quantity in ("lx", "lambda"):
        binned = xcore.fit_bins(table[:30], BINS, quantity=quantity)
        assert binned.plot(Figure().subplots()).get_ylabel()


def test_a_notebook_shows_a_user_s_name_as_text(results):
    relation = dataclasses.replace(results["relation"].relation, name="<script>a&b")
    page = xcore.fit_relation(results["peaks"].to_table(), relation)._repr_html_()
    assert "&lt;script&gt;a&amp;b" in page
    assert "<script" not in page


def test_shifted_positions_take_the_galaxies_band_and_cosmology(table):
    galaxies = xcore.read_galaxies(table[:100], band=(2, 7), h0=50)
    fit = xcore.fit_distribution(galaxies, shifted=table[:100])
    assert_allclose(fit.shifted.gain, fit.apertures.gain)
    with pytest.raises(xcore.InputError, match="same band and cosmology"):
        xcore.fit_distribution(galaxies, shifted=xcore.read_galaxies(table[:100]))
    with pytest.raises(xcore.InputError, match="same band and cosmology"):
        xcore.fit_bins(galaxies, shifted=Table(table[:100], meta={"band": "0.5,2"}))
