"""From galaxy tables and surveys to the posterior of one surface."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from xcore.arrays import Floats
from xcore.data.absorption import AbsorptionLike
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies, GalaxiesLike, as_galaxies
from xcore.data.surveys.config import SurveysLike
from xcore.errors import InputError
from xcore.galaxies.marginal import Marginal
from xcore.galaxies.obscured import has_two_bands
from xcore.galaxies.reflected import band_gains
from xcore.inference.executors import Jobs, local_threads, serial_blas
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.model import Extended, Model
from xcore.inference.posterior import Posterior
from xcore.inference.sampling import check_sampling, sample_posterior
from xcore.inference.seeds import stream
from xcore.models.surface import STEP, Surface, SurfaceModel
from xcore.population.cells import Cells, Census
from xcore.population.checks import checked_counts
from xcore.population.classes import prior_shares
from xcore.population.effects import Effect
from xcore.population.responses.galaxies import cells_likelihood
from xcore.population.responses.sources import Sources
from xcore.population.result import PopulationFit
from xcore.population.smoothness import learn_sizes
from xcore.population.unmeasured import with_prior_uncertainty
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.conversion import rate_apertures
from xcore.response.counts.grid import least_brightness
from xcore.response.counts.resolved import ResolvedApertures

FEWEST_GALAXIES = 200
_SINK, _FAINTEST = -7.4, -5.0  # log scales: of the galaxies with no AGN, and of the first with one
_TOP = (0.2, 3.0)  # between which the brightest source sets that of the last
_MOST_CELLS = {1: 200, 3: 100}  # by the number of classes of N_H
_STRETCH = 0.75  # the posterior is nearly normal, and longer trajectories would mirror its draws


def fit_population(
    galaxies: GalaxiesLike | None = None,
    surveys: SurveysLike | None = None,
    *,
    by: str | Sequence[str] = (),
    assumptions: Assumptions | None = None,
    absorption: AbsorptionLike | None = None,
    shifted: GalaxiesLike | None = None,
    seed: int = 0,
    ess: float = 400,
    check: bool = True,
    jobs: Jobs = None,
) -> PopulationFit:
    """Fit p(log λ, N_H) as one smooth function of mass, redshift and any other columns.

    Parameters
    ----------
    galaxies
        From `read_galaxies`, or anything that it reads without options. A list is several bands
        or observations of the same galaxies.
    surveys
        Catalogues of detected sources, as for `fit_accretion`. Galaxies within one of them are left
        out, so that no AGN counts twice.
    by
        Columns of classes or of numbers, each of which may change the level and shape.
    assumptions, absorption, shifted
        As for `fit_rates`. Surveys and cosmic totals also take its mass function.
    ess
        The effective sample size that every parameter runs to.
    check
        Whether to compare the counts with replicas from the fit.
    jobs
        Threads, by default one for each usable core; or an executor or Dask client, which makes
        the galaxies' weights. The results do not depend on them.

    Returns
    -------
    PopulationFit
        The posterior, which can be evaluated at any mass, redshift and class.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(5000, z_range=(0.5, 2), mass_range=(9.5, 11.5))
    >>> fit = xcore.fit_population(table, absorption="none", ess=100)
    >>> fit.duty_cycle(log_mass=[10.5, 7.0], z=1.0).constrained.tolist()
    [True, False]
    """
    check_sampling("hmc", ess)
    stated = Assumptions.of(assumptions, Assumptions(absorption=absorption))
    columns = list(dict.fromkeys([by] if isinstance(by, str) else by))
    sample, effects = _sample(galaxies, stated, shifted, columns, surveys is not None)
    stated = sample.assumptions if sample else stated
    sources = None if surveys is None else Sources.of(surveys, stated)
    if sample and sources:
        sample = sample.without(sources.covering(sample), "within one of the surveys") or None
    if effects and not sample:
        raise InputError("All the galaxies lie within the surveys, so none is left to give `by`.")
    apertures = rate_apertures(sample) if sample else None
    surface = _surface(sample, apertures, sources, effects, stated)
    census = Census.of(sample, effects, sources.places if sources else np.empty((2, 0)))
    cells = Cells.of(sample, effects, _MOST_CELLS[surface.shape[1]]) if sample else None
    rng = stream(seed, "population")
    with serial_blas():
        joint = _Joint(surface, stated, cells, sources, census, effects, rng, jobs)
        posterior, apertures = joint.sampled(apertures, ess)
        draws, tilts = posterior.draws[:, : len(surface.terms.means)], None
        if stated.absorption:
            spectra = sample.spectra if sample else sources.spectra if sources else ()
            gains = band_gains(apertures) if apertures and surface.tilting else None
            draws, tilts = with_prior_uncertainty(
                draws, surface, stated, spectra, gains, census, effects, rng
            )
        fit = PopulationFit(
            draws=draws,
            diagnostics=posterior.diagnostics,
            assumptions=stated.used_with(sample.spectra, "lambda", "mass_function")
            if sample
            else stated,
            surface=surface,
            by=tuple(effects),
            census=census,
            sizes=joint.sizes,
            tilts=tilts,
            seed=seed,
            left_out=sample.left_out if sample else {},
        )
        if not (check and sample and apertures):
            return fit
        return replace(fit, check=checked_counts(fit, sample, apertures, local_threads(jobs)))


def _sample(
    galaxies: Any, stated: Assumptions, shifted: Any, columns: list[str], with_surveys: bool
) -> tuple[Galaxies | None, list[Effect]]:
    if galaxies is None:
        if columns or not with_surveys:
            raise InputError(
                "Give a table of galaxies" + (" for `by`." if columns else ", or surveys.")
            )
        return None, []
    sample = as_galaxies(galaxies, stated).with_blanks(shifted)
    for column in columns:
        sample = Effect.of(sample, column)[1]
    if len(sample) < FEWEST_GALAXIES and not with_surveys:
        raise InputError(
            f"{sample.table.origin}: has {len(sample)} usable galaxies, and a population takes "
            f"{FEWEST_GALAXIES}. Use `xcore stack` or `xcore fit` for fewer."
        )
    return sample, [Effect.of(sample, column)[0] for column in columns]


def _surface(
    sample: Galaxies | None,
    apertures: Apertures | None,
    sources: Sources | None,
    effects: list[Effect],
    stated: Assumptions,
) -> Surface:
    """It bends over the range of the data, and reaches the brightest of them."""
    places = [np.array([sample["log_mass"], sample["z"]])] if sample else []
    brightest = [np.log10(least_brightness(apertures).max(initial=1e-9))] if apertures else []
    if sources:
        places, brightest = [*places, sources.places], [*brightest, sources.brightest]
    ends = np.array([np.nanquantile(each, [0.002, 0.998], axis=1) for each in places])
    low, high = np.nanmin(ends[:, 0], axis=0), np.nanmax(ends[:, 1], axis=0)
    # A narrow sample must not be free to bend within its range.
    middle, half = (low + high) / 2, np.maximum((high - low) / 2, [0.75, 0.15 * (1 + high[1])])
    top = np.clip(max(brightest), *_TOP)
    two = isinstance(apertures, ResolvedApertures) and has_two_bands(apertures)
    return Surface(
        log_scales=np.append(_SINK, np.arange(_FAINTEST, top + STEP - 1e-9, STEP)).round(9),
        mass_range=(float(middle[0] - half[0]), float(middle[0] + half[0])),
        z_range=(float(max(middle[1] - half[1], 0.0)), float(middle[1] + half[1])),
        effects=tuple(kind for effect in effects for kind in effect.kinds),
        tilting=stated.absorption.uncertainty if two and stated.absorption else 0.0,
    )


class _Joint:
    """θ is that of the galaxies' cells, then the surveys' cells, then what `Extended` adds."""

    def __init__(
        self,
        surface: Surface,
        stated: Assumptions,
        cells: Cells | None,
        sources: Sources | None,
        census: Census,
        effects: list[Effect],
        rng: np.random.Generator,
        jobs: Jobs,
    ) -> None:
        self.surface, self.cells, self.rng, self.jobs = surface, cells, rng, jobs
        parts = [(cells.log_mass, cells.z, cells.effects, 0.0)] if cells else []
        self.response = sources.response(surface, rng, local_threads(jobs)) if sources else None
        if self.response:
            places = self.response.log_mass, self.response.z
            parts.append((*places, census.mean_functions(effects, *places), 1.0 * bool(cells)))
        functions = np.vstack([surface.functions(*part) for part in parts])
        ln_shares = np.vstack([prior_shares(surface, stated, *part[:2])[0] for part in parts])
        self.model: Model = SurfaceModel(surface, functions, ln_shares)
        if self.response and self.response.further.size:
            self.model = Extended(self.model, self.response.further)
        self.sizes: Floats = np.empty(0)

    def sampled(
        self, apertures: Apertures | None, ess: float
    ) -> tuple[Posterior, Apertures | None]:
        """The posterior, and the apertures at the backgrounds' fitted scales."""
        sample = partial(self._sample, ess=ess)
        if apertures is None:
            assert self.response is not None
            return sample(self.response.likelihood, self.model), None
        marginal = Marginal(apertures, self._likelihood, sample)
        return marginal(self.model), marginal.apertures

    def _sample(self, likelihood: LinearLikelihood, model: Model, ess: float) -> Posterior:
        self.sizes = learn_sizes(likelihood, model, self.surface)
        return sample_posterior(likelihood, model, self.rng, ess=ess, stretch=_STRETCH)

    def _likelihood(self, apertures: Any, slopes: Floats | None) -> LinearLikelihood:
        assert self.cells is not None
        others = self.response.likelihood if self.response else None
        return cells_likelihood(
            apertures,
            self.cells.members,
            self.surface,
            slopes=slopes,
            others=others,
            jobs=self.jobs,
        )
