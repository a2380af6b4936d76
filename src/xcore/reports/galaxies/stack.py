"""The report of `xcore stack`."""

from xcore.galaxies.means.stack import Stack
from xcore.imaging.stacked import StackedImage
from xcore.plots import style
from xcore.reports.galaxies.report import add_sky, left_out_facts
from xcore.reports.page import Report
from xcore.reports.words.stack import of_stack

_MEANS = (
    "A thick bar is the 90 % interval of the mean of these very objects. A thin one adds the "
    "scatter between samples like them, and is the one to use when you compare bins. Arrows are "
    "95 % limits."
)


def add_stack(report: Report, result: Stack, images: dict[str, StackedImage]) -> None:
    """The means, each bin's stacked image, and what was assumed."""
    table, report.summary = result.to_table(), of_stack(result)
    report.heading("Means")
    result.plot(ax := style.single((style.COLUMN if len(table) <= 6 else style.PAGE, 3.2)))
    report.figure("means", ax.figure, _MEANS)
    if len(bands := result.band_table()) > len(table):
        report.results(bands, "Each band on its own.")
    for name, image in images.items():
        figure, (left, right) = style.panels(2, size=(style.PAGE / 2, 2.7), share=False)
        image.plot(left)
        image.plot_profile(right)
        caption = f"The first band's image about {image.n_objects:,} positions, and its profile."
        report.figure(name, figure, caption)
    report.heading("Sample and settings")
    settings = {name: v for name, v in table.meta.items() if name != "left_out" and v is not None}
    galaxies = result.galaxies
    report.facts({"table": galaxies.table.origin, **left_out_facts(galaxies.left_out), **settings})
    add_sky(report, galaxies)
