"""Every line of a text table becomes a row, and every setting is used, or a message says why."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table, vstack
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose

import xcore
from xcore.data.surveys.area import read_area_curve
from xcore.errors import InputError
from xcore.io.files import write_table
from xcore.io.identifiers import find_ids, read_ids
from xcore.io.tables import read_table

CASES = Path(__file__).parents[1] / "cases"
CLEAN = (CASES / "clean.csv").read_text()
HEADER, *ROWS = CLEAN.splitlines()
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return save


@pytest.fixture
def clean():
    return Table.read(CLEAN, format="ascii.csv")


def check(source):
    galaxies, right = xcore.read_galaxies(source), np.loadtxt(ROWS, delimiter=",").T
    found = [galaxies[name] for name in ("counts", "background", "counts_per_flux", "z")]
    assert_allclose(found, [right[0], right[1], right[2] * right[4] / right[3], right[5]])
    return galaxies


def with_column(name, cells, first=False):
    lines = zip([name, *np.resize(cells, 60)], [HEADER, *ROWS], strict=True)
    return "\n".join(f"{cell},{line}" if first else f"{line},{cell}" for cell, line in lines)


@pytest.mark.parametrize(
    "name",
    [
        "hash_ids.csv",
        "units_row_with_gaps.txt",
        "ipac_without_units.tbl",
        "fixed_width.txt",
        "table.rdb",
        "sextractor.cat",
        "comma_in_a_cell.txt",
        "upper_case_units.fits",
    ],
)
def test_cases_that_are_the_clean_table(name):
    check(CASES / name)


@pytest.mark.parametrize(
    "form",
    [
        "basic",
        "commented_header",
        "fixed_width",
        "fixed_width_two_line",
        "rst",
        "rdb",
        "tab",
        "ipac",
        "ecsv",
        "csv",
    ],
)
def test_what_astropy_writes_with_awkward_cells(clean, tmp_path, form):
    ids = [f"#{i}" if i % 3 else f"NGC {i}" for i in range(60)]
    clean.add_column(ids, name="id", index=0)
    clean.add_column(MaskedColumn(np.arange(60), mask=np.arange(60) % 2), name="n", index=2)
    clean.meta["comments"] = ["band = 2,7"]
    clean.write(
        tmp_path / "t", format=f"ascii.{form}", **({"comment": "# "} if form == "csv" else {})
    )
    galaxies = check(tmp_path / "t")
    assert (list(galaxies["id"]), galaxies.spectrum.band) == (ids, (2, 7))


@pytest.mark.parametrize("form", ["latex", "aastex"])
def test_latex(clean, tmp_path, form):
    clean.write(tmp_path / "t.tex", format=f"ascii.{form}")
    check(tmp_path / "t.tex")


def test_cds_with_its_readme(clean, tmp_path):
    clean["exposure"] /= 1000
    clean["exposure"].unit = "ks"
    clean.write(tmp_path / "t.mrt", format="ascii.mrt")
    lines = (tmp_path / "t.mrt").read_text().splitlines()
    (tmp_path / "ReadMe").write_text("\n".join(lines[:-60]))
    (tmp_path / "table.dat.gz").write_bytes(gzip.compress("\n".join(lines[-60:]).encode()))
    (tmp_path / "other.csv").write_text(CLEAN)
    check(tmp_path / "table.dat.gz")
    check(tmp_path / "other.csv")


@pytest.mark.parametrize(("name", "line"), [("open_quote.csv", 21), ("ditto_marks.csv", 12)])
def test_a_stray_quote_is_named(name, line):
    with pytest.raises(InputError, match=f"{name}.*line {line}, row {line - 1} opens a double"):
        xcore.read_galaxies(CASES / name)


@pytest.mark.parametrize("first", [True, False])
def test_quotes_that_are_in_order(saved, first):
    notes = ['"two\nlines"', '5" away', '"a, ""b"""', "form\x0cfeed"]
    found = check(saved(with_column("note", notes, first))).table.text("note")
    assert list(found[:4]) == ["two\nlines", '5" away', 'a, "b"', "form\x0cfeed"]


def test_ids_with_a_hash_and_rows_that_are_commented_out(saved):
    check(saved(with_column("id", [f"#{i}" for i in range(60)], first=True)))
    check(saved(f"{CLEAN}#{ROWS[0]}\n"))
    numbered = with_column("id", range(60), first=True)
    check(saved(f"{numbered}\n# 60,{ROWS[0]}"))
    with pytest.raises(InputError, match="line 62, row 61 may be commented out"):
        read_table(saved(f"{numbered}\n#60,{ROWS[0]}"))


@pytest.mark.parametrize("name", ["brackets", "en_dash", "lower_case", "quoted"])
def test_band_cases(name):
    assert check(CASES / f"band_{name}.csv").spectrum.band == (0.5, 7)


@pytest.mark.parametrize(
    "text",
    [
        f"# Band: 500 to 7000 eV; Photon index = 1.4,,,\n{CLEAN}",
        f"{CLEAN}# band 0.5-7\n# photon_index = 1.4 # assumed",
        "# phoindex = 1.4\n" + with_column("band", ["0.5-7", "0.5-7.0 keV"]),
        "# band = .5,7\n" + with_column("Photon_Index", [1.4]),
    ],
    ids=range(4),
)
def test_settings_in_comments_and_columns(saved, text):
    assert check(saved(text)).spectrum == xcore.Spectrum(band=(0.5, 7), photon_index=1.4)


SPACED = CLEAN.replace(",", " ").replace("\n", "\n# [cts] [ks]\n", 1)
REFUSED = {
    "cannot use band = 'hard'": f"# band = hard\n{CLEAN}",
    "cannot use band = '2,7 and 1,2'": f"# band = 2,7\n# band = 1,2\n{CLEAN}",
    "cannot use photon_index = '1,4'": f"# photon_index = 1,4\n{CLEAN}",
    "'band' varies in row 2": with_column("band", ["0.5-2", "2-7"]),
    "'band' is not a band in row 1": with_column("band", ["hard"]),
    "'photon_index' varies in row 2": with_column("photon_index", [1.4, 1.9]),
    "gives band as both": "# band = 1,2\n" + with_column("band", ["2-7"]),
    "line 3 has a NUL": CLEAN.replace(ROWS[1], ROWS[1] + "\0"),
    "not clear which column has the unit": SPACED,
    "'exposure' is in kilosec": CLEAN.replace("\n", "\n#,,[kilosec],,,,\n", 1),
    "'exposure' is in MS": CLEAN.replace("\n", "\nct,,MS,,,,\n", 1),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_is_never_a_default(saved, cause):
    with pytest.raises(InputError, match=cause):
        xcore.read_galaxies(saved(REFUSED[cause]))


@pytest.mark.parametrize(
    "comment", ["#note,,,,,,,", '#see, "Smith', "# [see Smith 2020]", "# a note on the s band"]
)
def test_comments_that_are_neither_rows_nor_units(saved, comment):
    text = with_column("id", [f"G{i}" for i in range(60)], first=True)
    check(saved(text.replace("\n", f"\n{comment}\n", 1)))


@pytest.mark.parametrize("units", ["#ct,ct,[KS],-,1,1,[Msun]", "# units: ,,ksec,,,,"])
def test_rows_of_units(saved, clean, units):
    clean["exposure"] /= 1000
    check(saved("\n".join([HEADER, units, *(",".join(map(str, row)) for row in clean)])))


def test_an_optical_band_column_gives_way_to_a_stated_band(saved):
    assert check(saved("# band = 2,7\n" + with_column("band", ["r", "i"]))).spectrum.band == (2, 7)


def test_a_survey_s_columns_of_settings():
    sources = {"flux": np.geomspace(3e-15, 3e-14, 30), "z": np.linspace(0.3, 2.5, 30)}
    curve = {"flux": [1e-15, 1e-14, 1e-11], "area": [0, 0.05, 0.05]}
    survey = xcore.read_survey(sources | {"photon_index": [1.4] * 30}, curve, band=(0.5, 2))
    assert survey.spectrum.photon_index == 1.4
    with pytest.raises(InputError, match="column 'band' is not"):
        xcore.read_survey(sources | {"band": ["2-7"] * 30}, curve, band=(0.5, 2))


def test_units_of_an_area_curve(saved):
    path = CASES / "area_units_in_header.txt"
    curve, text = read_area_curve(path), path.read_text()
    assert (list(curve.area), curve.unit_given) == ([0, 0.4, 1, 1], True)
    arcmin = read_area_curve(saved(text.replace("deg2", "sq. arcmin")))
    assert_allclose(arcmin.area * 3600, curve.area)
    with pytest.raises(InputError, match="is in fields"):
        read_area_curve(saved(text.replace("deg2", "fields")))


@pytest.mark.parametrize("names", [["id"], ["ra", "dec"], []])
def test_galaxies_under_two_fields(clean, names):
    for name in names:
        clean[name] = np.arange(60)
    clean["field"] = "north"
    again = clean[:20].copy()
    again["field"] = "south"
    again["counts"] += len(names)
    with pytest.raises(InputError, match=r"lists a galaxy of another field again.* in row 61"):
        xcore.read_galaxies(vstack([clean, again]))
    both = vstack([clean, again])
    both["flag"] = np.arange(80) >= 60
    assert len(xcore.read_galaxies(both)) == 60
    again["z"] += 0.01
    assert len(xcore.read_galaxies(vstack([clean, again]))) == 80


@pytest.mark.parametrize("name", ["t.csv", "t.ecsv", "t.fits"])
def test_labels_and_masked_integers_are_carried(tmp_path, name):
    write_table(read_table(CASES / "labels.csv").table, tmp_path / name)
    table = read_table(tmp_path / name)
    assert list(table.text("id")) == ["1.1", "1.10", "1E1"]
    assert list(table.text("obsid")) == ["0012340101", "0000000001", "0012340201"]
    assert table.column("dec").tolist() == [3.4, 3.42, 3.38]
    write_table(read_table(CASES / "masked_integers.ecsv").table, tmp_path / name)
    table = read_table(tmp_path / name).table
    assert (table["bits"].tolist(), table["host"].tolist()) == ([63, None, 1], [16959, None, 1])


def test_a_csv_is_copied_as_typed(saved, tmp_path):
    text = "ra,run,release,mag,kind\n1.5,007,1.1,21.50,None\n2.5,12,1.10,9.25,AGN\n"
    table = read_table(saved(text)).table
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text
    assert table["mag"].dtype == float


def test_quantities_stay_numbers(saved):
    table = read_table(saved("z_spec,snr\n1.1,inf\n1.10,\n0.345,2.5")).table
    assert (table["z_spec"].tolist(), table["snr"].tolist()) == (
        [1.1, 1.1, 0.345],
        [np.inf, None, 2.5],
    )


def test_one_leading_zero_and_one_blank_in_a_long_table(saved):
    rows = [f"1.5,{'007' if i == 20_001 else i}" for i in range(30_000)]
    rows[20_003] = "NA,5"
    table = read_table(saved("\n".join(["ra,run", *rows])))
    assert table.text("run")[20_001] == "007"
    assert table.column("ra")[20_002:20_004].tolist() == [1.5, None]


def test_ids_match_however_they_are_padded(saved):
    spellings = ["007\n12", "0007\n0012", "7.0\n1.2e+01", "7\n12"]
    ids = [read_ids(read_table(saved(f"id\n{cells}"))) for cells in spellings]
    assert [list(find_ids(ids[0], other)) for other in ids] == [[0, 1]] * 4


@seeded
@given(
    st.lists(st.text("=+-@'\"#,; 01.Eaé", min_size=1, max_size=6).map(str.strip), min_size=1),
    st.sampled_from(["t.csv", "t.ecsv"]),
)
@example(["=1+1", "'=1+1", "@a", "-a", "#1", "1", "# a"], "t.csv")
def test_any_id_reads_back_and_none_is_a_formula(tmp_path_factory, cells, name):
    ids = ["G", *(cell for cell in cells if cell not in ("", "-", "--"))]
    path = tmp_path_factory.mktemp("ids") / name
    write_table(Table({"id": ids, "ra": np.arange(len(ids)) + 0.5, "dec": [1] * len(ids)}), path)
    assert list(read_table(path, expect=("id", "ra", "dec")).text("id")) == ids
    if name == "t.csv":
        assert not any(row[0][0] in "=@" for row in csv.reader(path.read_text().splitlines()))


@seeded
@given(
    arrays.arrays(st.sampled_from(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]), 4),
    arrays.arrays(bool, 4),
)
@example(np.array([63, 0, 1, 2], "u1"), np.zeros(4, bool))
def test_masked_integers_read_back_from_fits(tmp_path_factory, values, mask):
    path, column = tmp_path_factory.mktemp("masked") / "t.fits", MaskedColumn(values, mask=mask)
    write_table(Table({"n": column}), path)
    assert read_table(path).column("n").tolist() == column.tolist()
