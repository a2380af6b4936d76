"""The eight 5–10 keV catalogues of Fotopoulou et al. (2016), against each other and Aird+15."""

import runpy
from pathlib import Path

import numpy as np

import xcore

BANDS = runpy.run_path(str(Path(__file__).with_name("cosmos_bands.py")))
FIELDS = {
    "MAXI": None,
    "HBSS": "xmm",
    "XMM_COSMOS": "xmm",
    "LH": "xmm",
    "XMM_CDFS": "xmm",
    "Chandra_COSMOS": "chandra",
    "AEGIS": "chandra",
    "Chandra_CDFS": "chandra",
}
Z_EDGES, LX_EDGES = [0.01, *BANDS["Z_EDGES"]], BANDS["LX_EDGES"]


def read(folder):
    folder = folder / "xlf-5to10keV"
    stems = {"flux": "flux", "flux_err": "e_flux", "z": "redshift", "magnitude": "mag"}
    return [
        xcore.read_survey(
            folder / f"{name}_input.fits.gz",
            folder / f"{name}_acurve.fits.gz",
            name=name,
            band=(5, 10),
            arf=arf,
            columns={ours: f"{stem}_{name}" for ours, stem in stems.items()},
            blank={"z": f"redshift_flag_{name} < 0"},
        )
        for name, arf in FIELDS.items()
    ]


def against_aird(folder, **options):
    """The fit, log φ less Aird's where constrained, and each field's log excess of sources."""
    fit = xcore.fit_xlf(read(folder), z_bins=Z_EDGES, lx_bins=LX_EDGES, **options)
    offsets = np.log10(fit.density.median / BANDS["aird_thin"](folder, Z_EDGES).clip(min=1e-30))
    excess = {row["survey"]: np.log10(row["fitted"] / row["expected"]) for row in fit.census}
    return fit, np.where(fit.density.constrained, offsets, np.nan), excess
