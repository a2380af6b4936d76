"""Figures show what may be quoted, in the user's style, and their tables hold what they show."""

import matplotlib as mpl
import numpy as np
import pytest
from astropy.table import Table
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from PIL import Image

import xcore
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.plots import marks, style
from xcore.plots.layout.sheet import Sheet
from xcore.plots.numbers import numbers_of
from xcore.plots.relations import relation_band
from xcore.reports.galaxies.distributions import distribution_grid
from xcore.reports.galaxies.sequences import duty_cycles
from xcore.reports.saving import save_figure

NAMES = ['#a "b" c', r"$\oops$"]


@pytest.fixture(scope="module")
def rates():
    table = xcore.simulate_galaxies(2400, seed=1, z_range=(0.5, 1.5), mass_range=(10, 11))
    table["kind"] = np.resize(NAMES, len(table))
    edges = {"z": [0.5, 1, 1.5], "log_mass": [10, 10.4, 11], "kind": None}
    return xcore.fit_bins(table, edges, quantity="lambda", jobs=1)


def shown(result):
    return numbers_of(result.plot(Figure().subplots()).figure)


def test_saved_duty_cycles_are_the_table_s_and_name_the_binned_column(rates, tmp_path):
    save_figure(figure := duty_cycles(table := rates.to_table()), tmp_path / "duty.png")
    saved = Table.read(tmp_path / "duty.ecsv")
    assert figure.get_figwidth() == style.PAGE
    for row in table:
        panel = f"duty, log M = {row['log_mass_min']:g}–{row['log_mass_max']:g}"
        own = saved[(saved["panel"] == panel) & (saved["series"] == f"kind = {row['kind']}")]
        (point,) = own[np.isclose(own["x"], row["z"])]
        assert point["status"] == row["status"]
        name = "duty_limit" if row["status"] == "upper_limit" else "duty_50"
        assert 10 ** point["y"] == pytest.approx(row[name], rel=1e-4)


def test_distributions_lie_on_a_grid_of_mass_by_redshift(rates):
    figure = distribution_grid(rates)
    panels = {panel.get_label(): panel.box for panel in figure.artists}
    corner = panels["z = 0.5–1, log M = 10–10.4"]
    assert np.sign(panels["z = 1–1.5, log M = 10–10.4"] - corner).tolist() == [1, 0, 0, 0]
    assert np.sign(panels["z = 0.5–1, log M = 10.4–11"] - corner).tolist() == [0, 1, 0, 0]
    table = numbers_of(figure)
    own = table[table["panel"] == "z = 0.5–1, log M = 10–10.4"]
    own = own[own["series"] == f"kind = {NAMES[0]}"]
    density = rates.fits[0].density(own["x"].value)
    np.testing.assert_allclose(10 ** own["y_high"], density.band[2])
    assert own["status"].tolist() == density.status.tolist()


def test_what_is_too_faint_to_see_does_not_look_like_a_peak():
    table = xcore.simulate_galaxies(300, seed=1, z_range=(1, 1.5), mass_range=(10, 10.5))
    table["counts"] = np.random.default_rng(1).poisson(table["background"])
    fit = xcore.fit_distribution(table)
    ax = fit.plot(Figure().subplots())
    drawn = numbers_of(ax.figure)
    curve = drawn[drawn["series"] == "fit, with 90 % band"]
    assert curve["y"].max() < np.log10(fit.unchecked().band(fit.grid.log_peaks[0])[1]) - 0.5
    assert "measured" not in curve["status"]
    assert ax.lines[0].get_linestyle() == ":"
    (limit,) = drawn[drawn["status"] == "upper_limit"]
    assert limit["x"] == fit.peak().limit


def test_a_stack_shows_its_sampling_error():
    result = xcore.stack(xcore.simulate_galaxies(2000, seed=1), {"z": [0.1, 1, 4]})
    drawn = shown(result)
    wide = drawn[np.char.endswith(drawn["series"], "with sampling error")]
    expected = result["lx_50"].value + 1.645 * result["lx_sampling_err"].value
    np.testing.assert_allclose(10 ** wide["y_high"], expected)


def test_a_relation_s_band_is_that_of_its_covariance():
    at, relation = {"log_mass": np.array([9.0, 11.0]), "z": 3.0}, MAIN_SEQUENCE_A17
    slopes = np.array([[1, 1], at["log_mass"] - 10.2, [np.log10(2)] * 2])
    error = np.linalg.norm(slopes * relation.errors[:, None], axis=0)
    expected = relation(**at) + np.outer([-1.645, 0, 1.645], error)
    np.testing.assert_allclose(relation_band(relation, **at), expected, rtol=1e-9)


def test_the_user_s_axes_and_style_are_kept(rates):
    own = {"font.size": 20, "lines.linewidth": 4, "axes.prop_cycle": mpl.cycler(c=["red", "lime"])}
    with mpl.rc_context(own):
        ax = Figure().subplots()
        for fit in rates.fits[:2]:
            fit.plot(ax)
    curves = [line for line in ax.lines if line.get_label() == "fit, with 90 % band"]
    assert [to_hex(line.get_color()) for line in curves] == ["#ff0000", "#00ff00"]
    assert curves[0].get_linewidth() == 4
    assert ax.get_legend().get_texts()[0].get_size() > 15
    assert ax.figure.axes == [ax]


def test_a_panel_draws_a_value_at_its_tick(tmp_path):
    sheet = Sheet(2, xlim=(0, 4), ylim=(-2, 2))
    marks.dots(panel := sheet.panels[1], [3], [1], "_one", "red", size=2)
    save_figure(figure := sheet.finished(), tmp_path / "dot.png")
    with Image.open(tmp_path / "dot.png") as image:
        rows, columns = np.nonzero((np.asarray(image)[::-1] == (255, 0, 0)).all(axis=2))
    ticks = [text.get_position() for text in figure.texts if text.get_text() in ("3", "1")]
    place = np.array([columns.mean(), rows.mean()]) / figure.dpi
    assert place == pytest.approx(panel.box[:2] + 0.75 * panel.box[2:], abs=0.015)
    assert min(abs(x - place[0]) for x, _ in ticks) < 0.015


@pytest.mark.parametrize("count", [2, 4, 7])
def test_ordered_colours_keep_their_order_in_grey(count):
    greys = np.array([to_rgb(colour) for colour in style.ramp(count)]) @ [0.299, 0.587, 0.114]
    assert np.diff(greys).min() > 0.4 / count
