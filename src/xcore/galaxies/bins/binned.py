"""Fitting every bin of a survey, in parallel, and keeping what is finished."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from astropy.table import Table, vstack

from xcore.arrays import Integers
from xcore.data.absorption import AbsorptionLike
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies, GalaxiesLike, as_galaxies
from xcore.errors import InputError
from xcore.galaxies.bins.edges import Bin, Edges, split, with_defaults
from xcore.galaxies.bins.summaries import at_effective, summary_table
from xcore.galaxies.distribution import DistributionFit
from xcore.galaxies.individuals import without_neighbours
from xcore.galaxies.mixture import Method, MixtureFit
from xcore.galaxies.peaks.centres import Centre, binned_centres
from xcore.galaxies.peaks.jackknife import jackknife_parts
from xcore.galaxies.peaks.peak import FEWEST_GALAXIES, PeakKind
from xcore.galaxies.rates import RateFit
from xcore.inference.executors import Jobs, Progress, local_threads, run_jobs, serial_blas
from xcore.inference.sampling import Sampler
from xcore.inference.seeds import derived_seed, stream
from xcore.io.cache import fingerprint, keep_result, kept_result
from xcore.io.files import PathLike
from xcore.io.result import Result
from xcore.physics.host_emission import HostEmission
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.conversion import luminosity_apertures, rate_apertures
from xcore.response.counts.observed import sky_settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class BinnedFits(Result):
    """One fit for each bin.

    Attributes
    ----------
    galaxies
        Those that lie in a bin; its ``left_out`` counts the rest.
    bins, samples, fits
        Each bin, its galaxies and its fit: None if it has too few galaxies, or failed.
    failures
        What went wrong, by the bin's position in those lists.
    reused
        How many fits were read back instead of run.
    centres
        What is behind each measured peak, by the bin's position.
    """

    quantity: Literal["lx", "lambda"]
    galaxies: Galaxies
    bins: list[Bin]
    samples: list[Galaxies]
    fits: list[DistributionFit | RateFit | None]
    failures: dict[int, Exception]
    settings: dict[str, Any]
    reused: int
    centres: dict[int, Centre]

    def __repr__(self) -> str:
        fitted = sum(fit is not None for fit in self.fits)
        return f"<{fitted} of {len(self.bins)} bins fitted, {len(self.failures)} failed>"

    @property
    def assumptions(self) -> Assumptions:
        """Those of every bin's fit."""
        return self.galaxies.assumed(self.quantity)

    @property
    def errors(self) -> list[tuple[str, Exception]]:
        """Each bin that failed, in words, with its error."""
        return [(str(self.bins[index]), error) for index, error in self.failures.items()]

    def to_table(self) -> Table:
        """One row for each bin: its peak or, for λ, its duty cycle."""
        return self._table.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the peaks against mass or, for λ, the duty cycles against redshift."""
        from xcore.plots.relations import draw_duty_cycles, draw_main_sequence

        if self.quantity == "lx":
            return draw_main_sequence(at_effective(self._table), {}, ax)
        return draw_duty_cycles(self._table, ax)

    def per_galaxy(self, jobs: Jobs = None) -> Table:
        """The posterior of each galaxy in a usable bin, by its ``row`` in the input, from 1."""
        fitted = {index: fit for index, fit in enumerate(self.fits) if fit and fit.usable}
        if not fitted:
            raise InputError("No bin has a usable fit, so no galaxy has a posterior.")
        tables = run_jobs(MixtureFit.per_galaxy, list(fitted.values()), jobs=jobs)
        for index, table in zip(fitted, tables, strict=True):
            sample = self.samples[index]
            if "id" in sample:
                table.add_column(sample.table.column("id")[sample.rows], name="id", index=0)
            table.add_column(sample.rows + 1, name="row", index=0)
            table.remove_rows(
                np.flatnonzero(~np.isin(sample.rows, without_neighbours(sample).rows))
            )
        joined = vstack(tables)
        joined.sort("row")
        return joined

    @cached_property
    def _table(self) -> Table:
        table = summary_table(
            self.quantity, self.bins, self.samples, self.fits, self.failures, self.centres
        )
        table.meta |= {**self.settings, "left_out": self.galaxies.left_out}
        return table


@dataclass(frozen=True, eq=False)
class _Task:
    """All that one bin's fit depends on, so that a worker needs nothing else."""

    kind: type[MixtureFit]
    apertures: Apertures
    method: Method
    seed: int
    fields: dict[str, Any]
    parts: Integers | None
    threads: int | None = 1

    def fingerprint(self) -> str:
        return fingerprint(
            self.kind.KIND, self.apertures, self.method, self.seed, self.fields, self.parts
        )


def _run(task: _Task) -> MixtureFit | Exception:
    try:
        fit = task.kind.of(task.apertures, task.method, task.seed, task.threads, **task.fields)
        if isinstance(fit, DistributionFit):
            fit.background()
            fit = fit if task.parts is None else fit.jackknifed(task.parts, jobs=task.threads)
            return fit.with_peak(fit.mode())  # until every bin is there to place its centre
        if isinstance(fit, RateFit):
            fit.mean_rate()
    except Exception as error:  # one bad bin must not cost the others
        return error
    return fit


def fit_bins(
    galaxies: GalaxiesLike,
    bins: Edges | None = None,
    *,
    quantity: Literal["lx", "lambda"] = "lx",
    assumptions: Assumptions | None = None,
    seed: int = 0,
    peak: PeakKind = "centre",
    jackknife: bool = True,
    shifted: GalaxiesLike | None = None,
    host: HostEmission | None = None,
    absorption: AbsorptionLike | None = None,
    keep: PathLike | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
    grid: tuple[float, float] | None = None,
    alpha: float = 3.0,
    smoothness: float = 0.3,
    sampler: Sampler = "hmc",
    ess: float = 400,
) -> BinnedFits:
    """Fit p(log L_X) or p(log λ) in every bin.

    Parameters
    ----------
    bins
        Edges by column, as ``{"z": [0.5, 1, 2], "log_sfr": [0, 1, 2]}``. Any numeric column will
        do, and so will ``sfr_offset``, the dex above A17 eq. 6. A column of text takes a list of
        its labels, or None for all of them. ``z`` and ``log_mass`` default to
        A17's edges, with every second mass edge for λ.
    assumptions
        The cosmology and photon index and, for λ, its definition, the absorption and the
        galaxies' own emission.
    peak
        The ``"centre"`` of the galaxies' own luminosities, which is fitted to all the bins at once.
        ``"a17"`` gives that paper's mode of each mixture instead, biased by up to 0.2 dex.
    jackknife
        Widen each peak's errors by leaving out one field at a time, if there are several.
    shifted
        A galaxy table of counts at shifted positions, which show the sky under the galaxies.
    host, absorption
        Short for ``assumptions=Assumptions(host=host, absorption=absorption)``.
    keep
        A folder in which each fit is saved as it finishes. A fit that is already there, of the
        same data and settings and by the same version, is read back instead of run.
    jobs
        Threads, a ``concurrent.futures`` executor or a Dask ``Client``. It changes no result.
    grid, alpha, smoothness, sampler, ess
        As for `fit_distribution`.

    Returns
    -------
    BinnedFits
        Each bin's fit, and a table of them.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(2000, z_range=(0.5, 1), mass_range=(10, 11))
    >>> xcore.fit_bins(table, {"z": [0.5, 1], "log_mass": [10, 10.5, 11]}, quantity="lambda")
    <2 of 2 bins fitted, 0 failed>
    """
    if quantity not in ("lx", "lambda"):
        raise InputError(f"quantity is {quantity!r}: choose 'lx' or 'lambda'.")
    if peak not in ("centre", "a17"):
        raise InputError(f"peak is {peak!r}: choose 'centre' or 'a17'.")
    if (
        quantity == "lx"
        and absorption is not None
        and Assumptions(absorption=absorption).absorption
    ):
        raise InputError("p(L_X) is not corrected for absorption, which applies to lambda only.")
    options = Method(grid=grid, alpha=alpha, smoothness=smoothness, sampler=sampler, ess=ess)
    assumptions = Assumptions.of(assumptions, Assumptions(host=host, absorption=absorption))
    edges = with_defaults(bins, quantity)
    parent = as_galaxies(galaxies, assumptions).with_blanks(shifted)
    galaxies, members = split(parent, edges)
    assumed = galaxies.require_some().assumed(quantity)
    parts = jackknife_parts(galaxies) if jackknife and quantity == "lx" else None
    blanks = None
    if galaxies.shifted and quantity == "lx":
        blanks = split(galaxies.shifted.with_blanks(galaxies.shifted), edges)[1]

    def task(index: int) -> _Task:
        bin, sample = members[index]
        own_seed = derived_seed(seed, bin)
        fields: dict[str, Any] = {"assumptions": assumed}
        fields["places"] = np.array([sample["z"], sample["log_mass"]])
        if quantity == "lambda":
            fields["log_mass"] = sample["log_mass"]
            return _Task(RateFit, rate_apertures(sample), options, own_seed, fields, None)
        if blanks:
            fields["shifted"] = _shifted_apertures(bin, blanks[index][1], len(sample))
        labels = None
        if parts is not None and peak == "a17":
            labels = parts[np.searchsorted(galaxies.rows, sample.rows)]
        return _Task(
            DistributionFit, luminosity_apertures(sample), options, own_seed, fields, labels
        )

    tasks = {i: task(i) for i, (_, sample) in enumerate(members) if len(sample) >= FEWEST_GALAXIES}
    paths = {i: Path(keep, members[i][0].file_name) for i in tasks} if keep else {}
    marks = {index: tasks[index].fingerprint() for index in paths}
    outcomes, reused = _run_all(tasks, paths, marks, jobs, progress)
    fits = {i: fit for i, fit in sorted(outcomes.items()) if isinstance(fit, DistributionFit)}
    modes = {i: fit.mode().log_lx for i, fit in fits.items() if fit.mode().status == "measured"}
    centres: dict[int, Centre] = {}
    if modes and peak == "centre":
        labels = None if parts is None else np.zeros(len(parent), int)
        if labels is not None:
            labels[np.searchsorted(parent.rows, galaxies.rows)] = parts
        samples, guesses = [members[i][1] for i in modes], np.array(list(modes.values()))
        with serial_blas():
            how = "log_sfr" in edges, labels, stream(seed, "centres"), local_threads(jobs)
            centres = dict(zip(modes, binned_centres(parent, samples, guesses, *how), strict=True))
    for index, fit in fits.items():
        outcomes[index] = fit.with_peak(centres[index].peak if index in centres else fit.mode())
        if paths and repr(outcomes[index].peak()) != repr(fit.peak()):
            keep_result(paths[index], marks[index], outcomes[index].to_stored())
    failures = {i: error for i, error in sorted(outcomes.items()) if isinstance(error, Exception)}
    return BinnedFits(
        quantity=quantity,
        galaxies=galaxies,
        bins=[bin for bin, _ in members],
        samples=[sample for _, sample in members],
        fits=[None if i in failures else outcomes.get(i) for i in range(len(members))],
        failures=failures,
        settings={**assumed, **asdict(options), **sky_settings(galaxies), "seed": seed}
        | ({"peak": peak} if quantity == "lx" else {}),
        reused=reused,
        centres=centres,
    )


def _shifted_apertures(bin: Bin, blanks: Galaxies, galaxies: int) -> Apertures:
    if not galaxies / 3 <= len(blanks) <= 3 * galaxies:
        raise InputError(
            f"{blanks.table.origin}: has {len(blanks):,} shifted positions for the {galaxies:,} "
            f"galaxies with {bin}. Shift each galaxy once, keeping its other columns."
        )
    return luminosity_apertures(blanks)


def _run_all(
    tasks: dict[int, _Task],
    paths: dict[int, Path],
    marks: dict[int, str],
    jobs: Jobs,
    progress: Progress | None,
) -> tuple[dict[int, Any], int]:
    """Each task's fit or error, and how many were found at their paths."""
    outcomes: dict[int, Any] = {
        index: tasks[index].kind.from_stored(stored)
        for index, path in paths.items()
        if (stored := kept_result(path, marks[index]))
    }
    # The largest first, so that no long fit is left running alone at the end.
    waiting = sorted(tasks.keys() - outcomes.keys(), key=lambda i: (-len(tasks[i].apertures), i))
    queue = [tasks[index] for index in waiting]
    if len(queue) == 1 and (jobs is None or isinstance(jobs, int)):
        queue = [replace(queue[0], threads=jobs)]

    def finished(position: int, outcome: MixtureFit | Exception) -> None:
        index = waiting[position]
        outcomes[index] = outcome
        if paths and isinstance(outcome, MixtureFit):
            keep_result(paths[index], marks[index], outcome.to_stored())

    run_jobs(_run, queue, jobs=jobs, progress=progress, finished=finished)
    return outcomes, len(tasks) - len(queue)
