"""The standard tables of what follows from P(λ, z)."""

from astropy.table import Table, vstack

from xcore.agn.derived import AccretionFit
from xcore.physics.cells import LUMINOSITY_CUTS

#: Where tables and figures give the obscured share.
OBSCURED_LOG_LX = (42.0, 42.5, 43.0, 43.5, 44.0, 44.5, 45.0, 45.5)


def derived_tables(fit: AccretionFit) -> dict[str, Table]:
    """Each derived quantity with the paper's cuts and bins, by name."""
    tables = {
        "luminosity_function": fit.luminosity_function().to_table(),
        "space_density": fit.space_density().to_table(),
        "median_mass": fit.median_mass().to_table(),
        "median_lambda": fit.median_lambda().to_table(),
        "mean_luminosity": fit.mean_luminosity().to_table(),
        "mean_growth_rate": fit.mean_growth_rate().to_table(),
        "mean_lambda": fit.mean_lambda(-3.0, 1.0).to_table(),
    }
    tables["mean_lambda"].add_columns([-3.0, 1.0], [2, 2], ["log_lambda_min", "log_lambda_max"])
    for quantity in (fit.duty_cycle, fit.host_mass_function):
        parts = [quantity(cut).to_table() for cut in LUMINOSITY_CUTS]
        for part, cut in zip(parts, LUMINOSITY_CUTS, strict=True):
            part.add_column(cut, 2, "log_lx_min")
        tables[quantity.__name__] = vstack(parts)
    if fit.tilts is not None:
        tables["space_density_with_thick"] = fit.space_density(with_thick=True).to_table()
    if fit.tilts_fitted:
        tables["obscured_fraction"] = fit.obscured_fraction(OBSCURED_LOG_LX, fit.mean_z).to_table()
    for table in tables.values():
        table.meta.update(fit.summary())
    return tables
