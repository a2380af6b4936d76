"""The simulations of A17 Appendix C, on the user's own galaxies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.arrays import Floats
from xcore.galaxies.bins.binned import BinnedFits
from xcore.galaxies.distribution import ROUGH_ESS, DistributionFit
from xcore.galaxies.peaks.peak import Peak
from xcore.galaxies.stacking import detected
from xcore.inference.executors import Jobs, Progress, run_jobs
from xcore.inference.seeds import derived_seed, stream
from xcore.response.counts.apertures import Apertures

_WIDTH = 0.25  # dex
_AGN_ABOVE = 1e41

#: Where the test distributions are tabulated, in log L_X.
LOG_LX = np.linspace(37.0, 46.0, 1801)


def _normal(centre: float) -> Floats:
    return np.exp(-0.5 * ((LOG_LX - centre) / _WIDTH) ** 2) / (_WIDTH * np.sqrt(2 * np.pi))


_power_law = 10 ** (-0.5 * (LOG_LX - 39)) * ((LOG_LX > 39) & (LOG_LX < 44))
_power_law /= np.trapezoid(_power_law, LOG_LX)
#: Densities per dex, of the five kinds in Fig. 10.
SHAPES = {
    "log-normal": _normal(41.0),
    "two log-normals": 0.7 * _normal(41.0) + 0.3 * _normal(43.0),
    "power law": _power_law,
    "log-normal and power law": 0.6 * _normal(41.0) + 0.4 * _power_law,
    "background only": 0 * LOG_LX,
}


@dataclass(frozen=True, eq=False)
class _Trial:
    fit: DistributionFit
    seed: int
    setting: Any


def recover_shapes(
    fit: DistributionFit,
    sizes: tuple[int, ...] = (5000, 500, 100),
    *,
    seed: int = 0,
    jobs: Jobs = None,
) -> dict[str, list[DistributionFit]]:
    """Fig. 10: fits to each of `SHAPES`, put into random subsets of a fitted sample's apertures."""
    sizes = tuple(sorted({min(size, fit.n_galaxies) for size in sizes}, reverse=True))
    cases = [(shape, size) for shape in SHAPES for size in sizes]
    trials = [_Trial(fit, derived_seed(seed, *case), case) for case in cases]
    fits = run_jobs(_fit_shape, trials, jobs=jobs)
    return {shape: fits[i * len(sizes) : (i + 1) * len(sizes)] for i, shape in enumerate(SHAPES)}


def _fit_shape(trial: _Trial) -> DistributionFit:
    (shape, size), rng = trial.setting, stream(trial.seed, "shape")
    apertures = trial.fit.apertures[rng.choice(trial.fit.n_galaxies, size, replace=False)]
    density = SHAPES[shape]
    values = 10 ** rng.choice(LOG_LX, size, p=density / density.sum()) if density.any() else 0.0
    return _refit(trial, apertures.observing(values, rng))


def _refit(trial: _Trial, apertures: Apertures, **fields: Any) -> DistributionFit:
    method = replace(trial.fit.method, grid=None, sampler="hmc", ess=ROUGH_ESS)
    return DistributionFit.of(
        apertures, method, trial.seed, assumptions=trial.fit.assumptions, **fields
    )


def inject_peak(fit: DistributionFit, log_lx: float, *, seed: int = 0) -> Peak:
    """A17's mode, when a fitted sample is given a log-normal of 0.25 dex at ``log_lx``.

    Detections above 10⁴¹ erg/s keep their real counts, so that the AGN are the sample's own.
    """
    rng, real = stream(seed, "inject"), fit.apertures
    mock = real.observing(10 ** rng.normal(log_lx, _WIDTH, len(real)), rng)
    agn = detected(real) & (real.counts - real.background > _AGN_ABOVE * real.gain)
    counts, background = (
        np.where(agn, getattr(real, n), getattr(mock, n)) for n in ("counts", "background")
    )
    mock = replace(mock, counts=counts, background=background)
    return _refit(_Trial(fit, seed, None), mock, _known={"background": fit.background()}).mode()


def recover_peaks(
    binned: BinnedFits,
    log_lx: ArrayLike | None = None,
    *,
    seed: int = 0,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> Table:
    """Fig. 11: inject peaks into every fitted bin, and see which come back.

    By default the injected ``log_lx`` go down in steps of 0.5 dex from above the bin's own peak or
    limit, until one is not recovered. A peak is ``recovered`` if it is measured to within 3σ or
    0.15 dex, and ``log_lx_faintest`` is the faintest down to which all of a bin's were.
    """
    pairs = zip(binned.bins, binned.fits, strict=True)
    fitted = [
        (bin, fit)
        for bin, fit in pairs
        if isinstance(fit, DistributionFit) and fit.mode().status != "mixed"
    ]
    trials = [_Trial(fit, derived_seed(seed, bin), log_lx) for bin, fit in fitted]
    rows = []
    for (bin, _), found in zip(
        fitted, run_jobs(_scan, trials, jobs=jobs, progress=progress), strict=True
    ):
        unbroken = np.cumprod([row["recovered"] for row in found]).sum()
        faintest = found[unbroken - 1]["log_lx_injected"] if unbroken else np.nan
        rows += [{**bin.columns, **row, "log_lx_faintest": faintest} for row in found]
    return Table(rows=rows) if rows else Table()


def _scan(trial: _Trial) -> list[dict[str, Any]]:
    top = np.ceil(2 * trial.fit.mode().level + 0.5) / 2
    levels = top - 0.5 * np.arange(12) if trial.setting is None else np.sort(trial.setting)[::-1]
    rows = []
    for level in levels:
        peak = inject_peak(trial.fit, level, seed=derived_seed(trial.seed, level))
        rows.append(
            {
                "log_lx_injected": level,
                "status": peak.status,
                "log_lx_mode": peak.log_lx,
                "err_lo": peak.err_lo,
                "err_hi": peak.err_hi,
                "log_lx_limit": peak.limit,
                "recovered": peak.status == "measured" and peak.allows(level),
            }
        )
        if trial.setting is None and not rows[-1]["recovered"]:
            break
    return rows
