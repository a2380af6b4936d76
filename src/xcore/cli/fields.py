"""The options that describe images, which ``extract`` and ``detect`` share."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from xcore.cli.console import say
from xcore.cli.options import number_pair
from xcore.errors import InputError

if TYPE_CHECKING:
    from xcore.imaging.field import Field

_TABLE_ENDINGS = (".fits", ".fits.gz", ".ecsv", ".csv")


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


Texts = list[str] | None
Numbers = list[float] | None
Images = Annotated[Texts, _option("FILE", "Counts image, or FILE[EXTENSION]. Repeatable.")]
Exposures = Annotated[Texts, _option("FILE", "Exposure map in s or cm² s, or a number of seconds.")]
Backgrounds = Annotated[Texts, _option("FILE", "Map of expected background counts per pixel.")]
Masks = Annotated[Texts, _option("FILE", "Map that is 0 where pixels must not be used.")]
Names = Annotated[Texts, _option("TEXT", "The image's name.  [default: its file's]")]
Radii = Annotated[Numbers, _option("ARCSEC", "Aperture radius.")]
PsfMaps = Annotated[Texts, _option("FILE", "Map of the aperture radius.")]
PsfUnit = Annotated[str | None, _option("arcsec|pixel", "The PSF map's unit.  [default: BUNIT]")]
PsfLaws = Annotated[
    Texts, _option("chandra|xmm", "Radius from the off-axis angle of one pointing.")
]
Aims = Annotated[Texts, _option("RA,DEC", "The law's aim point.  [default: RA_PNT, DEC_PNT]")]
PsfEnergies = Annotated[Numbers, _option("KEV", "The energy for the law.  [default: 1.5]")]
PsfSlopes = Annotated[Numbers, _option("X", "King index of the PSF.  [default: 2; xmm 1.5]")]
Eefs = Annotated[Numbers, _option("X", "Fraction of a source's counts inside the radius.")]
Ecfs = Annotated[Numbers, _option("X", "Flux per count rate, erg/cm² per count; see `xcore ecf`.")]
ExposureUnits = Annotated[Texts, _option("UNIT", "s or 'cm2 s'.  [default: BUNIT]")]
Areas = Annotated[Numbers, _option("CM2", "For a map in cm² s: the ARF at the map's energy.")]
MinExposures = Annotated[Numbers, _option("S", "Least exposure.  [default: the median / 10]")]
FieldList = Annotated[
    Path | None,
    Option("--fields", metavar="TABLE", help="One row per image, with these options as columns."),
]


def fields_from(arguments: dict[str, Any]) -> list["Field"]:
    """The fields that a command's arguments describe, which are named as `Field`'s are.

    A repeated option holds one value for all the images, or one for each.
    """
    from xcore.imaging.field import Field, number_or_path, read_fields

    options = {f.name: arguments.get(f.name) for f in dataclasses.fields(Field)}
    listing, images = arguments["fields"], options.pop("image")
    if (listing is None) == (not images):
        raise InputError("Give either --image FILE or --fields TABLE.")
    options["exposure"] = [number_or_path(text) for text in options["exposure"] or []]
    options["aim"] = [number_pair("--aim", text) for text in options["aim"] or []]
    count = len(images) if images else 1
    settings: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, given in options.items():
        values = given if isinstance(given, list) else [] if given is None else [given]
        if len(values) not in {0, 1, count}:
            raise InputError(
                f"--{name.replace('_', '-')} is given {len(values)} times for {count} --image: "
                "give it once, or once for each."
            )
        for setting, value in zip(settings, values * count, strict=False):
            setting[name] = value
    if listing is not None:
        return read_fields(listing, **settings[0])
    if not options["exposure"]:
        raise InputError("Give --exposure: a map, or a number of seconds.")
    return [Field(image, **setting) for image, setting in zip(images or [], settings, strict=True)]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse to write over an input, or to write two results to one file."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise InputError(f"{path}: is an input or another output of this run; choose another.")
        taken.add(os.path.realpath(path))


def check_table_name(path: Path | None) -> None:
    """Refuse, before any work, a table whose ending names no format."""
    if path and not path.name.endswith(_TABLE_ENDINGS):
        raise InputError(f"{path}: end the name in {', '.join(_TABLE_ENDINGS)}.")


def mention_inferred_unit(meta: dict[str, Any]) -> None:
    """Say so if an exposure map was read as seconds without stating it."""
    if "EXPUNIT" in meta:
        say(
            "The exposure map has no BUNIT. Its values fit seconds and not cm² s, so it was read "
            "as seconds; --exposure-unit overrides that."
        )
