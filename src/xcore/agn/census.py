"""What each survey gave a fit, and whether the fit agrees with it."""

from typing import Any

import numpy as np

from xcore.agn.cuts import find_cuts
from xcore.agn.within.smooth import field_variances
from xcore.arrays import Floats
from xcore.data.surveys.catalogues.plausibility import doubtful_excess
from xcore.data.surveys.survey import Survey
from xcore.physics.gas.instruments import curve_label
from xcore.response.sources.detections import Detections
from xcore.response.sources.expected import Population
from xcore.response.sources.integrals import within_grid

_SHOWN = 12  # outliers of one survey, in a message
_MOST_OUTLIERS = 0.05  # of a survey; more suggest a wrong column


def take_census(
    surveys: list[Survey], population: Population, sources: Detections, theta: Floats
) -> list[dict[str, Any]]:
    """What went into the fit from each survey, and how many sources the fit expects there."""
    densities, amplitudes = sources.split(theta)
    by_z = (sources.reach * densities.mean(axis=0)).reshape(len(surveys), *sources.grid.shape)
    by_z = by_z.sum(axis=(2, 3))
    scatter = np.sqrt((by_z**2 * field_variances(surveys, population)).sum(axis=1))
    odd = np.zeros(sum(map(len, surveys)), bool)
    odd[sources.sources] = sources.outlying(theta) > 0.5
    # Those that were left out for want of a redshift are expected as they are.
    fitted = np.array([within_grid(survey, population).sum() for survey in surveys])
    agn = by_z.sum(axis=1) + fitted - np.bincount(sources.kinds // 2, minlength=len(surveys))
    outliers = np.split(odd, np.cumsum([len(survey) for survey in surveys])[:-1])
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
            "cosmic_scatter": round(float(clustering), 1),
            "outliers": survey.rows[outlying].tolist(),
            "under_curve": survey.under_curve,
            "covers": [list(each) for each in survey.covers],
            "arf": curve_label(survey.spectrum.arf),
            **_doubts(survey),
            **_amplitude(amplitude),
            **find_cuts(survey, population.grid, population.assumptions),
        }
        for survey, from_agn, published, amplitude, clustering, outlying in zip(
            surveys,
            agn,
            sources.galaxies,
            amplitudes.T,
            scatter,
            outliers,
            strict=True,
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


def census_notes(census: list[dict[str, Any]]) -> list[str]:
    """The sources that a fit set aside, and why."""
    found = []
    for row in census:
        name = row["survey"]
        if count := row.get("under_curve"):
            found.append(
                f"Survey {name!r}: {count:,} of its sources are fainter than its area curve "
                "reaches, and were left out."
            )
        for other, lost, total in row.get("covers", ()):
            fate = "Those were left out, with their share of its area"
            found.append(
                f"Survey {other!r} has {lost:,} of its {total:,} sources on the sky of {name!r}. "
                f"{fate if any(each['survey'] == other for each in census) else 'It was left out'}."
            )
        if rows := row.get("outliers"):
            shown = ", ".join(map(str, rows[:_SHOWN])) + ", …" * (len(rows) > _SHOWN)
            found.append(
                f"Survey {name!r}: the fit took these rows as spurious, or as having a wrong "
                f"redshift or mass: {shown}."
            )
    return found


def census_warnings(census: list[dict[str, Any]]) -> list[str]:
    """Surveys that disagree with the fit by more than chance and cosmic variance, or lost rows."""
    found = []
    for row in census:
        name, fitted, expected = row["survey"], row["fitted"], row["expected"]
        variance = expected + 1 + row.get("cosmic_scatter", 0) ** 2
        if abs(fitted - expected) > max(4 * np.sqrt(variance), 0.2 * expected):
            found.append(
                f"Survey {name!r} has {fitted:,} sources where the fit expects {expected:,.0f}. "
                "Check its band and area curve, and that its catalogue is complete."
            )
        if (odd := len(row.get("outliers", ()))) > max(3, _MOST_OUTLIERS * fitted):
            found.append(
                f"Survey {name!r} has {odd:,} sources that fit no population of AGN. Check its "
                "columns of flux, redshift and mass."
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
