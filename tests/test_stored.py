"""Results saved in each released format still open, with the numbers that they had."""

import numpy as np
import pytest

import xcore
from xcore.agn.tables import derived_tables


def test_format_1(reference):
    fit, rates, sequence = (
        xcore.read_result(reference / "format-1" / f"{kind}.fits")
        for kind in ("distribution", "rates", "sequence")
    )
    assert str(fit.peak()) == "< 40.58"
    assert fit.fraction_above(41).mean() == pytest.approx(0.120641589)
    assert fit.background_limit(41.0) == pytest.approx(0.0177513807)
    assert rates.duty_cycle().mean() == pytest.approx(0.0121146043)
    assert rates.contaminated_below == pytest.approx(-3.50660718)
    assert sequence.relation["c"] == pytest.approx(4.36612969)
    assert sequence.check.p_value == pytest.approx(0.88)


@pytest.mark.parametrize(
    ("kind", "constrained", "log_percentiles", "sources", "log_space_density"),
    [
        ("accretion", 13, [-2.4928956, -1.7646228, -1.4151045], 2032.70, -5.4088423),
        ("xlf", 19, [-6.0953733, -4.7853928, -3.7192647], 2015.67, -5.4723891),
    ],
)
def test_format_1_cells(reference, kind, constrained, log_percentiles, sources, log_space_density):
    fit = xcore.read_result(reference / "format-1" / f"{kind}.fits")
    table = fit.to_table()
    assert f"2,096 sources, {constrained} of" in repr(fit)
    assert table["constrained"].sum() == constrained
    assert table["n_sources"].sum() == pytest.approx(sources)
    assert table.meta["normal_galaxies"] == "hosts"
    assert table.meta["warnings"] == []
    logs = [np.log10(table[f"{fit.symbol}_{level}"]).mean() for level in ("05", "50", "95")]
    assert logs == pytest.approx(log_percentiles)
    assert np.log10(fit.space_density().median).mean() == pytest.approx(log_space_density)


def test_format_1_derived_tables(reference):
    """The number of constrained rows in each, and the mean of their medians."""
    tables = derived_tables(xcore.read_result(reference / "format-1" / "accretion.fits"))
    for name, column, rows, mean in [
        ("luminosity_function", "phi_50", 21, 0.00022976611),
        ("space_density", "density_50", 12, 9.5255231e-06),
        ("median_mass", "log_mass_50", 12, 10.780847),
        ("median_lambda", "log_lambda_50", 12, -0.82737955),
        ("mean_luminosity", "mean_lx_50", 135, 1.1143684e43),
        ("mean_growth_rate", "growth_rate_50", 135, 0.049195506),
        ("mean_lambda", "mean_lambda_50", 3, 0.017913492),
        ("duty_cycle", "duty_50", 454, 0.0713781),
        ("host_mass_function", "phi_50", 454, 7.1964631e-05),
    ]:
        firm = tables[name][tables[name]["constrained"]]
        assert (len(firm), firm[column].mean()) == (rows, pytest.approx(mean)), name


def test_format_1_parametric(reference):
    fit = xcore.read_result(reference / "format-1" / "parametric.fits")
    table = fit.to_table()
    assert "gamma2 = 1.577 ± 0.043" in repr(fit)
    assert table["constrained"].tolist() == [True] * 7 + [False]
    assert [table["value"].sum(), table["error"].sum()] == pytest.approx([40.465863, 1.0182139])
    assert fit.log_density(44, 1).mean() == pytest.approx(-4.8267933)
    assert fit.diagnostics.ln_evidence == pytest.approx(21432.81, abs=0.005)
    assert fit.warnings == []
