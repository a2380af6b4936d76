"""The commands that go from images to tables."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from xcore.cli import fields as given
from xcore.cli import options
from xcore.cli.cluster import workers
from xcore.cli.console import progress_bar, say, show_table
from xcore.cli.folder import say_spared
from xcore.cli.options import OutTable, file_option
from xcore.cli.outputs import PICTURES, TABLES, check_ending, check_outputs, together
from xcore.errors import InputError


@given.with_image_options
def extract(
    table: Annotated[Path, Argument(metavar="TABLE", help="Catalogue with ra and dec, degrees.")],
    out: Annotated[
        list[Path],
        Option(
            metavar="FILE",
            help="A .fits, .ecsv or .csv file. Give one for each band, or one name for them all.",
        ),
    ],
    images: given.ImageOptions,
    radius_column: Annotated[
        str | None, Option(metavar="NAME", help="The catalogue's column of radii, arcsec.")
    ] = None,
    annulus: Annotated[
        str | None, Option(metavar="IN,OUT", help="Background annulus, arcsec, if there is no map.")
    ] = None,
    detections: Annotated[
        Path | None, file_option("X-ray sources, from `match` or `detect`.  [default: find them]")
    ] = None,
    no_detect: Annotated[
        bool, Option("--no-detect", help="Ignore other sources: flag and mask none of them.")
    ] = False,
    band: Annotated[
        list[str] | None,
        Option(metavar="LOW,HIGH", help="The band of the image and --ecf, keV. Each gets a table."),
    ] = None,
    observation: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The image's observation. Each gets a table."),
    ] = None,
    arf: Annotated[
        list[str] | None,
        Option(metavar="AREA", help=f"{options.ARF_HELP}  [default: by TELESCOP]"),
    ] = None,
    photon_index: Annotated[float | None, Option(help="That of --ecf, likewise.")] = None,
    blanks: Annotated[
        int, Option(metavar="N", help="Blank positions measured around each galaxy; 0 for none.")
    ] = 4,
    shifted: Annotated[
        list[Path] | None,
        file_option("Also write the background-only table here, named as --out is."),
    ] = None,
    shift: Annotated[str, Option(metavar="MIN,MAX", help="Its shifts, arcsec.")] = "30,60",
    plot: Annotated[
        Path | None, file_option("Picture of the first field: .png, .pdf or .svg.")
    ] = None,
    column: options.ColumnNames = None,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Measure counts, background and exposure at every position of a catalogue.

    With several --image, give each of the other image options once, or once per image. Images of
    one --band and --observation are tiles of one table.
    """
    own = {
        "radius_column": radius_column and [radius_column],
        "band": [options.number_pair("--band", text) for text in band or []],
        "observation": observation,
        "arf": arf,
    }
    described = given.fields_from(images | own)
    for path in (*out, *(shifted or [])):
        check_ending(path, TABLES)
    check_ending(plot, PICTURES)
    if detections and no_detect:
        raise InputError("Give --detections or --no-detect, not both.")
    from xcore.imaging.counts.bands import extract_bands
    from xcore.imaging.counts.occasions import by_occasion
    from xcore.io.files import write_table
    from xcore.io.outputs.workspace import pieces_beside
    from xcore.io.sky import POSITION_NAMES
    from xcore.io.tables import read_table

    catalog = read_table(table, columns=options.name_map("--column", column), expect=POSITION_NAMES)
    groups = by_occasion(described, catalog)
    labels = [occasion.label for occasion in groups]
    paths = _one_each("--out", out, labels) + _one_each("--shifted", shifted or [], labels)
    check_outputs([*paths, plot], [table, detections, *given.files_read(images, described)])
    settings: dict[str, Any] = {
        "detections": None if no_detect else detections or "auto",
        "annulus": options.number_pair("--annulus", annulus) if annulus else None,
        "photon_index": photon_index,
        "blanks": blanks,
        "seed": seed,
    }
    distances = options.number_pair("--shift", shift)
    with (
        pieces_beside(paths[0]) as pieces,
        workers(jobs, scheduler) as pool,
        progress_bar("Fields") as progress,
    ):
        settings["jobs"] = pool
        settings["keep"] = pieces if len(described) > 1 or shifted else None
        results = extract_bands(catalog, described, progress=progress, **settings)
        tables = list(results.values())
        if shifted:
            tables += extract_bands(catalog, described, shift=distances, **settings).values()
        with together(*paths, plot) as scratch:
            for result, path in zip(tables, paths, strict=True):
                write_table(result, scratch[path])
            if plot:
                _picture(next(iter(groups.values())), tables[0]).savefig(scratch[plot], dpi=150)
    for (label, result), path in zip(results.items(), paths, strict=False):
        if len(results) > 1:
            say(f"{path}: {label}")
        _summarise(result)
    say("Wrote " + ", ".join(str(path) for path in (*paths, plot) if path))


def _one_each(option: str, paths: list[Path], labels: list[str]) -> list[Path]:
    """A file for each table. One name for several has their labels put before its ending."""
    if len(paths) in {0, len(labels)}:
        return paths
    if len(paths) > 1:
        raise InputError(
            f"{option} is given {len(paths)} times, but --band and --observation make "
            f"{len(labels)} table{'s' * (len(labels) > 1)}. Give it once, or once for each."
        )
    if any(Path(label).name != label for label in labels):
        raise InputError(
            f"The tables are {labels}, which cannot name files. Give {option} for each."
        )
    name = paths[0].name
    ending = next(ending for ending in TABLES if name.endswith(ending))
    return [paths[0].with_name(f"{name.removesuffix(ending)}_{each}{ending}") for each in labels]


def _picture(fields: list[Any], result: Any) -> Any:
    """Of the first field that can be read."""
    from xcore.plots.field import plot_field

    for field in fields[:-1]:
        with suppress(InputError):
            return plot_field(field, result)
    return plot_field(fields[-1], result)


def _summarise(result: Any) -> None:
    from xcore.imaging.apertures import Flag
    from xcore.imaging.counts.overlaps import listed
    from xcore.physics.gas.instruments import curve_label

    flag = result["flag"].value
    rows = [("0", "usable", (flag == 0).sum())]
    rows += [(str(bit.value), bit.words, (flag & bit.value > 0).sum()) for bit in Flag]
    show_table(["flag", "meaning", "rows"], [(*row[:2], f"{row[2]:,}") for row in rows if row[2]])
    given.mention_inferred_unit(result.meta)
    if "detected" in result.colnames:
        say(f"Galaxies that are detected sources: {result['detected'].sum():,}")
    if count := result.meta.get("BLANKS"):
        usable = sum((result[f"blank{k + 1}_exposure"] > 0).sum() for k in range(count))
        say(f"Blank positions that are usable: {usable:,}")
        if not usable:
            say("They lie about 8 radii from each galaxy, so larger images would hold some.")
    if area := result.meta.get("ARFCURVE"):
        say(f"Area recorded for absorbed AGN: {curve_label(area)}")
    if overlaps := result.meta.get("OVERLAPS"):
        say(f"Where images overlap the deepest is taken, which leaves out {overlaps:,} apertures.")
    if unused := listed(result, "UNUSED"):
        echo(
            f"Warning: half or more of the galaxies on {', '.join(unused[:5])}"
            f"{' and others' * (len(unused) > 5)} were taken from another image of the same sky. "
            "If the images are different bands or observations, give --band or --observation for "
            "each, and all their counts are kept.",
            err=True,
        )
    for problem in listed(result, "UNREAD"):
        echo(f"Warning: left out a field. {problem}", err=True)


@given.with_image_options
def detect(
    out: options.OutFolder,
    images: given.ImageOptions,
    threshold: Annotated[
        float | None, Option(help="Poisson false probability.  [default: 4e-6]")
    ] = None,
    background_scale: Annotated[
        float | None, Option(metavar="ARCSEC", help="Gaussian σ that smooths the background.")
    ] = None,
    seed: options.Seed = 0,
    jobs: options.JobCount = None,
) -> None:
    """Find point sources, and make the background map, sensitivity map and area curve.

    Repeat --image for each band, and give each of the other image options once, or once per
    image. Each band then gets a folder, and DIR/sources.ecsv is the merged list.
    """
    bands = given.fields_from(images)
    from xcore.imaging.detection import FILES, detect_sources, merge_bands
    from xcore.imaging.field import field_labels
    from xcore.io.files import write_table
    from xcore.io.outputs.folder import DETECTION, Run, output_folder

    labels = field_labels(bands)
    if any(label in {".", ".."} or Path(label).name != label for label in labels):
        raise InputError(f"The bands' names are {labels}: each must be a plain folder name.")
    folders = [Path(label) for label in labels] if len(bands) > 1 else [Path()]
    writes = [(folder / file).as_posix() for folder in folders for file in FILES]
    writes += [FILES[0]] * (len(bands) > 1)
    inputs = [path for path in given.files_read(images, bands) if path and path.is_file()]
    check_outputs([out / name for name in writes], inputs)
    settings: dict[str, Any] = {"background_scale": background_scale, "seed": seed}
    settings |= {} if threshold is None else {"threshold": threshold}
    chosen = {name: value for name, value in images.items() if value and name != "fields"}
    chosen |= {"command": "detect", **settings}
    run = Run(
        options=chosen,
        defaults=None,
        inputs=inputs,
        writes=writes,
        overwrite=True,
        record=DETECTION,
    )
    with output_folder(out, run) as results:
        found = []
        for number, (band, folder) in enumerate(zip(bands, folders, strict=True)):
            search = partial(detect_sources, band, jobs=jobs, **settings)
            last = number + 1 == len(bands)
            found.append(search() if last else _resumed(results.pieces / str(number), search))
            found[-1].write(results.stage / folder)
        rows = [(label, *_describe(each)) for label, each in zip(labels, found, strict=True)]
        show_table(["image", "sources", "area, deg²", "flux found over half of it"], rows)
        if len(bands) > 1:
            merged = merge_bands(dict(zip(labels, found, strict=True)))
            write_table(merged, results.stage / FILES[0])
            say(f"Merged: {len(merged):,} sources")
    say_spared(results)
    given.mention_inferred_unit({k: v for d in found for k, v in d.sources.meta.items()})
    say(f"Wrote {out}")


def _resumed(folder: Path, search: Callable[[], Any]) -> Any:
    """The band that an unfinished run kept in ``folder``, or else a new search, kept there."""
    from xcore.imaging.detection import FILES, Detection
    from xcore.io.outputs.manifest import Manifest, digest

    record = folder / "kept.json"
    with suppress(OSError, InputError):
        if Manifest.read(record).unchanged(folder).keys() == set(FILES):
            return Detection.read(folder)
    detection = search()
    detection.write(folder)
    Manifest(files={name: digest(folder / name) for name in FILES}).write(record)
    return detection


def _describe(detection: Any) -> tuple[str, str, str]:
    import numpy as np

    flux, area = (detection.area_curve[name].value for name in ("flux", "area"))
    half = np.interp(area[-1] / 2, area, flux)
    return f"{len(detection.sources):,}", f"{area[-1]:.4g}", f"{half:.2e} erg/cm²/s"


def _renames(name: str, whose: str) -> Any:
    return Option(name, metavar="OURS=YOURS", help=f"Name a column of the {whose}. Repeatable.")


def match(
    sources: Annotated[Path, Argument(metavar="SOURCES", help="With ra, dec and position_err.")],
    galaxies: Annotated[Path, Argument(metavar="GALAXIES", help="The whole galaxy catalogue.")],
    out: OutTable,
    magnitude: Annotated[
        str | None, Option(metavar="NAME", help="The galaxies' magnitudes, or log masses.")
    ] = None,
    position_err: Annotated[
        float | None, Option(metavar="ARCSEC", help="1σ per axis, for all sources.")
    ] = None,
    systematic: Annotated[float, Option(metavar="ARCSEC", help="Added in quadrature.")] = 0.1,
    threshold: Annotated[
        float | None, Option(help="Least likelihood ratio.  [default: the best balance]")
    ] = None,
    source_column: Annotated[list[str] | None, _renames("--source-column", "sources")] = None,
    column: Annotated[list[str] | None, _renames("--column", "galaxies")] = None,
) -> None:
    """Match X-ray sources to galaxies by likelihood ratio."""
    check_ending(out, TABLES)
    check_outputs([out], [sources, galaxies])
    from xcore.imaging.sources.matching import match_sources

    matches = match_sources(
        sources,
        galaxies,
        magnitude=magnitude,
        position_err=position_err,
        systematic=systematic,
        threshold=threshold,
        source_columns=options.name_map("--source-column", source_column),
        galaxy_columns=options.name_map("--column", column),
    )
    matches.write(out)
    table = matches.table
    say(f"Matched {table['matched'].sum():,} of {len(table):,} sources")
    if outside := (~table["covered"]).sum():
        say(f"{outside:,} lie outside the galaxy catalogue")
    if cone := table.meta.get("CONE"):
        say(f"The galaxies end about {cone:.3g}″ from each source, so their density is from within")
    say(f"Likelihood-ratio threshold {matches.threshold:.3g}")
    say(f"Expected reliability {matches.reliability:.3f}, completeness {matches.completeness:.3f}")
    say(f"Fraction with a counterpart in the catalogue {matches.counterpart_fraction:.3f}")
    say(f"Wrote {out}")
