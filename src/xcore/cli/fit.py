"""`xcore fit`: distributions in bins, and all that follows from their peaks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from xcore.cli import galaxy_options as galaxy
from xcore.cli import options
from xcore.cli.console import progress_bar, say, show_table
from xcore.cli.folder import claim
from xcore.errors import InputError

_MOST_ROWS_SHOWN = 100


def _edges(help: str) -> Any:
    return Option(metavar="EDGES", help=help)


def fit(
    table: galaxy.GalaxyTable,
    out: options.OutFolder,
    z_bins: Annotated[str | None, _edges("As 0.1,0.5,1.  [default: A17's, 0.1 to 4]")] = None,
    mass_bins: Annotated[str | None, _edges("In log M.  [default: A17's, 8.5 to 11.5]")] = None,
    sfr_bins: Annotated[str | None, _edges("In log SFR.")] = None,
    offset_bins: Annotated[str | None, _edges("In dex of SFR above the main sequence.")] = None,
    bins: Annotated[
        list[str] | None, Option(metavar="COLUMN=EDGES", help="Bin by another column. Repeatable.")
    ] = None,
    quantity: Annotated[
        Literal["lx", "lambda"], Option(help="Luminosity, or specific accretion rate.")
    ] = "lx",
    population: galaxy.WhichPopulation = None,
    mass_limit: galaxy.MassLimits = None,
    shifted: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Counts at shifted positions, for the background."),
    ] = None,
    jackknife: Annotated[bool, Option(help="Refit without each field in turn.")] = True,
    full: Annotated[
        bool,
        Option("--full", help="Add quiescent galaxies, bins of SFR, and recovery simulations."),
    ] = False,
    evidence: Annotated[
        bool, Option("--evidence", help="Fit relations to the peaks by UltraNest, not by χ².")
    ] = False,
    per_galaxy: Annotated[
        bool, Option("--per-galaxy", help="Write each galaxy's own posterior.")
    ] = False,
    grid: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Fixed ends of the components' log scales.")
    ] = None,
    sampler: Annotated[
        Literal["hmc", "ultranest"], Option(help="UltraNest is slower and gives ln Z.")
    ] = "hmc",
    ess: Annotated[float, Option(help="Effective sample size to run to.")] = 400,
    host_scatter: Annotated[float, Option(help="For lambda: of a galaxy's own L_X, dex.")] = 0.3,
    column: options.ColumnNames = None,
    ecf: galaxy.Ecf = None,
    eef: galaxy.Eef = None,
    band: galaxy.TableBand = None,
    photon_index: galaxy.TablePhotonIndex = None,
    h0: options.H0 = 70.0,
    omega_m: options.OmegaM = 0.3,
    use_flag: galaxy.UseFlag = True,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
    scheduler: options.Scheduler = None,
    report: options.WantReport = True,
    pdf: options.WantPdf = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit the luminosity or accretion-rate distribution of galaxies, in bins.

    Running it again resumes it: fits that are finished are read back from DIR/draws.
    """
    given = dict(locals())
    if quantity == "lambda" and (full or evidence or shifted):
        raise InputError("--full, --evidence and --shifted apply to --quantity lx only.")
    texts = {"z": z_bins, "log_mass": mass_bins, "log_sfr": sfr_bins, "sfr_offset": offset_bins}
    texts |= options.name_map("--bins", bins)
    edges = {name: options.number_list(f"The {name} bins", t) for name, t in texts.items() if t}
    settings: dict[str, Any] = {
        "grid": options.number_pair("--grid", grid) if grid else None,
        "ess": ess,
    }
    settings |= {"sampler": sampler, "seed": seed, "keep": out / "draws"}
    galaxies, limits = galaxy.read(table, given), galaxy.mass_limits(mass_limit)
    blanks = galaxy.read(shifted, given) if shifted else None
    _check(galaxies, edges, limits, given, settings)
    claim(out, {"command": "fit", **given})
    with options.workers(jobs, scheduler) as workers, progress_bar("Fitting") as progress:
        settings |= {"jobs": workers, "progress": progress}
        if quantity == "lambda":
            binned, failures = _fit_rates(galaxies, edges, limits, given, settings)
        else:
            from xcore.galaxies.survey import analyse_survey

            analysis = analyse_survey(
                galaxies,
                edges,
                population=population,
                mass_limits=limits,
                shifted=blanks,
                jackknife=jackknife,
                full=full,
                relation_method="ultranest" if evidence else "chi2",
                **settings,
            )
            present(analysis, given, workers)
            binned, failures = analysis.binned, analysis.failures
        if per_galaxy and any(binned.fits):
            from xcore.io.files import write_table

            write_table(binned.per_galaxy(workers), out / "per_galaxy.ecsv")
    say(f"Results are in {out / 'report.html' if report else out}")
    for bin, error in failures:
        typer.echo(f"Error: the fit of the bin {bin} failed: {error or repr(error)}", err=True)
    if failures:
        raise typer.Exit(2 if all(isinstance(error, InputError) for _, error in failures) else 1)


def _check(
    galaxies: Any, edges: Any, limits: Any, given: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    """Raise any error in the options, before an earlier analysis is removed for this one."""
    from xcore.galaxies.bins import A17_MASSES, A17_REDSHIFTS, split
    from xcore.galaxies.conversion import HostEmission
    from xcore.galaxies.mixture import Method
    from xcore.galaxies.selection import select_galaxies

    Method(grid=settings["grid"], ess=settings["ess"])
    HostEmission(scatter=given["host_scatter"])
    if given["overwrite"]:
        population: Any = given["population"] or "all"
        chosen = select_galaxies(galaxies, population, mass_limits=limits, keep_agn_dominated=True)
        split(chosen, {"z": A17_REDSHIFTS, "log_mass": A17_MASSES, **edges})[0].require_some()


def present(analysis: Any, given: Mapping[str, Any], workers: Any, truth: Any = None) -> None:
    """Write, print and, if asked, simulate and report a survey's analysis."""
    from xcore.io.latex import write_tables
    from xcore.simulate.recovery import recover_peaks, recover_shapes

    out, binned = given["out"], analysis.binned
    tables = analysis.write(out)
    _say_bins(binned, analysis.population)
    for note in analysis.notes:
        say(note)
    if "main_sequence" in tables:
        if tables["main_sequence"].meta["method"] == "unbinned":
            galaxy.say_parameters("Main sequence, from the counts", tables["main_sequence"])
        galaxy.say_parameters("Main sequence, from the peaks", tables["main_sequence_binned"])
    injected = None
    if given["full"] and any(binned.fits):
        injected = recover_peaks(binned, seed=given["seed"], jobs=workers)
        write_tables({"recovery": injected}, out)
    if given["report"]:
        from xcore.plots import galaxy_report
        from xcore.plots.report import Report

        page = Report(out, "X-ray luminosities of galaxies", pdf=given["pdf"])
        galaxy_report.add_survey(page, analysis, tables, truth)
        if injected:
            largest = max(filter(None, binned.fits), key=lambda fit: fit.n_galaxies)
            shapes = recover_shapes(largest, seed=given["seed"], jobs=workers)
            galaxy_report.add_simulations(page, shapes, injected, tables["peaks"])
        page.write()


def _fit_rates(
    galaxies: Any, edges: Any, limits: Any, given: Mapping[str, Any], settings: Mapping[str, Any]
) -> tuple[Any, list[tuple[str, Exception]]]:
    from xcore.galaxies.binned import fit_bins
    from xcore.galaxies.conversion import HostEmission
    from xcore.galaxies.selection import select_galaxies
    from xcore.galaxies.summaries import rate_density_table
    from xcore.io.files import replacing
    from xcore.io.latex import write_tables

    out = given["out"]
    population: Any = given["population"] or "all"
    # A host that its AGN outshines has no usable colours, but it counts among all galaxies.
    keep = population == "all"
    galaxies = select_galaxies(galaxies, population, mass_limits=limits, keep_agn_dominated=keep)
    host = HostEmission(scatter=given["host_scatter"])
    binned = fit_bins(galaxies, edges, quantity="lambda", host=host, **settings)
    write_tables({"duty_cycles": binned.to_table()}, out)
    with replacing(out / "p_lambda.dat") as scratch:
        rate_density_table(binned.bins, binned.fits).write(scratch, format="ascii.commented_header")
    _say_bins(binned, population)
    if given["report"]:
        from xcore.plots import galaxy_report
        from xcore.plots.report import Report

        page = Report(out, "Accretion rates of galaxies", pdf=given["pdf"])
        galaxy_report.add_rates(page, binned)
        galaxy_report.add_sample(page, binned, population, [])
        page.write()
    return binned, binned.errors


def _say_bins(binned: Any, population: str) -> None:
    import numpy as np

    galaxy.say_sample(len(binned.galaxies), population, binned.galaxies.left_out)
    table, rows = binned.to_table(), []
    for bin, fit, row in zip(binned.bins, binned.fits, table, strict=True):
        if fit is None:
            continue
        cells = [
            *(f"{low:g} to {high:g}" for low, high in bin.edges.values()),
            f"{fit.n_galaxies:,}",
        ]
        if not fit.converged:
            rows.append([*cells, "NOT CONVERGED", ""])
        elif binned.quantity == "lx":
            rows.append(
                [
                    *cells,
                    str(fit.peak()),
                    _share(*np.percentile(fit.fraction_above(41), [5, 50, 95])),
                ]
            )
        else:
            rows.append(
                [*cells, _share(row["duty_05"], row["duty_50"], row["duty_95"]), row["status"]]
            )
    results = (
        ["peak log L_X", "% above 1e41"]
        if binned.quantity == "lx"
        else ["% with λ > 0.01", "status"]
    )
    if 0 < len(rows) <= _MOST_ROWS_SHOWN:
        show_table([*binned.bins[0].edges, "galaxies", *results], rows)
        say("Peaks have 68 % errors, limits are at 95 %, and brackets hold 90 %.")
    statuses, numbers = np.unique(table["status"], return_counts=True)
    reused = f" {binned.reused} fits were read back." if binned.reused else ""
    say(f"Bins: {', '.join(f'{n} {s}' for s, n in zip(statuses, numbers, strict=True))}.{reused}")


def _share(low: float, middle: float, high: float) -> str:
    digits = 1 if middle > 0.03 else 2 if middle > 0.001 else 3
    return f"{100 * middle:.{digits}f} ({100 * low:.{digits}f}–{100 * high:.{digits}f})"
