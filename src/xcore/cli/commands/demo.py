"""`xcore demo`: simulated surveys, analysed against their truth."""

from xcore.cli import options
from xcore.cli.commands.agn import demo_accretion
from xcore.cli.console import progress_bar, say
from xcore.cli.folder import claimed


def demo(
    out: options.OutFolder,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
    report: options.WantReport = True,
    pdf: options.WantPdf = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate a galaxy survey like A17's and AGN surveys like G17's, and analyse both."""
    given = {**locals(), "full": True, "per_galaxy": False}
    from xcore.cli.commands import fit_runs
    from xcore.data.galaxies import read_galaxies
    from xcore.io.files import write_table
    from xcore.physics.relations import MAIN_SEQUENCE_A17
    from xcore.simulate.galaxies import simulate_galaxies

    path, scatter = out / "simulated_galaxies.fits", 0.25
    with claimed(out, {"command": "demo", **given}), progress_bar("Fitting") as progress:
        write_table(simulate_galaxies(120_000, seed=seed, scatter=scatter, quiescent=0.3), path)
        settings = {"seed": seed, "keep": out / "draws", "jobs": jobs, "progress": progress}
        fit_runs.luminosities(read_galaxies(path), {}, given, MAIN_SEQUENCE_A17, **settings)
    truth = ", ".join(f"{name} = {MAIN_SEQUENCE_A17[name]}" for name in "abc")
    say(f"The injected truth: {truth}, scatter = {scatter}")
    say(f"Results are in {out / 'report.html' if report else out}\n")
    demo_accretion(out / "simulated_agn", seed, jobs, report, pdf)
