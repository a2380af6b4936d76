"""Random and real positions on real images: `python calibration/real_sky.py`.

It needs the public data in ../shared/data: eFEDS (Brunner et al. 2022), CSTACK's stamps of the
Chandra Deep Field North (Miyaji et al. 2008; Yue et al. 2024), and 3D-HST (Skelton et al. 2014).
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

import xcore
from xcore.imaging.maps import read_counts
from xcore.io.xray.cstack import cstack_files, stamps

DATA = Path(__file__).parents[2] / "shared" / "data"


def with_hosts(ra, dec, rng, z_range):
    z, log_mass = rng.uniform(*z_range, len(ra)), rng.uniform(10, 11, len(ra))
    return Table({"ra": ra, "dec": dec, "z": z, "log_mass": log_mass})


def on_efeds(folder, band, seed, count=1000):
    """What `extract` makes of random positions. ``band`` is as the files' names have it."""
    image, exposure = (next(folder.glob(f"efeds-field/*{kind}*{band}*")) for kind in ("img", "exp"))
    energies = tuple(int(end) / 1000 for end in band.split("_"))
    field = xcore.Field(
        image, exposure, radius=20, eef=0.6, ecf=1e-12, band=energies, arf="erosita"
    )
    rng = np.random.default_rng(seed)
    ra, dec = read_counts(image)[1].to_sky(*rng.uniform(0, 511, (2, count)))
    return xcore.extract(with_hosts(ra, dec, rng, (0.2, 0.4)), field)


def unpacked(folder, scratch):
    with tarfile.open(folder / "cstack/outputs.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    return Path(scratch)


def northern_fields(outputs):
    pairs = stamps(cstack_files(outputs))
    fields = [
        xcore.Field(
            *pair, radius=1.0, eef=0.6, ecf=6e-12, exposure_unit="s", name=pair[0].parent.name
        )
        for pair in pairs
    ]
    return [
        field for field in fields if 62 < read_counts(field.image)[1].to_sky(30.0, 30.0)[1] < 63
    ]


def galaxies_on_stamps(folder, fields):
    catalog = Table.read(folder / "cstack/3dhst_goodsn.csv.gz", format="ascii.csv")[
        "ra", "dec", "z_peak"
    ]
    catalog.rename_column("z_peak", "z")
    return xcore.extract(catalog, fields)


def random_on_stamps(fields, seed, each=50):
    rng = np.random.default_rng(seed)
    places = (read_counts(f.image)[1].to_sky(*rng.uniform(0, 60, (2, each))) for f in fields)
    return xcore.extract(vstack([with_hosts(*place, rng, (0.5, 1)) for place in places]), fields)


def verdicts(table):
    rates, result = xcore.fit_rates(table), xcore.stack(table)
    return (
        f"{rates.n_galaxies} positions: duty cycle {rates.duty_cycle().status}, "
        f"under {rates.duty_limit():.1%}; peak {xcore.fit_distribution(table).peak().status}; "
        f"stack {result['sigmas']:.1f} σ"
    )


if __name__ == "__main__":
    bands = sorted(
        {"_".join(p.name.split(".")[0].split("_")[-2:]) for p in DATA.glob("efeds-field/*img*")}
    )
    for band in bands:
        for seed in range(3):
            print(f"eFEDS {band} eV,", verdicts(on_efeds(DATA, band, seed)), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        fields = northern_fields(unpacked(DATA, scratch))
        for seed in range(3):
            print(f"{len(fields)} stamps,", verdicts(random_on_stamps(fields, seed)), flush=True)
        table = galaxies_on_stamps(DATA, fields)
        for label, own in (
            ("with", table),
            ("without", table[[n for n in table.colnames if "blank" not in n and n != "radius"]]),
        ):
            row = xcore.stack(own).to_table()[0]
            print(
                f"3D-HST {label} blanks:",
                {n: row[n] for n in ("n_galaxies", "counts", "background", "sigmas")},
            )
