"""Long checks of the SED fit: `python calibration/sed.py [FOLDER]`.

FOLDER holds the public catalogues and models that docs/validation.md credits. Otherwise only the
simulations run, on the toy SSP library.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import xcore
from xcore.io.filters import FilterLibrary
from xcore.io.tables import read_table
from xcore.physics.light import LIGHT_SPEED, luminosity_per_flux
from xcore.sed.grid import TemplateGrid
from xcore.sed.ladder import InfraredTemplate, uv_ir_sfr
from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp


def show(label, difference, within):
    difference = np.asarray(difference)
    median = np.median(difference)
    print(
        f"  {label:<44} n {difference.size:>5}  median {median:+.3f}  "
        f"NMAD {1.4826 * np.median(abs(difference - median)):.3f}  rms {difference.std():.3f}  "
        f"within {within:g}: {np.mean(abs(difference) <= within):.1%}"
    )


def wandering(dex, memory, count, ages, rng):
    """A damped random walk of log SFR, followed in steps of 5 Myr and averaged over each SSP."""
    times, kept = np.arange(0, ages[-1] + 5e6, 5e6), np.exp(-5e6 / memory)
    steps = rng.normal(0, dex, (count, len(times)))
    steps[:, 1:] *= np.sqrt(1 - kept**2)
    return averaged(10 ** lfilter([1], [1, -kept], steps), times, ages)


def one_burst(count, ages, rng):
    """In half of the galaxies, 2 to 10 times the SFR for 30 to 200 Myr of the last 500."""
    times = np.arange(0, ages[-1] + 5e6, 5e6)
    end, length = rng.uniform(-1e8, 5e8, (count, 1)), rng.uniform(3e7, 2e8, (count, 1))
    rise = (10 ** rng.uniform(0.3, 1, (count, 1)) - 1) * (rng.random((count, 1)) < 0.5)
    return averaged(1 + rise * ((times >= end) & (times < end + length)), times, ages)


def stepped(dex, count, ages, rng):
    """Independent factors in seven bins of age, as non-parametric histories have."""
    bins = np.searchsorted([3e7, 1e8, 3e8, 1e9, 3e9, 6e9], ages)
    return 10 ** rng.normal(0, dex, (count, 7))[:, bins]


def averaged(rates, times, ages):
    starts = np.searchsorted(times, np.append(0, ages[1:] + ages[:-1]) / 2, side="right") - 1
    return np.add.reduceat(rates, starts, axis=1) / np.diff(starts, append=len(times)).clip(min=1)


HISTORIES = {
    "smooth": None,
    "0.3 dex over 30 Myr": partial(wandering, 0.3, 3e7),
    "0.3 dex over 300 Myr": partial(wandering, 0.3, 3e8),
    "0.2 dex over 100 Myr": partial(wandering, 0.2, 1e8),
    "0.4 dex over 100 Myr": partial(wandering, 0.4, 1e8),
    "0.3 dex in seven bins": partial(stepped, 0.3),
    "0.5 dex in seven bins": partial(stepped, 0.5),
    "one burst in half": one_burst,
}


def bursty(model, filters, count=1500):
    print("Share within ±err, of mass and SFR: with no allowance for bursts, and by default")
    for name, bursts in HISTORIES.items():
        truth, photometry = mock(model, filters, count, bursts=bursts)
        fits = [xcore.fit_seds(photometry, each) for each in (replace(model, bursts=0), model)]
        pulls = [
            abs(fit[column] - truth[f"true_{column}"].data) / fit[f"{column}_err"]
            for fit in fits
            for column in ("log_mass", "log_sfr")
        ]
        pulls = [each[np.isfinite(each)] for each in pulls]
        print(f"  {name:22}", *(f"{np.mean(each < 1):.0%}" for each in pulls), end="; rms ")
        print(*(f"{np.sqrt(np.mean(each**2)):.2f}" for each in pulls[2:]), end="; over 3.5σ ")
        print(*(f"{np.mean(each > 3.5):.1%}" for each in pulls[2:]))


def mock(model, filters, count=4000, **options):
    truth = simulate_photometry(count, model, filters, seed=1, **options)
    bands = [(f"F{n}", f"E{n}", curve) for n, curve in enumerate(filters, 1)]
    return truth, xcore.read_photometry(truth, zeropoint=23.9, bands=bands)


def coverage(label, model, filters, **options):
    truth, photometry = mock(model, filters, **options)
    fit = xcore.fit_seds(photometry, replace(model, bursts=0))
    kept = np.isfinite(fit["log_mass"])
    print(f"{label}: {fit}")
    for name in ("log_mass", "log_sfr"):
        true = np.array(truth[f"true_{name}"])
        between = (fit[f"{name}_16"] < true) & (true < fit[f"{name}_84"])
        inside = abs(fit[name] - true) < fit[f"{name}_err"]
        print(f"  {name}: 16-84 holds {between[kept].mean():.1%}, ±err {inside[kept].mean():.1%}")
        show(name, (fit[name] - true)[kept], 0.1)
    for name in ("u_v", "v_j"):
        show(name, (fit[name] - truth[f"true_{name}"])[kept], 0.1)


def gridding(model, filters):
    truth, photometry = mock(model, filters)
    print("Share of galaxies in the fullest tenth of 0.005 dex bins of log sSFR, -10 to -8")
    values = {"truth": truth["true_log_sfr"] - truth["true_log_mass"]}
    for estimate in ("best", "mean"):
        fit = xcore.fit_seds(photometry, model, estimate=estimate)
        values[estimate] = fit["log_sfr"] - fit["log_mass"]
    for name, ssfr in values.items():
        counts = np.sort(np.histogram(ssfr, 400, (-10, -8))[0])
        print(f"  {name:<6} {counts[-40:].sum() / counts.sum():.1%}")


def hubble_deep_field(folder, ssp):
    print("HDF-N against FAST++")
    results = folder / "hdfn/hdfn_fs99.fout"
    photometry = xcore.read_photometry(
        results.with_suffix(".cat"), zeropoint=25, filters=folder / "models/FILTER.RES.latest"
    )
    fit = xcore.fit_seds(photometry, xcore.SedModel(ssp=ssp, grid=results), estimate="best")
    theirs = xcore.join_hosts({"id": fit["id"]}, results)
    for name in ("log_mass", "log_sfr"):
        show(name, fit[name] - theirs[name], 0.05)


def zfourge(folder, ssp):
    print("UDS against ZFOURGE")
    uds, filters = folder / "uds", FilterLibrary(folder / "models/FILTER.RES.DR34.latest")
    photometry = xcore.read_photometry(uds / "uds.cat", zeropoint=25, filters=filters)
    theirs = xcore.join_hosts({"id": photometry.ids}, [uds / "uds.fout", *uds.glob("*.rf")])
    options = {"ssp": ssp, "grid": TemplateGrid.of(uds / "uds.fout")}
    fit = xcore.fit_seds(photometry, xcore.SedModel(**options), estimate="best")
    show("log_mass", fit["log_mass"] - theirs["log_mass"], 0.05)
    exact = xcore.SedModel(**options, rest_filters=[filters[n] for n in (153, 155, 161)])
    exact = xcore.fit_seds(photometry, exact)
    for name in ("u_v", "v_j"):
        show(name, fit[name] - theirs[name], 0.1)
        show(f"{name}, outlines less the true curves", fit[name] - exact[name], 0.01)
    l_2800 = theirs["rest_274"] * 10**-0.44 * luminosity_per_flux(fit["z"], xcore.Cosmology())
    l_2800 = np.array(l_2800) * LIGHT_SPEED / 2800
    show("log_l2800, against their 2800 Å flux", fit["log_l2800"] - np.log10(l_2800), 0.05)
    infrared(folder, dict(zip(fit["id"], l_2800, strict=True)))


def infrared(folder, from_flux):
    table = read_table(folder / "uds/uds.sfr.cat")
    detected = table.numbers("f24") > 3 * table.numbers("e24")
    names = ("id", "z_peak", "f24", "LIR24", "L2800", "SFR_UVIR")
    ids, z, f24, l_ir, l_2800, sfr = (table.numbers(name)[detected] for name in names)
    factors = InfraredTemplate.from_table(folder / "models/wuyts2008_lir_conversion.txt")
    spectrum = InfraredTemplate.from_spectrum(folder / "models/template_W08.txt")
    ours, from_flux = factors.luminosity(f24, z), np.array([from_flux[i] for i in ids])
    ratios = {
        "SFR from their L_IR and L2800": uv_ir_sfr(l_ir, l_2800) / sfr,
        "SFR from their f24 and L2800": uv_ir_sfr(ours, l_2800) / sfr,
        "SFR from their f24 and 2800 Å flux": uv_ir_sfr(ours, from_flux) / sfr,
        "Wuyts's table over their L_IR": ours / l_ir,
        "their 2800 Å flux over (1 + z) their L2800": from_flux / l_2800 / (1 + z),
        "our conversion over Wuyts's table": spectrum.luminosity(f24, z) / ours,
    }
    for label, ratio in ratios.items():
        show(label, np.log10(ratio), 0.03)


def main(folder=None):
    model, filters = xcore.SedModel(ssp=toy_ssp()), toy_filters()
    if folder:
        folder = Path(folder)
        hubble_deep_field(folder, folder / "models/bc03_hr_chab_z0.02.npz")
        zfourge(folder, folder / "models/bc03_hr_chab_z0.02.npz")
        model = xcore.SedModel(ssp=folder / "models/fsps_v2.2_chab_z0.019.npz")
    coverage("10 bands to 26 mag", model, filters)
    coverage("5 bands to 24 mag", model, filters[:5], depth=24, z_range=(0.1, 1))
    coverage("30 bands to 28 mag", model, filters * 3, depth=28)
    coverage("The G17 grid", xcore.SedModel(ssp=model.ssp, grid="g17"), filters)
    exact = xcore.SedModel(ssp=model.ssp, template_error=None)
    coverage("No template error", exact, filters)
    if folder:
        with_agn = xcore.SedModel(ssp=model.ssp, agn=sorted(folder.glob("models/agn/*norm.sed")))
        coverage("30% AGN", with_agn, filters, count=2000, agn_fraction=0.3)
    bursty(model, filters)
    gridding(model, filters)


if __name__ == "__main__":
    main(*sys.argv[1:])
