"""The whole of A17's analysis, on one survey."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from astropy.table import Table

from xcore.errors import InputError
from xcore.galaxies.binned import BinnedFits, fit_bins
from xcore.galaxies.bins import A17_MASSES, A17_REDSHIFTS, Edges, split
from xcore.galaxies.sample import Galaxies, as_galaxies
from xcore.galaxies.scaling import RelationFit, f_test, fit_relation, parameter_table
from xcore.galaxies.selection import MassLimit, Population, default_population, select_galaxies
from xcore.galaxies.sequence import SequenceFit, fit_sequence
from xcore.galaxies.sfr import sfr_sequence, with_sfr
from xcore.inference.executors import Jobs, local_threads
from xcore.inference.seeds import stream
from xcore.io.files import PathLike
from xcore.io.latex import write_tables
from xcore.physics import relations
from xcore.physics.relations import LX_SFR_A17, Relation

_UNBINNED_GALAXIES = 200_000  # beyond this, its errors are below what the AGN tail leaves uncertain
_SFR_EDGES = (-np.inf, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0)
_NESTED_IN = {
    "broken main sequence": "main sequence",
    "Model 2": "Model 1",
    "Model 3": "Model 1",
    "Model 4": "Model 3",
}


@dataclass(eq=False, repr=False)
class SurveyAnalysis:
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
    quiescent: BinnedFits | None = None
    by_sfr: BinnedFits | None = None
    sequence: SequenceFit | None = None
    relations: dict[str, RelationFit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<{self.population} galaxies: {self.binned!r} {self.main_sequence!r}>"

    @property
    def main_sequence(self) -> Relation | None:
        """The headline eq. 3: the unbinned fit or, where that gives no measurement, the binned."""
        headline = self._headline()
        return headline.relation if headline else None

    @property
    def failures(self) -> list[tuple[str, Exception]]:
        """Each bin whose fit raised an error, and the error."""
        runs = [run for run in (self.binned, self.quiescent, self.by_sfr) if run]
        return [failure for run in runs for failure in run.errors]

    def tables(self) -> dict[str, Table]:
        """Every table, by the name of its file."""
        peaks, forming = self.binned.to_table(), self.population != "quiescent"
        tables = {"peaks": with_sfr(peaks) if forming else peaks}
        if headline := self._headline():
            tables["main_sequence"] = headline.to_table()
            if forming:
                tables["sfr_sequence"] = parameter_table(sfr_sequence(headline.relation))
        if "main sequence" in self.relations:
            tables["main_sequence_binned"] = self.relations["main sequence"].to_table()
        if lines := lines_by_redshift(peaks):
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
        if self.sequence and not self.sequence.problems:
            return self.sequence
        return self.relations.get("main sequence")


def analyse_survey(
    galaxies: Any,
    bins: Edges | None = None,
    *,
    population: Population | None = None,
    mass_limits: MassLimit | Mapping[str, MassLimit] | None = None,
    shifted: Any = None,
    full: bool = False,
    relation_method: Literal["chi2", "ultranest"] = "chi2",
    seed: int = 0,
    keep: PathLike | None = None,
    jobs: Jobs = None,
    **options: Any,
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
    bins, shifted, seed, keep, jobs, **options
        See `fit_bins`.
    """
    select = partial(select_galaxies, mass_limits=mass_limits)
    catalogue = select(as_galaxies(galaxies), "all")
    population = population or default_population(catalogue)
    edges = {"z": A17_REDSHIFTS, "log_mass": A17_MASSES, **(bins or {})}

    def fit(kind: Population, edges: Edges, folder: str = "", **changes: Any) -> BinnedFits:
        return fit_bins(
            select_galaxies(catalogue, kind),
            edges,
            shifted=None if shifted is None else select(shifted, kind),
            seed=seed,
            keep=keep and Path(keep, folder),
            jobs=jobs,
            **options | changes,
        )

    analysis = SurveyAnalysis(catalogue, population, fit(population, edges))

    def relate(run: BinnedFits, *forms: Relation) -> None:
        for form in forms:
            try:
                _check_spread(run.to_table(), form)
                result = fit_relation(run.to_table(), form, method=relation_method, seed=seed)
                analysis.relations[form.name] = result
            except InputError as error:
                analysis.notes.append(str(error))

    relate(analysis.binned, relations.MAIN_SEQUENCE_A17)
    if analysis.relations:
        relate(analysis.binned, relations.BROKEN_SEQUENCE)
        _add_unbinned(analysis, seed, local_threads(jobs))
    if population == "quiescent":
        relate(analysis.binned, relations.QUIESCENT_A17)
    elif "log_sfr" in catalogue:
        relate(analysis.binned, *(LX_SFR_A17[number] for number in (1, 2, 3, 4)))
    if "log_sfr" in edges:
        relate(analysis.binned, LX_SFR_A17[5])
    masses = edges["log_mass"]
    wide = {"z": edges["z"], "log_mass": [*masses[:-1:2], masses[-1]]}
    if (
        full
        and population == "star-forming"
        and len(split(select(catalogue, "quiescent"), wide)[0])
    ):
        analysis.quiescent = fit("quiescent", wide, "quiescent", jackknife=False)
        relate(analysis.quiescent, relations.QUIESCENT_A17)
    by_sfr = {**wide, "log_sfr": _SFR_EDGES}
    if full and "log_sfr" in catalogue and "log_sfr" not in edges and split(catalogue, by_sfr)[0]:
        analysis.by_sfr = fit("all", by_sfr, "by_sfr", jackknife=False)
        relate(analysis.by_sfr, LX_SFR_A17[5])
    return analysis


def _check_spread(peaks: Table, form: Relation) -> None:
    """Medians differ a little within one bin, which would let a fit return a meaningless slope."""
    measured = peaks[peaks["status"] == "measured"]
    for name in [name for name in ("z", "log_mass") if name in form.inputs]:
        if len(set(measured[f"{name}_min"])) < 2:
            raise InputError(f"No {form.name}: it needs measured peaks in two or more {name} bins.")


def _add_unbinned(analysis: SurveyAnalysis, seed: int, jobs: int | None) -> None:
    galaxies = analysis.binned.galaxies
    if len(galaxies) > _UNBINNED_GALAXIES:
        rows = stream(seed, "subsample").choice(len(galaxies), _UNBINNED_GALAXIES, replace=False)
        galaxies = galaxies[rows]
        analysis.notes.append(f"The unbinned fit used {len(galaxies):,} galaxies, drawn at random.")
    analysis.sequence = fit_sequence(galaxies, seed=seed, jobs=jobs)
    if problems := "; ".join(analysis.sequence.problems):
        analysis.notes.append(
            f"The main sequence is the binned one. In the unbinned fit, {problems}."
        )


def lines_by_redshift(peaks: Table) -> Table:
    """A17 eq. 2 and its broken form in each redshift bin; NaN where the peaks do not give one."""
    rows = []
    for group in peaks.group_by(["z_min", "z_max"]).groups:
        measured = group[group["status"] == "measured"]
        row = {"z_min": group["z_min"][0], "z_max": group["z_max"][0], "n_peaks": len(measured)}
        for prefix, form in [("", relations.MASS_LINE), ("broken_", relations.BROKEN_MASS_LINE)]:
            try:
                _check_spread(group, form)
                line = fit_relation(measured, form).relation
                values, errors = np.array(line.values), line.errors
            except InputError:
                values = errors = np.full(len(form.values), np.nan)
            for name, value, error in zip(form.parameters, values, errors, strict=True):
                row |= {f"{prefix}{name}": value, f"{prefix}{name}_err": error}
        if np.isfinite(row["a"]):
            rows.append({"z": np.median(measured["z_effective"]), **row})
    return Table(rows=rows) if rows else Table()


def relation_table(fits: Mapping[str, RelationFit]) -> Table:
    """Fitted relations side by side, as in A17's Table 2, with F tests against the next simpler."""
    rows = []
    for name, fit in fits.items():
        simpler = _NESTED_IN.get(name, "")
        comparable = simpler in fits and fits[simpler].n_peaks == fit.n_peaks
        shared: dict[str, Any] = {
            "chi_squared": fit.chi_squared,
            "dof": fit.dof,
            "ln_evidence": fit.ln_evidence,
        }
        shared |= {"against": simpler if comparable else "-"}
        shared |= {"f_test_p": f_test(fits[simpler], fit) if comparable else np.nan}
        rows += [{"relation": name, **dict(row), **shared} for row in fit.to_table()]
    covariances = {name: fit.to_table().meta["covariance"] for name, fit in fits.items()}
    return Table(rows=rows, meta={"covariance": covariances})
