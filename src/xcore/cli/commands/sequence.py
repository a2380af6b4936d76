"""`xcore sequence`: a relation fitted straight to the counts."""

from functools import partial
from typing import Annotated, Any

from typer import Option

from xcore.cli import galaxy_options as galaxy
from xcore.cli import options
from xcore.cli.console import say
from xcore.cli.folder import Given, claimed, resumed, with_given
from xcore.errors import InputError


@with_given
def sequence(
    given: Given,
    table: galaxy.GalaxyTables,
    out: options.OutFolder,
    relation: Annotated[
        str,
        Option(
            metavar="NAME", help="straight (A17 eq. 3), broken, quiescent, or model1 to model5."
        ),
    ] = "straight",
    compare: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Another relation to weigh it against. Repeatable."),
    ] = None,
    ultranest: Annotated[
        bool,
        Option("--ultranest", help="Take draws and evidences from UltraNest, which is slower."),
    ] = False,
    population: galaxy.WhichPopulation = None,
    mass_limit: galaxy.MassLimits = None,
    shifted: galaxy.Shifted = None,
    background_err: galaxy.BackgroundErr = None,
    column: options.ColumnNames = None,
    mass_maps: galaxy.MassMapFile = None,
    ecf: galaxy.Ecf = None,
    eef: galaxy.Eef = None,
    band: galaxy.TableBand = None,
    photon_index: galaxy.TablePhotonIndex = None,
    cosmology: options.CosmologyName = None,
    h0: options.H0 = None,
    omega_m: options.OmegaM = None,
    use_flag: galaxy.UseFlag = True,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
    report: options.WantReport = True,
    pdf: options.WantPdf = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit the X-ray main sequence and its scatter to every galaxy's counts, without bins."""
    from xcore.data.selection import default_population, select_galaxies
    from xcore.galaxies.unbinned.sequence import comparison_table, fit_sequence
    from xcore.io.latex import write_tables
    from xcore.physics.gas.obscuration import UNCORRECTED
    from xcore.physics.relations import BY_NAME
    from xcore.response.counts.observed import sky_statement

    names = list(dict.fromkeys([relation, *(compare or [])]))
    if unknown := [name for name in names if name not in BY_NAME]:
        raise InputError(f"There is no relation {unknown[0]!r}: choose from {', '.join(BY_NAME)}.")
    galaxies = galaxy.read(table, given).with_blanks(
        galaxy.read(shifted, given) if shifted else None
    )
    chosen = population or default_population(galaxies)
    if relation == "quiescent" and chosen == "star-forming" and not population:
        chosen = "quiescent"
    galaxies = select_galaxies(galaxies, chosen, mass_limits=galaxy.mass_limits(mass_limit))
    # Evidences compare only on the same galaxies.
    galaxies = galaxies.having(*(column for name in names for column in BY_NAME[name].inputs))
    sampler: Any = "ultranest" if ultranest else "importance"
    with claimed(given, ["main_sequence.ecsv", "sequence.fits"]) as folder:
        how: dict[str, Any] = {"seed": seed, "sampler": sampler, "jobs": jobs}
        run = partial(fit_sequence, galaxies, **how)
        fits = [resumed(folder, n, partial(run, BY_NAME[n], check=n == relation)) for n in names]
        fit = fits[0]
        tables = {"main_sequence": fit.to_table()}
        if fit.check:
            tables["predictive_check"] = fit.check.to_table()
        if compare:
            tables["relations"] = comparison_table(fits)
        write_tables(tables, folder.stage)
        fit.write(folder.stage / "sequence.fits")
        if report:
            from xcore.reports.galaxies.report import add_sequence
            from xcore.reports.page import Report

            page = Report(folder.stage, "The X-ray main sequence, from the counts", pdf=pdf)
            add_sequence(page, fits, galaxies, chosen, tables)
            page.write()
    galaxy.say_sample(len(galaxies), chosen, galaxies.left_out)
    say(UNCORRECTED)
    say(sky_statement(galaxies))
    for each in fits:
        if each.usable:
            galaxy.say_parameters(each.name, each.to_table())
        else:
            say(f"{each.name}:")
        if each is not fit and each.usable and fit.usable:
            say(f"  ln Z is {each.ln_bayes_factor(fit):+.1f} against the {fit.name}.")
        for problem in each.problems:
            say(f"  NOT A MEASUREMENT: {problem}.")
    say(f"Results are in {out / 'report.html' if report else out}")
