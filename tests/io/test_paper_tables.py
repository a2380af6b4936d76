"""A printed table holds only what may be quoted, with the digits that its errors allow."""

import shutil
import subprocess

import numpy as np
import pytest
from astropy.table import Table

from xcore.io.latex import write_latex
from xcore.io.paper import numbers
from xcore.io.paper.formulae import FORMULAE
from xcore.io.paper.layouts import for_paper
from xcore.io.paper.markup import as_latex, as_text
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW, LADE, LDDE
from xcore.physics.relations import BY_NAME, SFR_SEQUENCE_A17

RELATIONS = [*BY_NAME.values(), SFR_SEQUENCE_A17, LADE, LDDE, BROKEN_POWER_LAW]


def duty_cycles(copies=1):
    statuses = ["measured", "upper_limit", "contaminated", "extrapolated"]
    columns = {"z_min": [0, 1, 2, 3], "z_max": [1, 2, 3, np.inf], "z": [0.6, 1.4, 2.2, 3.5]}
    columns |= {"kind": ["*α&", "[b]", "c", "d"], "n_galaxies": [1200] * 4, "status": statuses}
    columns |= {"mean_status": ["measured", "too_few", "upper_limit", "too_few"]}
    columns["duty_limit"] = [np.nan, 0.0811, np.nan, np.nan]
    for stem in ("duty", "mean_lambda", "bhar"):
        columns |= {f"{stem}_{n}": [v] * 4 for n, v in [("05", 0.02), ("50", 0.03), ("95", 0.05)]}
    return Table({name: values * copies for name, values in columns.items()})


@pytest.mark.parametrize(
    ("number", "printed"),
    [
        (numbers.with_errors(40.7412, 0.0312, 0.0312), r"$40.741\pm0.031$"),
        (numbers.with_errors(39.0871, 0.061, 0.047), r"$39.09^{+0.05}_{-0.06}$"),
        (numbers.between(-5.41, -5.0, -3.9), r"$-5.0^{+1.1}_{-0.4}$"),
        (numbers.with_errors(-0.004, 0.5, 0.5), r"$0.0\pm0.5$"),
        (numbers.with_errors(1234.5, 120, 120), r"$1234\pm120$"),
        (numbers.upper_limit(40.121, 2), "$<40.13$"),
        (numbers.upper_limit(-4.989, 2), "$<-4.98$"),
        (numbers.upper_limit(0.3), "$<0.30$"),
        (numbers.between(np.nan, 1, 2), r"\ldots{}"),
    ],
)
def test_digits_follow_the_error_and_limits_round_up(number, printed):
    assert as_latex(number) == printed


def test_only_what_may_be_quoted_is_printed():
    paper = for_paper(duty_cycles())
    assert [list(map(as_text, row))[:5] for row in paper.rows] == [
        ["0–1", "*α&", "1,200", "3.0 (+2.0, −1.0)", "−1.52 (+0.22, −0.18)"],
        ["1–2", "[b]", "1,200", "< 8.2", "…"],
        ["2–3", "c", "1,200", "…", "< −1.30"],
    ]
    assert "left out (1 of 4)" in paper.note
    assert "90 per cent interval" in paper.note


def test_every_built_in_relation_has_its_formula():
    assert {relation.name for relation in RELATIONS} == FORMULAE.keys()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_tables_compile_and_fit_their_pages(tmp_path):
    rows = [(each.name, name, 1.0, 0.1) for each in RELATIONS for name in each.parameters]
    relations = Table(rows=rows, names=["relation", "parameter", "value", "error"])
    tables = {"long": duty_cycles(60), "empty": duty_cycles()[3:], "relations": relations}
    for name, table in tables.items():
        write_latex(table, tmp_path / f"{name}.tex")
    body = r"\input{long}\input{relations}\begin{table}\caption{A}\input{empty}\end{table}"
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    command = ["pdflatex", "-halt-on-error", "-draftmode", document]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout
