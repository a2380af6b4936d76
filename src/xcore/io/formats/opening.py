"""Opening a table file in the format that it has, and finding the table inside it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from astropy.table import Column, Table
from astropy.utils.data import get_readable_fileobj

from xcore.io.files import quietly
from xcore.io.formats.fits_tables import FITS_START, is_cut_short, read_extension, table_extensions
from xcore.io.formats.text import parse_described, parse_text

#: Columns that are still on disk, and how to read each.
Unread = Mapping[str, Callable[[], Any]]

_COMPRESSED = {".gz", ".bz2", ".xz"}


def read_file(path: Path, expect: Collection[str], names: Sequence[str]) -> tuple[Table, Unread]:
    """The table, or in a format stored by column, its first column and a way to read each one.

    Raises ValueError or OSError with the cause. `read_table` explains the arguments.
    """
    plain = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
    ending = plain.suffix.lower()
    with quietly():
        if ending in {".fits", ".fit", ".fts"}:
            return _read_fits(path, expect), {}
        if ending in {".vot", ".votable", ".xml"}:
            return _read_votable(path, expect), {}
        if ending in {".parquet", ".parq", ".pq"}:
            return _read_parquet(path)
        if ending in {".h5", ".hdf5", ".hdf"}:
            return _read_hdf5(path, expect)
        if ending in {".xlsx", ".xls", ".ods"}:
            raise ValueError("it is a spreadsheet; save the sheet as CSV in UTF-8")
        with get_readable_fileobj(path, encoding="binary") as stream:
            start = stream.read(len(FITS_START))
            if start == FITS_START:  # SExtractor's .cat, for one
                return _read_fits(path, expect), {}
            text = (start + stream.read()).decode("utf-8-sig")
        table = parse_described(text, plain.name, path.with_name("ReadMe"))
        return parse_text(text, expect, names) if table is None else table, {}


def _choose(tables: Mapping[Any, Iterable[str]], expect: Collection[str], kind: str) -> Any:
    """The key of the table that has most of the expected columns."""
    matches = {
        key: sum(name.strip().lower() in expect for name in names) for key, names in tables.items()
    }
    if not matches:
        raise ValueError(f"it has no table {kind}")
    best = [key for key, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise ValueError(f"{kind}s {best} all fit; save the one you mean as its own file")
    return best[0]


def _read_fits(path: Path, expect: Collection[str]) -> Table:
    try:
        return read_extension(path, _choose(table_extensions(path), expect, "extension"))
    except (OSError, TypeError, ValueError) as error:
        if is_cut_short(path, error):
            raise ValueError("it is cut short; copy or download it again") from error
        raise


def _read_votable(path: Path, expect: Collection[str]) -> Table:
    from astropy.io import votable

    tables = dict(enumerate(votable.parse(str(path), verify="ignore").iter_tables(), 1))
    names = {number: [field.name for field in table.fields] for number, table in tables.items()}
    return tables[_choose(names, expect, "element")].to_table(use_names_over_ids=True)


def _read_parquet(path: Path) -> tuple[Table, Unread]:
    if find_spec("pyarrow") is None:
        raise ValueError("Parquet needs pyarrow: pip install pyarrow")
    names = Table.read(path, format="parquet", schema_only=True).colnames
    table = Table.read(path, format="parquet", include_names=names[:1])
    return table, {name: partial(_parquet_column, path.resolve(), name) for name in names}


def _parquet_column(path: Path, name: str) -> Any:
    with quietly():
        return Table.read(path, format="parquet", include_names=[name])[name]


def _read_hdf5(path: Path, expect: Collection[str]) -> tuple[Table, Unread]:
    """A compound dataset, as astropy writes it, or a group with one dataset for each column."""
    import h5py

    records: dict[str, Sequence[str]] = {}
    groups: dict[str, list[str]] = {}

    def note(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or not item.shape or name.endswith("_meta__"):
            return
        if item.dtype.names:
            records[item.name] = item.dtype.names
        else:
            groups.setdefault(item.parent.name, []).append(name.rpartition("/")[2])

    with h5py.File(path) as file:
        file.visititems(note)
        key = _choose({**records, **groups}, expect, "group")
        if key in records:
            return Table.read(file, format="hdf5", path=key), {}
        lengths = {name: len(file[key][name]) for name in groups[key]}
        meta = dict(file[key].attrs)
    first = next((name for name in lengths if name.lower() in expect), groups[key][0])
    unread = {
        name: partial(_hdf5_column, path.resolve(), key, name)
        for name, length in lengths.items()
        if length == lengths[first]
    }
    return Table([unread[first]()], meta=meta), unread


def _hdf5_column(path: Path, group: str, name: str) -> Column:
    import h5py

    with h5py.File(path) as file:
        data = file[group][name]
        unit = data.attrs.get("unit", data.attrs.get("units"))
        return Column(data[()].astype(bytes) if data.dtype == object else data[()], name, unit=unit)
