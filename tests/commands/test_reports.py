"""A report opens with its answer, and cites what its own run used."""

import re

import xcore

BIN = ["--z-bins", "0.5,1", "--mass-bins", "10,11"]


def cited(folder):
    page = (folder / "report.html").read_text("utf-8")
    headings = re.findall(r"<h2.*?>(.*?)</h2>", page)
    assert headings[:3] == ["The answer", "What may be quoted", "What was assumed"]
    assert headings[-2:] == ["Methods", "References"]
    pairs = re.findall(r"<li>(\w+).*? (\d{4}),", page.split('id="references"')[1])
    return {author + year for author, year in pairs}


def test_the_references_follow_the_options(xcore_command, tmp_path):
    table = xcore.simulate_galaxies(300, z_range=(0.5, 1), mass_range=(10, 11))
    table.write(path := tmp_path / "galaxies.fits")
    rates = ["fit", path, "--quantity", "lambda", *BIN, "--ess", "100"]
    assert xcore_command(*rates, "--out", tmp_path / "default")[0] == 0
    always = {"Aird2017", "Aird2018", "Georgakakis2017", "Marconi2003"}
    assert cited(tmp_path / "default") == always | {"Ueda2014", "Morrison1983"}
    table["radius"] = 2.0
    table.write(path, overwrite=True)
    options = ["--absorption", "none", "--bolometric", "marconi"]
    assert xcore_command(*rates, *options, "--out", tmp_path / "other")[0] == 0
    assert cited(tmp_path / "other") == always | {"Marconi2004", "Georgakakis2008"}


def test_a_stack_with_no_signal_answers_with_its_limit(xcore_command, tmp_path):
    (path := tmp_path / "one.csv").write_text("counts,background,exposure,z\n0,0.0,1e5,6.0\n")
    assert xcore_command("stack", path, "--ecf", "1e-11", "--eef", "0.9", "--out", tmp_path)[0] == 0
    assert cited(tmp_path) == {"Kraft1991"}
    assert "is under 1.47 × 10⁴⁴ erg/s" in (tmp_path / "report.html").read_text("utf-8")
    assert "$<44.17$" in (tmp_path / "latex/stack.tex").read_text("utf-8")
