"""The report of `xcore stack`."""

from xcore.galaxies.means.stack import Stack
from xcore.imaging.stacked import StackedImage
from xcore.plots import style
from xcore.reports.galaxies.report import add_sky, left_out_facts
from xcore.reports.page import Report
from xcore.reports.words.stack import of_stack


def add_stack(report: Report, result: Stack, images: dict[str, StackedImage]) -> None:
    """The means, each bin's stacked image, and what was assumed."""
    table, report.summary = result.to_table(), of_stack(result)
    report.heading("Means")
    result.plot(ax := style.single((max(4.0, 0.6 * min(len(table), 20)), 3.4)))
    report.figure("means", ax.figure, "Means with 90 % intervals; triangles are 95 % limits.")
    if len(bands := result.band_table()) > len(table):
        report.results(bands, "Each band on its own.")
    for name, image in images.items():
        figure, (left, right) = style.panels(2, size=(4.2, 3.3), share=False)
        image.plot(left)
        image.plot_profile(right)
        caption = f"The first band's image about {image.n_objects:,} positions, and its profile."
        report.figure(name, figure, caption)
    report.heading("Sample and settings")
    settings = {name: v for name, v in table.meta.items() if name != "left_out" and v is not None}
    galaxies = result.galaxies
    report.facts({"table": galaxies.table.origin, **left_out_facts(galaxies.left_out), **settings})
    add_sky(report, galaxies)
