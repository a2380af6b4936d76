"""`xcore demo`: simulated surveys, analysed against their truth."""

from xcore.cli import options
from xcore.cli.commands.agn import demo_accretion
from xcore.cli.commands.population import demo_population
from xcore.cli.console import progress_bar, say
from xcore.cli.folder import Given, claimed, with_given

_OPENING = {
    "preface": "This is the first of the demo's three simulated surveys. The others have reports "
    "of their own:",
    "links": {
        "Accretion rates from catalogues of detected AGN": "simulated_agn/report.html",
        "Whether mergers are more often active": "simulated_mergers/report.html",
    },
}


@with_given
def demo(
    given: Given,
    out: options.OutFolder,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
    report: options.WantReport = True,
    pdf: options.WantPdf = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate and analyse a survey like A17's, AGN like G17's, and a population with mergers."""
    from xcore.cli.commands import fit_runs
    from xcore.data.galaxies import read_galaxies
    from xcore.io.files import write_table
    from xcore.physics.relations import MAIN_SEQUENCE_A17
    from xcore.simulate.galaxies import simulate_galaxies

    scatter, full = 0.25, {**given, "full": True, "per_galaxy": False}
    with claimed(given, ["peaks.ecsv", "simulated_agn/accretion.ecsv"]) as folder:
        path = folder.stage / "simulated_galaxies.fits"
        write_table(simulate_galaxies(120_000, seed=seed, scatter=scatter, quiescent=0.3), path)
        with progress_bar("Fitting") as progress:
            settings = {"seed": seed, "keep": folder.draws(), "jobs": jobs, "progress": progress}
            failures = fit_runs.luminosities(
                read_galaxies(path), {}, full, folder.stage, MAIN_SEQUENCE_A17, _OPENING, **settings
            )
        if failures and folder.replaces:
            raise failures[0][1]
        truth = ", ".join(f"{name} = {MAIN_SEQUENCE_A17[name]}" for name in "abc")
        say(f"The injected truth: {truth}, scatter = {scatter}\n")
        demo_accretion(given, folder, "simulated_agn")
        say("")
        demo_population(given, folder, "simulated_mergers")
    say(f"Results are in {out / 'report.html' if report else out}")
