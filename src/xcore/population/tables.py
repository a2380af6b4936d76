"""The tables that sum up a fitted population."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.answers.estimate import LEVELS, Estimate
from xcore.arrays import Floats
from xcore.models.surface import CLASS_WIDTH
from xcore.physics.accretion import DUTY_THRESHOLD
from xcore.population.effects import Effect
from xcore.population.values import SurfaceFit

_REDSHIFTS = np.array([0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8])
_MASSES = np.arange(5, 13.1, 0.5)
_MOST_ROWS = 3000


def on_a_grid(fit: Any) -> Table:
    """``population.ecsv``. ``constrained`` is the duty cycle's; the others have a status each."""
    (light, heavy), redshifts = fit.surface.mass_range, _redshifts(fit)
    levels = [sorted(e.levels) if e.limits else e.levels for e in fit.by]
    step = (
        0.25
        if np.prod([*map(len, levels), len(redshifts), 4 * (heavy - light)]) < _MOST_ROWS
        else 0.5
    )
    masses = step * np.arange(np.round(light / step), np.round(heavy / step) + 1)
    names = ["log_mass", "z", *(effect.column for effect in fit.by)]
    table = Table(rows=list(product(masses, redshifts, *levels)), names=names)
    places = table["log_mass"].value, table["z"].value, {n: table[n].value for n in names[2:]}
    estimates = [fit.duty_cycle(*places), fit.mean_rate(*places), fit.growth_rate(*places)]
    estimates += [fit.obscured_fraction(*places)] if fit.assumptions.absorption else []
    for each in estimates:
        for level, values in zip(LEVELS, each.band, strict=True):
            table[f"{each.name}_{level}"] = values
            table[f"{each.name}_{level}"].unit = each.unit
    table.update(
        {f"obscured_{level}": np.full(len(table), np.nan) for level in LEVELS if not estimates[3:]}
    )
    table["constrained"], table["status"] = estimates[0].constrained, estimates[0].status
    table.update({f"{each.name}_status": each.status for each in estimates[2:]})
    table.meta = {**fit.assumptions, "seed": fit.seed, "left_out": fit.left_out}
    return table


def effects(fit: SurfaceFit) -> Table:
    """``effects.ecsv``."""
    rows = []
    for effect, level, own, reference in _numbers_of_agn(fit):
        ratio = Estimate("ratio", None, (), own / reference)
        wide = ratio.band[2] > 7 * ratio.band[0]  # as the prior nearly is
        # So wide an interval of the reference is that of a few AGN, or of none.
        few = np.quantile(reference, 0.05) < np.median(reference) / 3
        status = "unconstrained" if wide or (few and np.ptp(ratio.band)) else "measured"
        if not effect.limits and _may_be_zero(1 / ratio.draws):
            status = "unconstrained"
        elif not effect.limits and _may_be_zero(ratio.draws):
            status = "upper_limit"
        status = fit.doubts[0].status if fit.doubts else status
        rows.append((effect.column, level, *ratio.band, status))
    names = ["column", "level", *(f"ratio_{level}" for level in LEVELS), "status"]
    return Table(rows=rows or None, names=names, dtype=[str, str, float, float, float, str])


def classes_without_agn(fit: SurfaceFit) -> set[tuple[str, str]]:
    """The column and level of each class that may have none, which may be a reference."""
    found = set()
    for effect, level, own, reference in _numbers_of_agn(fit):
        for name, ratios in [(level, own / reference), (str(effect.levels[0]), reference / own)]:
            if not effect.limits and _may_be_zero(ratios):
                found.add((effect.column, name))
    return found


def _numbers_of_agn(fit: SurfaceFit) -> Iterator[tuple[Effect, str, Floats, Floats]]:
    """Draws of their number were all the galaxies of each level, and were they of its reference.

    They are those at whose mass and redshift both levels occur, since only they can show a ratio.
    """
    log_mass, z, _ = fit.census.places()
    numbers = fit.census.local(fit.by, log_mass, z)[0]
    above = fit.surface.grid.shares_above(np.log10(DUTY_THRESHOLD))
    classed = [effect for effect in fit.by if not effect.limits]

    def duty(log_mass: Any, z: Any, functions: Any, _: slice) -> Any:
        return fit.thin(log_mass, z, functions, fit.some_draws)[..., 1:] @ above[1:]

    for effect in fit.by:
        duties = [
            fit.summed(duty, log_mass, z, {effect.column: np.full(len(z), level)})[0]
            for level in effect.levels
        ]
        counts = np.tile(numbers.sum(axis=0), (len(duties), 1))
        if not effect.limits:
            counts = np.eye(len(duties))[fit.census.kinds[:, classed.index(effect)]].T @ numbers
        for level, own, count in zip(effect.levels, duties, counts, strict=True):
            shared = count * counts[0] / (count + counts[0] + 1e-9) + 1e-9
            yield effect, str(level), own @ shared, duties[0] @ shared


def _may_be_zero(ratios: Floats) -> bool:
    """Whether the counts alone, without the prior on its logarithm, put it within 2σ of 0."""
    if not np.quantile(ratios, 0.95) < 1:
        return False
    logs = np.log(ratios)
    # The likelihood's slope and curvature, in the ratio over its median.
    slope = -np.median(logs) / CLASS_WIDTH**2
    curvature = max(1 / logs.var() - CLASS_WIDTH**-2 - slope, 0.0)
    return bool(curvature - slope < 2 * np.sqrt(curvature))


def landmarks(fit: SurfaceFit) -> tuple[Floats, Floats]:
    """Up to five round masses and redshifts that span the data."""
    masses = _spanning(_MASSES, fit.surface.mass_range, (-0.05, 0.05))
    redshifts = _redshifts(fit)
    return masses[-5:], redshifts[
        np.unique(np.linspace(0, len(redshifts) - 1, 5).round().astype(int))
    ]


def _redshifts(fit: SurfaceFit) -> Floats:
    """Round ones that span the data, which may stop just short of one."""
    ends = fit.surface.z_range
    return _spanning(_REDSHIFTS, ends, (-0.03, 0.05 * (1 + ends[1])))


def _spanning(round_values: Floats, ends: Any, margins: tuple[float, float]) -> Floats:
    """Those between the ends; and the middle too of a narrow range, such as a cluster's."""
    low, high = np.add(ends, margins)
    inside = round_values[(low <= round_values) & (round_values <= high)]
    return inside if len(inside) > 3 else np.union1d(inside, np.mean(ends).round(2))


def cosmic_totals(fit: Any) -> dict[str, Table]:
    """The luminosity function and the accretion history, by the names of their files."""
    redshifts = landmarks(fit)[1]
    phi = fit.luminosity_function(np.arange(42.0, 45.6, 0.5), redshifts[:, None])
    tables = {"xlf": phi.to_table()}
    tables["accretion_history"] = fit.accretion_history(redshifts).to_table()
    for table in tables.values():
        table.meta = dict(fit.assumptions)
    return tables
