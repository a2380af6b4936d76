"""Count conversion against closed forms and eROSITA's published value."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import xcore
from xcore.physics.gas.absorption import cross_section

EDGES = np.linspace(0.1, 8.1, 801)
BINS = {"ENERG_LO": EDGES[:-1], "ENERG_HI": EDGES[1:]}


def write_arf(path, name="SPECRESP", **columns):
    table = Table(BINS | {"SPECRESP": np.full(800, 500.0)} | columns)
    fits.BinTableHDU(table, name=name).writeto(path)
    return path


@pytest.fixture
def arf(tmp_path):
    return write_arf(tmp_path / "flat.arf")


def split_rmf(first=1):
    """Records half of the photons at their energy, and half 1 keV lower if it can."""
    row = np.arange(800)
    groups = {
        "N_GRP": np.where(row >= 100, 2, 1),
        "F_CHAN": np.c_[row, np.maximum(row - 100, 0)] + first,
        "N_CHAN": np.ones((800, 2), int),
        "MATRIX": np.full((800, 2), 0.5),
    }
    matrix = Table(BINS | groups, meta={"EXTNAME": "MATRIX", "TLMIN4": first})
    bounds = Table({"CHANNEL": row + first, "E_MIN": EDGES[:-1], "E_MAX": EDGES[1:]})
    bounds.meta["EXTNAME"] = "EBOUNDS"
    return matrix, bounds


def write_rmf(path, *tables):
    hdus = [fits.table_to_hdu(t) if isinstance(t, Table) else t for t in tables]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return path


def photons_per_count_rate(found):
    """The photons of E⁻² that reach the band's channels, from the ecf of a 500 cm² area."""
    return np.log(4) * 1.602176634e-9 / (500 * found.ecf)


def test_cross_sections():
    assert cross_section([0.5, 1, 2]) * 1e22 == pytest.approx([7.356, 2.422, 0.4301], rel=1e-3)


def test_a_flat_area_gives_the_mean_photon_energy(arf):
    found = xcore.count_conversion(arf, n_h=0, band=(0.503, 2), photon_index=2, map_energy=1.5)
    mean_energy = np.log(2 / 0.503) / (1 / 0.503 - 1 / 2) * 1.602176634e-9
    assert found.ecf * 500 / mean_energy == pytest.approx(1, rel=1e-5)
    assert found.effective_area == 500


def from_channel_0(*_):
    return split_rmf(0)


def without_tlmin(*_):
    matrix, bounds = split_rmf(0)
    del matrix.meta["TLMIN4"]
    return matrix, bounds


def numbered_unlike_ebounds(matrix, _):
    return matrix, split_rmf(0)[1]


def as_specresp_matrix(matrix, bounds):
    matrix.meta["EXTNAME"] = "SPECRESP MATRIX"
    return bounds, matrix


def named_by_class_alone(matrix, bounds):
    matrix.meta |= {"EXTNAME": "AXAF_RMF", "HDUCLAS2": "RSP_MATRIX"}
    return matrix, bounds


def with_rows_of_any_length(matrix, bounds):
    for name in ("F_CHAN", "N_CHAN", "MATRIX"):
        matrix[name] = np.array([row[name][: row["N_GRP"]] for row in matrix], object)
    return matrix, bounds


def as_two_scalar_matrices(matrix, bounds):
    parts = [matrix.copy(), matrix.copy()]
    for group, part in enumerate(parts):
        part["N_GRP"] = (matrix["N_GRP"] > group).astype(int)
        for name in ("F_CHAN", "N_CHAN", "MATRIX"):
            part.replace_column(name, matrix[name][:, group])
    return *parts, bounds


def in_ev(matrix, bounds):
    for column in (matrix["ENERG_LO"], matrix["ENERG_HI"], bounds["E_MIN"], bounds["E_MAX"]):
        column *= 1000
        column.unit = "eV"
    return matrix, bounds


def in_capitals(matrix, bounds):
    hdus = fits.table_to_hdu(matrix), fits.table_to_hdu(bounds)
    hdus[0].columns["ENERG_LO"].unit, hdus[1].columns["E_MAX"].unit = "KEV", "KeV"
    return hdus


def with_falling_energies(matrix, bounds):
    matrix["F_CHAN"] = 801 - matrix["F_CHAN"]
    bounds["E_MIN"], bounds["E_MAX"] = EDGES[:0:-1], EDGES[-2::-1]
    return matrix[::-1], bounds


def with_junk_channels(matrix, bounds):
    bounds["CHANNEL"] = np.arange(800) % 7 * -4096
    return matrix, bounds


def with_junk_channels_and_no_tlmin(matrix, bounds):
    del matrix.meta["TLMIN4"]
    return with_junk_channels(matrix, bounds)


def from_0_with_no_tlmin_or_channels(*_):
    matrix, bounds = without_tlmin()
    return matrix, bounds["E_MIN", "E_MAX"]


def one_channel_too_long(matrix, bounds):
    return matrix, bounds[:-1]


@pytest.mark.parametrize(
    "layout",
    [
        lambda *tables: tables,
        from_channel_0,
        without_tlmin,
        numbered_unlike_ebounds,
        as_specresp_matrix,
        named_by_class_alone,
        with_rows_of_any_length,
        as_two_scalar_matrices,
        in_ev,
        in_capitals,
        with_falling_energies,
        with_junk_channels,
        with_junk_channels_and_no_tlmin,
        from_0_with_no_tlmin_or_channels,
        one_channel_too_long,
    ],
)
def test_every_layout_of_a_matrix_gives_the_closed_form(arf, tmp_path, layout):
    rmf = write_rmf(tmp_path / "split.rmf", *layout(*split_rmf()))
    found = xcore.count_conversion(arf, rmf, n_h=0, photon_index=2)
    photons = 0.5 * (1 / 0.5 - 1 / 2) + 0.5 * (1 / 1.5 - 1 / 3)
    assert photons_per_count_rate(found) == pytest.approx(photons, rel=1e-5)


def test_a_matrix_records_nothing_beyond_its_own_energies(tmp_path):
    edges = np.linspace(0, 12, 801)  # another grid, which starts at zero as Swift's does
    arf = write_arf(tmp_path / "wide.arf", ENERG_LO=edges[:-1], ENERG_HI=edges[1:])
    matrix, bounds = split_rmf()
    rmf = write_rmf(tmp_path / "narrow.rmf", matrix[40:240], bounds)  # 0.5 to 2.5 keV
    found = xcore.count_conversion(arf, rmf, n_h=0, photon_index=2)
    photons = 0.5 * (1 / 0.5 - 1 / 2) + 0.5 * (1 / 1.5 - 1 / 2.5)
    assert photons_per_count_rate(found) == pytest.approx(photons, rel=1e-5)


@pytest.mark.parametrize("name", ["CORRPSF", "PSF_FRAC"])
def test_a_recorded_aperture_loss_is_not_counted_beside_eef(tmp_path, name):
    loss = np.linspace(0.8, 0.6, 800)
    arf = write_arf(tmp_path / "source.arf", SPECRESP=500 * loss, **{name: loss})
    found = xcore.count_conversion(arf, n_h=0, photon_index=2, map_energy=1)
    assert photons_per_count_rate(found) == pytest.approx(1.5, rel=1e-5)
    assert (found.effective_area, found.vignetting) == pytest.approx((500, 1))


def test_an_efeds_source_arf_leads_back_to_the_on_axis_one(public_data, xcore_command):
    source = public_data / "efeds-field" / "spec_020_ARF_00001.fits"
    on_axis = public_data / "responses" / "onaxis_tm0_arf_filter_2023-01-17.fits.gz"
    found, expected = (xcore.count_conversion(arf, n_h=3e20) for arf in (source, on_axis))
    # The file's CORRCOMB is 1.1 % above the product of its two corrections.
    assert found.ecf * found.vignetting / expected.ecf == pytest.approx(1, abs=0.02)
    assert f"{found.ecf * found.vignetting:.4e}" in xcore_command("ecf", source, "--nh", 3e20)[1]


def test_a_conversion_shows_and_saves_itself(arf, tmp_path):
    found = xcore.count_conversion(arf, n_h=3e20, band=(2, 7))
    found.write(tmp_path / "ecf.fits")
    assert Table.read(tmp_path / "ecf.fits")["ecf"][0] == found.ecf
    assert f"{found.ecf:.4e} erg/cm² per count at 2–7 keV" in found._repr_html_()


def test_refusals(arf, tmp_path):
    matrix, bounds = split_rmf()
    few = write_rmf(tmp_path / "few.rmf", matrix, bounds[:500])
    narrow = write_rmf(tmp_path / "narrow.rmf", matrix[:150], bounds)
    fits.setval(arf, "TELESCOP", value="XMM", ext=1)
    matrix.meta["TELESCOP"] = "CHANDRA"
    foreign = write_rmf(tmp_path / "foreign.rmf", matrix[:700], bounds)
    matrix["MATRIX"] *= 400
    full = write_rmf(tmp_path / "full.rsp", matrix, bounds)
    stacked = {name: [values] * 2 for name, values in (BINS | {"SPECRESP": EDGES[1:]}).items()}
    for files, options, cause in [
        ([arf], {"n_h": 0.03}, "cm⁻²"),
        ([arf], {"band": (2, 10)}, "leaves out 10 keV"),
        ([arf, narrow], {}, "narrow.rmf.*leaves out 2 keV"),
        ([arf, foreign], {}, "is for CHANDRA"),
        ([arf, few], {}, "EBOUNDS does not have"),
        ([arf, full], {}, "already includes"),
        ([arf, arf], {}, "as an RMF: it has no MATRIX"),
        ([narrow], {}, "narrow.rmf: is an RMF, with no effective area"),
        ([full, narrow], {}, "leave out .*narrow.rmf"),
        ([arf], {"arf_eef": 85}, "give a fraction"),
        (
            [write_arf(tmp_path / "loss.arf", PSF_FRAC=np.full(800, 0.9))],
            {"arf_eef": 0.9},
            "its own",
        ),
        ([write_arf(tmp_path / "two.arf", **stacked)], {}, "several ARFs"),
    ]:
        with pytest.raises(xcore.InputError, match=cause):
            xcore.count_conversion(*files, **{"n_h": 0} | options)


def test_erosita_matches_the_published_conversion(public_data):
    names = "onaxis_tm0_arf_filter_2023-01-17.fits.gz", "onaxis_tm0_rmf_2023-01-17.fits.gz"
    found = xcore.count_conversion(*(public_data / "responses" / n for n in names), n_h=3e20)
    assert 1 / found.absorbed_ecf == pytest.approx(1.179e12, rel=0.01)
    assert 1 / found.ecf == pytest.approx(1.075e12, rel=0.01)


@pytest.mark.parametrize("name", ["pn.arf", "cdfs4Ms_179.arf"])
def test_xmm_and_chandra_arfs_equal_a_sum_over_their_bins(public_data, name):
    rows = fits.getdata(path := public_data / "responses" / name, "SPECRESP")
    low, high = (np.clip(rows[edge].astype(float), 0.5, 2) for edge in BINS)
    rate = np.sum(rows["SPECRESP"] * (1 / low - 1 / high))
    found = xcore.count_conversion(path, n_h=0, photon_index=2, arf_eef=1)
    assert found.ecf * rate / np.log(4) / 1.602176634e-9 == pytest.approx(1, rel=1e-4)


def test_a_response_that_includes_the_area_stands_alone(tmp_path):
    matrix, bounds = split_rmf()
    matrix["MATRIX"] *= 500
    full = write_rmf(tmp_path / "full.rsp", *as_two_scalar_matrices(matrix, bounds))
    ones = write_arf(tmp_path / "ones.arf", SPECRESP=np.ones(800))
    photons = 0.5 * (1 / 0.5 - 1 / 2) + 0.5 * (1 / 1.5 - 1 / 3)
    for files in ([full], [full, full], [ones, full]):
        found = xcore.count_conversion(*files, n_h=0, photon_index=2, map_energy=1.5)
        assert photons_per_count_rate(found) == pytest.approx(photons, rel=1e-5)
        assert found.effective_area == pytest.approx(500)


@pytest.mark.parametrize(("telescope", "extension"), [("Swift", 1), ("SUZAKU", 0), ("NuSTAR", 1)])
def test_an_rmf_that_holds_the_efficiency_is_asked_for(arf, telescope, extension):
    fits.setval(arf, "TELESCOP", value=telescope, ext=extension)
    with pytest.raises(xcore.InputError, match=r"flat\.arf.*efficiency.*--rmf"):
        xcore.count_conversion(arf, n_h=0)


@pytest.mark.parametrize(
    ("keyword", "record", "holds_loss"),
    [
        ("XPROC0", "arfgen extendedsource=no modelee=yes", True),
        ("XPROC0", "arfgen extendedsource=no modelee=no", False),
        ("XPROC0", "arfgen extendedsource=yes modelee=yes", False),
        ("HISTORY", "x" * 66 + " modelee=true", True),
        ("HISTORY", "P5 psfflag = yes", True),
        ("HISTORY", "P5 psfflag = no", False),
    ],
)
def test_a_loss_in_the_header_is_never_counted_twice(arf, keyword, record, holds_loss):
    fits.setval(arf, keyword, value=record)
    if holds_loss:
        with pytest.raises(xcore.InputError, match=r"flat\.arf.*=no.*--arf-eef"):
            xcore.count_conversion(arf, n_h=0)
    found = xcore.count_conversion(arf, n_h=0, photon_index=2, arf_eef=0.8 if holds_loss else None)
    assert photons_per_count_rate(found) == pytest.approx(1.5 / (0.8 if holds_loss else 1), 1e-5)


def test_real_responses_of_swift_xmm_and_rosat(public_data, xcore_command):
    folder = public_data / "responses"
    swift = folder / "interval0pc.arf", folder / "swxpc0to12s6_20130101v014.rmf.gz"
    assert xcore.count_conversion(*swift, n_h=0).ecf * 1e11 == pytest.approx(2.61, abs=0.005)
    for name in ("interval0pc.arf", "pn.arf", "MNLup_2138_0670580101_EMOS1_S001_spec.arf"):
        with pytest.raises(xcore.InputError, match=r"efficiency|modelee=yes"):
            xcore.count_conversion(folder / name, n_h=0)
    whole = 0.8 * xcore.count_conversion(folder / "pn.arf", n_h=0, arf_eef=1).ecf
    assert f"{whole:.4e}" in xcore_command("ecf", folder / "pn.arf", "--nh", 0, "--arf-eef", 0.8)[1]
    rosat = xcore.count_conversion(folder / "pspcb_gain2_256.rsp.gz", n_h=0, map_energy=1)
    assert rosat.effective_area == pytest.approx(209, rel=0.02)
