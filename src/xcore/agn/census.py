"""What each survey gave a fit, and whether the fit agrees with it."""

from typing import Any

import numpy as np

from xcore.agn.cuts import find_cuts
from xcore.arrays import Floats
from xcore.data.surveys.plausibility import doubtful_excess
from xcore.data.surveys.survey import Survey
from xcore.physics.instruments import curve_label
from xcore.response.sources.expected import Population
from xcore.response.sources.integrals import within_grid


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
            "arf": curve_label(survey.spectrum.arf),
            **_doubts(survey),
            **_amplitude(amplitude),
            **find_cuts(survey, population.grid, population.assumptions),
        }
        for survey, from_agn, published, amplitude in zip(
            surveys, agn, galaxies, amplitudes.T, strict=True
        )
    ]


def _doubts(survey: Survey) -> dict[str, float]:
    """Its sources over those of the number counts, if that is far from 1."""
    excess = doubtful_excess(len(survey), survey.sky_numbers)
    return {} if excess == 1 else {"over_sky": float(f"{excess:.2g}")}


def _amplitude(draws: Floats) -> dict[str, float]:
    """The 90 % interval of the galaxies' amplitude, if that was fitted."""
    low, high = np.percentile(draws, [5, 95]).round(2).tolist()
    return {"galaxy_amplitude_05": low, "galaxy_amplitude_95": high} if np.ptp(draws) else {}


def census_rows(census: list[dict[str, Any]], names: list[str]) -> list[dict[str, str]]:
    """Some of its entries as text, followed by those of the normal galaxies."""
    rows = [{name: str(row[name]) for name in names} for row in census]
    for text, row in zip(rows, census, strict=True):
        text["galaxies"] = str(row["expected_galaxies"])
        if "galaxy_amplitude_05" in row:
            text["amplitude"] = "{galaxy_amplitude_05:.2f}–{galaxy_amplitude_95:.2f}".format(**row)
    return rows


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
        if "over_sky" in row:
            found.append(
                f"Survey {name!r} has {row['over_sky']:g} times the sources that published number "
                "counts put within its area curve, and every density scales with that. Check the "
                "curve and its band, and that the catalogue is complete."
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
