"""XMM-COSMOS (Cappelluti et al. 2009; Brusa et al. 2010), and published results to hold it against.

The masses are those of Laigle et al. (2016) for zCOSMOS galaxies (Lilly et al. 2009).
"""

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table

import xcore
from xcore.io.tables import read_table
from xcore.physics.published.luminosity_functions import LADE

Z_EDGES = [0, 0.5, 1, 1.5, 2, 2.5, 3, 4]
NONE = xcore.Assumptions(absorption="none")


def read_cosmos(folder):
    """The 2–10 keV sample, with a mass where a zCOSMOS galaxy within 1″ has the same redshift."""
    folder = folder / "xmm-cosmos"
    sources = read_table(folder / "xmmcosmos-formatted-cat.dat", expect=["flux", "id"]).table
    lines = (folder / "xmmcosmos-xmm53fields_table_112011.dat").read_text().splitlines()
    places = {
        int(f[1]): (float(f[2]), float(f[3])) for f in map(str.split, lines) if f[0][0] != "#"
    }
    galaxies = read_table(folder / "zcosmos_sample.fits").table
    # Its Flag is 0 for nearly every X-ray source, so that is not used. Classes 10 to 19 have
    # broad lines, and their light is not their stars'.
    galaxies = galaxies[(galaxies["CC"] % 100 // 10 != 1) & (galaxies["Mass"] > 1e7)]
    ra, dec = np.array([places.get(name, (0, 0)) for name in sources["id"]]).T
    sky = SkyCoord(np.array(galaxies["RA"]), np.array(galaxies["Dec"]), unit="deg")
    nearest, separation, _ = SkyCoord(ra, dec.clip(min=-90), unit="deg").match_to_catalog_sky(sky)
    hosts, z = galaxies[nearest], np.array(sources["redshift"])
    matched = (separation.arcsec < 1) & (np.abs(hosts["z_spec"] - z) < 0.05 * (1 + z))
    # Neither catalogue gives errors, so these are typical ones.
    table = {
        "flux": sources["flux"],
        "z": z,
        "z_err": np.where(sources["zspecflag"] == 1, 0, 0.015 * (1 + z)),
        "log_mass": np.where(matched, np.log10(np.array(hosts["Mass"])), np.nan),
        "log_mass_err": np.full(len(z), 0.2),
    }
    return xcore.read_survey(table, folder / "xmmcosmos-area.dat", band=(2, 10), name="XMM-COSMOS")


def against_lade(survey):
    """Binned less Aird et al. (2015), in dex, in bins above 10⁴³ erg/s with 50 or more sources.

    Neither is corrected for absorption.
    """
    fit = xcore.fit_xlf(survey, assumptions=NONE)
    table, cosmology = fit.to_table(), xcore.Cosmology()
    where = survey.hosts.z.value, survey.log_lx(cosmology)
    table["n"] = np.histogram2d(*where, (fit.bins.z_edges, fit.bins.edges))[0].ravel()
    table = table[(table["log_lx_min"] >= 43) & (table["n"] >= 50)]
    steps, means = (np.arange(30) + 0.5) / 30, []
    for z_min, z_max, low, high in table.iterrows("z_min", "z_max", "log_lx_min", "log_lx_max"):
        z = z_min + (z_max - z_min) * steps
        phi = 10 ** LADE(log_lx=low + (high - low) * steps, z=z[:, None])
        means.append(np.average(phi.mean(axis=1), weights=cosmology.volume_element(z)))
    table["offset"] = np.log10(table["phi_50"].value / means).round(3)
    return table["z_min", "z_max", "log_lx_min", "log_lx_max", "n", "offset", "constrained"]


def _compared(ours, low, high):
    """Our median less the middle of their band, and whether the two bands overlap."""
    ours = np.log10(ours)
    return round(ours[1] - (low + high) / 2, 2), bool(ours[0] < high and ours[2] > low)


def _cells(fit):
    centres = fit.bins.centres
    for row, cell in zip(*fit.density.constrained.nonzero(), strict=True):
        yield Z_EDGES[row], Z_EDGES[row + 1], centres[cell], fit.density.band[:, row, cell]


def against_g17(fit, folder):
    """Our constrained cells against the bands of G17 Fig. 7."""
    rows = []
    for z_min, z_max, log_lambda, ours in _cells(fit):
        path = folder / "published" / f"Geo17z{(z_min + z_max) / 2:g}.csv"
        x, *bounds = np.loadtxt(path, delimiter=",").T
        if x[0] <= log_lambda <= x[-1]:
            high, low = (np.interp(log_lambda, x, bound) for bound in bounds)
            rows.append((z_min, log_lambda, *_compared(ours, low, high)))
    return Table(rows=rows, names=["z_min", "log_lambda", "offset", "overlap"])


def against_g17_duty_cycles(fit, folder):
    """At z = 0.5 to 1, against G17 Fig. 14."""
    rows = []
    for cut in (42, 43):
        published = np.loadtxt(folder / "published" / f"duty_cycle_G17_z075_LXhardgt{cut}.ascii")
        duty = fit.duty_cycle(cut, log_mass=published[:, 0])
        for index in np.flatnonzero(duty.constrained[1]):
            log_mass, _, high, low = published[index]
            rows.append((cut, log_mass, *_compared(duty.band[:, 1, index], low, high)))
    return Table(rows=rows, names=["log_lx_min", "log_mass", "offset", "overlap"])


def against_aird18(fit, folder):
    """Against Aird, Coil & Georgakakis (2018) at log M = 10.5 to 11, where most hosts lie."""
    published, rows = np.loadtxt(folder / "published" / "pledd_all.dat"), []
    for z_min, z_max, log_lambda, ours in _cells(fit):
        part = published[(published[:, 1] == z_max) & (published[:, 2] == 10.5)]
        part = part[(np.abs(part[:, 4] - log_lambda) < 0.25) & (part[:, 8] == 1)]
        if len(part):
            rows.append((z_min, log_lambda, *_compared(ours, *np.log10(part[:, 6:8].mean(axis=0)))))
    return Table(rows=rows, names=["z_min", "log_lambda", "offset", "overlap"])
