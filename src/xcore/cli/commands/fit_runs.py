"""Running, writing and printing the binned analyses of `xcore fit` and `xcore demo`.

``given`` is the command's options, ``out`` is where to write, and ``settings`` are the library's.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xcore.cli import galaxy_options as galaxy
from xcore.cli.console import say, show_table
from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies
from xcore.data.selection import select_galaxies
from xcore.errors import InputError
from xcore.galaxies.bins.binned import BinnedFits, fit_bins
from xcore.galaxies.bins.edges import Edges
from xcore.galaxies.bins.summaries import rate_density_table
from xcore.galaxies.distribution import DistributionFit
from xcore.galaxies.survey import analyse_survey
from xcore.io.files import replacing, write_table
from xcore.io.latex import write_tables
from xcore.io.paper.numbers import upper_limit
from xcore.physics.accretion import AccretionRate
from xcore.physics.gas.obscuration import UNCORRECTED
from xcore.physics.host_emission import HostEmission
from xcore.physics.relations import Relation
from xcore.response.counts.observed import sky_statement
from xcore.simulate.recovery import recover_peaks, recover_shapes

Failures = list[tuple[str, Exception]]
_MOST_ROWS_SHOWN = 100


def luminosities(
    galaxies: Galaxies,
    edges: Edges,
    given: Mapping[str, Any],
    out: Path,
    truth: Relation | None = None,
    opening: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Failures:
    """A17's analysis. A simulated survey has its ``truth``, and more for the page's ``opening``."""
    analysis = analyse_survey(galaxies, edges, full=given["full"], **settings)
    binned = analysis.binned
    _require_a_fit(binned)
    tables = analysis.write(out)
    _say_bins(binned, analysis.population)
    for note in analysis.notes:
        say(note)
    if "main_sequence" in tables and tables["main_sequence"].meta["method"] == "unbinned":
        galaxy.say_parameters("Main sequence, from the counts", tables["main_sequence"])
    if analysis.binned.settings["peak"] == "a17":
        say("The peaks are A17's modes, whose errors leave out a bias of up to 0.2 dex.")
    if "main_sequence_binned" in tables:
        galaxy.say_parameters("Main sequence, from the peaks", tables["main_sequence_binned"])
    how, injected = {"seed": settings["seed"], "jobs": settings["jobs"]}, None
    if given["full"] and (injected := recover_peaks(binned, **how)):
        write_tables({"recovery": injected}, out)
    if given["report"]:
        from xcore.reports.galaxies import report as galaxy_report
        from xcore.reports.page import Report

        page = Report(out, "X-ray luminosities of galaxies", pdf=given["pdf"], **opening or {})
        galaxy_report.add_survey(page, analysis, tables, truth)
        if injected:
            fits = [fit for fit in binned.fits if isinstance(fit, DistributionFit)]
            largest = max(fits, key=lambda fit: fit.n_galaxies)
            shapes = recover_shapes(largest, **how)
            galaxy_report.add_simulations(page, shapes, injected, tables["peaks"])
        page.write()
    _write_per_galaxy(binned, given, out, settings["jobs"])
    return analysis.failures


def rates(
    galaxies: Galaxies,
    edges: Edges,
    given: Mapping[str, Any],
    out: Path,
    mass_limits: Any,
    **settings: Any,
) -> Failures:
    """Distributions of λ, and duty cycles."""
    population: Any = given["population"] or "all"
    # A host that its AGN outshines has no usable colours, but it counts among all galaxies.
    galaxies = select_galaxies(
        galaxies, population, mass_limits=mass_limits, keep_agn_dominated=population == "all"
    )
    assumptions = Assumptions(
        accretion_rate=AccretionRate(bolometric=given["bolometric"], scatter=given["scatter"]),
        host=HostEmission(scatter=given["host_scatter"]),
        absorption=given["absorption"],
    )
    binned = fit_bins(galaxies, edges, quantity="lambda", assumptions=assumptions, **settings)
    _require_a_fit(binned)
    write_tables({"duty_cycles": binned.to_table()}, out)
    with replacing(out / "p_lambda.dat") as scratch:
        rate_density_table(binned.bins, binned.fits).write(scratch, format="ascii.commented_header")
    _say_bins(binned, population)
    if given["report"]:
        from xcore.reports.galaxies import report as galaxy_report
        from xcore.reports.page import Report

        page = Report(out, "Accretion rates of galaxies", pdf=given["pdf"])
        galaxy_report.add_rates(page, binned, population)
        page.write()
    _write_per_galaxy(binned, given, out, settings["jobs"])
    return binned.errors


def _require_a_fit(binned: BinnedFits) -> None:
    """An option that no bin can use is bad input, and must not replace an earlier analysis."""
    refused = [(bin, error) for bin, error in binned.errors if isinstance(error, InputError)]
    if refused and not any(binned.fits):
        raise InputError("No bin could be fitted. In {}: {}".format(*refused[0]))


def _write_per_galaxy(binned: BinnedFits, given: Mapping[str, Any], out: Path, jobs: Any) -> None:
    if given["per_galaxy"] and any(fit and fit.usable for fit in binned.fits):
        write_table(binned.per_galaxy(jobs), out / "per_galaxy.ecsv")


def _say_bins(binned: BinnedFits, population: str) -> None:
    galaxy.say_sample(len(binned.galaxies), population, binned.galaxies.left_out)
    table, luminosity = binned.to_table(), binned.quantity == "lx"
    rows = [
        [
            *bin.cells,
            f"{fit.n_galaxies:,}",
            *_results(fit, row, luminosity),
        ]
        for bin, fit, row in zip(binned.bins, binned.fits, table, strict=True)
        if fit
    ]
    if 0 < len(rows) <= _MOST_ROWS_SHOWN:
        results = ["peak log L_X", "% above 1e41"] if luminosity else ["% with λ > 0.01", "status"]
        results += ["% of those obscured"] * ("obscured_50" in table.colnames)
        show_table([*binned.bins[0].names, "galaxies", *results], rows)
        say("Peaks have 68 % errors. " * luminosity + "Limits are at 95 %. Brackets hold 90 %.")
    say(UNCORRECTED if luminosity else binned.assumptions.absorption.statement())
    say(sky_statement(binned.galaxies))
    statuses, numbers = np.unique(table["status"], return_counts=True)
    reused = f" {binned.reused} fits were read back." if binned.reused else ""
    say(f"Bins: {', '.join(f'{n} {s}' for s, n in zip(statuses, numbers, strict=True))}.{reused}")


def _results(fit: Any, row: Any, luminosity: bool) -> list[str]:
    if not fit.usable:
        return ["TOO WIDE A BIN" if fit.converged else "NOT CONVERGED", ""]
    if luminosity and fit.mode().level > 41:  # on a peak's faint side the share comes out low
        return [str(fit.peak()), "–"]
    if luminosity:
        return [str(fit.peak()), galaxy.percent(*fit.fraction_above(41).band)]
    results = [galaxy.percent(row["duty_05"], row["duty_50"], row["duty_95"]), row["status"]]
    if row["status"] == "upper_limit":
        results[0] = str(upper_limit(100 * row["duty_limit"]))
    if "obscured_50" in row.colnames:
        obscured = galaxy.percent(row["obscured_05"], row["obscured_50"], row["obscured_95"])
        results.append(obscured if row["obscured_status"] == "measured" else "–")
    return results
