"""``xcore sed``: masses, star-formation rates and colours from photometry."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from xcore.cli import options
from xcore.cli.cluster import workers
from xcore.cli.console import progress_bar, say
from xcore.cli.options import OutTable, file_option, name_map, number_list
from xcore.cli.outputs import TABLES, check_ending, check_outputs, together
from xcore.errors import InputError


def _range(name: str, text: str) -> Any:
    return Option(name, metavar="LOW,HIGH,STEP", help=f"{text}, in place of the grid's.")


def sed(
    catalog: Annotated[Path, Argument(help="Fluxes and errors, one row per galaxy.")],
    ssp: Annotated[Path, file_option("Stellar populations: .npz or EzGal FITS.")],
    out: OutTable,
    zeropoint: Annotated[
        float | None, Option(help="AB magnitude of unit flux: 23.9 for µJy. Magnitudes need none.")
    ] = None,
    filters: Annotated[
        str, file_option("An EAZY filter file, or sedpy for filters by name.")
    ] = "sedpy",
    band: Annotated[
        list[str] | None,
        Option(metavar="FLUX,ERROR,FILTER", help="Two columns and their filter. Repeatable."),
    ] = None,
    translate: Annotated[
        Path | None, file_option("New column names. [default: CATALOG.translate]")
    ] = None,
    redshifts: Annotated[
        Path | None, file_option("Redshifts by id. [default: CATALOG.zout]")
    ] = None,
    column: options.ColumnNames = None,
    grid: Annotated[str, Option(help="a17, g17, or a .fout whose header gives it.")] = "a17",
    history: Annotated[str | None, Option(help="delayed or exponential.")] = None,
    dust: Annotated[str | None, Option(help="kriek-conroy or calzetti.")] = None,
    log_tau: Annotated[str | None, _range("--log-tau", "log τ in years")] = None,
    log_age: Annotated[str | None, _range("--log-age", "log age in years")] = None,
    a_v: Annotated[str | None, _range("--a-v", "A_V in magnitudes")] = None,
    minimum_age: Annotated[bool | None, Option(help="Rule out young ages at low z.")] = None,
    template_error: Annotated[
        str | None, file_option("Or none. [default: FAST's function]")
    ] = None,
    bursts: Annotated[
        float, Option(help="Dex by which SFRs wander about the smooth histories, for the errors.")
    ] = 0.3,
    estimate: Annotated[str, Option(help="mean (weighted by χ²) or best.")] = "mean",
    rest_filters: Annotated[str | None, Option(metavar="U,V,J", help="Three filters.")] = None,
    agn: Annotated[list[Path] | None, file_option("An AGN template: Å, f_λ. Repeatable.")] = None,
    agn_column: Annotated[str | None, Option(help="Fit an AGN only where this is true.")] = None,
    ir_template: Annotated[Path | None, file_option("For UV+IR SFRs: µm, f_ν.")] = None,
    ir_conversion: Annotated[Path | None, file_option("Or a table of z and L_IR per mJy.")] = None,
    f24_table: Annotated[
        Path | None, file_option("Has id, f24 and e24. [default: CATALOG]")
    ] = None,
    f24_unit: Annotated[str | None, Option(help="mJy, uJy, Jy, or catalog.")] = None,
    maps: Annotated[
        Path | None, file_option("Also write (z, mass) maps for xcore accretion.")
    ] = None,
    pdfs: Annotated[Path | None, file_option("For the maps: a .pz, or a table with z_pdf.")] = None,
    map_z_step: Annotated[float, Option(help="The maps' cell size in redshift.")] = 0.05,
    plot: Annotated[list[str] | None, Option(metavar="ID", help="Draw a fit. Repeatable.")] = None,
    cosmology: options.CosmologyName = None,
    h0: options.H0 = None,
    omega_m: options.OmegaM = None,
    jobs: options.JobCount = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit stellar masses, star-formation rates and rest-frame colours to photometry."""
    from xcore.io.filters import FilterLibrary
    from xcore.io.optical.photometry import read_photometry
    from xcore.io.outputs.workspace import pieces_beside
    from xcore.physics.cosmology import Cosmology
    from xcore.sed.fit import fit_seds
    from xcore.sed.maps import mass_maps
    from xcore.sed.model import SedModel

    if pdfs and not maps:
        raise InputError("--pdfs is for the maps: say where to write them with --maps FILE.")
    figures = {galaxy: _figure_path(out, galaxy) for galaxy in plot or []}
    inputs = [catalog, ssp, filters, translate, redshifts, grid, template_error, *(agn or [])]
    inputs += [ir_template, ir_conversion, f24_table, pdfs]
    check_ending(out, TABLES)
    check_ending(maps, (".fits",))
    check_outputs([out, maps, *figures.values()], inputs)
    library = FilterLibrary(filters)
    settings: dict[str, Any] = {"agn": agn or (), "agn_column": agn_column, "bursts": bursts}
    if template_error:
        settings["template_error"] = None if template_error.lower() == "none" else template_error
    if rest_filters:
        settings["rest_filters"] = [library[name.strip()] for name in rest_filters.split(",")]
    ranges = {"log_tau": log_tau, "log_age": log_age, "a_v": a_v}
    chosen = _grid(grid, ranges, history=history, dust=dust, minimum_age=minimum_age)
    settings["cosmology"] = Cosmology.of(cosmology, h0, omega_m)
    model = SedModel(ssp=ssp, grid=chosen, **settings)
    ladder = _ladder(ir_template, ir_conversion, f24_table, f24_unit)
    photometry = read_photometry(
        catalog,
        zeropoint=zeropoint,
        filters=library,
        bands=[_band(text) for text in band or []],
        translate=translate,
        redshifts=redshifts,
        columns=name_map("--column", column),
    )
    for galaxy in figures:
        photometry.row_of(galaxy)
    _introduce(photometry)
    with (
        pieces_beside(out) as pieces,
        together(out, maps) as scratch,
        workers(jobs, scheduler) as pool,
    ):
        how: dict[str, Any] = {"jobs": pool, "keep": pieces}
        with progress_bar("Fitting") as progress:
            fit = fit_seds(
                photometry, model, estimate=estimate, ladder=ladder, progress=progress, **how
            )
        if maps:
            with progress_bar("Mapping") as progress:
                made = mass_maps(
                    photometry, model, pdfs, z_step=map_z_step, progress=progress, **how
                )
            made.write(scratch[maps])
        fit.write(scratch[out])
    if maps:
        say(f"Wrote {maps}: maps for {len(made):,} of {len(photometry):,} galaxies")
    _summarise(fit, out)
    for galaxy, path in figures.items():
        _write_plot(fit, galaxy, path)


def _figure_path(out: Path, galaxy: str) -> Path:
    safe = re.sub(r"[^\w+.-]", "_", galaxy)
    return out.parent / f"{Path(out.name.removesuffix('.gz')).stem}_{safe}.png"


def _band(text: str) -> tuple[str, str, str]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != 3:
        raise InputError(f"--band is {text!r}: write it as FLUX,ERROR,FILTER.")
    return parts[0], parts[1], parts[2]


def _grid(name: str, ranges: dict[str, str | None], **choices: Any) -> Any:
    from dataclasses import replace

    from xcore.sed.grid import TemplateGrid, steps

    for key, text in ranges.items():
        option = f"--{key.replace('_', '-')}"
        numbers = number_list(option, text) if text else []
        if len(numbers) not in (0, 1, 3):
            raise InputError(f"{option} is {text!r}: give LOW,HIGH,STEP, or one value.")
        choices[key] = steps(*numbers) if len(numbers) == 3 else numbers or None
    return replace(TemplateGrid.of(name), **{k: v for k, v in choices.items() if v is not None})


def _ladder(
    spectrum: Path | None, factors: Path | None, table: Path | None, unit: str | None
) -> Any:
    from xcore.sed.ladder import InfraredTemplate, Ladder

    if not (spectrum or factors or table or unit):
        return None
    if bool(spectrum) == bool(factors):
        raise InputError("For UV+IR SFRs give one of --ir-template and --ir-conversion.")
    read = InfraredTemplate.from_spectrum if spectrum else InfraredTemplate.from_table
    return Ladder(template=read(spectrum or factors), table=table, unit=unit)


def _introduce(photometry: Any) -> None:
    say(f"{len(photometry):,} galaxies in {len(photometry.filters)} bands:")
    say("\n".join(f"  {line}" for line in photometry.notes["bands"]))
    say(f"Redshifts: {photometry.notes['redshifts']}")
    if "id" not in photometry.catalog:
        say("There is no column id, so the rows are numbered from 1.")


def _summarise(fit: Any, out: Path) -> None:
    counts = fit.flag_counts()
    flagged = "".join(f", {count:,} {name}" for name, count in counts.items())
    say(f"Wrote {out}: {(fit['flag'] == 0).sum():,} unflagged{flagged}")
    if "sfr_from" in fit.columns:
        say(f"UV+IR SFRs for {(fit['sfr_from'] == 'uv+ir').sum():,}; the rest are the SED's.")
    if counts.get("poor_fit", 0) > 0.2 * len(fit):
        say("So many poor fits point to the wrong filter file, or to the wrong redshifts.")


def _write_plot(fit: Any, galaxy: str, path: Path) -> None:
    from xcore.io.files import replacing
    from xcore.plots.style import single

    ax = single()
    try:
        fit.plot(galaxy, ax)
    except InputError as unfitted:
        say(f"No figure: {unfitted}")
        return
    with replacing(path) as scratch:
        ax.figure.savefig(scratch, dpi=300)
    say(f"Wrote {path}")
