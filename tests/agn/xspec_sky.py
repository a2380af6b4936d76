"""Surveys whose AGN are absorbed as XSPEC has it, with N_H that is not the fits' prior."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import xcore
from xcore.simulate.agn import MockField, Truth

GALAXIES = runpy.run_path(str(Path(__file__).parents[2] / "calibration" / "absorbed_sky.py"))
SKIES, RATES = GALAXIES["SKIES"], GALAXIES["rates"]
BANDS = {"soft": (0.5, 2.0), "hard": (2.0, 7.0)}
COLUMNS = {"chandra": "acis_cdfs", "xmm": "pn"}
ECF = {"chandra": {"soft": 6.5e-12, "hard": 2.1e-11}, "xmm": {"soft": 1.6e-12, "hard": 7e-12}}


@dataclass(frozen=True, kw_only=True, eq=False)
class XspecTruth(Truth):
    reflection: float = 1

    def log_transmission(self, spectra, log_nh, z, rng):
        index, logs = rng.normal(1.9, 0.15, len(z)).clip(1.7, 2.1), []
        for spectrum in spectra:
            column = f"{COLUMNS[spectrum.arf]}_{'soft' if spectrum.band[0] < 2 else 'hard'}"
            # XSPEC's clearest spectrum, less its absorption and cut-off, is a bare power law.
            bare = RATES(0, column)([1.9, 20, 1.0])[0] + 0.1 * np.log10((1 + z) / 2)
            bare -= np.log10(GALAXIES["UNREFLECTED"].transmission(spectrum, 20, 1.0))
            logs.append(RATES(self.reflection, column)((index, log_nh.clip(max=25), z)) - bare)
        return np.array(logs)


def absorption(sky):
    def density(log_nh, log_lx, z):
        obscured, mild, heavy, thick = sky(log_lx, z)
        clear = 1 - obscured
        shares = [clear * (1 - mild), clear * mild, obscured * (1 - heavy), obscured * heavy]
        return np.select([log_nh < edge for edge in range(21, 26)], [*shares, obscured * thick])

    return xcore.Absorption.from_function(density, sky.__name__)


def simulated(seed, sky, band, *, reflection=1, second=False, **options):
    """Three fields of about 4,000 sources in all, selected in one band."""
    other = "hard" if band == "soft" else "soft"
    fields = [
        MockField(
            name, area * (1 + (band == "hard")), exposure, background, BANDS[band],
            ecf=ECF[arf][band], photometric=0.4, arf=arf,
            second_band=BANDS[other] if second else None, second_ecf=ECF[arf][other],
        )
        for name, area, exposure, background, arf in [
            ("deep", 0.3, 2e6, 10, "chandra"),
            ("medium", 2.0, 1.8e5, 2, "chandra"),
            ("wide", 10, 1e4, 4, "xmm"),
        ]
    ]  # fmt: skip
    options.setdefault("truth", XspecTruth(reflection=reflection))
    return xcore.simulate_surveys(seed, fields=fields, absorption=absorption(sky), **options)
