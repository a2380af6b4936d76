"""What each survey gave a fit, and whether the fit agrees with it."""

from typing import Any

import numpy as np

from xcore.agn.expected import Population
from xcore.agn.integrals import within_grid
from xcore.agn.survey import Survey
from xcore.arrays import Floats


def take_census(
    surveys: list[Survey], population: Population, agn: Floats, galaxies: Floats
) -> list[dict[str, Any]]:
    """What went into the fit from each survey, and how many sources the fit expects there."""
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
            "expected": round(float(from_agn + from_galaxies), 1),
            "expected_galaxies": round(float(from_galaxies), 1),
        }
        for survey, from_agn, from_galaxies in zip(surveys, agn, galaxies, strict=True)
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
    return found
