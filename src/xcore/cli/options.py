"""Options that several commands share, and their parsers."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from xcore.errors import InputError

OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="Folder for the results.")]
OutTable = Annotated[Path, Option("--out", metavar="FILE", help="A .fits, .ecsv or .csv file.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same results.")]
JobCount = Annotated[
    int | None, Option("--jobs", min=1, help="Threads.  [default: the usable cores]")
]
WantReport = Annotated[bool, Option("--report/--no-report", help="Write figures and report.html.")]
WantPdf = Annotated[bool, Option("--pdf", help="Save the figures as PDF too.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a different analysis in DIR.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")
]
ColumnNames = Annotated[
    list[str] | None,
    Option(
        "--column", metavar="OURS=YOURS", help="Read one of our columns from yours. Repeatable."
    ),
]
Band = Annotated[str, Option(metavar="LOW,HIGH", help="Observed band, keV.")]
PhotonIndex = Annotated[float, Option(help="Photon index of the assumed power law.")]
CosmologyName = Annotated[
    str | None, Option(metavar="NAME", help="One of astropy's, as Planck18, in place of --h0.")
]
H0 = Annotated[float | None, Option("--h0", help="Hubble constant, km/s/Mpc.  [default: 70]")]
OmegaM = Annotated[float | None, Option(help="Matter density of a flat universe.  [default: 0.3]")]
Bolometric = Annotated[
    Literal["constant", "marconi"],
    Option(help="For lambda: L_bol is 25 L_X, or by the correction of Marconi et al. 2004."),
]
Scatter = Annotated[
    float, Option(help="For lambda: of black-hole mass at fixed stellar mass, dex.")
]
ABSORPTION_HELP = "The AGN's N_H: ueda14, a table of your own, or none, as in the papers."
AbsorptionModel = Annotated[str, Option("--absorption", metavar="MODEL", help=ABSORPTION_HELP)]
#: The options that are given once for all the tables, or once for each.
PER_TABLE = ("ecf", "eef", "band", "photon_index", "arf", "background_err")
ARF_HELP = "An ARF file, chandra, xmm, erosita, or the curve that `xcore ecf` prints."


def file_option(text: str) -> Any:
    return Option(metavar="FILE", help=text)


def number_list(option: str, text: str) -> list[float]:
    """The numbers of a comma-separated option."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} is {text!r}: give numbers separated by commas.") from None


def number_pair(option: str, text: str) -> tuple[float, float]:
    """The two numbers of a LOW,HIGH option."""
    numbers = number_list(option, text)
    if len(numbers) != 2:
        raise InputError(f"{option} is {text!r}: give two numbers, as LOW,HIGH.")
    return numbers[0], numbers[1]


def name_map(option: str, entries: list[str] | None) -> dict[str, str]:
    """The NAME=VALUE entries of a repeated option."""
    for entry in entries or []:
        if "=" not in entry:
            raise InputError(f"{option} is {entry!r}: write it as NAME=VALUE.")
    return dict(entry.split("=", 1) for entry in entries or [])
