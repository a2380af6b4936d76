from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import xcore
from xcore.io.mass_maps import MassMaps

SED = "sed a.cat --ssp ssp.npz --filters filters.res --zeropoint 23.9"


@pytest.mark.parametrize("out", ["out.fits", "new/out.ecsv", "out.csv"])
def test_the_command_writes_what_the_library_finds(folder, xcore_command, model, mock, read, out):
    code, printed = xcore_command(*SED.split(), "--out", out)
    assert (code, "12 galaxies in 10 bands" in printed) == (0, True)
    table, fit = Table.read(out), xcore.fit_seds(read(mock), model)
    for name in ("id", "z", "log_mass", "log_mass_err", "log_sfr", "log_sfr_err", "u_v", "v_j"):
        np.testing.assert_allclose(table[name], fit[name], atol=5e-3)
    if not out.endswith(".csv"):
        assert {key.lower(): value for key, value in table.meta.items()}["omega_m"] == 0.3


def test_every_option_reaches_the_result(folder, xcore_command, mock, quasar):
    np.savetxt("qsó.txt", np.column_stack([quasar.x, quasar.y]))
    np.savetxt("ir.txt", [[0.1, 1e12], [5, 1e12]])
    Table({"id": [2], "f24": [1e3], "e24": [1.0]}).write("mips.csv")
    Table({"id": [1], "z_pdf": [[0, 1, 0]]}, meta={"z_grid": [0.9, 1, 1.1]}).write("pdfs.ecsv")
    options = (
        "--grid g17 --a-v 0,2,1 --history exponential --estimate best --agn qsó.txt --h0 60 "
        "--ir-conversion ir.txt --f24-table mips.csv --f24-unit mJy --maps maps.fits "
        "--pdfs pdfs.ecsv --plot 2 --template-error none --out out.fits"
    )
    assert xcore_command(*SED.split(), *options.split())[0] == 0
    table = Table.read("out.fits")
    assert set(table["best_a_v"].tolist()) - {None} <= {0, 1, 2}
    assert table["sfr_from"][1] == "uv+ir"
    meta = {key.lower(): value for key, value in table.meta.items()}
    assert (meta["sfh"], meta["template_error"], meta["h0"]) == ("exponential", "none", 60)
    assert (meta["f24_table"], meta["f24_unit"]) == ("mips.csv", "mJy")
    maps = MassMaps.read("maps.fits")
    assert len(maps) == 12
    assert [maps.settings[key] for key in ("h0", "agn", "pdfs")] == [60, "qsó.txt", "pdfs.ecsv"]
    assert Path("out_2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out out.txt", "end the name in .fits"),
        ("--out o.fits --maps ./o.fits", "also another output"),
        ("--out o.fits --plot a/b --plot a_b", "also another output"),
        ("--out o.fits --maps m.fits --pdfs a.cat", "has no 'z_pdf'"),
        ("--out o.fits --plot 77", "no galaxy has the id 77"),
        ("--out o.fits --cosmology Planck99", "Planck18"),
        ("--out o.fits --cosmology Planck18 --h0 70", "not both"),
        ("--out o.fits --grid a18", "a17, g17"),
        ("--out o.fits --log-age 8,10.3,0.1", "ends at log age"),
        ("--out o.fits --log-tau 9,8,1", "not a usable range"),
        ("--out o.fits --estimate median", "mean or best"),
        ("--out o.fits --band F1,E1", "FLUX,ERROR,FILTER"),
        ("--out o.fits --ssp a.cat", "cannot be read as an SSP"),
        ("--out o.fits --filters a.cat", "an EAZY filter file"),
        ("--out o.fits --column z=zz", "no column 'zz'"),
        ("--out o.fits --f24-unit mJy", "--ir-template"),
        ("--out o.fits --agn missing.txt", "missing.txt"),
        ("--out o.fits --rest-filters 1,2,3", "a U, a V and a J"),
    ],
)
def test_bad_input_exits_with_2(folder, xcore_command, options, message):
    code, printed = xcore_command(*SED.split(), *options.split())
    assert code == 2
    assert message in printed
    assert not Path("o.fits").exists()


def test_the_zero_point_has_no_default(folder, xcore_command):
    code, printed = xcore_command(*SED.split()[:-2], "--out", "o.fits")
    assert (code, "--zeropoint" in printed) == (2, True)


def test_join_takes_the_results_of_sed(folder, xcore_command):
    xcore_command(*SED.split(), "--out", "hosts.fits")
    Table({"id": [3, 99], "counts": [5, 0]}).write("sources.csv")
    code, printed = xcore_command("join", "sources.csv", "hosts.fits", "--out", "joined.fits")
    assert (code, "1 of 2 rows" in printed) == (0, True)
    assert "ssp ssp.npz, h0 70" in printed
    joined = Table.read("joined.fits")
    assert joined["log_mass"].tolist() == [Table.read("hosts.fits")["log_mass"][2], None]


@pytest.mark.parametrize("out", ["hosts.fits", "hosts.ecsv"])
def test_a_named_cosmology_is_recorded_and_reported(folder, xcore_command, out):
    Table({"id": [1], "z_pdf": [[0, 1, 0]]}, meta={"z_grid": [0.9, 1, 1.1]}).write("pdfs.ecsv")
    options = "--cosmology Planck18 --grid g17 --maps maps.fits --pdfs pdfs.ecsv"
    assert xcore_command(*SED.split(), *options.split(), "--out", out)[0] == 0
    meta = {key.lower(): value for key, value in Table.read(out).meta.items()}
    recorded = xcore.Cosmology.of("Planck18").recorded()
    assert recorded.items() <= meta.items()
    assert recorded.items() <= MassMaps.read("maps.fits").settings.items()
    printed = " ".join(xcore_command("join", "a.cat", out, "--out", "joined.fits")[1].split())
    assert "h0 67.66" in printed
    assert "cosmology FlatLambdaCDM(name='Planck18'" in printed


def test_the_plot_shows_the_data_and_keeps_an_id_as_text(model, mock, read):
    mock["id"] = [f"$\\x{n}$" for n in range(12)]
    fit = xcore.fit_seds(read(mock), model)
    ax = fit.plot("$\\x3$", Figure().subplots())
    ax.figure.draw_without_rendering()
    assert mock["F8"][3] in ax.containers[0].lines[0].get_ydata()


INPUTS = "redshifts translate agn template-error ir-template ir-conversion f24-table ssp grid"


@pytest.mark.parametrize("option", [f"--{name}" for name in INPUTS.split()])
def test_no_output_replaces_an_input(folder, xcore_command, option):
    for name, outputs in [
        ("mine.csv", "--out mine.csv"),
        ("mine.fits", "--out o.fits --maps mine.fits"),
        ("o_1.png", "--out o.fits --plot 1"),
    ]:
        Path(name).write_text("mine")
        code, printed = xcore_command(*SED.split(), option, folder / name, *outputs.split())
        assert (code, "also an input" in printed, Path(name).read_text()) == (2, True, "mine")


def test_join_keeps_its_inputs(folder, xcore_command, mock):
    mock.write("a.csv")
    code, printed = xcore_command("join", "a.cat", "a.csv", "--out", "a.csv")
    assert (code, "also an input" in printed) == (2, True)


def test_an_unfitted_galaxy_does_not_stop_the_other_figures(folder, xcore_command, mock):
    mock["z"][0] = -1
    mock.write("a.cat", format="ascii.commented_header", overwrite=True)
    code, printed = xcore_command(*SED.split(), *["--out", "o.fits", "--plot", "1", "--plot", "2"])
    assert (code, "Galaxy 1 was not fitted" in printed) == (0, True)
    assert [path.name for path in folder.glob("*.png")] == ["o_2.png"]


def test_a_fit_shows_itself_and_can_be_joined(model, mock, read):
    fit = xcore.fit_seds(read(mock), model)
    assert f"{fit['log_mass'][0]:.5g}" in fit._repr_html_()
    assert repr(model).startswith("<SedModel: 14,432 templates from 'toy SSP'")
    ax = fit.plot(ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    drawn = np.concatenate([points.get_offsets()[:, 0] for points in ax.collections])
    np.testing.assert_array_equal(np.sort(drawn), np.sort(fit["log_mass"]))
    assert xcore.join_hosts({"id": [2]}, fit)["log_mass"][0] == fit["log_mass"][1]


def test_a_stopped_run_resumes_only_with_the_same_model(folder, xcore_command, monkeypatch):
    def no_memory(*_):
        raise MemoryError

    def run(options, failing=None):
        with monkeypatch.context() as patch:
            if failing:
                patch.setattr(failing, no_memory)
            return xcore_command(*SED.split(), "--grid", "g17", *options.split())[0]

    assert run("--out whole.ecsv") == 0
    assert run("--out o.ecsv", failing="xcore.sed.result.SedFit.write") == 1
    assert run("--out o.ecsv --h0 60", failing="xcore.sed.fit.solve") == 1
    assert run("--out o.ecsv", failing="xcore.sed.fit.solve") == 0
    assert Path("o.ecsv").read_text() == Path("whole.ecsv").read_text()
