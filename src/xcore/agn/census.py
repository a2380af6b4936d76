"""What each survey gave a fit, and whether the fit agrees with it."""

from typing import Any

import numpy as np

from xcore.agn.expected import Population
from xcore.agn.integrals import within_grid
from xcore.agn.model import Grid
from xcore.agn.survey import Survey
from xcore.arrays import Booleans, Floats

# A natural tail crowds this many of its last sources into these ranges once in 10⁴ catalogues.
_CROWD, _MASS_RANGE, _REDSHIFT_RANGE = 15, 0.15, 0.04  # sources, dex and dex
_HARMLESS_MASS = 9.0  # a cut below it loses about a hundredth of the sources


def take_census(
    surveys: list[Survey], population: Population, agn: Floats, galaxies: Floats, amplitudes: Floats
) -> list[dict[str, Any]]:
    """What went into the fit from each survey, and how many sources the fit expects there.

    ``galaxies`` are the numbers at an amplitude of 1, and ``amplitudes`` are [draw, survey].
    """
    return [
        {
            "survey": survey.name,
            "band": "{:g}-{:g}".format(*survey.spectrum.band),
            "photon_index": survey.spectrum.photon_index,
            "fluxes": survey.fluxes.kind,
            "log_flux_min": round(float(survey.selection.faintest), 2),
            "sources": len(survey),
            "uncertain_z": int((survey.hosts.z.above > 0).sum()),
            "no_z": int(np.isnan(survey.hosts.z.value).sum()),
            "no_mass": int(np.isnan(survey.hosts.log_mass.value).sum()),
            "fitted": int(within_grid(survey, population).sum()),
            "expected": round(float(from_agn + published * amplitude.mean()), 1),
            "expected_galaxies": round(float(published * amplitude.mean()), 1),
            **_amplitude(amplitude),
            **_cuts(survey, population.grid),
        }
        for survey, from_agn, published, amplitude in zip(
            surveys, agn, galaxies, amplitudes.T, strict=True
        )
    ]


def _amplitude(draws: Floats) -> dict[str, float]:
    """The 90 % interval of the galaxies' amplitude, if that was fitted."""
    low, high = np.percentile(draws, [5, 95]).round(2).tolist()
    return {"galaxy_amplitude_05": low, "galaxy_amplitude_95": high} if np.ptp(draws) else {}


def _cuts(survey: Survey, grid: Grid) -> dict[str, float]:
    """The redshift above which, and the mass below which, a catalogue seems to have been cut."""
    z, log_mass, cuts = survey.hosts.z.value, survey.hosts.log_mass.value, {}
    if _starts_sharply(-np.log10(z[z > 0]), _REDSHIFT_RANGE):
        cuts["z_cut"] = round(float(np.nanmax(z)), 3)
    known = log_mass[np.isfinite(log_mass)]
    # Where the light hosts' masses are only blank, the luminosity function has all its sources.
    matters = grid.with_mass or np.isfinite(log_mass[z > 0]).all()
    if matters and _starts_sharply(known, _MASS_RANGE) and known.min() > _HARMLESS_MASS:
        cuts["log_mass_cut"] = round(float(known.min()), 2)
    return cuts


def _starts_sharply(values: Floats, within: float) -> bool:
    if len(values) < 100:
        return False
    return bool((values < values.min() + within).sum() >= max(_CROWD, len(values) / 100))


def incomplete(census: list[dict[str, Any]], grid: Grid) -> Booleans:
    """As [redshift, mass, 1]: the bins that reach beyond a cut in some catalogue."""
    z = min(row.get("z_cut", np.inf) for row in census)
    log_mass = max(row.get("log_mass_cut", -np.inf) for row in census)
    beyond = grid.z_edges[1:, None] > 1.03 * z  # the last source falls a little short of a cut
    return (beyond | (grid.mass_edges[:-1] < log_mass - 0.05))[..., None]


def cut_warnings(census: list[dict[str, Any]], bins: Grid) -> list[str]:
    """Catalogues whose cuts lie within ``bins``."""
    return [
        f"Survey {row['survey']!r} seems to list no source {side} = {row[key]:g}, so its bins "
        f"beyond that are incomplete and not constrained. List every detected source, or {remedy}."
        for row in census
        for key, side, remedy in (
            ("z_cut", "above z", "end the redshift bins there"),
            ("log_mass_cut", "below log M", "fit P in mass bins that start there"),
        )
        if key in row and incomplete([{key: row[key]}], bins).any()
    ]


def census_warnings(census: list[dict[str, Any]]) -> list[str]:
    """Surveys that disagree with the fit by more than chance and cosmic variance, or lost rows."""
    found = []
    for row in census:
        name, fitted, expected = row["survey"], row["fitted"], row["expected"]
        if abs(fitted - expected) > max(4 * np.sqrt(expected + 1), 0.2 * expected):
            found.append(
                f"Survey {name!r} has {fitted:,} sources where the fit expects {expected:,.0f}. "
                "Check its band and area curve, and that its catalogue is complete."
            )
        if fitted < 0.95 * row["sources"]:
            found.append(
                f"Survey {name!r} has {row['sources'] - fitted:,} sources beyond the fitted "
                "redshifts or masses, which were left out. Check those columns."
            )
    # The AGN adjust to the sources, so what is missing overall is missing from the galaxies.
    galaxies = sum(row["expected_galaxies"] for row in census)
    missing = sum(row["expected"] - row["fitted"] for row in census)
    if (
        "galaxy_amplitude_05" not in census[0]
        and missing > max(3 * np.sqrt(galaxies), 0.3 * galaxies) > 15
    ):
        found.append(
            f"The surveys should hold about {galaxies:,.0f} normal galaxies, and {missing:,.0f} "
            "seem to be missing, which lowers the faintest cells. Fit their number with "
            "--normal-galaxies hosts."
        )
    return found
