"""Draws time against sample size: `python benchmarks/plot_scaling.py RESULTS.json FIGURE.png`."""

import json
import sys
from pathlib import Path

from xcore.plots import style

runs = json.loads(Path(sys.argv[1]).read_text())["benchmarks"]
sizes = {"bright_bin": 7000}
ours, theirs, command = {}, {}, {}
for run in runs:
    if run["name"].startswith("test_against_numpyro") and run["params"].get("name") != "faint_bin":
        size = sizes.get(run["params"]["name"], run["params"]["name"])
        ours[size], theirs[size] = run["stats"]["median"], run["extra_info"]["NumPyro"]
    elif run["name"].startswith("test_one_large_bin"):
        command[run["params"]["count"]] = run["stats"]["median"]

figure, (ax,) = style.panels(size=(5.6, 3.4))
series = {"NumPyro": theirs, "xcore, library": ours, "xcore, whole command": command}
for (label, times), colour in zip(
    series.items(), (style.GREY, style.BLUE, style.ORANGE), strict=True
):
    ax.loglog(*zip(*sorted(times.items()), strict=True), "o-", color=colour, label=label)
ax.set(xlabel="galaxies in the bin", ylabel="seconds")
ax.legend(frameon=False, loc="lower right")
figure.savefig(sys.argv[2], dpi=100)
