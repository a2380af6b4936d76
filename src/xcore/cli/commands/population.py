"""`xcore population`: one smooth model of accretion across mass, redshift and kind of galaxy."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from xcore.cli import galaxy_options as galaxy
from xcore.cli import options
from xcore.cli.cluster import workers
from xcore.cli.console import say, show_table
from xcore.cli.folder import Given, claimed, resumed, with_given
from xcore.errors import InputError

if TYPE_CHECKING:
    from xcore.io.outputs.folder import OutputFolder


@with_given
def population(
    given: Given,
    out: options.OutFolder,
    table: Annotated[
        list[Path] | None,
        Argument(
            metavar="[TABLE...]", help="One row per galaxy. Several are bands or observations."
        ),
    ] = None,
    surveys: Annotated[
        Path | None, Option(metavar="TOML", help="Catalogues of detected AGN, as for `accretion`.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column of classes or numbers to depend on. Repeatable."),
    ] = None,
    absorption: options.AbsorptionModel = "ueda14",
    bolometric: options.Bolometric = "constant",
    scatter: options.Scatter = 0.0,
    host_scatter: Annotated[float, Option(help="Of a galaxy's own L_X, dex.")] = 0.3,
    mass_function: Annotated[
        str, Option(metavar="NAME|FILE", help="For the surveys, and the luminosity function.")
    ] = "ilbert13",
    per_galaxy: Annotated[
        bool, Option("--per-galaxy", help="Write each galaxy's own posterior.")
    ] = False,
    compare: Annotated[
        Path | None, options.file_option("A table of p(log lambda) to draw too, as Aird+18's.")
    ] = None,
    ess: Annotated[float, Option(help="Effective sample size to run to.")] = 400,
    mass_limit: galaxy.MassLimits = None,
    shifted: galaxy.Shifted = None,
    background_err: galaxy.BackgroundErr = None,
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
    """Fit accretion as one smooth function of mass, redshift and any other columns."""
    from xcore.data.assumptions import Assumptions
    from xcore.data.selection import select_galaxies
    from xcore.data.surveys.config import survey_files
    from xcore.io.files import write_table
    from xcore.physics.accretion import AccretionRate
    from xcore.physics.cosmology import Cosmology
    from xcore.physics.host_emission import HostEmission
    from xcore.population.fitting import fit_population
    from xcore.response.counts.observed import sky_statement

    if not table and (not surveys or per_galaxy or shifted):
        raise InputError("Give a table of galaxies" + ("." if surveys else ", --surveys, or both."))
    assumptions = Assumptions(
        cosmology=Cosmology.of(cosmology, h0, omega_m),
        accretion_rate=AccretionRate(bolometric=bolometric, scatter=scatter),
        host=HostEmission(scatter=host_scatter),
        absorption=absorption,
        mass_function=mass_function,
    )
    galaxies = None
    if table:
        galaxies = galaxy.read(table, given).with_blanks(
            galaxy.read(shifted, given) if shifted else None
        )
        limits = galaxy.mass_limits(mass_limit)
        galaxies = select_galaxies(galaxies, "all", mass_limits=limits, keep_agn_dominated=True)
        galaxies = galaxies.assuming(assumptions)
    published = _published(compare) if compare else None
    inputs = survey_files(surveys) if surveys else []
    inputs += [Path(mass_function)] * Path(mass_function).is_file()
    how: dict[str, Any] = {"assumptions": assumptions, "seed": seed, "ess": ess}
    with (
        claimed(given, ["population.ecsv", "population.fits"], inputs) as folder,
        workers(jobs, scheduler) as pool,
    ):
        how["jobs"] = pool
        fit = resumed(
            folder, "population", partial(fit_population, galaxies, surveys, by=by or (), **how)
        )
        effects = _write(fit, galaxies, given, folder.stage, published)
        if per_galaxy and galaxies:
            write_table(fit.per_galaxy(galaxies), folder.stage / "per_galaxy.ecsv")
    if galaxies:
        galaxy.say_sample(fit.n_galaxies, "all", fit.left_out)
    _say_results(fit, effects)
    say(fit.assumptions.absorption.statement())
    if galaxies:
        say(sky_statement(galaxies))
    if galaxies and surveys and "ra" not in galaxies:
        say("The galaxies have no positions, so they are taken to lie outside the surveys.")
    for problem in fit.problems:
        say(f"NOT A MEASUREMENT: {problem}.")
    say(f"Results are in {out / 'report.html' if report else out}")


def demo_population(given: Given, folder: OutputFolder, within: str) -> None:
    """Simulate galaxies whose mergers are twice as often active, and analyse them."""
    from xcore.data.galaxies import read_galaxies
    from xcore.population.fitting import fit_population
    from xcore.simulate.mergers import simulate_mergers

    galaxies = read_galaxies(simulate_mergers(15_000, seed=given["seed"]))
    how: dict[str, Any] = {"by": ["kind"], "seed": given["seed"], "jobs": given["jobs"]}
    fit = resumed(folder, "population", partial(fit_population, galaxies, **how))
    (folder.stage / within).mkdir()
    say(f"Simulated {len(galaxies):,} galaxies, whose mergers are twice as often active.")
    preface = "These galaxies are simulated. In truth their mergers are twice as often active."
    _say_results(fit, _write(fit, galaxies, given, folder.stage / within, preface=preface))


def _write(
    fit: Any, galaxies: Any, given: Given, path: Path, published: Any = None, preface: str = ""
) -> Any:
    """Write the tables, draws and report. Returns the table of effects."""
    from xcore.io.latex import write_tables
    from xcore.population.tables import cosmic_totals

    tables = {"population": fit.to_table(), "effects": fit.effects()}
    tables |= cosmic_totals(fit)
    tables |= {"predictive_check": fit.check.to_table()} if fit.check else {}
    write_tables(tables, path)
    fit.write(path / "population.fits")
    if given["report"]:
        from xcore.reports.page import Report
        from xcore.reports.population.report import add_population

        page = Report(path, "Accretion across the galaxy population", given["pdf"], preface)
        add_population(page, fit, tables, galaxies, published)
        page.write()
    return tables["effects"]


def _published(path: Path) -> Any:
    from astropy.table import Table

    from xcore.io.tables import read_table

    names = ("z_lo", "z_hi", "mass_lo", "mass_hi", "logl", "p(median)", "flag")
    table = read_table(path, expect=names)
    return Table({name: table.numbers(name) for name in names})


def _say_results(fit: Any, effects: Any) -> None:
    import numpy as np

    from xcore.io.paper.numbers import upper_limit
    from xcore.population.tables import landmarks

    masses, redshifts = landmarks(fit)
    duty = fit.duty_cycle(masses[:, None], redshifts)
    rows = [
        [f"{mass:g}", *map(_in_words, bands.T, statuses, strict=True)]
        for mass, bands, statuses in zip(
            masses, np.swapaxes(duty.band, 0, 1), duty.status, strict=True
        )
    ]
    say(
        "Per cent of the galaxies with λ > 0.01. Brackets hold 90 %. A dash is not constrained; "
        "where AGN are too few, `xcore fit --quantity lambda` gives a limit."
    )
    show_table(["log_mass", *(f"z = {z:g}" for z in redshifts)], rows)
    for row in effects:
        if row["ratio_05"] == row["ratio_95"]:
            reference = row["level"]
            continue
        ratio = f"{row['ratio_50']:.2f} ({row['ratio_05']:.2f}–{row['ratio_95']:.2f})"
        verdict = "" if row["status"] == "measured" else f" This is {row['status']}."
        if row["status"] == "upper_limit":
            ratio, verdict = str(upper_limit(row["ratio_95"])), " That is a 95 % limit."
        say(
            f"{row['column']} = {row['level']} is {ratio} times as often active "
            f"as {reference}.{verdict}"
        )


def _in_words(band: Any, status: str) -> str:
    return galaxy.percent(*band) if status == "measured" else "–"
