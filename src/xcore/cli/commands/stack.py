"""`xcore stack`: the mean luminosity of a sample of any size, or its limit."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from xcore.cli import galaxy_options as galaxy
from xcore.cli import options
from xcore.cli.console import say, show_table
from xcore.cli.folder import Given, claimed, with_given
from xcore.errors import InputError

_MOST_IMAGES, _MOST_ROWS_SHOWN = 12, 100
_HEADINGS = {"lx": "mean L_X, erg/s", "flux": "mean flux, erg/cm²/s", "rate": "mean rate, counts/s"}


@with_given
def stack(
    given: Given,
    table: Annotated[
        list[Path],
        Argument(
            metavar="TABLE...",
            help="One row per object; several are bands or observations. Or CSTACK's stat_cts "
            "files, or folders of them.",
        ),
    ],
    out: options.OutFolder,
    bins: galaxy.Bins = None,
    log_nh: Annotated[
        float | None, Option(help="Correct L_X for this column, as 23.  [default: none]")
    ] = None,
    image: Annotated[
        list[str] | None, Option(metavar="FILE", help="Also stack this counts image. Repeatable.")
    ] = None,
    exposure: Annotated[
        list[str] | None, Option(metavar="FILE", help="Each image's exposure map.  [default: even]")
    ] = None,
    shifted: galaxy.Shifted = None,
    background_err: galaxy.BackgroundErr = None,
    column: options.ColumnNames = None,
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
    report: options.WantReport = True,
    pdf: options.WantPdf = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Give the mean count rate, flux and luminosity of one or more objects, or their limits."""
    from xcore.galaxies.means.stack import stack as stack_objects
    from xcore.io.latex import write_tables
    from xcore.io.xray.cstack import cstack_files, stamps
    from xcore.physics.cosmology import Cosmology

    reading: dict[str, Any] = galaxy.per_table(given)
    reading |= {"columns": options.name_map("--column", column)}
    reading |= {"cosmology": Cosmology.of(cosmology, h0, omega_m), "use_flag": use_flag}
    edges = galaxy.bin_edges(bins)
    result = stack_objects(
        table, edges, log_nh=log_nh, shifted=shifted or None, seed=seed, **reading
    )
    files = [path for each in table for path in cstack_files(each)]
    if exposure and len(exposure) != len(image or []):
        raise InputError("Give --exposure once for each --image, or not at all.")
    even: list[Any] = [1.0] * len(image or [])
    pairs = list(zip(image, exposure or even, strict=True)) if image else stamps(files)
    images, maps = _images(result, pairs)
    given["table"] = [*(path for path in table if not path.is_dir()), *files]
    with claimed(given, ["stack.ecsv"], maps) as folder:
        tables = {"stack": result.to_table(), "stack_bands": result.band_table()}
        write_tables(
            tables | {f"{n}_profile": i.to_table() for n, i in images.items()}, folder.stage
        )
        for name, each in images.items():
            each.write_image(folder.stage / f"{name}.fits")
        if report:
            from xcore.reports.galaxies.stack import add_stack
            from xcore.reports.page import Report

            page = Report(folder.stage, "Stacked X-ray counts", pdf=pdf)
            add_stack(page, result, images)
            page.write()
    for reason, count in result.galaxies.left_out.items():
        say(f"Left out {count:,}: {reason}.")
    _say_rows(result)
    for note in _notes(result, log_nh):
        say(note)
    say(f"Results are in {out / 'report.html' if report else out}")


def _images(result: Any, pairs: list[Any]) -> tuple[dict[str, Any], list[Path]]:
    """A stacked image of each of the first bins, by its file's name; and the files read."""
    if not pairs:
        return {}, []
    import numpy as np

    from xcore.imaging.field import Field
    from xcore.imaging.stacked import stack_images

    galaxies = result.galaxies
    radius = "cstack_radius" if "cstack_radius" in galaxies else "radius"
    eef = float(
        np.median(galaxies["eef"]) if "eef" in galaxies else galaxies.table.meta("eef") or 0.7
    )
    fields = [Field(*pair, radius_column=radius, eef=eef, exposure_unit="s") for pair in pairs]
    images = {}
    for number, sample in enumerate(result.samples[:_MOST_IMAGES], 1):
        if len(sample := sample.having("ra", "dec")):
            catalog = {name: sample[name] for name in ("ra", "dec")}
            catalog[radius] = galaxies.table.numbers(radius, "arcsec")[sample.rows]
            images["image" + f"_{number}" * (len(result.bins) > 1)] = stack_images(catalog, fields)
    return images, [path for field in fields for path in field.files()]


def _notes(result: Any, log_nh: float | None) -> list[str]:
    from xcore.response.counts.observed import sky_statement

    spectrum = result.galaxies.spectrum
    meaning = {
        "lx": f"L_X is at rest-frame 2–10 keV, for Γ = {spectrum.photon_index:g} and no absorber.",
        "flux": f"Fluxes are at {spectrum.band[0]:g}–{spectrum.band[1]:g} keV. L_X needs a z.",
        "rate": "A flux or a luminosity needs --ecf, which `xcore ecf` works out.",
    }[result.quantity]
    if log_nh is not None and result.quantity == "lx":
        meaning = f"L_X is intrinsic, at rest-frame 2–10 keV, for AGN behind log N_H = {log_nh:g}."
    return [
        "Limits are at 95 %, and brackets hold 90 %. The mean is that of the summed counts, so "
        "deep and near objects weigh the most. In the plain mean all weigh the same.",
        "The brackets are for these very objects. To compare samples, use the sampling error, "
        "which is the 1σ scatter between samples like this one.",
        meaning,
        sky_statement(result.galaxies),
    ]


def _say_rows(result: Any) -> None:
    table, name = result.to_table(), result.quantity
    filled = [(bin, row) for bin, row in zip(result.bins, table, strict=True) if row["n_galaxies"]]
    rows = [
        [
            *bin.cells,
            f"{row['n_galaxies']:,}",
            f"{row['counts']:,.0f} on {row['background']:,.1f}",
            f"{row['sigmas']:.1f}",
            result.in_words(row),
            result.in_words(row, f"plain_{name}"),
            f"± {error:.2g}" if (error := row[f"{name}_sampling_err"]) > 0 else "–",
        ]
        for bin, row in filled
    ]
    if len(rows) <= _MOST_ROWS_SHOWN:
        headings = "objects", "counts", "σ", _HEADINGS[name], "plain mean", "sampling"
        show_table([*result.bins[0].names, *headings], rows)
    for bin, row in filled[:_MOST_ROWS_SHOWN]:
        where = f"With {bin}: " if bin.names else ""
        if row["reason"] != "-":
            say(f"{where}{row['reason']}.")
        if "hardness_status" in table.colnames and row["hardness_status"] == "measured":
            found = [
                f"{label} < {row['log_nh_95']:.2f}"
                if row[f"{stem}_status"] == "upper_limit"
                else f"{label} {row[f'{stem}_50']:.2f} "
                f"({row[f'{stem}_05']:.2f} to {row[f'{stem}_95']:.2f})"
                for stem, label in (("hardness", "hardness"), ("log_nh", "log N_H"))
                if row[f"{stem}_status"] in ("measured", "upper_limit")
            ]
            say(f"{where}{', '.join(found)}.")
