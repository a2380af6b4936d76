"""A first TOML file, guessed from the names and units of catalogues' columns."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from xcore.data.surveys.area import FLUX_UNIT
from xcore.data.surveys.fluxes import PLAUSIBLE_FLUX
from xcore.errors import InputError
from xcore.io.tables import Columns, read_table

_PATTERNS = {
    "flux": r"flux|^f_?[xshf]b?$|^[shf]b?_?flx|^s_?\d{3}",
    "z_spec": r"z_?sp|spec_?z",
    "z_phot": r"z_?ph|phot_?z|photo_?z",
    "z": r"^z$|^z_?(best|adopt|fin)|redshift",
    "log_mass": r"log_?m(ass|\*|star|s|_|$)|^l_?mass|^mass",
    "magnitude": r"mag|^[ri]$",
}
_ERROR = re.compile(r"^e_|_?(err(or)?|unc)_?")
_NOT_A_VALUE = r"^e_|err|unc|flag|^[lfqnru]_(?!mass|[xshf]b?$)|_(lo|hi|min|max|limit|type|ref)$"
_EXPECTED = ("flux", "area", "z", "redshift", "ra", "dec")


def draft_toml(paths: Sequence[Path], band: Sequence[float] | None = None) -> str:
    """An entry for each catalogue, with the area curve whose name is most like its own."""
    tables = {path: read_table(path, expect=_EXPECTED, names=_EXPECTED[:2]) for path in paths}
    curves = [path for path, table in tables.items() if _is_curve(table)]
    if len(curves) == len(tables):
        raise InputError("These all look like area curves. Give each one's catalogue too.")
    entries = []
    for path in (path for path in tables if path not in curves):
        curve = max(
            curves, key=lambda c: SequenceMatcher(a=str(c), b=str(path)).ratio(), default=None
        )
        entries.append("\n".join(_entry(path, tables[path], curve, band)))
    return "\n\n".join(["# Guessed from the columns' names. Check every line.", *entries])


def _is_curve(table: Columns) -> bool:
    names = [name.lower() for name in table.names]
    hosts = any(re.search(_PATTERNS[key], name) for name in names for key in ("z", "z_spec"))
    return not hosts and (len(names) == 2 or (len(names) < 8 and "area" in " ".join(names)))


def _entry(
    path: Path, table: Columns, curve: Path | None, band: Sequence[float] | None
) -> Iterator[str]:
    yield "[[survey]]"
    yield f"name = {_quoted(path.name.split('.')[0])}"
    yield f"sources = {_quoted(path.as_posix())}"
    yield f"area_curve = {_quoted(curve.as_posix())}" if curve else '# area_curve = "FILE"'
    yield f"band = {list(band)}" if band else "# band = [2, 10]  # keV, of the fluxes; it is needed"
    yield '# arf = "chandra"  # or "xmm", "erosita" or a file'
    found = {ours: _candidates(table, ours) for ours in _PATTERNS}
    if flux := next(iter(found["flux"]), None):
        yield from _flux_keys(table, flux)
    for flag in (n for n in table.names if re.search(r"(z|redshift).*flag|flag.*redsh", n.lower())):
        yield f"# blank = {{ z = {_quoted(f'`{flag}` < 0')} }}  # if that marks no redshift"
    yield "[survey.columns]"
    fluxes = found.pop("flux")
    if unsure := not fluxes or (len(fluxes) > 1 and fluxes[0].lower() != "flux"):
        yield "# Choose the flux of the band." if fluxes else '# flux = "NAME"'
    for name in fluxes[: 8 if unsure else 1]:
        for line in _naming(table, "log_flux" if _is_log(table, name) else "flux", [name]):
            yield "# " * unsure + line
    for ours, names in found.items():
        yield from (
            _naming(table, ours, names) if names else [f'# {ours} = "NAME"'] * (ours == "log_mass")
        )


def _naming(table: Columns, ours: str, names: list[str]) -> Iterator[str]:
    """The lines for the first of some columns, and for its error."""
    yield f"{ours} = {_quoted(names[0])}" + f"  # or {', '.join(names[1:6])}" * (len(names) > 1)
    errors = [name for name in table.names if name != names[0] and _stem(name) == _stem(names[0])]
    if errors and ours in {"flux", "z", "z_phot", "log_mass"}:
        yield f"{ours}_err = {_quoted(errors[0])}"


def _candidates(table: Columns, ours: str) -> list[str]:
    def fits(name: str) -> bool:
        column, unit = table.table[name], table.unit(name)
        if (
            column.dtype.kind not in "iuf"
            or column.ndim > 1
            or re.search(_NOT_A_VALUE, name.lower())
        ):
            return False
        by_unit = (
            ours == "flux"
            and unit
            and getattr(unit, "physical_unit", unit).is_equivalent(FLUX_UNIT)
        )
        return bool(by_unit or re.search(_PATTERNS[ours], name.lower()))

    return sorted(filter(fits, table.names), key=lambda name: name.lower() != ours)


def _flux_keys(table: Columns, name: str) -> Iterator[str]:
    values, log = table.numbers(name), _is_log(table, name)
    if not (log or table.unit(name)) and np.nanmax(values, initial=0) > PLAUSIBLE_FLUX[1]:
        yield "# scale = { flux = 1e-14 }  # the fluxes are not in erg/cm²/s; give their unit"
    if not (values > (least := -30 if log else 0)).all():
        yield f'where = "{"log_" * log}flux > {least}"  # skips what this band did not detect'


def _is_log(table: Columns, name: str) -> bool:
    values = table.numbers(name)
    return bool(np.isfinite(values).any() and np.nanmax(values) < -5)


def _stem(name: str) -> str:
    return _ERROR.sub("", name.lower()).replace("_", "")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
