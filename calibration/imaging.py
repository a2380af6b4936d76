"""Long checks of the imaging steps against injected truth and public data.

python calibration/imaging.py [CHECK ...] [--data FOLDER]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack
from scipy.spatial import KDTree
from scipy.special import gammainc

import xcore
from xcore.imaging.apertures import edge_distance
from xcore.imaging.sources.search import Search
from xcore.io.sky import directions
from xcore.physics.detection import DETECTION_THRESHOLD
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.simulate.galaxies import observe
from xcore.simulate.images import TELESCOPES, Pointing

SOURCES = 1024  # injected in each image
POINTINGS = {
    "Chandra-like, 400 ks": Pointing(),
    "Chandra-like, 4 Ms": Pointing(exposure=4e6, radius=(2.0, 6.0)),
    "eROSITA-like, 2 ks": TELESCOPES["erosita"],
}


def false_detections(_):
    """Blank skies: apertures over the threshold, and the sources that they become."""
    for name, pointing in POINTINGS.items():
        seen = exact = tested = 0
        for seed in range(200):
            mock = pointing.observe(seed=seed)
            search = Search.over(mock.field().load(), None)
            expected = search.sums(mock.background.data)
            needed = search.needed(expected, DETECTION_THRESHOLD)
            seen += np.count_nonzero(search.counts >= needed)
            exact += gammainc(needed[::5, ::5], expected[::5, ::5]).mean() * needed.size
            tested += needed.size
        skies = [pointing.observe(seed=seed) for seed in range(8)]
        own = [len(xcore.detect_sources(sky.field()).sources) for sky in skies]
        print(
            f"{name}: {seen / tested:.2e} of apertures pass ({seen}); whole counts allow "
            f"{exact / tested:.2e}; {np.mean(own):.1f} false sources per image"
        )


def area_curves(_):
    """Sources of known flux, on a lattice and at random, found by the default run."""
    for name, pointing in POINTINGS.items():
        pointing = replace(pointing, size=2048)
        curve = xcore.detect_sources(pointing.observe().field()).area_curve
        # Enough images for an error of 1 % of each share.
        for share, images in {0.2: 40, 0.5: 10, 0.9: 3}.items():
            flux = np.interp(share * curve["area"][-1], curve["area"], curve["flux"])
            for layout in (on_a_lattice, at_random):
                seeds = int(100 * share) * 100 + np.arange(images)
                trials = [inject(pointing, flux, layout, seed) for seed in seeds]
                stated, fixed, rate, scatter = np.mean(trials, axis=0)
                print(
                    f"{name}, flux {flux:.2e}, {layout.__name__}: curve {stated:.4f}, recovered "
                    f"{rate:.4f} ± {np.sqrt(rate * (1 - rate) / (SOURCES * images)):.4f}, fixed "
                    f"aperture {fixed:.3f}; position scatter over stated {scatter:.2f}",
                    flush=True,
                )


def area_crowded(_):
    """The sky's own sources. A detection counts for the one that gives it most light."""
    pointings = {
        "erosita": (replace(TELESCOPES["erosita"], size=2048), 12),
        "xmm": (replace(TELESCOPES["xmm"], size=800), 30),
        "chandra": (TELESCOPES["chandra"], 60),
    }
    for name, (pointing, images) in pointings.items():
        chance, found = np.hstack([crowded_trial(pointing, seed) for seed in range(images)])
        group = np.digitize(chance, [0.01, 0.1, 0.35, 0.7, 0.9])
        for label, rows in [*((k, group == k) for k in range(1, 6)), ("all", group >= 0)]:
            stated, seen = chance[rows].sum(), found[rows].sum()
            error = np.sqrt(np.sum(chance[rows] * (1 - chance[rows]))) / seen
            print(
                f"{name}, {label}: {found[rows].mean():.3f} found; the curve is off by "
                f"{stated / seen - 1:+.1%} ± {error:.1%}",
                flush=True,
            )


def crowded_trial(pointing, seed):
    """Each source's chance of detection by the curve, and whether it was detected."""
    ra, dec, flux = pointing.unrelated_agn(seed=seed)
    found = xcore.detect_sources(pointing.observe(seed=seed, crowded=True).field(), seed=seed)
    sources, curve = found.sources, found.area_curve
    at = directions(sources["ra"].value, sources["dec"].value)
    distance, near = KDTree(directions(ra, dec)).query(at, 12)
    offset = distance / sources["radius"].value[:, None]
    light = flux[near] * (offset < 1.5) / (1 + offset**2) ** 2
    owners = near[np.arange(len(at)), light.argmax(axis=1)][light.any(axis=1)]
    on = edge_distance(pointing.grid.shape, *pointing.grid.to_pixel(ra, dec)) > 0
    chance = np.interp(flux, curve["flux"], curve["area"] / curve["area"][-1], left=0)
    return np.array([chance, np.isin(np.arange(len(flux)), owners)])[:, on]


def on_a_lattice(rng):
    """Places in the unit square, so far apart that no source's light reaches another."""
    side = int(np.sqrt(SOURCES))
    cells = np.mgrid[:side, :side].reshape(2, -1) + rng.random((2, 1))
    return (cells + rng.random((2, SOURCES)) / 32) % side / side


def at_random(rng):
    """Places in the unit square, of which some blend, as on the sky."""
    return rng.random((2, SOURCES))


def inject(pointing, flux, layout, seed):
    """The share of the sources that the two curves predict, and that is found; their pulls."""
    ra, dec = pointing.grid.to_sky(*(layout(np.random.default_rng(seed)) * pointing.size - 0.5))
    mock = pointing.observe(ra, dec, flux, seed=seed)
    field = mock.field()
    found = xcore.detect_sources(field, seed=seed)
    sources, curve = found.sources, found.area_curve
    at = directions(sources["ra"].value, sources["dec"].value)
    distance, nearest = KDTree(directions(ra, dec)).query(at)
    hit = distance < 1.5 * sources["radius"]
    pulls = (distance / sources["position_err"])[hit]
    shares = [np.interp(flux, curve["flux"], curve[c] / curve[c][-1]) for c in curve.colnames[1:]]
    # A blend counts once, and so does a source that is found twice.
    return *shares, len(set(nearest[hit])) / SOURCES, np.sqrt(np.mean(pulls**2) / 2)


def survey_table(pointing, seed, count):
    """Simulate a field, then detect, match and extract, all with the defaults."""
    galaxies = xcore.simulate_galaxies(count, seed=seed)["z", "log_mass", "true_log_lx"]
    galaxies["ra"], galaxies["dec"] = pointing.random_positions(count, seed=seed)
    per_lx = xcore.Spectrum().flux_per_luminosity(galaxies["z"].value, xcore.Cosmology())
    flux = 10 ** galaxies["true_log_lx"].value * per_lx
    mock = pointing.observe(galaxies["ra"].value, galaxies["dec"].value, flux, seed=seed)
    found = xcore.detect_sources(mock.field())
    matches = xcore.match_sources(found.sources, galaxies, magnitude="log_mass")
    table = xcore.extract(
        galaxies, mock.field(background=found.background), detections=matches.table
    )
    annuli = xcore.extract(galaxies, mock.field(), detections=matches.table)
    return table, annuli, xcore.extract(galaxies, mock.field())


def recovery(_):
    """Images to tables to the main sequence, beside the same apertures with no neighbours."""
    print(f"truth: {MAIN_SEQUENCE_A17}")
    for count in (1000, 4000):
        pairs = [survey_table(Pointing(exposure=4e6), seed, count) for seed in range(16)]
        mapped, annuli, default = (
            vstack(part, metadata_conflicts="silent") for part in zip(*pairs, strict=True)
        )
        alone = mapped.copy()
        alone["counts"] = observe(alone, alone["true_log_lx"].value, np.random.default_rng(0))
        tables = {"map": mapped, "annulus": annuli, "extract's defaults": default, "alone": alone}
        for name, table in tables.items():
            usable, fit = np.mean(table["flag"] == 0), xcore.fit_sequence(table, seed=1)
            print(f"{count} per image, {name}: {usable:.3f} usable; {fit}")


def matching(_):
    """Stated against true reliability and completeness, where the hosts are known."""
    pointing, rng = Pointing(size=3600), np.random.default_rng(0)
    for count, error, fraction in [(100_000, 0.5, 0.9), (100_000, 1.5, 0.7), (30_000, 4.0, 0.5)]:
        ra, dec = pointing.random_positions(count)
        magnitude = 25 - rng.exponential(1.3, count)
        weight = 10 ** (-0.3 * magnitude)
        hosts = rng.choice(count, 4000, replace=False, p=weight / weight.sum())
        real = rng.random(4000) < fraction
        elsewhere, sigma = (
            pointing.random_positions(4000, seed=1),
            error * rng.uniform(0.5, 1.5, 4000),
        )
        x, y = pointing.grid.to_pixel(*np.where(real, [ra[hosts], dec[hosts]], elsewhere))
        at = pointing.grid.to_sky(rng.normal(x, sigma), rng.normal(y, sigma))
        matches = xcore.match_sources(
            {"ra": at[0], "dec": at[1], "position_err": sigma},
            {"ra": ra, "dec": dec, "m": magnitude},
            magnitude="m",
            systematic=0,
        )
        right = np.sum(real & (matches.table["counterpart_row"] == hosts))
        print(
            f"σ {error}″, Q {fraction} (fitted {matches.counterpart_fraction:.3f}): reliability "
            f"{matches.reliability:.3f} stated, {right / matches.table['matched'].sum():.3f} true; "
            f"completeness {matches.completeness:.3f} stated, {right / real.sum():.3f} true"
        )


def cosmos(data):
    """XMM-COSMOS (Cappelluti et al. 2009) against zCOSMOS, and Brusa et al.'s counterparts."""
    folder = data / "xmm-cosmos"
    xray = np.loadtxt(folder / "cosmos_xmm_200811_v2b.tbl", skiprows=1, usecols=(0, 2, 3, 4))
    listed = np.loadtxt(folder / "xmmcosmos-xmm53fields_table_112011.dat", usecols=(1, 2, 3))
    xray = xray[np.isin(xray[:, 0], listed[:, 0])]
    published = directions(*np.transpose([listed[listed[:, 0] == i][0, 1:] for i in xray[:, 0]]))
    galaxies = Table(fits.getdata(folder / "zcosmos_sample.fits"))
    places = directions(galaxies["RA"].value, galaxies["Dec"].value)
    sources = Table(xray, names=["xid", "ra", "dec", "position_err"])
    matches = xcore.match_sources(sources, galaxies, magnitude="m_I")
    matched, rows = matches.table["matched"], matches.table["counterpart_row"]
    same = matched & (np.linalg.norm(places[rows] - published, axis=1) < 1)
    present = KDTree(places).query(published)[0] < 1
    print(
        f"{matches}\n{same.sum()} of {matched.sum()} matches are the published counterpart "
        f"({same.sum() / matched.sum():.3f}); {same.sum()} of the {present.sum()} published "
        f"counterparts in zCOSMOS are recovered ({same.sum() / present.sum():.3f})"
    )


def blank_sky(data):
    """Random positions on the eFEDS field (Brunner et al. 2022), sources and clusters masked."""
    folder = data / "efeds-field"
    files = folder / "img_0600_1100.fits.gz", folder / "expmap_norm_0600_1100.fits.gz"
    mask = fits.getdata(folder / "mask.fits.gz")
    y, x = np.indices(mask.shape)
    mask[(np.hypot(x - 256, y - 256) < 110) | (np.hypot(x - 55, y - 65) < 40)] = 0
    field = xcore.Field(*files, mask=mask, radius=20, eef=0.6, ecf=1e-12)
    grid = field.load().grid
    for seed in range(5):
        # One position per aperture's width, so that no photon is counted twice.
        rng = np.random.default_rng(seed)
        ra, dec = grid.to_sky(*(np.mgrid[:51, :51].reshape(2, -1) + rng.random((2, 1))) * 10)
        size = len(ra)
        catalog = {"ra": ra, "dec": dec, "z": np.full(size, 0.05), "log_mass": np.full(size, 9.0)}
        table = xcore.extract(catalog, field)
        fit, used = xcore.fit_distribution(table, seed=seed), table[table["flag"] == 0]
        above = np.percentile(fit.fraction_above(40), [50, 95])
        excess = used["counts"].sum() / np.sum(used["background_counts"] / used["background_ratio"])
        print(
            f"{len(used)} positions, counts over background {excess:.3f}: {fit.peak().status}; "
            f"above 1e40 erg/s {above[0]:.2%} (95th percentile {above[1]:.2%})"
        )


CHECKS = [
    false_detections,
    area_curves,
    area_crowded,
    recovery,
    matching,
    cosmos,
    blank_sky,
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=", ".join(check.__name__ for check in CHECKS))
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    arguments = parser.parse_args()
    for check in CHECKS:
        if check.__name__ in arguments.checks or not arguments.checks:
            print(f"# {check.__doc__}")
            check(arguments.data)
