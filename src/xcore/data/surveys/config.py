"""The TOML file that lists the surveys."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from os.path import isfile
from pathlib import Path
from typing import Any

import numpy as np

from xcore.data.assumptions import Assumptions
from xcore.data.surveys.overlaps import without_overlaps
from xcore.data.surveys.survey import Survey, read_survey
from xcore.errors import InputError
from xcore.io.files import PathLike

#: One survey, several, or their TOML file.
SurveysLike = Survey | Sequence[Survey] | PathLike

_NUMBER = ((int, float), "a number")
_TEXT = ((str,), "text in quotes")
_PATHS = ("sources", "area_curve", "mass_maps")
_AREAS = ("arf", "second_arf")  # each a name, a curve or a path
_KEYS = {
    **dict.fromkeys(("name", "area_flux", "where", *_PATHS, *_AREAS), _TEXT),
    **dict.fromkeys(("photon_index", "ecf", "eef", "total_area", "complete_above"), _NUMBER),
    "band": ((list,), "two energies in keV, as [0.5, 7.0]"),
    "second_band": ((list,), "two energies in keV, as [2.0, 7.0]"),
    **dict.fromkeys(("second_ecf", "second_photon_index"), _NUMBER),
    "columns": ((dict,), 'a table of names, as { z = "redshift" }'),
    "area_columns": ((dict,), 'a table of names, as { flux = "S", area = "deg2" }'),
    "blank": ((dict,), 'a table of conditions, as { z = "z_flag < 0" }'),
    **dict.fromkeys(("scale", "area_scale"), ((dict,), "a table of factors, as { flux = 1e-14 }")),
}
_ITEMS = {
    **dict.fromkeys(("band", "second_band", "scale", "area_scale"), _NUMBER[0]),
    **dict.fromkeys(("columns", "area_columns", "blank"), _TEXT[0]),
}
_STARTER = "`xcore surveys CATALOGUE AREA_CURVE` drafts the TOML file from your tables."


def read_surveys(path: PathLike, *, arf: PathLike | None = None) -> list[Survey]:
    """Read each ``[[survey]]`` of a TOML file, whose keys are the arguments of `read_survey`.

    Paths are relative to the file. ``arf`` serves the surveys that name none.

    Returns
    -------
    list of Survey
        In the file's order.

    Examples
    --------
    >>> from xcore.simulate.agn import simulate_surveys
    >>> len(xcore.read_surveys(simulate_surveys().write("surveys")))
    4
    """
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read as TOML: {cause}. {_STARTER}") from error
    entries = document.pop("survey", None)
    if document:
        raise InputError(
            f"{path}: has {next(iter(document))!r} outside any survey. Start each survey with a "
            "line [[survey]], and put its keys below that."
        )
    if not (entries and isinstance(entries, list) and all(isinstance(e, dict) for e in entries)):
        raise InputError(f"{path}: start each survey with a line [[survey]], in double brackets.")
    surveys = []
    for number, entry in enumerate(entries, 1):
        options: dict[str, Any] = {"name": f"survey {number}", **entry}
        try:
            _check(options)
            options.update(_files(path, entry))
            options.setdefault("arf", arf)
            surveys.append(read_survey(**options))
        except InputError as error:
            # A survey's columns are named in its entry, and not by an option.
            text = re.sub(
                r"--column (\w+)=NAME .*", rf'columns = {{ \1 = "NAME" }}. {_STARTER}', str(error)
            )
            raise InputError(f"{path}, survey {options['name']!r}: {text}") from error
    return _distinct(surveys)


def survey_files(path: PathLike) -> list[Path]:
    """The files that a TOML file names, once `read_surveys` has accepted it."""
    entries = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))["survey"]
    return [file for entry in entries for file in _files(path, entry).values()]


def _files(path: PathLike, entry: Mapping[str, Any]) -> dict[str, Path]:
    named = {key: Path(path).parent / entry[key] for key in (*_PATHS, *_AREAS) if key in entry}
    return {key: file for key, file in named.items() if key in _PATHS or isfile(file)}  # noqa: PTH113


def as_surveys(surveys: SurveysLike, assumptions: Assumptions | None = None) -> list[Survey]:
    """A list of surveys that share no sky, with the photon index of ``assumptions``, if any."""
    assumptions = Assumptions.of(assumptions)
    given = read_surveys(surveys) if isinstance(surveys, str | os.PathLike) else surveys
    listed = list(given) if isinstance(given, Sequence) else [given]
    if not listed or not all(isinstance(survey, Survey) for survey in listed):
        raise InputError(
            "Give surveys from read_survey or read_surveys, or their TOML file. A table of "
            "galaxies, detected or not, is for fit_rates, fit_distribution or fit_bins."
        )
    return without_overlaps(_distinct([survey.assuming(assumptions) for survey in listed]))


def _distinct(surveys: list[Survey]) -> list[Survey]:
    seen: dict[bytes, Survey] = {}
    for survey in surveys:
        if (key := np.sort(survey.fluxes.flux).tobytes()) in seen:
            raise InputError(
                f"Surveys {seen[key].name!r} and {survey.name!r} have the same fluxes, which would "
                f"count the sources of {Path(survey.origin).name} twice. List each field once."
            )
        seen[key] = survey
    return surveys


def _check(entry: Mapping[str, Any]) -> None:
    for key, value in entry.items():
        if key not in _KEYS:
            close = difflib.get_close_matches(key.lower(), _KEYS, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(_KEYS)}."
            raise InputError(f"there is no key {key!r}. {hint}")
        types, description = _KEYS[key]
        items = value.values() if isinstance(value, dict) else value
        if type(value) not in types or (
            key in _ITEMS and any(type(item) not in _ITEMS[key] for item in items)
        ):
            raise InputError(f"{key} is {value!r}: give {description}.")
    for key in ("sources", "band"):
        if key not in entry:
            raise InputError(f"{key} is missing: give {_KEYS[key][1]}.")
