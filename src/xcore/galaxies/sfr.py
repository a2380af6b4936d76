"""From X-ray luminosities to star-formation rates (A17 §5 and eq. 6)."""

from dataclasses import replace

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from xcore.arrays import Floats
from xcore.errors import InputError
from xcore.galaxies.bins.summaries import at_effective
from xcore.physics.relations import LX_SFR_A17, PIVOT_MASS, SFR_SEQUENCE_A17, Relation


def log_sfr_from_lx(log_lx: ArrayLike, z: ArrayLike, model: Relation = LX_SFR_A17[4]) -> Floats:
    """Invert one of Models 1 to 4, or any relation that is linear in log SFR."""
    at_zero, at_one, at_two = (
        model(log_sfr=value, z=z, log_mass=np.nan) for value in (0.0, 1.0, 2.0)
    )
    if "log_mass" in model.inputs or not np.allclose(
        at_two - at_one, at_one - at_zero, equal_nan=True
    ):
        raise InputError(f"{model.name} is not linear in log SFR; use Model 1, 2, 3 or 4.")
    return (np.asarray(log_lx) - at_zero) / (at_one - at_zero)


def log_sfr_lower_limit(
    log_lx: ArrayLike, z: ArrayLike, log_mass: ArrayLike, model: Relation = LX_SFR_A17[5]
) -> Floats:
    """Invert Model 5: the SFR left after the low-mass binaries; −inf if they give all the light."""
    old_stars = 10 ** model(log_sfr=-np.inf, z=z, log_mass=log_mass)
    with np.errstate(divide="ignore"):
        young_stars = np.log10(np.maximum(10.0 ** np.asarray(log_lx) - old_stars, 0.0))
    return (young_stars - model["log_beta"] - model["delta"] * np.log10(np.add(1, z))) / model[
        "theta"
    ]


def with_sfr(
    peaks: Table, model: Relation = LX_SFR_A17[4], limit_model: Relation = LX_SFR_A17[5]
) -> Table:
    """``peaks`` with the SFR columns of A17's Table 1. The errors are those of the peaks alone.

    Returns
    -------
    Table
        A copy, with ``log_sfr_x``, its errors and ``log_sfr_x_limit``.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(2000, z_range=(0.5, 1), mass_range=(10, 10.25))
    >>> "log_sfr_x" in xcore.with_sfr(xcore.fit_bins(table).to_table()).colnames
    True
    """
    table, where = peaks.copy(), at_effective(peaks)
    mode, z = np.asarray(table["log_lx_mode"]), np.asarray(where["z"])
    low, high = mode - np.asarray(table["err_lo"]), mode + np.asarray(table["err_hi"])
    lower, middle, upper = log_sfr_from_lx(np.array([low, mode, high]), z, model)
    table["log_sfr_x"], table["log_sfr_x_err_lo"] = middle, middle - lower
    table["log_sfr_x_err_hi"] = upper - middle
    table["log_sfr_x_limit"] = log_sfr_lower_limit(low, z, where["log_mass"], limit_model)
    return table


def sfr_sequence(main_sequence: Relation, model: Relation = LX_SFR_A17[4]) -> Relation:
    """A17 eq. 6, from eq. 3 and Model 4. Their errors are propagated as independent.

    Returns
    -------
    Relation
        log SFR from ``log_mass`` and ``z``.

    Examples
    --------
    >>> from xcore.physics.relations import MAIN_SEQUENCE_A17
    >>> round(xcore.sfr_sequence(MAIN_SEQUENCE_A17)["slope"], 2)
    0.76
    """
    (a, b, c), (level, slope, evolution) = main_sequence.values, model.values
    intercept = a - PIVOT_MASS * b - np.log10(2) * c - level
    values = np.array([intercept, b, c - evolution]) / slope
    jacobian = np.array(
        [[1, -PIVOT_MASS, -np.log10(2), -1, 0, 0], [0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, -1]]
    )
    jacobian[:, 4] = -values
    covariance = None
    if main_sequence.covariance is not None and model.covariance is not None:
        both = block_diag(main_sequence.covariance, model.covariance)
        covariance = jacobian @ both @ jacobian.T / slope**2
    return replace(SFR_SEQUENCE_A17, values=tuple(values.tolist()), covariance=covariance)
