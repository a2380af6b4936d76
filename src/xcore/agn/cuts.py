"""Noticing a catalogue's cuts in redshift, mass or luminosity, and the cells that they spoil."""

from dataclasses import replace
from typing import Any

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.survey import Survey
from xcore.physics.cells import CellGrid

# A natural tail crowds this many of its last sources into these ranges once in 10⁴ catalogues.
_CROWD, _RANGE, _REDSHIFT_RANGE = 15, 0.15, 0.04  # sources; dex of mass or luminosity; dex of z
_HARMLESS_MASS = 9.0  # a cut below it loses about a hundredth of the sources
_LIGHT_HOST = 9.5  # log M; a cell of λ is spoilt if a cut in luminosity would lose such a host
_WORDS = {
    "z_cut": ("above z", "end the redshift bins there"),
    "low_z_cut": ("below z", "start the redshift bins there"),
    "log_mass_cut": ("below log M", "fit P in mass bins that start there"),
    "log_lx_cut": ("below log L_X", "fit φ in luminosity bins that start there"),
}


def find_cuts(survey: Survey, grid: CellGrid, assumptions: Assumptions) -> dict[str, float]:
    """The limits at which a catalogue ends too sharply to be complete beyond them."""
    z, log_mass, cuts = survey.hosts.z.value, survey.hosts.log_mass.value, {}
    located, known = z > 0, log_mass[np.isfinite(log_mass)]
    # Where the light hosts' masses are only blank, the luminosity function has all its sources.
    matters = grid.with_mass or np.isfinite(log_mass[located]).all()
    if matters and _starts_sharply(known, _RANGE) and known.min() > _HARMLESS_MASS:
        cuts["log_mass_cut"] = known.min().round(2)
    z, log_lx = z[located], survey.log_lx(assumptions.cosmology)[located]
    if _starts_sharply(-np.log10(z), _REDSHIFT_RANGE):
        cuts["z_cut"] = z.max().round(3)
    if _starts_sharply(np.log10(z), _REDSHIFT_RANGE):
        cuts["low_z_cut"] = z.min().round(3)
    if _starts_sharply(log_lx, _RANGE):
        # A flux limit beyond a cut in redshift gives such an edge too, but at that redshift alone.
        reach = z[log_lx < log_lx.min() + _RANGE].max()
        if reach > 1.5 * z.min():
            cuts.update(log_lx_cut=log_lx.min().round(2), log_lx_cut_to_z=reach.round(3))
    return {name: float(value) for name, value in cuts.items()}


def with_luminosity_cut(survey: Survey, grid: CellGrid, assumptions: Assumptions) -> Survey:
    """Knowing its cut in luminosity, if it has one: that loses absorbed AGN of brighter cells."""
    cut = find_cuts(survey, grid, assumptions).get("log_lx_cut")
    return survey if cut is None else replace(survey, least_log_lx=cut)


def _starts_sharply(values: Floats, within: float) -> bool:
    if len(values) < 100:
        return False
    return bool((values < values.min() + within).sum() >= max(_CROWD, len(values) / 100))


def incomplete(census: list[dict[str, Any]], grid: CellGrid, assumptions: Assumptions) -> Booleans:
    """The cells that reach beyond a cut in some catalogue."""
    cells = np.zeros(grid.shape, bool)
    for row in census:
        for key in _WORDS.keys() & row.keys():
            cells |= _beyond(key, row, grid, assumptions)
    return cells


def _beyond(key: str, row: dict[str, Any], grid: CellGrid, assumptions: Assumptions) -> Booleans:
    """The margins allow for the last source falling a little short of the cut."""
    z, masses, faintest = grid.z_edges[:, None, None], grid.mass_edges[:-1, None], grid.edges[:-1]
    if key == "z_cut":
        return z[1:] > 1.03 * row[key]
    if key == "low_z_cut":
        return z[:-1] < 0.97 * row[key]
    if key == "log_mass_cut":
        return masses < row[key] - 0.05
    if grid.with_mass:
        faintest = assumptions.accretion_rate.log_lx(faintest, masses.clip(min=_LIGHT_HOST))
    return (faintest < row[key] - 0.05) & (z[:-1] < row["log_lx_cut_to_z"])


def cut_warnings(
    census: list[dict[str, Any]], bins: CellGrid, assumptions: Assumptions
) -> list[str]:
    """Catalogues whose cuts lie within ``bins``."""
    return [
        f"Survey {row['survey']!r} seems to list no source {side} = {row[key]:g}, so its bins "
        f"beyond that are incomplete and not constrained. List every detected source, or {remedy}."
        for row in census
        for key, (side, remedy) in _WORDS.items()
        if key in row and _beyond(key, row, bins, assumptions).any()
    ]
