"""From a table's values and errors to what a sequence needs: true values, and apertures to match.

A value with an error is a measurement. What it says of the truth depends on the population, since
more galaxies scatter from where they are common than from where they are rare.
"""

from dataclasses import replace

import numpy as np

from xcore.arrays import Booleans, Floats
from xcore.data.galaxies import Galaxies
from xcore.data.hosts import Hosts, Measured
from xcore.errors import InputError
from xcore.galaxies.unbinned.population import Measurements, Population
from xcore.models.locus import Locus, Variables
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.conversion import luminosity_apertures
from xcore.response.counts.uncertain import is_exact, redshift_spread

_LN10 = np.log(10)
_TEACHERS = 16_000  # galaxies, from which the population is learned
_MOST_FIELDS = 24  # the smaller ones share their weights
_SLICE = 100  # galaxies of about one redshift, whose lowest value shows where the sample ends
# Galaxies within one error of that end, over those within the next. An end that the errors have
# blurred gives about 0.3, and a cut in the measured value about 1.
_SHARP = 0.6


def true_values(
    galaxies: Galaxies, names: tuple[str, ...], parent: Galaxies | None = None
) -> tuple[Variables, Floats]:
    """Of z, log M and these columns; and the standard deviation of each true redshift.

    The population is that of the ``parent`` sample, if the galaxies were cut from one.
    """
    names = tuple(dict.fromkeys(["z", "log_mass", *names]))
    columns = {name: galaxies[name] for name in names}
    parent = (galaxies if parent is None else parent).having(*names)
    seen = _measurements(parent, names)
    own = seen.among(np.searchsorted(parent.rows, galaxies.rows))
    if not own.errors.any():
        return Variables(columns), np.zeros(len(galaxies))
    teachers = _uncut(seen.at_most(20 * _TEACHERS)).at_most(_TEACHERS)
    means, covariances = Population.fitted(teachers, seen.field.max() + 1).posteriors(own)
    means[0] = (10 ** means[0] - 1).clip(min=np.minimum(columns["z"], 0.01))
    for name, mean, errors in zip(names, means, own.errors, strict=True):
        columns[name] = np.where(errors > 0, mean, columns[name])
    # A redshift's own spread also changes the flux, and so belongs to the apertures.
    uncertain = [j for j in range(1, len(names)) if own.errors[j].any()]
    lengths, axes = np.linalg.eigh(covariances[:, uncertain][:, :, uncertain])
    steps = (axes * np.sqrt(lengths.clip(min=0))[:, None]).T
    spreads = tuple({names[j]: s for j, s in zip(uncertain, each, strict=True)} for each in steps)
    z_errors = np.sqrt(covariances[:, 0, 0].clip(min=0)) * _LN10 * (1 + columns["z"])
    return Variables(columns, spreads), z_errors * (own.errors[0] > 0)


def has_errors(galaxies: Galaxies, names: tuple[str, ...]) -> bool:
    """Whether `true_values` has any errors to deconvolve."""
    names = tuple(dict.fromkeys(["z", "log_mass", *names]))
    return bool(_measurements(galaxies, names).errors.any())


def apertures_along(galaxies: Galaxies, locus: Locus, z_errors: Floats) -> Apertures:
    """Those for the L_X that each galaxy would have at the redshift that the ``locus`` gives it.

    If it is truly further, it is dimmed, but it is also brighter by the sequence's evolution.
    """
    hosts, columns = galaxies.hosts, locus.variables.means
    if is_exact(hosts, with_mass=False):
        return luminosity_apertures(galaxies)
    z, start = columns["z"], locus.start[:, None]
    further = columns | {"z": (1 + z) * 10**0.01 - 1}
    evolution = np.median(locus.value(start, further) - locus.value(start, columns)) / 0.01

    def log_flux(true: Floats) -> Floats:
        return galaxies.log_flux_per_luminosity(true) + evolution * np.log10(1 + true)

    hosts = replace(hosts, z=Measured(z, z_errors, z_errors), adopted_z=z)
    apertures = luminosity_apertures(galaxies, redshift_spread(hosts, log_flux, np.zeros(1)))
    return replace(apertures, lowest_gain=np.asarray(apertures.lowest_gain) * (1 + z) ** -evolution)


def _measurements(galaxies: Galaxies, names: tuple[str, ...]) -> Measurements:
    """With the redshift as log(1 + z). One that has a PDF is the probability of the truth."""
    hosts, z = galaxies.hosts, galaxies["z"]
    values = [np.log10(1 + z), hosts.log_mass.value, *(galaxies[name] for name in names[2:])]
    errors = [
        (hosts.z.below + hosts.z.above) / (2 * _LN10 * (1 + z)) * ~_has_pdf(hosts),
        (hosts.log_mass.below + hosts.log_mass.above) / 2,
        *(column_errors(galaxies, name) for name in names[2:]),
    ]
    field = np.zeros(len(z), int)
    if "field" in galaxies and np.any(errors):
        _, field, sizes = np.unique(galaxies["field"], return_inverse=True, return_counts=True)
        field = np.argsort(np.argsort(-sizes, kind="stable"))[field].clip(max=_MOST_FIELDS)
    return Measurements(np.array(values), np.array(errors), field)


def _has_pdf(hosts: Hosts) -> Booleans:
    tabulated = np.zeros(len(hosts), bool)
    for group in hosts.groups:
        tabulated[group.rows] = group.redshifts is not None
    return tabulated


def column_errors(galaxies: Galaxies, name: str) -> Floats:
    """NAME_err, or the mean of NAME_err_lo and NAME_err_hi. A blank or negative one is none."""
    sides = [f"{name}_err_lo", f"{name}_err_hi"]
    if (sides[0] in galaxies) != (sides[1] in galaxies):
        raise InputError(f"{galaxies.table.origin}: give both {' and '.join(sides)}, or neither.")
    errors = np.zeros(len(galaxies))
    for columns in ([f"{name}_err"], sides):
        if columns[0] in galaxies:
            given = np.array([galaxies[column] for column in columns])
            usable = (np.isfinite(given) & (given >= 0)).all(axis=0)
            errors = np.where(usable, given.mean(axis=0), errors)
    return errors


def _uncut(seen: Measurements) -> Measurements:
    """With mirror images beneath any cut in a measured value, such as a completeness limit.

    The population goes on below it, and its end must not be taken for a lack of galaxies.
    """
    for j in np.flatnonzero(seen.errors[1:].any(axis=1)) + 1:
        depths = np.full(len(seen.field), np.inf)
        for field in np.unique(seen.field):
            rows = np.flatnonzero(seen.field == field)
            rows = rows[np.argsort(seen.values[0, rows], kind="stable")]
            slices = np.array_split(seen.values[j, rows], max(len(rows) // _SLICE, 1))
            heights = np.hstack([each - each.min() for each in slices])
            error = np.median(seen.errors[j, rows])
            first, second = (
                np.sum((heights > k * error) & (heights <= (k + 1) * error)) for k in (0, 1)
            )
            if first > _SHARP * second + np.sqrt(second):
                depths[rows] = np.where(heights < 4 * error, 2 * heights, np.inf)
        images = seen.among(np.isfinite(depths))
        # The other variables follow, as they do among galaxies of one redshift.
        covariance = np.cov(seen.values)
        covariance -= np.outer(covariance[0], covariance[0]) / (covariance[0, 0] + 1e-12)
        along = covariance[j] / (covariance[j, j] + 1e-12)
        images.values[:] -= np.outer(along, depths[np.isfinite(depths)])
        seen = Measurements(*(np.hstack(pair) for pair in zip(seen, images, strict=True)))
    return seen
