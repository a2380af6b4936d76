"""The distribution of X-ray luminosities in one sample of galaxies."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from xcore.answers.status import Doubt
from xcore.arrays import Floats, Integers
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import GalaxiesLike, as_galaxies
from xcore.errors import InputError
from xcore.galaxies.mixture import Method, MixtureFit
from xcore.galaxies.peaks.balance import imbalance
from xcore.galaxies.peaks.centres import sample_centre
from xcore.galaxies.peaks.median import MedianProfile, cautious
from xcore.galaxies.peaks.peak import FEWEST_GALAXIES, Peak, disagreement, find_modes, objection
from xcore.galaxies.stacking import Stack, detected_luminosities, stack
from xcore.inference.executors import Jobs, local_threads, run_jobs, serial_blas
from xcore.inference.model import Model
from xcore.inference.sampling import Sampler
from xcore.inference.seeds import derived_seed, stream
from xcore.io.store import Stored
from xcore.models.mixture import smooth_mixture
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.conversion import luminosity_apertures

_LARGE = 1_000_000  # galaxies
#: For a fit to simulated counts, whose own noise is ten times that of so many draws.
ROUGH_ESS = 100
_POOLED_DRAWS = 400  # from each jack-knife sample, so that all weigh the same


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DistributionFit(MixtureFit):
    """The posterior of p(log L_X), with L_X the rest-frame 2–10 keV luminosity in erg/s.

    Attributes
    ----------
    shifted
        Counts at shifted positions, if the user gave any.
    jackknife_modes
        Draws of the mode, one row for each jack-knife sample that showed a peak.
    parts
        Each galaxy's part in the jack-knife.
    jobs
        Threads for what is worked out later, such as the peak.
    """

    KIND = "distribution"
    QUANTITY = "log_lx"
    DEFAULT_GRID = (38.0, 45.0)

    shifted: Apertures | None = None
    jackknife_modes: Floats | None = None
    parts: Integers | None = None
    jobs: int | None = 1
    # The background's fit, the mode and the peak, worked out when first asked for.
    _known: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<p(log L_X) of {self.n_galaxies:,} galaxies: {self.diagnostics}>"

    def __str__(self) -> str:
        return f"{self!r}\nPeak log L_X: {self.peak()}"

    def peak(self) -> Peak:
        """The centre of the galaxies' own log L_X, or an upper limit if the data show no peak.

        It is that of a log-normal beneath the AGN, at the sample's median redshift and mass. For a
        `Model` of your own, it is the `mode`.
        """
        if "peak" not in self._known:
            peak = self.mode()
            if (
                peak.status == "measured"
                and self.places is not None
                and self.parameter_draws is None
            ):
                with serial_blas():
                    how = self.parts, stream(self.seed, "centre"), self.jobs
                    peak = sample_centre(self.apertures, self.places, peak.log_lx, *how)
            self._known["peak"] = peak
        return self._known["peak"]

    def mode(self) -> Peak:
        """A17's own peak: the mode of the mixture, which is biased by up to 0.2 dex."""
        if "mode" not in self._known:
            with serial_blas():
                self._known["mode"] = self._find_mode()
        return self._known["mode"]

    def with_peak(self, peak: Peak) -> Self:
        """This fit with a `peak` that was found elsewhere."""
        return replace(self, _known={**self._known, "peak": peak})

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        peak = self.mode()
        return super().doubts + (Doubt("mixed", peak.reason),) * (peak.status == "mixed")

    def per_galaxy(self, agn_above: float | None = None) -> Table:
        """As `MixtureFit.per_galaxy`, unless the sample is ``"mixed"``."""
        if self.mode().status == "mixed":
            raise InputError(f"The fit is no prior for its galaxies: {self.mode().reason}.")
        return super().per_galaxy(agn_above)

    def background(self) -> DistributionFit:
        """The same fit to background alone: at the shifted positions, or else simulated."""
        if "background" not in self._known:
            # Fewer blanks than galaxies only make the limit more cautious.
            some = slice(None, None, -(-self.n_galaxies // _LARGE))
            blank = self.shifted or self.apertures[some].observing(0.0, stream(self.seed, "blank"))
            blank = blank.with_known_sky()
            method = replace(self.method, grid=None, sampler="hmc", ess=ROUGH_ESS)
            grid = method.grid_for(blank, (self.log_scales[0], self.log_scales[-1]))
            method = replace(method, grid=(grid.log_scales[0], grid.log_scales[-1]))
            seed = derived_seed(self.seed, "background")
            fit = self.of(blank, method, seed, self.jobs, assumptions=self.assumptions)
            self._known["background"] = fit
        return self._known["background"]

    def background_limit(self, log_lx: ArrayLike) -> Floats:
        """The top of the 90 % band of the density that background alone gives (A17 §3)."""
        return self.background().unchecked().band(log_lx)[2]

    def _out_of_reach(self, log_values: Floats) -> tuple[Doubt, ...]:
        """The prior cannot fall as steeply as a peak's faint side, which so comes out high."""
        peak, unseen = (
            self.mode(),
            self.unchecked().band(log_values)[1] <= self.background_limit(log_values),
        )
        return (
            Doubt(peak.status, peak.reason, bool(np.isnan(peak.level))),
            Doubt("extrapolated", "it lies below the peak, or its limit", log_values < peak.level),
            Doubt("unconstrained", "background alone can give as much", unseen),
        )

    def detections(self) -> Floats:
        """log L_X of the galaxies detected one by one, at a false probability under 4e-6."""
        return detected_luminosities(self.apertures)

    def stack(self) -> Stack:
        """The mean L_X of the summed counts, in which near and deep galaxies weigh the most."""
        if "stack" not in self._known:
            self._known["stack"] = stack(self.apertures, stream(self.seed, "stack"))
        return self._known["stack"]

    def agn_threshold(self) -> float:
        """0.8 dex, three times a galaxy's usual scatter, above the peak or its limit; else 42."""
        level = self.mode().level
        return float(level + 0.8 if np.isfinite(level) else 42.0)

    def jackknifed(self, parts: ArrayLike, *, jobs: Jobs = None) -> Self:
        """This fit with its `mode` taken from refits that each leave one part out (A17 §4).

        ``parts`` labels each galaxy. The refits' draws of the mode are pooled, except where a
        refit shows no peak. Whether there is a peak at all is still judged on the whole sample.
        The errors of the `peak` grow if the parts disagree.
        """
        labels = np.asarray(parts)
        if self.parameter_draws is not None:
            raise InputError("The jack-knife refits A17's mixture, and this fit has another model.")
        if labels.shape != (self.n_galaxies,):
            raise InputError(f"parts has shape {labels.shape}: give one label for each galaxy.")
        if self.mode().status != "measured":
            return self
        threads: int | None = 1
        if self.n_galaxies > _LARGE and jobs == local_threads(jobs):
            jobs, threads = 1, local_threads(jobs)  # one set of weights in memory at a time
        inputs = [(self, labels != part, str(part), threads) for part in np.unique(labels)]
        modes = [m for m in run_jobs(_refit_modes, inputs, jobs=jobs) if m is not None]
        if len(modes) < 2:
            return self
        known = {"background": self.background(), "mode": Peak.from_modes(np.array(modes))}
        numbers = np.unique(labels, return_inverse=True)[1]
        return replace(self, jackknife_modes=np.array(modes), parts=numbers, _known=known)

    def draw_context(self, ax: Any, x: Floats) -> None:
        from xcore.plots import distributions, marks, style

        distributions.draw_peak(ax, self.peak(), style.ink())
        distributions.draw_detections(ax, self.detections(), self.n_galaxies)
        marks.comparison(ax, x, distributions.log(self.background_limit(x)), "background alone")
        if (stack := self.stack()).mean > 2 * stack.error:
            mean = [np.log10(stack.mean)] * 2
            marks.comparison(ax, mean, [0, distributions.RANGE[0]], "stacked mean", style.GREY, 1)

    def to_stored(self, **replaced: Any) -> Stored:
        private = dict.fromkeys(["parts", "jobs", "_known"]) | {"shifted": bool(self.shifted)}
        background = MixtureFit.to_stored(self.background(), **private)
        return super().to_stored(
            background=background, mode=self.mode(), peak=self.peak(), **private
        )

    @classmethod
    def from_stored(cls, stored: Stored, **replaced: Any) -> Self:
        background = super().from_stored(stored.part("background"), shifted=None)
        peak = stored.settings["peak"]
        known = {"peak": Peak(**peak), "mode": Peak(**stored.settings.get("mode", peak))}
        return super().from_stored(
            stored,
            shifted=background.apertures if stored.settings["shifted"] else None,
            _known={"background": background, **known},
        )

    def _find_mode(self) -> Peak:
        if self.n_galaxies < FEWEST_GALAXIES:
            return Peak(status="too_few", reason=f"under {FEWEST_GALAXIES} galaxies")
        reason = "the sampler did not converge"
        if self.converged:
            reason = objection(self.weights, self.grid, self.background_limit)
        theta = self.weights.mean(axis=0)
        if reason:
            limit = MedianProfile(cautious(self.apertures), self.grid, theta).upper_limit()
            peak = Peak(status="upper_limit", limit=limit, reason=reason)
        else:
            peak = Peak.from_modes(find_modes(self.weights, self.grid))
        if self.places is None:
            return peak
        trend = MAIN_SEQUENCE_A17(z=self.places[0], log_mass=self.places[1])
        trend -= np.median(trend)
        if reason := imbalance(self.apertures, self.grid, theta, trend, peak.level):
            return Peak(status="mixed", reason=reason)
        if peak.status == "measured":
            return peak
        # The limit must hold too if the galaxies follow the main sequence within their sample.
        tilted = MedianProfile(cautious(self.apertures).scaled(10**trend), self.grid, theta)
        return replace(peak, limit=max(peak.limit, tilted.upper_limit()))


def _refit_modes(job: tuple[DistributionFit, np.ndarray, str, int | None]) -> Floats | None:
    fit, kept, label, threads = job
    if np.count_nonzero(kept) < FEWEST_GALAXIES:
        return None
    rng = stream(fit.seed, "jackknife", label)
    method = replace(fit.method, sampler="hmc", ess=_POOLED_DRAWS)
    model = smooth_mixture(len(fit.log_scales), method.smoothness, fit.weights.mean(axis=0))
    posterior = method.marginal(fit.apertures[kept], fit.grid, rng, threads)(model)
    chosen = np.linspace(0, len(posterior.draws) - 1, _POOLED_DRAWS).astype(int)
    modes = find_modes(model.theta(posterior.draws[chosen]), fit.grid)
    return modes if posterior.diagnostics.converged and not disagreement(modes, fit.grid) else None


def fit_distribution(
    galaxies: GalaxiesLike,
    *,
    assumptions: Assumptions | None = None,
    model: type[Model] | None = None,
    seed: int = 0,
    grid: tuple[float, float] | None = None,
    alpha: float = 3.0,
    smoothness: float = 0.3,
    sampler: Sampler = "hmc",
    ess: float = 400,
    shifted: GalaxiesLike | None = None,
    jobs: int | None = None,
) -> DistributionFit:
    """Fit p(log L_X) to the counts of every galaxy in a sample (A17 Appendix B).

    The galaxies share one distribution, so take a narrow range of redshift and mass. `fit_bins`
    splits a wide one.

    Parameters
    ----------
    galaxies
        From `read_galaxies`, or anything that it reads without options.
    assumptions
        The cosmology and photon index, unless the galaxies were read with them.
    model
        A `Model` of your own for the components' weights, in place of A17's smooth mixture.
    grid, alpha, smoothness, sampler, ess
        See `Method`. The defaults are A17's.
    shifted
        The same galaxies with their counts taken at shifted positions. They show the sky under the
        galaxies, as the blank positions of `extract` do. A file or table takes the band and
        cosmology of ``galaxies``.
    jobs
        Threads, which change no result. By default one for each usable core.

    Returns
    -------
    DistributionFit
        The posterior, with its `peak`.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(2000, z_range=(0.5, 1), mass_range=(10, 10.5))
    >>> fit = xcore.fit_distribution(table, assumptions=xcore.Assumptions(photon_index=1.7))
    >>> fit.n_galaxies, fit.assumptions["photon_index"]
    (2000, 1.7)
    """
    method = Method(grid=grid, alpha=alpha, smoothness=smoothness, sampler=sampler, ess=ess)
    galaxies = as_galaxies(galaxies, assumptions).with_blanks(shifted)
    blanks = galaxies.shifted
    return DistributionFit.of(
        luminosity_apertures(galaxies),
        method,
        seed,
        jobs,
        model,
        jobs=jobs,
        assumptions=galaxies.assumed(),
        places=np.array([galaxies["z"], galaxies["log_mass"]]),
        shifted=luminosity_apertures(blanks.with_blanks(blanks)) if blanks else None,
    )
