"""The options with which `xcore fit` and `xcore sequence` read and select galaxies."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from xcore.cli.console import say
from xcore.cli.options import ARF_HELP, PER_TABLE, file_option, name_map, number_pair
from xcore.errors import InputError

GalaxyTables = Annotated[
    list[Path],
    Argument(
        metavar="TABLE...",
        help="One row per galaxy, detected or not. Several are bands or observations of the same "
        "galaxies; give --ecf, --eef, --band and the like once for all, or once for each.",
    ),
]
Ecf = Annotated[
    list[float] | None, Option(help="Flux per count rate, erg/cm² per count, for every row.")
]
Eef = Annotated[
    list[float] | None, Option(help="Enclosed fraction of the aperture, for every row.")
]
TableBand = Annotated[
    list[str] | None,
    Option(metavar="LOW,HIGH", help="Observed band, keV.  [default: the table's, or 0.5,2]"),
]
TablePhotonIndex = Annotated[list[float] | None, Option(help="[default: the table's, or 1.9]")]
TableArf = Annotated[
    list[str] | None,
    Option(metavar="AREA", help=f"For absorption. {ARF_HELP}  [default: the table's, or generic]"),
]
Bins = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN[=EDGES]",
        help="Bin by a column: between edges, by some of its labels, or by all. Repeatable.",
    ),
]
Shifted = Annotated[
    list[Path] | None,
    Option(metavar="TABLE", help="Counts at shifted positions, once for each table."),
]
BackgroundErr = Annotated[
    list[float] | None,
    Option(help="Fractional error of each field's background.  [default: the table's, or 0.02]"),
]
MassMapFile = Annotated[
    Path | None, file_option("Joint maps of redshift and mass, as from `xcore sed --maps`.")
]
UseFlag = Annotated[
    bool, Option("--flag/--ignore-flag", help="Leave out rows whose flag is not 0.")
]
WhichPopulation = Annotated[
    Literal["star-forming", "quiescent", "all"] | None,
    Option(help="By the UVJ cut.  [default: star-forming for L_X if there are colours, else all]"),
]
MassLimits = Annotated[
    list[str] | None,
    Option(
        "--mass-limit",
        metavar="FIELD=DEX",
        help="Completeness limit, in dex above UltraVISTA's; '*' for the rest. Repeatable.",
    ),
]
_PASSED_ON = ("cosmology", "h0", "omega_m", "mass_maps", "use_flag")


def read(paths: list[Path], options: Mapping[str, Any]) -> Any:
    """The galaxies of some files, read as a command's ``options`` say."""
    from xcore.data.galaxies import read_galaxies

    given = {name: options[name] for name in _PASSED_ON} | per_table(options)
    return read_galaxies(paths, columns=name_map("--column", options["column"]), **given)


def per_table(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that are given once for all the tables, or once for each."""
    each = {name: options.get(name) or [] for name in PER_TABLE}
    each["band"] = [number_pair("--band", band) for band in each["band"]]
    return {name: values if values[1:] else values[0] for name, values in each.items() if values}


def bin_edges(entries: list[str] | None) -> dict[str, Any]:
    """Each column's edges, or its labels, or None for a bin at every value."""
    edges: dict[str, Any] = {}
    for name, _, text in (entry.partition("=") for entry in entries or []):
        edges[name] = [part.strip() for part in text.split(",")] if text else None
        with suppress(ValueError, TypeError):
            edges[name] = list(map(float, edges[name]))
    return edges


def mass_limits(entries: list[str] | None) -> dict[str, float] | None:
    try:
        return {
            field: float(dex) for field, dex in name_map("--mass-limit", entries).items()
        } or None
    except ValueError:
        raise InputError(f"--mass-limit is {entries}: write it as FIELD=DEX, as '*=-1'.") from None


def say_sample(count: int, population: str, left_out: Mapping[str, int]) -> None:
    say(f"{count:,} {'' if population == 'all' else f'{population} '}galaxies.")
    for reason, rows in left_out.items():
        say(f"Left out {rows:,}: {reason}.")


def say_parameters(title: str, table: Any) -> None:
    terms = [
        f"{row['parameter']} = {row['value']:.3f} ± {row['error']:.3f}"
        + ("" if dict(row).get("reliable", True) else " (unreliable)")
        for row in table
    ]
    say(f"{title}: {', '.join(terms)}")


def percent(low: float, middle: float, high: float) -> str:
    """A share, and its interval in brackets."""
    digits = 1 if middle > 0.03 else 2 if middle > 0.001 else 3
    return f"{100 * middle:.{digits}f} ({100 * low:.{digits}f}–{100 * high:.{digits}f})"
