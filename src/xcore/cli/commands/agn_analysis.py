"""The fits, files and messages behind ``xcore accretion`` and ``xcore xlf``."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from xcore.agn import AccretionRate, Assumptions, fit_accretion, fit_parametric, fit_xlf
from xcore.agn.cells import CellFit
from xcore.agn.census import census_rows
from xcore.agn.derived import AccretionFit
from xcore.agn.parametric import ParametricFit
from xcore.agn.tables import derived_tables
from xcore.cli.console import say, show_table
from xcore.cli.folder import Given, claimed, resumed
from xcore.cli.options import number_list
from xcore.data.surveys.config import read_surveys, survey_files
from xcore.data.surveys.survey import Survey
from xcore.io.files import write_table
from xcore.io.latex import write_tables
from xcore.io.outputs.folder import OutputFolder
from xcore.physics.cosmology import Cosmology
from xcore.simulate.agn import Truth


def run_xlf(analysis: AgnAnalysis) -> None:
    fit, given = analysis.xlf(), analysis.given
    analysis.save(fit)
    parametric = analysis.parametric()
    if given["report"]:
        from xcore.reports.agn.report import xlf_report

        page = xlf_report(
            analysis.stage, analysis.surveys, fit, parametric=parametric, pdf=given["pdf"]
        )
        say(f"Report: {analysis.published(page)}")


def run_accretion(analysis: AgnAnalysis, truth: Truth | None = None) -> None:
    fit, out = analysis.accretion("mass_bins"), analysis.stage
    analysis.save(fit)
    for name, table in derived_tables(fit).items():
        write_table(table, out / "derived" / f"{name}.ecsv")
    if truth:
        (low, _, high), firm = fit.density.band, fit.density.constrained
        inside = ((low <= truth.cell_means()) & (truth.cell_means() <= high))[firm]
        say(f"The 90 % intervals hold the injected P in {inside.sum()} of {firm.sum()} of them.")
    parametric = analysis.parametric()
    if not analysis.given["report"]:
        return
    from xcore.reports.agn.report import accretion_report

    whole, by_mass = (analysis.accretion(), fit) if fit.grid.shape[1] > 1 else (fit, None)
    binned = analysis.xlf()
    truths = (truth.cell_means(), truth.luminosity_function(binned.bins)) if truth else (None, None)
    page = accretion_report(
        out,
        analysis.surveys,
        whole,
        binned,
        by_mass=by_mass,
        parametric=parametric,
        truths=truths,
        pdf=analysis.given["pdf"],
    )
    say(f"Report: {analysis.published(page)}")


@dataclass(frozen=True)
class AgnAnalysis:
    """The options that a command was ``given``, and the fits that follow from them."""

    given: dict[str, Any]
    surveys: list[Survey]
    assumptions: Assumptions
    folder: OutputFolder
    within: str = ""

    @classmethod
    @contextmanager
    def opened(cls, given: Given) -> Iterator[Self]:
        """With the surveys read, and the output folder known to hold no other analysis."""
        assumptions = Assumptions(
            cosmology=Cosmology.of(given["cosmology"], given["h0"], given["omega_m"]),
            accretion_rate=AccretionRate(**_among(given, "bolometric", "scatter")),
            **_among(given, "mass_function", "normal_galaxies", "absorption"),
        )
        surveys = read_surveys(given["surveys"], arf=given["arf"])
        table = Path(given.get("mass_function", ""))
        inputs = [table] * table.is_file() + survey_files(given["surveys"])
        names = filter(None, (given["command"], given["model"]))
        writes = [f"{name}.{ending}" for name in names for ending in ("ecsv", "fits")]
        with claimed(given, writes, inputs) as folder:
            yield cls(given, surveys, assumptions, folder)

    @property
    def stage(self) -> Path:
        """Where to write."""
        return self.folder.stage / self.within

    def published(self, staged: Path) -> Path:
        """Where a file will be when the run is complete."""
        return self.folder.out / staged.relative_to(self.folder.stage)

    def accretion(self, *more_bins: str) -> AccretionFit:
        options = self._binned("lambda_bins", *more_bins) | _among(self.given, "mass_trend")
        run = partial(fit_accretion, self.surveys, **options)
        return resumed(self.folder, "-".join(["accretion", *more_bins]), run)

    def xlf(self) -> CellFit:
        run = partial(fit_xlf, self.surveys, **self._binned("lx_bins"))
        return resumed(self.folder, "xlf", run)

    def _binned(self, *bins: str) -> dict[str, Any]:
        edges = {
            name: number_list("--" + name.replace("_", "-"), text)
            for name, text in _among(self.given, "z_bins", *bins).items()
        }
        shared = _among(
            self.given, "within_cells", "cosmic_variance", "prior", "ess", "seed", "jobs"
        )
        return {"assumptions": self.assumptions, **shared, **edges}

    def save(self, fit: CellFit) -> None:
        """Write a binned fit, and print its census and diagnostics."""
        names = [
            "survey",
            "sources",
            "no_z",
            *["no_mass"] * fit.grid.with_mass,
            "fitted",
            "expected",
        ]
        rows = census_rows(fit.census, names)
        show_table(list(rows[0]), [list(row.values()) for row in rows])
        say(
            f"Sampler: {fit.diagnostics}. Integrals' error: {fit.integral_error:.2f} of the widths."
        )
        say(fit.statement)
        for note in fit.notes:
            say(note)
        if len(outliers := fit.outliers):
            write_table(outliers, self.stage / "outliers.ecsv")
        path, firm = self._write(fit, fit.KIND), fit.density.constrained
        say(f"{path}: the data constrain {firm.sum()} of its {firm.size} cells.")

    def parametric(self) -> ParametricFit | None:
        """Fit and save the model that was asked for, if any."""
        if not (model := self.given.get("model")):
            return None
        shared = _among(self.given, "mass_trend", "cosmic_variance", "seed", "jobs")
        run = partial(fit_parametric, self.surveys, model, assumptions=self.assumptions, **shared)
        fit = resumed(self.folder, model, run)
        rows = [
            [name, f"{value:.3f} ± {error:.3f}", "yes" if firm else "no"]
            for name, value, error, firm in fit.to_table()[
                "parameter", "value", "error", "constrained"
            ]
        ]
        show_table(["parameter", "value ± 1σ", "constrained"], rows)
        say(f"{self._write(fit, model)}: {fit.diagnostics}.")
        return fit

    def _write(self, fit: CellFit | ParametricFit, name: str) -> Path:
        """Write the table and the draws, and print any warnings. Returns the table's path."""
        path = self.stage / f"{name}.ecsv"
        write_tables({name: fit.to_table()}, self.stage)
        fit.write(path.with_suffix(".fits"))
        for warning in fit.warnings:
            say(f"Warning: {warning}")
        return self.published(path)


def _among(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Those of the named options that the command has, and that have a value."""
    return {name: given[name] for name in names if given.get(name) is not None}
