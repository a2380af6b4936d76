"""COSMOS in a soft and a hard band, against the corrected luminosity function of Aird+15.

The catalogues are XMM-COSMOS (Cappelluti et al. 2009; Brusa et al. 2010), and the sources with
redshifts of Chandra COSMOS-Legacy (Civano et al. 2016). Only the former's hard band comes with an
area curve. Both give hard fluxes at 2–10 keV, which are put back in the band of their counts.
"""

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table

import xcore
from xcore.data.surveys.area import read_area_curve

Z_EDGES, LX_EDGES = [0.2, 0.6, 1.0, 1.5, 2.0, 2.5, 3.5], [42.5, 43, 43.5, 44, 44.5, 45, 45.5]
#: The band and the photon index of each catalogue's fluxes.
XMM = {"soft": ((0.5, 2), 2.0), "hard": ((2, 8), 1.7)}
CHANDRA = {"soft": ((0.5, 2), 1.4), "hard": ((2, 7), 1.4)}
#: Catalogue fluxes above which COSMOS-Legacy is taken to cover all its area.
COMPLETE = {"soft": 2e-15, "hard": 8e-15}


def in_band(band, index):
    """The factor on a catalogue's flux."""
    spectrum = xcore.Spectrum(photon_index=index)
    return spectrum.energy_flux(band) / spectrum.energy_flux((2, 10) if band[0] == 2 else band)


def xmm_sources(folder):
    """Undetected bands hold minus the upper limit."""
    folder = folder / "xmm-cosmos"
    table = Table.read(folder / "cosmos_xmm_200811_v2b.tbl", format="ascii.basic", guess=False)
    lines = (folder / "xmmcosmos-xmm53fields_table_112011.dat").read_text().splitlines()
    hosts = {int(f[1]): f for f in map(str.split, lines) if f[0][0] != "#" and f[1].isdigit()}
    spec, phot = (
        np.array([float(hosts[i][k]) if i in hosts else -99 for i in table["xid"]])
        for k in (-4, -1)
    )
    z = np.where(spec > 0, spec, np.where(phot > 0, phot, np.nan))
    columns = {
        "z": z,
        "z_err": np.where(spec > 0, 0, 0.015 * (1 + z)),
        "ra": table["ra"],
        "dec": table["dec"],
    }
    for band, name in (("soft", "0520"), ("hard", "210")):
        columns[band], columns[f"{band}_err"] = (1e-14 * table[f"s{e}{name}"] for e in ("", "_err"))
    stars = [i in hosts and hosts[i][-4] == "0.000" for i in table["xid"]]
    return Table(columns)[~np.array(stars)]


def survey(table, spectra, band, least, curve, second, arf):
    """Of the sources above the ``least`` flux, with a ``curve`` of log flux and area."""
    table, factor = table[table[band] >= least], in_band(*spectra[band])
    columns = {"flux": table[band] * factor, "flux_err": table[f"{band}_err"] * factor}
    keys = {"band": spectra[band][0], "photon_index": spectra[band][1], "arf": arf}
    if second:
        other = "hard" if band == "soft" else "soft"
        flux, error = (table[other + end] * in_band(*spectra[other]) for end in ("", "_err"))
        columns |= {"second_flux": np.where(flux > 0, flux, np.nan), "second_flux_err": error}
        columns["second_flux_limit"] = np.abs(flux)
        keys |= {"second_band": spectra[other][0], "second_photon_index": spectra[other][1]}
    area = {"log_flux": curve[0] + np.log10(factor), "area (deg2)": curve[1]}
    return xcore.read_survey(columns | {n: table[n] for n in ("z", "z_err")}, area, **keys)


def read_xmm(folder, band, second=False):
    """The soft curve is the hard one, moved by the ratio of the two bands' faintest fluxes."""
    table, curve = (
        xmm_sources(folder),
        read_area_curve(folder / "xmm-cosmos" / "xmmcosmos-area.dat"),
    )
    faint = {name: np.percentile(table[name][table[name] > 0], 10) for name in XMM}
    curve, shift = curve.above(-14.24), np.log10(faint[band] / faint["hard"])  # over half the area
    nodes = curve.log_flux + shift
    return survey(table, XMM, band, 10 ** nodes[0], (nodes, curve.area), second, "xmm")


def read_legacy(folder, band, second=False):
    """The area is flat: that of XMM-COSMOS times the share of its sources that are listed here."""
    listed = Table.read(folder / "cosmos-legacy" / "legacy_with_z.csv.gz", format="csv")
    table = Table({"z": listed["z"], "z_err": 0 * listed["z"]})
    for name, letter in (("soft", "S"), ("hard", "H")):
        table[f"{name}_err"] = listed[f"flux_{letter}_err"]
        table[name] = listed[f"flux_{letter}"] * np.sign(table[f"{name}_err"])
    xmm = xmm_sources(folder)
    xmm = xmm[xmm[band] >= COMPLETE[band]]
    ours = SkyCoord(listed["RA_x"], listed["DEC_x"], unit="deg")
    gaps = SkyCoord(xmm["ra"], xmm["dec"], unit="deg").match_to_catalog_sky(ours)[1]
    curve = np.log10([COMPLETE[band], 1e-10]), np.full(2, 2.124 * np.mean(gaps.arcsec < 6))
    return survey(table, CHANDRA, band, COMPLETE[band], curve, second, "chandra")


def aird_thin(folder, z_edges=Z_EDGES):
    """Their hard-band φ in our cells, less the Compton-thick AGN: 0.34 of an obscured 0.6."""
    rows = np.loadtxt(folder / "published" / "aird2015_fig8_corrected_xlf.txt")
    volumes = np.diff(xcore.Cosmology().comoving_volume(rows[:, :2]), axis=1)[:, 0]
    places = rows[:, :2].mean(axis=1), rows[:, 2:4].mean(axis=1), (z_edges, LX_EDGES)
    sums, totals = (np.histogram2d(*places, weights=volumes * w)[0] for w in (rows[:, 8], 1))
    return sums / totals.clip(min=1) / (1 + 0.34 * 0.6)


def offsets(folder, read, second=False, absorption="ueda14"):
    """In dex: soft less hard, soft less Aird's and hard less Aird's, in the well-filled cells."""
    options = {"z_bins": Z_EDGES, "lx_bins": LX_EDGES}
    assumptions = xcore.Assumptions(absorption=absorption)
    fits = [xcore.fit_xlf(read(folder, b, second), assumptions=assumptions, **options) for b in XMM]
    filled = np.all([f.to_table()["n_sources"] >= 10 for f in fits], axis=0)
    filled &= np.all([fit.density.constrained.ravel() for fit in fits], axis=0)
    soft, hard, aird = (
        np.log10(phi.ravel()[filled])
        for phi in (*(f.density.median for f in fits), aird_thin(folder))
    )
    return np.array([soft - hard, soft - aird, hard - aird]), fits
