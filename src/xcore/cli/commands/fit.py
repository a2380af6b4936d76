"""`xcore fit`: distributions in bins, and all that follows from their peaks."""

from typing import Annotated, Any, Literal

import typer
from typer import Option

from xcore.cli import galaxy_options as galaxy
from xcore.cli import options
from xcore.cli.cluster import workers
from xcore.cli.console import progress_bar, say
from xcore.cli.failures import explained
from xcore.cli.folder import Given, claimed, with_given
from xcore.errors import InputError


def _edges(help: str) -> Any:
    return Option(metavar="EDGES", help=help)


@with_given
def fit(
    given: Given,
    table: galaxy.GalaxyTables,
    out: options.OutFolder,
    z_bins: Annotated[str | None, _edges("As 0.1,0.5,1.  [default: A17's, 0.1 to 4]")] = None,
    mass_bins: Annotated[str | None, _edges("In log M.  [default: A17's, 8.5 to 11.5]")] = None,
    sfr_bins: Annotated[str | None, _edges("In log SFR.")] = None,
    offset_bins: Annotated[str | None, _edges("In dex of SFR above the main sequence.")] = None,
    bins: galaxy.Bins = None,
    quantity: Annotated[
        Literal["lx", "lambda"], Option(help="Luminosity, or specific accretion rate.")
    ] = "lx",
    population: galaxy.WhichPopulation = None,
    mass_limit: galaxy.MassLimits = None,
    shifted: galaxy.Shifted = None,
    background_err: galaxy.BackgroundErr = None,
    peak: Annotated[
        Literal["centre", "a17"], Option(help="The stars' own centre, or A17's biased mode.")
    ] = "centre",
    jackknife: Annotated[bool, Option(help="Leave out each field in turn.")] = True,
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
    bolometric: options.Bolometric = "constant",
    scatter: options.Scatter = 0.0,
    absorption: Annotated[
        str | None,
        Option(metavar="MODEL", help=f"For lambda. {options.ABSORPTION_HELP}  [default: ueda14]"),
    ] = None,
    column: options.ColumnNames = None,
    mass_maps: galaxy.MassMapFile = None,
    ecf: galaxy.Ecf = None,
    eef: galaxy.Eef = None,
    band: galaxy.TableBand = None,
    photon_index: galaxy.TablePhotonIndex = None,
    arf: galaxy.TableArf = None,
    cosmology: options.CosmologyName = None,
    h0: options.H0 = None,
    omega_m: options.OmegaM = None,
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
    if quantity == "lambda" and (full or evidence):
        raise InputError("--full and --evidence apply to --quantity lx only.")
    if quantity == "lx" and (bolometric != "constant" or scatter):
        raise InputError("--bolometric and --scatter apply to --quantity lambda only.")
    if quantity == "lx" and absorption not in (None, "none"):
        raise InputError("--absorption applies to --quantity lambda only: L_X is not corrected.")
    given["absorption"] = absorption or ("ueda14" if quantity == "lambda" else "none")
    texts = {"z": z_bins, "log_mass": mass_bins, "log_sfr": sfr_bins, "sfr_offset": offset_bins}
    edges = {name: options.number_list(f"The {name} bins", t) for name, t in texts.items() if t}
    edges |= galaxy.bin_edges(bins)
    settings: dict[str, Any] = {
        "grid": options.number_pair("--grid", grid) if grid else None,
        "ess": ess,
    }
    settings |= {"sampler": sampler, "seed": seed}
    galaxies, limits = galaxy.read(table, given), galaxy.mass_limits(mass_limit)
    blanks = galaxy.read(shifted, given) if shifted else None
    from xcore.cli.commands import fit_runs

    with (
        claimed(given, ["peaks.ecsv" if quantity == "lx" else "duty_cycles.ecsv"]) as folder,
        workers(jobs, scheduler) as pool,
        progress_bar("Fitting") as progress,
    ):
        settings |= {"jobs": pool, "progress": progress, "mass_limits": limits}
        settings |= {"keep": folder.draws(), "shifted": blanks}
        if quantity == "lambda":
            failures = fit_runs.rates(galaxies, edges, given, folder.stage, **settings)
        else:
            settings |= {"population": population, "jackknife": jackknife, "peak": peak}
            settings["relation_method"] = "ultranest" if evidence else "chi2"
            failures = fit_runs.luminosities(galaxies, edges, given, folder.stage, **settings)
        for bin, error in failures:
            typer.echo(f"Error: the fit of the bin {bin} failed: {explained(error)}", err=True)
        bad_input = all(isinstance(error, InputError) for _, error in failures)
        if folder.replaces and not bad_input:
            say(f"The earlier results stay in {out} until a run completes these.")
            raise typer.Exit(1)
    say(f"Results are in {out / 'report.html' if report else out}")
    if failures:
        raise typer.Exit(2 if bad_input else 1)
