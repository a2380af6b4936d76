"""Long checks of the AGN fits: `python calibration/accretion.py [CHECK ...]`.

The checks are integrals, coverage, galaxies, variants, parametric, routes and cosmos. The last
needs the public data in ../shared/data, beside the checkout. No AGN is absorbed here.
"""

import runpy
import sys
from pathlib import Path

import numpy as np

import xcore
from xcore.agn import AccretionRate, Assumptions, fit_parametric
from xcore.inference.executors import run_jobs
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW
from xcore.simulate.agn import Truth, simulate_surveys

TESTS = Path(__file__).parents[1] / "tests" / "agn"
NONE = Assumptions(absorption="none")


def integrals():
    quadrature = runpy.run_path(str(TESTS / "quadrature.py"))
    offsets, pulls, ratios, covered = [], [], [], []
    for case in quadrature["cases"]().values():
        for model in quadrature["MODELS"].values():
            truth, values, errors = quadrature["compare"](case, *model, repeats=2000)
            reported = np.sqrt((errors**2).mean(axis=0))
            noisy = reported > 0.005 * truth  # above the quadrature's own error
            offsets += list(values.mean(axis=0) / truth - 1)
            pulls += list(
                (values.mean(axis=0) - truth) / np.hypot(reported / 2000**0.5, 0.002 * truth)
            )
            ratios += list((values.std(axis=0) / reported.clip(min=1e-300))[noisy])
            covered += list((np.abs(values - truth) < 2.353 * errors)[:, noisy].mean(axis=0))
    print(f"{len(offsets)} integrals over 2,000 seeds")
    print(f"  mean less quadrature: rms {np.std(offsets):.2%}, or {np.std(pulls):.2f} of its error")
    print(f"  true scatter over reported error: {min(ratios):.2f} to {max(ratios):.2f}")
    print(f"  90 % Student intervals hold the quadrature in {np.mean(covered):.1%}")


def score(label, estimates, truth, cells=True):
    """Coverage and bias over the constrained values of many surveys' estimates."""
    firm = np.array([estimate.constrained for estimate in estimates]) & cells
    low, median, high = np.array([estimate.band for estimate in estimates]).swapaxes(0, 1)
    offsets = np.log10(median / (truth + 1e-99))
    by_survey = [
        row[chosen].mean() for row, chosen in zip(offsets, firm, strict=True) if chosen.any()
    ]
    print(
        f"{label:<52} {firm.sum() / len(firm):5.1f} cells"
        f"  covered {((low <= truth) & (truth <= high))[firm].mean():6.1%}"
        f"  bias {offsets[firm].mean():+.3f} ± {np.std(by_survey) / np.sqrt(len(firm)):.3f} dex"
    )


def fitted(function, mocks, assumptions=NONE, **options):
    fits = run_jobs(lambda one: function(one, jobs=1, assumptions=assumptions, **options), mocks)
    if failed := sum(not fit.diagnostics.converged for fit in fits):
        print(f"  ({failed} of the next {len(fits)} fits did not converge)")
    return fits


def mock_surveys(truth, count, **options):
    return run_jobs(
        lambda seed: simulate_surveys(seed, truth=truth, **options).surveys(), range(count)
    )


def coverage(count=40):
    for name, truth in (("smooth", Truth()), ("staircase", Truth(smooth=False))):
        mocks = mock_surveys(truth, count)
        for within in ("smooth", "constant"):
            fits = fitted(xcore.fit_accretion, mocks, within_cells=within)
            binned = fitted(xcore.fit_xlf, mocks, within_cells=within)
            phi, label = truth.luminosity_function(binned[0].bins), f"{name} truth, {within} cells"
            rebuilt = [fit.luminosity_function() for fit in fits]
            score(f"{label}: P", [fit.density for fit in fits], truth.cell_means())
            score(f"{label}: binned phi", [fit.density for fit in binned], phi)
            score(f"{label}: phi from P", rebuilt, phi)
            ratios = [
                np.log10(one.median / other.density.median)[
                    one.constrained & other.density.constrained
                ]
                for one, other in zip(rebuilt, binned, strict=True)
            ]
            ratios = np.concatenate(ratios)
            print(
                f"  from P less binned: {ratios.mean():+.3f} dex, rms {ratios.std():.3f};", end=""
            )
            print(f" integrals' error at most {max(f.integral_error for f in fits):.2f} widths")


def galaxies(count=40):
    """The faint cells are those at z < 1 below λ = 0.001, or below 10⁴² erg/s."""
    truth = Truth()
    for amplitude in (1, 0.5, 0, 2, [0, 1, 0, 1]):
        mocks = mock_surveys(truth, count, galaxies=amplitude)
        for function, faint in ((xcore.fit_accretion, -3), (xcore.fit_xlf, 42)):
            fits = fitted(function, mocks)
            bins, densities = fits[0].bins, [fit.density for fit in fits]
            values = truth.cell_means() if bins.with_mass else truth.luminosity_function(bins)
            label = f"galaxies × {amplitude}: {fits[0].symbol}"
            score(label, densities, values)
            cells = (bins.z_edges[1:, None] <= 1) & (bins.edges[1:] <= faint)
            score(f"{label}, faint cells", densities, values, cells)


def variants(count=20):
    truth, paper = Truth(), Assumptions(absorption="none", normal_galaxies="paper")
    mocks, cells = mock_surveys(truth, count), truth.cell_means()
    fits = fitted(xcore.fit_accretion, mocks, assumptions=paper)
    score("eq. 8 as printed", [fit.density for fit in fits], cells)
    faint = np.median([np.log10(fit.density.median[0, 4:7] / cells[0, 4:7]) for fit in fits], 0)
    print(f"  log lambda = -4.5 to -3 at z < 0.5 is off by {faint.round(2)} dex")
    fits = fitted(xcore.fit_accretion, mocks[:12], prior="independent")
    score("independent cells", [fit.density for fit in fits], cells)
    fits = fitted(xcore.fit_accretion, mocks[:10], mass_bins=[10, 10.5, 11, 11.5])
    score("in mass bins", [fit.density for fit in fits], cells[:, None])
    options = Assumptions(
        absorption="none", accretion_rate=AccretionRate(bolometric="marconi", scatter=0.38)
    )
    fits = fitted(
        xcore.fit_accretion, mock_surveys(Truth(assumptions=options), count), assumptions=options
    )
    score("Marconi's correction and 0.38 dex of scatter", [fit.density for fit in fits], cells)
    edges = [-10, -6, -5, *np.arange(-4, 2.1, 0.25)]
    fits = fitted(xcore.fit_accretion, mocks, lambda_bins=edges)
    score(
        "0.25 dex cells",
        [fit.density for fit in fits],
        truth.cell_means(fits[0].bins),
    )


def parametric(count=12):
    """A third of the mocks each have all, none and twice the normal galaxies."""
    truth = np.array(BROKEN_POWER_LAW.values)
    for start, amplitude in enumerate((1, 0, 2)):
        mocks = [simulate_surveys(seed, galaxies=amplitude) for seed in range(start, count, 3)]
        tables = [
            fit_parametric(mock.surveys(), "broken", assumptions=NONE).to_table() for mock in mocks
        ]
        inside = np.concatenate(
            [((t["value_05"] < truth) & (truth < t["value_95"]))[t["constrained"]] for t in tables]
        )
        pulls = np.mean([(t["value"] - truth) / t["error"] for t in tables], axis=0).round(1)
        print(f"galaxies × {amplitude}: 90 % intervals hold {inside.sum()} of {len(inside)}")
        print(
            "  mean offsets in errors:",
            dict(zip(BROKEN_POWER_LAW.parameters, pulls.tolist(), strict=True)),
        )


def routes(count=20):
    compare = runpy.run_path(str(TESTS / "universe.py"))["differences"]
    offsets, overlap = np.hstack([compare(seed) for seed in range(count)])
    print(
        f"galaxies less detections in {len(offsets)} cells of {count} universes: "
        f"{offsets.mean():+.3f} dex, rms {offsets.std():.3f}; bands overlap in {overlap.mean():.1%}"
    )


def cosmos():
    public = runpy.run_path(str(TESTS / "cosmos.py"))
    folder = Path(__file__).parents[2] / "shared" / "data"
    survey = public["read_cosmos"](folder)
    print(public["against_lade"](survey))
    fit = xcore.fit_accretion(survey, z_bins=public["Z_EDGES"], assumptions=NONE)
    print(fit, fit.census, *fit.warnings, sep="\n")
    for name in ("against_g17", "against_g17_duty_cycles", "against_aird18"):
        print(name, *public[name](fit, folder).pformat(), sep="\n")


if __name__ == "__main__":
    checks = {
        f.__name__: f for f in (integrals, coverage, galaxies, variants, parametric, routes, cosmos)
    }
    for name in sys.argv[1:] or checks:
        checks[name]()
