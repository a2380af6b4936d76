"""The whole of A17's analysis, on one survey."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from astropy.table import Table

from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies, GalaxiesLike, as_galaxies
from xcore.data.selection import MassLimit, Population, default_population, select_galaxies
from xcore.errors import InputError
from xcore.galaxies.bins.binned import BinnedFits, fit_bins
from xcore.galaxies.bins.edges import Edges, split, with_defaults
from xcore.galaxies.bins.summaries import at_effective
from xcore.galaxies.peaks.peak import PeakKind
from xcore.galaxies.relation_tables import fit_across_bins, lines_by_redshift, relation_table
from xcore.galaxies.scaling import RelationFit, parameter_table
from xcore.galaxies.sfr import sfr_sequence, with_sfr
from xcore.galaxies.unbinned.sequence import FEWEST_GALAXIES, SequenceFit, sequence_of
from xcore.inference.executors import Jobs, Progress, local_threads
from xcore.inference.sampling import Sampler
from xcore.inference.seeds import stream
from xcore.io.files import PathLike
from xcore.io.latex import write_tables
from xcore.io.result import Result
from xcore.physics.relations import (
    BROKEN_SEQUENCE,
    LX_SFR_A17,
    MAIN_SEQUENCE_A17,
    QUIESCENT_A17,
    Relation,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNBINNED_GALAXIES = 200_000  # beyond this, its errors are below what the AGN tail leaves uncertain
_SFR_EDGES = (-np.inf, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0)


@dataclass(frozen=True, eq=False, repr=False)
class SurveyAnalysis(Result):
    """What `analyse_survey` found. A step that could not be done is named in ``notes``.

    Attributes
    ----------
    catalogue
        The galaxies that pass every cut except the one in colour.
    binned, quiescent, by_sfr
        The fits of the chosen population; of quiescent galaxies; of all galaxies in bins of SFR.
    sequence
        The unbinned main sequence.
    relations
        Fits to the binned peaks, by the relation's name.
    """

    catalogue: Galaxies
    population: str
    binned: BinnedFits
    quiescent: BinnedFits | None
    by_sfr: BinnedFits | None
    sequence: SequenceFit | None
    relations: dict[str, RelationFit]
    notes: list[str]

    def __repr__(self) -> str:
        return f"<{self.population} galaxies: {self.binned!r} {self.main_sequence!r}>"

    @property
    def assumptions(self) -> Assumptions:
        """Those of every fit."""
        return self.binned.assumptions

    @property
    def main_sequence(self) -> Relation | None:
        """The headline eq. 3: the unbinned fit or, where that gives no measurement, the binned.

        There is none if faint AGN cannot be told from the stars.
        """
        headline = self._headline()
        return headline.relation if headline else None

    @property
    def failures(self) -> list[tuple[str, Exception]]:
        """Each bin whose fit raised an error, and the error."""
        runs = [run for run in (self.binned, self.quiescent, self.by_sfr) if run]
        return [failure for run in runs for failure in run.errors]

    def to_table(self) -> Table:
        """The peaks, with the star-formation rates that they imply: ``peaks.ecsv``."""
        peaks = self.binned.to_table()
        return peaks if self.population == "quiescent" else with_sfr(peaks)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the peaks against mass, with the main sequence."""
        from xcore.plots.relations import draw_main_sequence

        curves = {"main sequence": self.main_sequence} if self.main_sequence else {}
        return draw_main_sequence(at_effective(self.to_table()), curves, ax)

    def tables(self) -> dict[str, Table]:
        """Every table, by the name of its file."""
        tables = {"peaks": self.to_table()}
        if headline := self._headline():
            tables["main_sequence"] = headline.to_table()
            if self.population != "quiescent":
                tables["sfr_sequence"] = parameter_table(sfr_sequence(headline.relation))
        if "main sequence" in self.relations:
            tables["main_sequence_binned"] = self.relations["main sequence"].to_table()
        if lines := lines_by_redshift(tables["peaks"]):
            tables["lines_by_redshift"] = lines
        if self.relations:
            tables["relations"] = relation_table(self.relations)
        for name, run in [("peaks_quiescent", self.quiescent), ("peaks_by_sfr", self.by_sfr)]:
            if run:
                tables[name] = run.to_table()
        return tables

    def write(self, folder: PathLike) -> dict[str, Table]:
        """Write the tables, as ECSV and LaTeX, and the unbinned posterior. Returns the tables."""
        tables = self.tables()
        write_tables(tables, folder)
        if self.sequence:
            self.sequence.write(Path(folder, "sequence.fits"))
        return tables

    def _headline(self) -> SequenceFit | RelationFit | None:
        if self.sequence and self.sequence.usable:
            return self.sequence
        return self.relations.get("main sequence")


def analyse_survey(
    galaxies: GalaxiesLike,
    bins: Edges | None = None,
    *,
    assumptions: Assumptions | None = None,
    population: Population | None = None,
    mass_limits: MassLimit | Mapping[str, MassLimit] | None = None,
    shifted: GalaxiesLike | None = None,
    full: bool = False,
    relation_method: Literal["chi2", "ultranest"] = "chi2",
    seed: int = 0,
    keep: PathLike | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
    peak: PeakKind = "centre",
    jackknife: bool = True,
    grid: tuple[float, float] | None = None,
    alpha: float = 3.0,
    smoothness: float = 0.3,
    sampler: Sampler = "hmc",
    ess: float = 400,
) -> SurveyAnalysis:
    """Select a sample, fit its bins, and fit the main sequence and the L_X–SFR relations.

    Parameters
    ----------
    population, mass_limits
        See `select_galaxies`. By default star-forming galaxies if the table has colours, else all.
    full
        Also fit the quiescent galaxies (A17 Appendix D), and all galaxies in bins of SFR for
        Model 5, both in mass bins twice as wide and without the jack-knife.
    relation_method
        How relations are fitted to the peaks; see `fit_relation`.
    bins, assumptions, shifted, seed, keep, jobs, progress, peak, jackknife
        See `fit_bins`.
    grid, alpha, smoothness, sampler, ess
        See `fit_distribution`.

    Returns
    -------
    SurveyAnalysis
        The fits and relations, with `tables` of them.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(2000, z_range=(0.5, 1), mass_range=(10, 11))
    >>> analysis = xcore.analyse_survey(table, {"z": [0.5, 1], "log_mass": [10, 10.5, 11]})
    >>> len(analysis.tables()["peaks"])
    2
    """
    galaxies = as_galaxies(galaxies, assumptions)
    catalogue = select_galaxies(galaxies, "all", mass_limits=mass_limits)
    population = population or default_population(catalogue)
    if shifted is not None:
        shifted = as_galaxies(shifted, assumptions, like=galaxies)
        shifted = select_galaxies(shifted, "all", mass_limits=mass_limits)
    edges = with_defaults(bins)
    fitted: dict[str, RelationFit] = {}
    notes: list[str] = []

    def fit(kind: Population, edges: Edges, folder: str = "") -> BinnedFits:
        return fit_bins(
            select_galaxies(catalogue, kind),
            edges,
            quantity="lx",
            shifted=None if shifted is None else select_galaxies(shifted, kind),
            seed=seed,
            keep=keep and Path(keep, folder),
            jobs=jobs,
            progress=progress,
            peak=peak,
            jackknife=jackknife and not folder,
            grid=grid,
            alpha=alpha,
            smoothness=smoothness,
            sampler=sampler,
            ess=ess,
        )

    def relate(run: BinnedFits, *forms: Relation) -> None:
        for form in forms:
            try:
                result = fit_across_bins(run.to_table(), form, method=relation_method, seed=seed)
                fitted[form.name] = result
            except InputError as error:
                notes.append(str(error))

    binned, sequence, quiescent, by_sfr = fit(population, edges), None, None, None
    relate(binned, MAIN_SEQUENCE_A17)
    if fitted:
        relate(binned, BROKEN_SEQUENCE)
    mixed = np.count_nonzero(binned.to_table()["status"] == "mixed")
    if mixed:
        notes.append(f"{mixed} bins are too wide to have one peak. Narrow them, in redshift first.")
    confused = {each.peak.reason for each in binned.centres.values()} - {""}
    notes += [f"The peaks are only limits: {reason}." for reason in sorted(confused)]
    if fitted or (mixed and len(binned.galaxies) >= FEWEST_GALAXIES):
        parent = select_galaxies(catalogue, population)
        sequence = _unbinned(binned.galaxies, parent, notes, seed, local_threads(jobs))
    if sequence and sequence.confusion and peak == "centre":
        fitted.clear()  # the peaks hold the same AGN
    elif population == "quiescent":
        relate(binned, QUIESCENT_A17)
    elif "log_sfr" in catalogue:
        relate(binned, *(LX_SFR_A17[number] for number in (1, 2, 3, 4)))
    if "log_sfr" in edges:
        relate(binned, LX_SFR_A17[5])
    wide = {"z": edges["z"], "log_mass": [*edges["log_mass"][:-1:2], edges["log_mass"][-1]]}
    forming = population == "star-forming"
    if full and forming and split(select_galaxies(catalogue, "quiescent"), wide)[0]:
        quiescent = fit("quiescent", wide, "quiescent")
        relate(quiescent, QUIESCENT_A17)
    wide["log_sfr"] = _SFR_EDGES
    if full and "log_sfr" in catalogue and "log_sfr" not in edges and split(catalogue, wide)[0]:
        by_sfr = fit("all", wide, "by_sfr")
        relate(by_sfr, LX_SFR_A17[5])
    return SurveyAnalysis(catalogue, population, binned, quiescent, by_sfr, sequence, fitted, notes)


def _unbinned(
    galaxies: Galaxies, parent: Galaxies, notes: list[str], seed: int, jobs: int | None
) -> SequenceFit:
    if len(galaxies) > _UNBINNED_GALAXIES:
        rows = stream(seed, "subsample").choice(len(galaxies), _UNBINNED_GALAXIES, replace=False)
        galaxies = galaxies[rows]
        notes.append(f"The unbinned fit used {len(galaxies):,} galaxies, drawn at random.")
    sequence = sequence_of(galaxies, parent=parent, seed=seed, jobs=jobs)
    if problems := "; ".join(sequence.problems):
        notes.append(f"The unbinned fit gives no main sequence: {problems}.")
    return sequence
