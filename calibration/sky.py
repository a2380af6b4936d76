"""Fits on skies that are not Poisson: `python calibration/sky.py [CHECK ...]`."""

import sys

import numpy as np
from absorbed_sky import drawn_log_nh, rates, thin
from crowded_sky import TELESCOPES, crowded_galaxies

import xcore
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.simulate.galaxies import PowerLawAgn, observe


def with_interlopers(tables, seed, per_aperture=0.3, blanks=4):
    """Each aperture, and its new blanks, gains a Poisson number of unrelated sources.

    They follow N(> S) ∝ S^−0.9 above 10⁻¹⁶·⁵. Between a soft and a hard table,
    they have the colours of absorbed AGN at z = 0.5 to 2.
    """
    rng, size = np.random.default_rng([seed, 16]), len(tables[0])
    tables = [table.copy() for table in tables]
    for prefix in ["", *(f"blank{k + 1}_" for k in range(blanks))]:
        rows = np.repeat(np.arange(size), rng.poisson(per_aperture, size))
        flux = (10**-16.5 * rng.random(len(rows)) ** (-1 / 0.9)).clip(max=1e-12)
        z, index = rng.uniform(0.5, 2, len(rows)), rng.normal(1.9, 0.15, len(rows)).clip(1.7, 2.1)
        spectra = index, drawn_log_nh(thin, 0 * z, z, rng), z
        soft, hard = (10 ** rates(0, f"acis_cdfs_{band}")(spectra) for band in ("soft", "hard"))
        for table, share in zip(tables, (soft, hard), strict=False):
            share = 2 * share / (soft + hard) if tables[1:] else 1.0
            light = (
                np.bincount(rows, flux * share, size) * table["exposure"] * table["eef"] / 6.5e-12
            )
            if prefix:
                table[f"{prefix}counts"] = rng.poisson(table["background"])
                table[f"{prefix}background"] = table["background"]
                table[f"{prefix}exposure"] = table["exposure"]
            table[f"{prefix}counts"] += rng.poisson(light)
    return tables


def shallow_sample(count, seed, duty):
    """Galaxies at a tenth of the usual depth, of which ``duty`` have λ over 0.01 on average."""
    agn = PowerLawAgn(fraction=duty, evolution=0, log_range=(32.01, 34))
    table = xcore.simulate_galaxies(
        count, seed=seed, z_range=(0.5, 1), mass_range=(9.5, 10.5), agn=agn
    )
    table["exposure"] /= 10
    table["counts"] = observe(table, table["true_log_lx"].data, np.random.default_rng([seed, 1]))
    return table


def limits(count, duty, repeats):
    """For each sample: whether it gives a limit, whether a measurement, and its limit."""
    fits = [
        xcore.fit_rates(shallow_sample(count, seed, duty), seed=seed, absorption="none")
        for seed in range(repeats)
    ]
    statuses = np.array([fit.duty_cycle().status for fit in fits])
    return (
        statuses == "upper_limit",
        statuses == "measured",
        np.array([f.duty_limit() for f in fits]),
    )


def report_limits():
    for count in 300, 3000:
        for duty in 0, 0.001, 0.003, 0.01, 0.03:
            limited, measured, limit = limits(count, duty, 60)
            print(
                f"{count} galaxies, {duty:.1%} active: {limited.mean():.0%} limits, "
                f"{measured.mean():.0%} measured. The limits, about {np.median(limit):.2%}, "
                f"hold in {np.mean(limit > duty):.0%}",
                flush=True,
            )


def nearby(seed, scale, count=60_000):
    """A sample whose background outweighs its galaxies, with a map that is off by ``scale``."""
    table = xcore.simulate_galaxies(count, seed=seed, z_range=(0.1, 1), mass_range=(8.5, 10.5))
    table["background"] *= 10
    table["counts"] = observe(table, table["true_log_lx"].data, np.random.default_rng([seed, 1]))
    table["background"] *= scale
    return table


def pulls(relation):
    return (np.array(relation.values) - MAIN_SEQUENCE_A17.values) / relation.errors


def report_scales():
    for scale in 0.97, 1.03:
        for error in 0, 0.02:
            galaxies = xcore.read_galaxies(nearby(0, scale), background_err=error)
            found = pulls(xcore.fit_sequence(galaxies, check=False).unchecked().relation).round(1)
            print(
                f"A map × {scale}, background_err = {error}: a, b, c off by {found} σ", flush=True
            )


def report_images(repeats=6, count=10_000):
    for telescope in TELESCOPES:
        for sky in {"crowded": False}, {}, {"background": "particles"}, {"background": "annulus"}:
            rows = []
            for seed in range(repeats):
                table = crowded_galaxies(telescope, count, seed, **sky)
                band = xcore.fit_rates(table, absorption="none").duty_cycle().band
                rows.append(band / np.mean(table["true_log_lambda"] > -2))
            low, middle, high = np.transpose(rows)
            print(
                f"{telescope} {sky}: duty cycle {np.log10(middle.mean()):+.2f} dex off, "
                f"{np.mean(high - low):.0%} wide, "
                f"{np.sum((low < 1) & (high > 1))} of {repeats} cover",
                flush=True,
            )


def report_sequences(repeats=3, count=20_000):
    """On crowded and on empty images: a, b and c in σ and their errors, and the peak of one bin."""
    for telescope, z_range in (
        ("erosita", (0.01, 0.12)),
        ("xmm", (0.01, 0.15)),
        ("chandra", (0.05, 0.6)),
    ):
        for crowded in False, True:
            found, errors, peaks = [], [], []
            for seed in range(repeats):
                table = crowded_galaxies(telescope, count, seed, crowded=crowded, z_range=z_range)
                relation = xcore.fit_sequence(table, check=False).unchecked().relation
                found.append(pulls(relation))
                errors.append(relation.errors)
                table = table[
                    (table["z"] > 0.65 * z_range[1]) & (np.abs(table["log_mass"] - 10.5) < 0.25)
                ]
                peak = xcore.fit_distribution(table).peak()
                peaks.append(
                    (peak.log_lx - np.median(table["true_log_lx"]), peak.err_lo + peak.err_hi)
                )
            print(
                f"{telescope}, {crowded = }: {np.round(found, 1).tolist()} σ of "
                f"{np.mean(errors, axis=0).round(3)}; peaks {np.round(peaks, 2).tolist()}",
                flush=True,
            )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["scales", "limits", "images", "sequences"]:
        globals()[f"report_{name}"]()
