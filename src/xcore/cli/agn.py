"""``xcore accretion`` and ``xcore xlf``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from xcore.cli.console import say, show_table
from xcore.cli.folder import claim
from xcore.cli.options import (
    H0,
    JobCount,
    OmegaM,
    OutFolder,
    Overwrite,
    Seed,
    WantReport,
    number_list,
)


def _edges(what: str, default: str) -> Any:
    return Option(metavar="EDGES", help=f"Edges of {what}, with commas.  [default: {default}]")


SurveysFile = Annotated[
    Path,
    Argument(metavar="SURVEYS.toml", help="One [[survey]] for each field.", show_default=False),
]
RedshiftBins = Annotated[str | None, _edges("redshift", "0,0.5,1,1.5,2,3,4,6")]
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
Ess = Annotated[int, Option(min=100, max=20_000, help="Effective sample size of every cell.")]


def accretion(
    surveys: SurveysFile,
    out: OutFolder,
    z_bins: RedshiftBins = None,
    lambda_bins: Annotated[str | None, _edges("log lambda", "-10,-6,-5.5,...,2")] = None,
    mass_bins: Annotated[str | None, _edges("log mass", "one P for all masses")] = None,
    mass_function: Annotated[
        str,
        Option(
            metavar="NAME|FILE",
            help="ilbert13, muzzin13, weaver23, or a table of z_min, z_max, log_mass and phi.",
        ),
    ] = "ilbert13",
    bolometric: Annotated[
        Literal["constant", "marconi"], Option(help="25, or the correction of Marconi et al. 2004.")
    ] = "constant",
    scatter: Annotated[float, Option(help="Of black-hole mass at fixed stellar mass, dex.")] = 0.0,
    model: Annotated[
        Literal["broken"] | None, Option(help="Also fit a broken power law, with UltraNest.")
    ] = None,
    within_cells: WithinCells = "smooth",
    normal_galaxies: Galaxies = "hosts",
    prior: CellPrior = "walk",
    ess: Ess = 400,
    h0: H0 = 70.0,
    omega_m: OmegaM = 0.3,
    seed: Seed = 0,
    jobs: JobCount = None,
    report: WantReport = True,
    overwrite: Overwrite = False,
) -> None:
    """Fit the accretion-rate distribution of X-ray selected AGN."""
    given = dict(locals())
    from xcore.agn import AccretionRate, Assumptions
    from xcore.physics.cosmology import Cosmology

    assumptions = Assumptions(
        cosmology=Cosmology(h0=h0, omega_m=omega_m),
        mass_function=mass_function,
        accretion_rate=AccretionRate(bolometric=bolometric, scatter=scatter),
        normal_galaxies=normal_galaxies,
    )
    shared = {"assumptions": assumptions, "seed": seed, "jobs": jobs}
    options = {"within_cells": within_cells, "prior": prior, "ess": ess, **_bins(z_bins=z_bins)}
    bins = _bins(lambda_bins=lambda_bins, mass_bins=mass_bins)
    listed = _read_and_claim(given, [Path(mass_function)] if Path(mass_function).is_file() else [])
    _run_accretion(listed, out, shared, options, bins, model=model, report=report)


def xlf(
    surveys: SurveysFile,
    out: OutFolder,
    z_bins: RedshiftBins = None,
    lx_bins: Annotated[str | None, _edges("log L_X", "38,39,...,43,43.5,...,45,46")] = None,
    model: Annotated[
        Literal["lade", "ldde"] | None, Option(help="Also fit this model, with UltraNest.")
    ] = None,
    within_cells: WithinCells = "smooth",
    normal_galaxies: Galaxies = "hosts",
    prior: CellPrior = "walk",
    ess: Ess = 400,
    h0: H0 = 70.0,
    omega_m: OmegaM = 0.3,
    seed: Seed = 0,
    jobs: JobCount = None,
    report: WantReport = True,
    overwrite: Overwrite = False,
) -> None:
    """Fit the binned X-ray luminosity function of AGN."""
    given = dict(locals())
    from xcore.agn import Assumptions, fit_xlf
    from xcore.physics.cosmology import Cosmology

    cosmology = Cosmology(h0=h0, omega_m=omega_m)
    assumptions = Assumptions(cosmology=cosmology, normal_galaxies=normal_galaxies)
    shared: dict[str, Any] = {"assumptions": assumptions, "seed": seed, "jobs": jobs}
    bins, listed = _bins(z_bins=z_bins, lx_bins=lx_bins), _read_and_claim(given, [])
    fit = fit_xlf(listed, within_cells=within_cells, prior=prior, ess=ess, **bins, **shared)
    _save(fit, out)
    parametric = _parametric(listed, model, out, shared)
    if report:
        from xcore.plots.agn_report import xlf_report

        say(f"Report: {xlf_report(out, listed, fit, parametric)}")


def demo_accretion(out: Path, seed: int, jobs: int | None, report: bool) -> None:
    """Simulate four surveys in ``out``, and analyse them with the truth overplotted."""
    from xcore.agn import read_surveys
    from xcore.simulate.agn import simulate_surveys

    mock = simulate_surveys(seed)
    path = mock.write(out / "surveys")
    say(f"Simulated {sum(map(len, mock.catalogues)):,} X-ray sources: {path}")
    surveys = read_surveys(path)
    _run_accretion(
        surveys, out, {"seed": seed, "jobs": jobs}, {}, {}, report=report, truth=mock.truth
    )


def _read_and_claim(given: dict[str, Any], inputs: list[Path]) -> Any:
    """The surveys, once the output folder is known to hold no other analysis."""
    from xcore.agn.config import read_surveys, survey_files

    surveys = read_surveys(given["surveys"])
    claim(given["out"], given, [*inputs, *survey_files(given["surveys"])])
    return surveys


def _bins(**options: str | None) -> dict[str, Any]:
    given = {name: text for name, text in options.items() if text is not None}
    return {name: number_list("--" + name.replace("_", "-"), text) for name, text in given.items()}


def _run_accretion(
    surveys: Any,
    out: Path,
    shared: dict[str, Any],
    options: dict[str, Any],
    bins: dict[str, Any],
    *,
    report: bool,
    model: str | None = None,
    truth: Any = None,
) -> None:
    """``shared`` is for every fit, ``options`` for the binned ones, and ``bins`` for P alone."""
    from xcore.agn import fit_accretion, fit_xlf
    from xcore.agn.tables import derived_tables
    from xcore.io.files import write_table

    fit = fit_accretion(surveys, **shared, **options, **bins)
    _save(fit, out)
    for name, table in derived_tables(fit).items():
        write_table(table, out / "derived" / f"{name}.ecsv")
    if truth:
        (low, _, high), firm = fit.density.band, fit.density.constrained
        inside = ((low <= truth.cell_means()) & (truth.cell_means() <= high))[firm]
        say(f"The 90 % intervals hold the injected P in {inside.sum()} of {firm.sum()} of them.")
    parametric = _parametric(surveys, model, out, shared)
    if not report:
        return
    from xcore.plots.agn_report import accretion_report

    by_mass = fit if fit.grid.shape[1] > 1 else None
    if by_mass:
        del bins["mass_bins"]
        fit = fit_accretion(surveys, **shared, **options, **bins)
    binned = fit_xlf(surveys, **shared, **options)
    truths = (truth.cell_means(), truth.luminosity_function(binned.bins)) if truth else (None, None)
    page = accretion_report(
        out, surveys, fit, binned, by_mass=by_mass, parametric=parametric, truths=truths
    )
    say(f"Report: {page}")


def _save(fit: Any, out: Path) -> None:
    from xcore.io.files import write_table

    table = fit.to_table()
    write_table(table, out / f"{fit.kind}.ecsv")
    fit.write(out / f"{fit.kind}.fits")
    names = ["survey", "fluxes", "sources", "no_z", "no_mass", "fitted", "expected"]
    names = [name for name in names if fit.grid.with_mass or name != "no_mass"]
    show_table(names, [[str(row[name]) for name in names] for row in fit.census])
    say(f"Sampler: {fit.diagnostics}. Integrals' error: {fit.integral_error:.2f} of the widths.")
    for warning in fit.warnings:
        say(f"Warning: {warning}")
    firm = table["constrained"].sum()
    say(f"{out / fit.kind}.ecsv: the data constrain {firm} of its {len(table)} cells.")


def _parametric(surveys: Any, model: str | None, out: Path, shared: dict[str, Any]) -> Any:
    if model is None:
        return None
    from xcore.agn import fit_parametric
    from xcore.io.files import write_table

    say(f"Fitting {model} with UltraNest...")
    fit = fit_parametric(surveys, model, **shared)
    table = fit.to_table()
    write_table(table, out / f"{model}.ecsv")
    fit.write(out / f"{model}.fits")
    rows = [
        [
            row["parameter"],
            f"{row['value']:.3f} ± {row['error']:.3f}",
            "yes" if row["constrained"] else "no",
        ]
        for row in table
    ]
    show_table(["parameter", "value", "constrained"], rows)
    say(f"{out / model}.ecsv: {fit.diagnostics}.")
    for warning in fit.warnings:
        say(f"Warning: {warning}")
    return fit
