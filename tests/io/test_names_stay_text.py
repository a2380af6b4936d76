"""Field and file names are shown as they are, and never read as HTML, mathtext or LaTeX."""

import numpy as np
from astropy.table import Table

import xcore
from xcore.io.latex import write_latex

NAMES = ["<script>", "a_b&c", r"$\oops$"]


def test_in_the_report_and_its_figures(xcore_command, tmp_path):
    galaxies = xcore.simulate_galaxies(600, seed=1)
    galaxies["field"] = np.resize(NAMES, len(galaxies))
    path = tmp_path / "<b>$^$.csv"
    galaxies.write(path)
    bins = ["--z-bins", "0.1,4", "--mass-bins", "8,12", "--no-jackknife"]
    code, printed = xcore_command("fit", path, *bins, "--out", tmp_path / "out")
    assert code == 0, printed
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert all(text in page for text in ("&lt;script&gt;", "a_b&amp;c", NAMES[2], "&lt;b&gt;$^$"))
    assert "<script>" not in page


def test_in_latex(tmp_path):
    write_latex(Table({"field": NAMES}), tmp_path / "t.tex")
    assert (tmp_path / "t.tex").read_text().splitlines()[6:9] == [
        r"\textless{}script\textgreater{} \\",
        r"a\_b\&c \\",
        r"\$\textbackslash{}oops\$ \\",
    ]
