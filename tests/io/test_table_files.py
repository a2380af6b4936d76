"""A galaxy table gives the same numbers however it was saved, or a message with the cause."""

import bz2
import gzip
import pickle
import sys

import h5py
import numpy as np
import pytest
from astropy.io import fits, votable
from astropy.table import MaskedColumn, QTable, Table

import xcore
from xcore.errors import InputError
from xcore.io.tables import read_table

CSV = """\
id,field,counts,background,exposure,ecf,eef,z,log_mass
1,deep,3,1.5,200000,5e-12,0.5,0.25,9.5
2,deep,0,0.75,100000,5e-12,0.5,1.5,10.25
3,wide,1200,2.5,400000,5e-12,0.25,0.5,11.0
4,wide,,2.0,300000,5e-12,0.5,0.75,10.0
"""
HEADER, *ROWS = CSV.splitlines()
BODY = "\n".join(ROWS)
SPACED = CSV.replace(",,", ",-99,").replace(",", "  ")
IN_KS = BODY.replace("000,", ",")
VALUES = {
    "counts": [3, 0, 1200],
    "background": [1.5, 0.75, 2.5],
    "counts_per_flux": [2e16, 1e16, 2e16],
    "z": [0.25, 1.5, 0.5],
    "log_mass": [9.5, 10.25, 11.0],
}


def check(source):
    galaxies = xcore.read_galaxies(source)
    for name, values in VALUES.items():
        assert galaxies[name] == pytest.approx(values, rel=1e-12), name
    assert list(galaxies["field"]) == ["deep", "deep", "wide"]
    assert galaxies.left_out == {"blank counts": 1}
    return galaxies


@pytest.fixture
def table():
    return Table.read(CSV, format="ascii.csv")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="galaxies.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


TEXTS = {
    "clean": CSV,
    "byte-order mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "spaces under a # header": "# made today\n# " + SPACED,
    "spaces and tabs": SPACED.replace("  5e-12", "\t5e-12").replace("  ecf", "\tecf"),
    "titles and empty rows": f"My sample\n\n{HEADER}\n,,,,,,,,\n{BODY}\n\n",
    "capitals and stray spaces": HEADER.upper().replace(",", " , ") + "\n" + BODY,
    "counts with a point": CSV.replace("deep,3,", "deep,3.0,"),
    "apetool": f"id,field,APE_CTS,APE_BKG,APE_EXP,ecf,APE_EEF,z,log_mass\n{BODY}",
    "a row of units": f"{HEADER}\n,,ct,ct,ks,erg/cm2,-,-,log(Msun)\n{IN_KS}",
    "a comment of units": f"{HEADER}\n# ,,,,[ks],,,,[Msun]\n{IN_KS}",
    "a row of dashes": f"{HEADER}\n,,-,-,-,,-,-,-\n{BODY}",
    "VizieR": f"#Title\n{HEADER}\n,,,,ks,,,,[Msun]\n{'--,' * 8}--\n{IN_KS}".replace(",", "\t"),
    "units in names": HEADER.replace("exposure", "Exposure (ks)").replace("log_mass", "Log Mass")
    + f"\n{IN_KS}",
    "Fortran's exponents": CSV.replace("5e-12", "5.0D-12"),
    "ecf in a comment": "# ecf = 5e-12\n" + CSV.replace("ecf,", "").replace("5e-12,", ""),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text(saved, name):
    check(saved(TEXTS[name]))


@pytest.mark.parametrize(("ending", "pack"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_compressed_text(saved, ending, pack):
    check(saved(pack(CSV.encode()), f"galaxies.csv.{ending}"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("t.fits", {}),
        ("t.fits.gz", {}),
        ("t.cat", {"format": "fits"}),
        ("t.ecsv", {}),
        ("t.vot", {"format": "votable"}),
        ("t.xml", {"format": "votable", "tabledata_format": "binary2"}),
        ("t.tbl", {"format": "ipac"}),
        ("t.mrt", {"format": "mrt"}),
        ("t.h5", {"path": "a/b", "serialize_meta": True}),
        ("t.parquet", {}),
    ],
)
def test_formats_with_units_and_a_masked_cell(table, tmp_path, name, options):
    if name == "t.parquet":
        pytest.importorskip("pyarrow")
    table["exposure"] = table["exposure"] / 1000
    table["exposure"].unit = "ks"
    table.write(tmp_path / name, **options)
    check(tmp_path / name)


def test_tables_in_memory(table):
    check(table.to_pandas())
    check({name: table[name] for name in table.colnames})
    table["log_mass"] = 10 ** table["log_mass"]
    table["log_mass"].unit = "Msun"
    check(QTable(table))


@pytest.mark.parametrize(
    ("stored", "keywords"),
    [
        ([-32765, -32768, -31568, 32767], {"TZERO3": 32768, "TNULL3": 32767}),
        ([-32765, -32768, -31568, -9], {"TZERO3": 32768, "TNULL3": -9}),
        ([6, 0, 2400, 7], {"TSCAL3": 0.5, "TNULL3": 7}),
    ],
    ids=["unsigned", "negative", "scaled"],
)
def test_tnull_is_the_stored_integer(table, tmp_path, stored, keywords):
    table["counts"] = np.array(stored, "i2")
    table.write(tmp_path / "t.fits")
    for keyword, value in keywords.items():
        fits.setval(tmp_path / "t.fits", keyword, value=value, ext=1)
    check(tmp_path / "t.fits")


@pytest.mark.parametrize("blank", [b"      ", b"  NULL"])
def test_a_blank_integer_of_an_ascii_extension_is_not_zero(table, tmp_path, saved, blank):
    formats = {"i": "I6", "U": "A6", "f": "E16.8"}
    table["exposure"] = table["exposure"] / 1000
    columns = [
        fits.Column(column.name, formats[column.dtype.kind], array=column, ascii=True)
        for column in table.filled(777777).itercols()
    ]
    hdu = fits.TableHDU.from_columns(columns)
    hdu.columns["exposure"].unit = "ks"
    hdu.writeto(tmp_path / "t.fits")
    fits.setval(tmp_path / "t.fits", "TNULL3", value="NULL", ext=1)
    check(saved((tmp_path / "t.fits").read_bytes().replace(b"777777", blank), "blank.fits"))


def test_blank_logicals_and_astropy_s_own_unsigned_blanks(tmp_path, saved):
    number = MaskedColumn(np.array([3, 5, 7], "u2"), mask=[0, 1, 0])
    Table({"star": [True, True, False], "name": ["a", "zz", "c"], "n": number}).write(
        tmp_path / "t.fits"
    )
    table = read_table(saved((tmp_path / "t.fits").read_bytes().replace(b"Tzz", b"\0zz"), "u.fits"))
    found = [table.numbers("star"), table.numbers("n")]
    np.testing.assert_array_equal(found, [[1, np.nan, 0], [3, np.nan, 7]])


def test_columns_of_arrays(tmp_path):
    def written(*rows):
        cells = np.array([None, *map(np.array, rows)], dtype=object)[1:]
        hdu = fits.BinTableHDU.from_columns([fits.Column("z_pdf", "PE()", array=cells)])
        hdu.writeto(tmp_path / "t.fits", overwrite=True)
        return read_table(tmp_path / "t.fits")

    expected = [[1, 2], [np.nan, np.nan], [3, 4]]
    np.testing.assert_array_equal(written([1.0, 2.0], [], [3.0, 4.0]).vectors("z_pdf"), expected)
    frame = Table({"z": [1, 2, 3]}).to_pandas().assign(z_pdf=[[1, 2], None, [3, 4]])
    np.testing.assert_array_equal(read_table(frame).vectors("z_pdf"), expected)
    assert list(written([1.0], [2.0]).numbers("z_pdf")) == [1, 2]
    with pytest.raises(InputError, match="several values per row"):
        read_table(frame).numbers("z_pdf")
    with pytest.raises(InputError, match="hold from 1 to 2 values"):
        written([1.0, 2.0], [3.0]).vectors("z_pdf")


@pytest.mark.parametrize(("yes", "no"), [("true", "false"), ("True", "False"), ("T", "F")])
def test_flags_saved_as_words(saved, yes, no):
    rows = [f"{row},{star}" for row, star in zip(ROWS, [no, yes, no, no], strict=True)]
    galaxies = xcore.select_galaxies(saved("\n".join([f"{HEADER},star", *rows])), "all")
    assert list(galaxies["counts"]) == [3, 1200]


def test_the_right_table_among_several(table, tmp_path):
    other = Table({"start": [0.0], "stop": [1.0]})
    hdus = [fits.PrimaryHDU(), fits.table_to_hdu(other), fits.table_to_hdu(table)]
    fits.HDUList(hdus).writeto(tmp_path / "t.fits")
    document = votable.from_table(other)
    element = votable.tree.TableElement.from_table(document, table)
    for number, field in enumerate(element.fields):
        field.ID = f"col{number}"
    document.resources[0].tables.append(element)
    document.to_xml(str(tmp_path / "t.vot"))
    other.write(tmp_path / "t.h5", path="a")
    table.write(tmp_path / "t.h5", path="b", append=True, serialize_meta=True)
    for name in ("t.fits", "t.vot", "t.h5"):
        check(tmp_path / name)
    fits.append(tmp_path / "t.fits", hdus[2].data)
    with pytest.raises(InputError, match=r"extensions \[2, 3\] all fit"):
        xcore.read_galaxies(tmp_path / "t.fits")


@pytest.mark.parametrize("name", ["t.h5", "t.parquet"])
def test_columns_stay_on_disk_until_asked_for(table, tmp_path, name):
    table["log_sfr"] = [0.5, -1.0, 2.0, 0.0]
    if name == "t.parquet":
        pytest.importorskip("pyarrow")
        table.to_pandas().to_parquet(tmp_path / name)
    else:
        with h5py.File(tmp_path / name, "w") as file:
            for column in table.filled(-99).itercols():
                file[column.name] = column.tolist()
    galaxies = pickle.loads(pickle.dumps(check(tmp_path / name)))
    assert "log_sfr" not in galaxies.table.table.colnames
    assert list(galaxies["log_sfr"]) == [0.5, -1.0, 2.0]
    assert set(read_table(tmp_path / name).table.colnames) == set(table.colnames)


def test_parquet_without_pyarrow(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        read_table(saved("PAR1", "t.parquet"))


def test_a_logarithm_labelled_with_the_linear_unit(table):
    table["log_mass"].unit = "Msun"
    table["log_sfr"] = MaskedColumn([0.5, -1.0, 2.0, 0.0], unit="Msun/yr")
    table["sfr"] = MaskedColumn([1.0, 0.1, 10.0, 1.0], unit="Msun/yr")
    assert list(check(table)["log_sfr"]) == [0.5, -1.0, 2.0]
    assert list(xcore.read_galaxies(table, columns={"log_sfr": "sfr"})["log_sfr"]) == [0, -1, 1]
    table["log_sfr"][1] = 1.0
    with pytest.raises(InputError, match="named as a logarithm"):
        check(table)["log_sfr"]


REFUSED = {
    r"row 5 \('Total'\) looks like a summary": CSV + "Total,,1203,6.75,1000000,,,3,13",
    "'log_mass' is above 14 in row 1": CSV.replace(",9.5", ",3e9"),
    "'log_mass' is below 5": CSV.replace(",9.5", ",0.3").replace(",10.", ",1."),
    "take its reciprocal": CSV.replace("5e-12", "2e11"),
    "'counts' is not a number in row 2": "counts,z,log_mass\n1,1,9\n#DIV/0!,1,9\n",
    "not a percentage": CSV.replace("e-12,0.5", "e-12,50"),
    "not decimal commas": CSV.replace(",", ";").replace(".", ","),
    r"\['z', 'Z'\] differ only in case": CSV.replace("id,", "z,").replace(",z,", ",Z,"),
    "repeats an earlier id in row 2": CSV.replace("2,deep", "1,deep"),
    "both 'Deep' and 'deep'": CSV.replace("2,deep", "2,Deep"),
    "'background' is in ct / s": f"{HEADER}\n,,ct,ct/s,s,,,,\n{BODY}",
    "is in cm2 s, which does not convert": f"{HEADER}\n,,ct,ct,cm2 s,,,,\n{BODY}",
    "row 4 has 5 values but the header has 9": CSV[:-22],
    "over the limit of 10,000,000": CSV.replace("1200", "2e7"),
    "has no rows": "",
    r"galaxies.csv: has no rows": HEADER,
    "is not UTF-8": CSV.encode("utf-16"),
    "cut short": gzip.compress(CSV.encode())[:-30],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(saved, cause):
    with pytest.raises(InputError, match=cause):
        xcore.read_galaxies(saved(REFUSED[cause]))


@pytest.mark.parametrize("name", ["t.fits", "t.fits.gz"])
@pytest.mark.parametrize("kept", [0.005, 0.02, 0.5, 2880 * 20])
def test_truncated_fits(tmp_path, saved, name, kept):
    Table({"z": np.random.default_rng(0).random(30_000)}).write(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match="cut short"):
        read_table(saved(whole[: int(kept * len(whole)) if kept < 1 else kept], name))


def test_rows_that_only_resemble_a_total_or_units_are_data(saved):
    assert len(read_table(saved("name,image\nsoft,a.fits\ntotal,b.fits"))) == 2
    assert len(read_table(saved("kind,z\ntotal,1\ncore,2\ntotal,3"))) == 3
    assert list(read_table(saved("id,z\nm,\ns,2")).text("id")) == ["m", "s"]
    positions = read_table(saved("ra\tz\n10 00 25.2\t1\n10 00 26.0\t2"))
    with pytest.raises(InputError, match="not sexagesimal"):
        positions.numbers("ra")


def test_an_empty_list_on_request(saved):
    assert read_table(saved("ra,dec\n"), allow_empty=True).numbers("ra").shape == (0,)


@pytest.mark.parametrize("band", [[2, 7], "2,7", "2-7 keV"])
def test_band_and_photon_index_from_metadata(table, tmp_path, band):
    table.meta = {"BAND": band, "PHOINDEX": 1.4}
    table.write(tmp_path / "t.fits")
    assert check(tmp_path / "t.fits").spectrum == xcore.Spectrum(band=(2, 7), photon_index=1.4)
    assert xcore.read_galaxies(tmp_path / "t.fits", band=(1, 2)).spectrum.band == (1, 2)


def test_public_tables(public_data):
    dwarfs = xcore.read_galaxies(public_data / "efeds-gama" / "dwarfs.csv")
    assert (len(dwarfs), dwarfs["counts"][0], dwarfs["z"][0]) == (478, 2, 0.0517)
    aligned = read_table(public_data / "xmm-cosmos" / "xmmcosmos-xmm53fields_table_112011.dat")
    assert len(aligned.names) == 25
    assert (aligned.numbers("coordra")[0], aligned.numbers("zspec")[0]) == (150.10521, 0.373)
