"""The options that describe images, which ``extract`` and ``detect`` share."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from xcore.cli.console import say
from xcore.cli.options import number_pair
from xcore.errors import InputError

if TYPE_CHECKING:
    from xcore.imaging.field import Field

# Each option's name, which is also `Field`'s, then its type, metavar and help.
_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "image": (list[str], "FILE", "Counts image, or FILE[EXTENSION]. Repeatable."),
    "exposure": (list[str], "FILE", "Exposure map in s or cm² s, or a number of seconds."),
    "background": (list[str], "FILE", "Map of expected background counts per pixel."),
    "mask": (list[str], "FILE", "Map that is 0 where pixels must not be used."),
    "name": (list[str], "TEXT", "The image's name.  [default: its file's]"),
    "fields": (Path, "TABLE", "One row per image, with these options as columns."),
    "radius": (list[float], "ARCSEC", "Aperture radius."),
    "psf_map": (list[str], "FILE", "Map of the aperture radius."),
    "psf_unit": (list[str], "UNIT", "arcsec, pixel or physical.  [default: BUNIT]"),
    "psf_law": (list[str], "chandra|xmm", "Radius from the off-axis angle of one pointing."),
    "aim": (list[str], "RA,DEC", "The law's aim point.  [default: RA_PNT, DEC_PNT]"),
    "psf_energy": (list[float], "KEV", "The energy for the law.  [default: 1.5]"),
    "psf_slope": (list[float], "X", "King index of the PSF.  [default: 2; xmm 1.5]"),
    "eef": (list[float], "X", "Fraction of a source's counts inside the radius."),
    "ecf": (list[float], "X", "Flux per count rate, erg/cm² per count; see `xcore ecf`."),
    "exposure_unit": (list[str], "UNIT", "s or 'cm2 s'.  [default: BUNIT]"),
    "effective_area": (list[float], "CM2", "For a map in cm² s: the ARF at the map's energy."),
    "min_exposure": (list[float], "S", "Least exposure.  [default: the median / 10]"),
}
#: Those options' values, by name.
ImageOptions = dict[str, Any]


def with_image_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the image options in place of a command's ``images``, which receives them."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        images = {name: arguments.pop(name) for name in _OPTIONS}
        command(images=images, **arguments)

    signature = inspect.signature(command)
    parameters, at = list(signature.parameters.values()), list(signature.parameters).index("images")
    parameters[at : at + 1] = [
        parameters[at].replace(
            name=name,
            default=None,
            annotation=Annotated[kind | None, Option(metavar=metavar, help=text)],
        )
        for name, (kind, metavar, text) in _OPTIONS.items()
    ]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return run


def fields_from(given: ImageOptions) -> list[Field]:
    """The fields that the options describe.

    A repeated option holds one value for all the images, or one for each.
    """
    from xcore.imaging.field import Field
    from xcore.imaging.field_lists import number_or_path, read_fields

    options = dict(given)
    listing, images = options.pop("fields"), options.pop("image")
    if (listing is None) == (not images):
        raise InputError("Give either --image FILE or --fields TABLE.")
    options["exposure"] = [number_or_path(text) for text in options["exposure"] or []]
    options["aim"] = [number_pair("--aim", text) for text in options["aim"] or []]
    count = len(images) if images else 1
    settings: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, values in options.items():
        values = values or []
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


def files_read(given: ImageOptions, fields: list[Field]) -> list[Path | None]:
    """The fields' maps and areas, and the table that lists them if there is one."""
    areas = [Path(field.arf) for field in fields if field.arf and os.path.isfile(field.arf)]  # noqa: PTH113
    return [given["fields"], *areas, *(path for field in fields for path in field.files())]


def mention_inferred_unit(meta: dict[str, Any]) -> None:
    """Say so if an exposure map was read as seconds without stating it."""
    if "EXPUNIT" in meta:
        say(
            "The exposure map has no BUNIT. Its values fit seconds and not cm² s, so it was read "
            "as seconds; --exposure-unit overrides that."
        )
