"""Long checks on absorbed AGN: `python calibration/absorbed_surveys.py [CHECK ...]`.

The checks are one_band, two_bands, laws and cosmos. The last needs the public data in
../shared/data, beside the checkout.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
from absorbed_sky import SKIES
from accretion import TESTS, score

import xcore
from xcore.physics.published.luminosity_functions import BROKEN_POWER_LAW

SKY = runpy.run_path(str(TESTS / "xspec_sky.py"))
NONE = xcore.Assumptions(absorption="none")


def mocks(sky, band, count, **options):
    return [SKY["simulated"](seed, SKIES[sky], band, **options) for seed in range(count)]


def scored(label, made, **options):
    """Of P and of φ. Returns the fits of φ."""
    for function in (xcore.fit_accretion, xcore.fit_xlf):
        fits = [function(mock.surveys(), jobs=1, **options) for mock in made]
        truth, bins = made[0].truth, fits[0].bins
        values = truth.cell_means() if bins.with_mass else truth.luminosity_function(bins)
        width = np.median(
            [
                np.log10(f.density.band[2] / f.density.band[0])[f.density.constrained].mean()
                for f in fits
            ]
        )
        score(f"{label}: {fits[0].symbol}, {width:.2f} dex wide", [f.density for f in fits], values)
    return fits


def one_band(count=6):
    for band in ("soft", "hard"):
        scored(f"aird, {band}, absorption none", mocks("aird", band, count), assumptions=NONE)
        for sky in SKIES:
            scored(f"{sky}, {band}", mocks(sky, band, count))
        for strength in (0, 2):
            scored(f"aird, {band}, R = {strength}", mocks("aird", band, count, reflection=strength))


def two_bands(count=6):
    log_lx, z = np.array([43.0, 43.5, 44.0, 44.5]), np.array([0.5, 1.0, 2.0])
    cases = [(sky, 1) for sky in SKIES] + [("aird", 0), ("aird", 2)]
    for band in ("soft", "hard"):
        for sky, strength in cases:
            made = mocks(sky, band, count, reflection=strength, second=True)
            fits = scored(f"{sky}, {band} and a second band, R = {strength}", made)
            truth = SKIES[sky](log_lx, z[:, None])[0] + 0 * z[:, None]
            low, median, high = np.stack([f.obscured_fraction(log_lx, z).band for f in fits], 1)
            print(
                f"  obscured share: bias {np.mean(median - truth):+.3f}, rms "
                f"{np.mean((median - truth) ** 2) ** 0.5:.3f}, covered "
                f"{np.mean((low < truth) & (truth < high)):.0%}"
            )


def laws(count=4):
    truth, log_lambda, z = np.array(BROKEN_POWER_LAW.values), np.arange(-3, 0.1), np.c_[[0.5, 1, 2]]
    log_p = BROKEN_POWER_LAW(log_lambda=log_lambda, z=z)
    for band in ("soft", "hard"):
        for sky in ("aird", "buchner"):
            fits = [xcore.fit_parametric(m.surveys(), "broken") for m in mocks(sky, band, count)]
            low, high = np.stack([np.percentile(fit.draws, [5, 95], axis=0) for fit in fits], 1)
            offsets = [
                np.percentile(f.log_density(log_lambda, z) - log_p, [5, 50, 95], 0) for f in fits
            ]
            under, median, over = np.stack(offsets, 1)
            print(
                f"{sky}, {band}: parameters covered {np.mean((low < truth) & (truth < high)):.0%}; "
                f"P covered {np.mean((under < 0) & (over > 0)):.0%}, bias {median.mean():+.3f} dex"
            )


def cosmos():
    public = runpy.run_path(str(TESTS / "cosmos_bands.py"))
    folder = Path(__file__).parents[2] / "shared" / "data"
    for read in ("read_xmm", "read_legacy"):
        for second, absorption in ((False, "none"), (False, "ueda14"), (True, "ueda14")):
            offsets, fits = public["offsets"](folder, public[read], second, absorption)
            print(f"{read}, {absorption}, {1 + second} band(s), {offsets.shape[1]} cells", end="")
            for name, row in zip(
                ("soft − hard", "soft − Aird", "hard − Aird"), offsets, strict=True
            ):
                print(f"; {name} {np.median(row):+.2f} (scatter {row.std():.2f})", end="")
            print()
            for fit in fits[: 2 * second]:
                print(" ", fit.statement, *fit.warnings, sep="\n  ")
                print(
                    "  obscured at z = 1:",
                    fit.obscured_fraction([43.5, 44.5], 1).band.round(2).T.tolist(),
                )


if __name__ == "__main__":
    checks = {f.__name__: f for f in (one_band, two_bands, laws, cosmos)}
    for name in sys.argv[1:] or checks:
        checks[name]()
