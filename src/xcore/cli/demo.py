"""`xcore demo`: simulated surveys, analysed against their truth."""

from xcore.cli import options
from xcore.cli.agn import demo_accretion
from xcore.cli.console import progress_bar, say
from xcore.cli.fit import present
from xcore.cli.folder import claim


def demo(
    out: options.OutFolder,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
    report: options.WantReport = True,
    pdf: options.WantPdf = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate a galaxy survey like A17's and AGN surveys like G17's, and analyse both."""
    given = {**locals(), "full": True}
    from xcore.galaxies.survey import analyse_survey
    from xcore.io.files import write_table
    from xcore.physics.relations import MAIN_SEQUENCE_A17
    from xcore.simulate.galaxies import simulate_galaxies

    claim(out, {"command": "demo", **given})
    path, scatter = out / "simulated_galaxies.fits", 0.25
    table = simulate_galaxies(120_000, seed=seed, scatter=scatter, quiescent=0.3)
    write_table(table, path)
    with progress_bar("Fitting") as progress:
        analysis = analyse_survey(
            path,
            full=True,
            seed=seed,
            keep=out / "draws",
            jobs=jobs,
            progress=progress,
        )
        present(analysis, given, jobs, truth=MAIN_SEQUENCE_A17)
    truth = ", ".join(f"{name} = {MAIN_SEQUENCE_A17[name]}" for name in "abc")
    say(f"The injected truth: {truth}, scatter = {scatter}")
    say(f"Results are in {out / 'report.html' if report else out}\n")
    demo_accretion(out / "simulated_agn", seed, jobs, report)
