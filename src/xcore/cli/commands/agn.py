"""``xcore surveys``, ``xcore accretion`` and ``xcore xlf``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, echo

from xcore.cli import options
from xcore.cli.console import say
from xcore.cli.folder import Given, with_given

if TYPE_CHECKING:
    from xcore.io.outputs.folder import OutputFolder


def _edges(what: str, default: str) -> Any:
    return Option(metavar="EDGES", help=f"Edges of {what}, with commas.  [default: {default}]")


SurveysFile = Annotated[
    Path,
    Argument(metavar="SURVEYS.toml", help="One [[survey]] for each field.", show_default=False),
]
RedshiftBins = Annotated[str | None, _edges("redshift", "0,0.5,1,1.5,2,3,4,6; finer if local")]
WithinCells = Annotated[
    Literal["smooth", "constant"],
    Option(help="Let the density slope within a cell, or hold it constant as the paper does."),
]
Galaxies = Annotated[
    Literal["hosts", "paper", "none"],
    Option(help="Normal galaxies among the sources: as many as fit, all as in eq. 8, or none."),
]
CellPrior = Annotated[
    Literal["walk", "independent"],
    Option(help="A random walk in log density, or independent log-uniform cells."),
]
Arf = Annotated[
    str | None,
    Option("--arf", metavar="FILE|NAME", help=f"For surveys that name none. {options.ARF_HELP}"),
]
CosmicVariance = Annotated[bool, Option(help="Include each field's in the intervals.")]
Ess = Annotated[int, Option(min=100, max=20_000, help="Effective sample size of every cell.")]


def surveys(
    tables: Annotated[
        list[Path],
        Argument(metavar="TABLE...", help="Catalogues and their area curves.", show_default=False),
    ],
    band: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The band of their fluxes, keV.")
    ] = None,
) -> None:
    """Print a first SURVEYS.toml for some catalogues."""
    from xcore.data.surveys.catalogues.draft import draft_toml

    echo(draft_toml(tables, options.number_list("--band", band) if band else None))


@with_given
def accretion(
    given: Given,
    surveys: SurveysFile,
    out: options.OutFolder,
    z_bins: RedshiftBins = None,
    lambda_bins: Annotated[str | None, _edges("log lambda", "-10,-6,-5.5,...,2")] = None,
    mass_bins: Annotated[str | None, _edges("log mass", "P at log M = 10.5")] = None,
    mass_trend: Annotated[
        bool | None,
        Option(
            "--mass-trend/--no-mass-trend",
            help="Let P change smoothly with mass.  [default: unless cells are constant]",
            show_default=False,
        ),
    ] = None,
    mass_function: Annotated[
        str,
        Option(
            metavar="NAME|FILE",
            help="ilbert13, muzzin13, weaver23, or a table of z_min, z_max, log_mass and phi.",
        ),
    ] = "ilbert13",
    bolometric: options.Bolometric = "constant",
    scatter: options.Scatter = 0.0,
    model: Annotated[
        Literal["broken"] | None, Option(help="Also fit a broken power law, with its evidence.")
    ] = None,
    absorption: options.AbsorptionModel = "ueda14",
    arf: Arf = None,
    within_cells: WithinCells = "smooth",
    normal_galaxies: Galaxies = "hosts",
    cosmic_variance: CosmicVariance = True,
    prior: CellPrior = "walk",
    ess: Ess = 400,
    cosmology: options.CosmologyName = None,
    h0: options.H0 = None,
    omega_m: options.OmegaM = None,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
    report: options.WantReport = True,
    pdf: options.WantPdf = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit the accretion-rate distribution of X-ray selected AGN."""
    from xcore.cli.commands.agn_analysis import AgnAnalysis, run_accretion

    with AgnAnalysis.opened(given) as analysis:
        run_accretion(analysis)


@with_given
def xlf(
    given: Given,
    surveys: SurveysFile,
    out: options.OutFolder,
    z_bins: RedshiftBins = None,
    lx_bins: Annotated[str | None, _edges("log L_X", "38,39,...,43,43.5,...,45,46")] = None,
    model: Annotated[
        Literal["lade", "ldde"] | None, Option(help="Also fit this model, with its evidence.")
    ] = None,
    absorption: options.AbsorptionModel = "ueda14",
    arf: Arf = None,
    within_cells: WithinCells = "smooth",
    normal_galaxies: Galaxies = "hosts",
    cosmic_variance: CosmicVariance = True,
    prior: CellPrior = "walk",
    ess: Ess = 400,
    cosmology: options.CosmologyName = None,
    h0: options.H0 = None,
    omega_m: options.OmegaM = None,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
    report: options.WantReport = True,
    pdf: options.WantPdf = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit the binned X-ray luminosity function of AGN."""
    from xcore.cli.commands.agn_analysis import AgnAnalysis, run_xlf

    with AgnAnalysis.opened(given) as analysis:
        run_xlf(analysis)


def demo_accretion(given: Given, folder: OutputFolder, within: str) -> None:
    """Simulate four surveys in a subfolder, and analyse them with the truth overplotted."""
    from xcore.agn import read_surveys
    from xcore.cli.commands.agn_analysis import AgnAnalysis, run_accretion
    from xcore.simulate.agn import simulate_surveys

    mock = simulate_surveys(given["seed"], scale=1.8, absorption="ueda14")
    path = mock.write(folder.stage / within / "surveys")
    shown = folder.out / path.relative_to(folder.stage)
    say(f"Simulated {sum(map(len, mock.catalogues)):,} X-ray sources: {shown}")
    analysis = AgnAnalysis(given, read_surveys(path), mock.truth.assumptions, folder, within)
    run_accretion(analysis, mock.truth)
