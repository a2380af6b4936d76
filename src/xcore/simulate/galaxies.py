"""A mock galaxy survey with the fields, depths and size of A17's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from xcore.arrays import Floats
from xcore.data.absorption import AbsorptionLike, as_absorption
from xcore.data.counts import spectrum_keywords
from xcore.inference.seeds import stream
from xcore.physics.cosmology import Cosmology
from xcore.physics.gas.columns import LOG_NH
from xcore.physics.gas.instruments import band_weights
from xcore.physics.gas.obscuration import Absorption
from xcore.physics.published.completeness import ultravista_mass_limit
from xcore.physics.relations import (
    LX_SFR_A17,
    MAIN_SEQUENCE_A17,
    QUIESCENT_A17,
    SFR_SEQUENCE_A17,
    Relation,
)
from xcore.physics.spectrum import Spectrum

ECF, EEF = 6.5e-12, 0.7  # Chandra ACIS-I at 0.5–2 keV, in A17's apertures
_SOFT = (0.5, 2.0)
_SFR_SCATTER = 0.25


class _Field(NamedTuple):
    name: str
    share: float  # of the galaxies
    exposure: float  # on axis, s
    background_rate: tuple[float, float]  # counts/s in the aperture, on axis and at the edge
    mass_offset: float  # of its completeness limit from UltraVISTA's
    ra: float
    dec: float
    side: float  # deg


FIELDS = (
    _Field("GOODS-S", 0.081, 4.0e6, (3e-7, 6.5e-6), -1.0, 53.12, -27.81, 0.22),
    _Field("GOODS-N", 0.081, 2.0e6, (3e-7, 6.5e-6), -1.0, 189.23, 62.24, 0.21),
    _Field("AEGIS", 0.081, 8.0e5, (5e-7, 5.5e-6), -1.0, 214.90, 52.87, 0.23),
    _Field("COSMOS", 0.081, 1.6e5, (1.3e-6, 5.2e-6), -1.0, 150.12, 2.33, 0.23),
    _Field("UltraVISTA", 0.676, 1.4e5, (1.3e-6, 5.2e-6), 0.0, 150.10, 2.20, 1.26),
)


@dataclass(frozen=True, kw_only=True)
class PowerLawAgn:
    """AGN in a ``fraction`` of galaxies at z = 1, growing as (1 + z)^``evolution`` up to z = 2.

    Their L_X / M follows a power law of ``slope`` per dex over ``log_range`` (erg/s per solar
    mass; 34 is about the Eddington limit). Calling it draws each galaxy's AGN luminosity.
    """

    fraction: float = 0.15
    evolution: float = 2.0
    slope: float = -0.5
    log_range: tuple[float, float] = (30.5, 34.0)

    def __call__(self, log_mass: Floats, z: Floats, rng: np.random.Generator) -> Floats:
        active = rng.random(len(z)) < self.fraction * ((1 + z.clip(max=2)) / 2) ** self.evolution
        low, high = self.log_range
        nodes = np.linspace(low, high, 200)
        cumulative = np.cumsum(10 ** (self.slope * (nodes - low)))
        specific = np.interp(rng.uniform(cumulative[0], cumulative[-1], len(z)), cumulative, nodes)
        return active * 10 ** (specific + log_mass)


_DEFAULT_AGN = PowerLawAgn()


def simulate_galaxies(
    count: int = 101_645,
    *,
    seed: int = 0,
    relation: Relation = MAIN_SEQUENCE_A17,
    scatter: float = 0.25,
    agn: Callable[[Floats, Floats, np.random.Generator], Floats] = _DEFAULT_AGN,
    quiescent: float = 0.0,
    z_range: tuple[float, float] = (0.1, 4.0),
    mass_range: tuple[float, float] = (8.5, 11.5),
    absorption: AbsorptionLike = "none",
    band: tuple[float, float] | None = None,
) -> Table:
    """A galaxy table, with the truth in ``true_log_lx`` and ``true_agn_lx``.

    Parameters
    ----------
    relation, scatter
        Galaxies' own log L_X is normal about ``relation``. If that does not depend on the SFR, it
        describes the star-forming ones, part of whose scatter then follows the SFR as in A17's
        Model 4, and quiescent ones follow A17 eq. 24.
    agn
        Draws the AGN luminosity that is added, from log mass, redshift and a random generator.
    quiescent
        The share of quiescent galaxies at log M = 10.5 and z = 1. If above zero, the table also
        has rest-frame colours.
    absorption
        What ``true_log_nh`` is drawn from. Compton-thick AGN are then among the AGN, and the true
        luminosities are those before absorption. With none, give the fit ``absorption="none"``.
    band
        Of Chandra's counts in keV, by default 0.5 to 2. Tables of one seed in different bands are
        of the same galaxies, and have an ``id``.

    Returns
    -------
    Table
        One row per galaxy, as `read_galaxies` reads it, for the default spectrum and cosmology.

    Examples
    --------
    >>> table = xcore.simulate_galaxies(1000, z_range=(0.5, 1), scatter=0.3)
    >>> len(table), table.colnames[:3]
    (1000, ['field', 'z', 'log_mass'])
    """
    rng = stream(seed, "galaxies")
    table = _observed_positions(count, z_range, mass_range, rng)
    z, log_mass = np.asarray(table["z"]), np.asarray(table["log_mass"])
    odds = quiescent / (1 - quiescent) * 10 ** (0.9 * (log_mass - 10.5)) * ((1 + z) / 2) ** -2.5
    passive = rng.random(count) < odds / (1 + odds)
    offset = rng.normal(0, _SFR_SCATTER, count)
    log_sfr = SFR_SEQUENCE_A17(log_mass=log_mass, z=z) + offset
    log_sfr -= passive * rng.normal(1.8, 0.4, count)
    log_lx = relation(log_mass=log_mass, z=z, log_sfr=log_sfr)
    if "log_sfr" in relation.inputs:
        log_lx += rng.normal(0, scatter, count)
    else:
        slope = min(LX_SFR_A17[4]["B"], scatter / _SFR_SCATTER)
        log_lx[passive] = QUIESCENT_A17(log_mass=log_mass, z=z)[passive]
        unexplained = np.sqrt(max(scatter**2 - (slope * _SFR_SCATTER) ** 2, 0.0))
        log_lx += slope * offset + rng.normal(0, unexplained, count)
    table["log_sfr"] = log_sfr
    if quiescent:
        table["u_v"], table["v_j"] = _colours(passive, log_mass, rng)
    table["true_agn_lx"] = agn(log_mass, z, rng)
    table["true_log_lx"] = np.log10(10**log_lx + table["true_agn_lx"])
    spectrum, agn_lx = Spectrum(band=band or _SOFT, arf="chandra"), table["true_agn_lx"].data
    if absorber := as_absorption(absorption):
        table["true_log_nh"] = _drawn_columns(absorber, agn_lx, z, rng)
        agn_lx = agn_lx * _transmitted(absorber, spectrum, table["true_log_nh"].data, z)
        table.meta["ARFCURVE"] = spectrum.arf
    if band:
        _in_band(table, spectrum)
        rng = stream(seed, "counts", str(spectrum.band))
    table["counts"] = observe(table, np.log10(10**log_lx + agn_lx), rng, spectrum)
    return table


def _drawn_columns(
    absorption: Absorption, luminosity: Floats, z: Floats, rng: np.random.Generator
) -> Floats:
    """log N_H: the middle of one of the prior's nodes, or 20 where there is no AGN."""
    log_nh, active = np.full(len(z), 20.0), luminosity > 0
    shares = absorption.shares(np.log10(luminosity[active]), z[active]).cumsum(axis=1)
    log_nh[active] = LOG_NH[(shares < shares[:, -1:] * rng.random((len(shares), 1))).sum(axis=1)]
    return log_nh


def _transmitted(absorption: Absorption, spectrum: Spectrum, log_nh: Floats, z: Floats) -> Floats:
    nodes = np.searchsorted(LOG_NH, log_nh)
    return 10 ** absorption.log_transmissions(spectrum, z)[np.arange(len(z)), nodes]


def _in_band(table: Table, spectrum: Spectrum) -> None:
    """Scale the soft band's ``ecf`` by the area, and its background by the root of the width."""

    def flux_per_count(band: tuple[float, float]) -> float:
        energies, weights = band_weights(spectrum.arf, band)
        return spectrum.energy_flux(band) / float(energies**-spectrum.photon_index @ weights)

    table["ecf"] *= flux_per_count(spectrum.band) / flux_per_count(_SOFT)
    table["background"] *= np.sqrt(np.ptp(spectrum.band) / np.ptp(_SOFT))
    table["id"] = np.arange(len(table))
    table.meta |= spectrum_keywords({"band": spectrum.band, "arf": spectrum.arf})


def observe(
    table: Table, log_lx: Floats, rng: np.random.Generator, spectrum: Spectrum | None = None
) -> np.ndarray:
    """Poisson counts from sources of luminosity ``log_lx`` in a simulated table's apertures."""
    spectrum = spectrum or Spectrum()
    flux = 10**log_lx * spectrum.flux_per_luminosity(np.asarray(table["z"]), Cosmology())
    return rng.poisson(flux * table["exposure"] * table["eef"] / table["ecf"] + table["background"])


def _observed_positions(
    count: int,
    z_range: tuple[float, float],
    mass_range: tuple[float, float],
    rng: np.random.Generator,
) -> Table:
    which = rng.choice(len(FIELDS), count, p=[field.share for field in FIELDS])
    names = ("z", "log_mass", "ra", "dec", "exposure", "background")
    columns = {name: np.empty(count) for name in names}
    for index, field in enumerate(FIELDS):
        rows = which == index
        size = int(rows.sum())
        x, y, off_axis = rng.random((3, size))
        exposure = field.exposure * (1 - 0.4 * off_axis)
        rate = np.interp(off_axis**2, [0, 1], field.background_rate)
        values = (
            *_masses_and_redshifts(size, field.mass_offset, z_range, mass_range, rng),
            field.ra + (x - 0.5) * field.side / np.cos(np.radians(field.dec)),
            field.dec + (y - 0.5) * field.side,
            exposure,
            rate * exposure,
        )
        for name, value in zip(names, values, strict=True):
            columns[name][rows] = value
    fields = np.array([field.name for field in FIELDS])[which]
    constants = {"ecf": np.full(count, ECF), "eef": np.full(count, EEF)}
    return Table({"field": fields, **columns, **constants}, copy=False)


def _masses_and_redshifts(
    count: int,
    mass_offset: float,
    z_range: tuple[float, float],
    mass_range: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """From a Schechter function that thins with redshift, above a completeness limit."""
    cells = (np.arange(200) + 0.5) / 200
    z = z_range[0] + np.ptp(z_range) * cells[:, None]
    log_mass = mass_range[0] + np.ptp(mass_range) * cells
    x = 10 ** (log_mass - 10.85)
    weights = x**-0.35 * np.exp(-x) * Cosmology().volume_element(z) * np.exp(-((z / 2.4) ** 1.5))
    # A trickle below the limit keeps any range usable.
    weights *= np.where(log_mass > ultravista_mass_limit(z) + mass_offset, 1.0, 1e-9)
    cell = np.divmod(rng.choice(weights.size, count, p=(weights / weights.sum()).ravel()), 200)
    return (
        z_range[0] + np.ptp(z_range) * (cell[0] + rng.random(count)) / 200,
        mass_range[0] + np.ptp(mass_range) * (cell[1] + rng.random(count)) / 200,
    )


def _colours(
    passive: np.ndarray, log_mass: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """U − V and V − J: a red clump, and a sequence that dust reddens towards high mass."""
    dusty = (0.6 + 0.35 * (log_mass - 9.5) + rng.normal(0, 0.25, len(passive))).clip(-0.2, 2.2)
    v_j = np.where(passive, rng.normal(1.15, 0.11, len(passive)), dusty)
    return 0.75 * v_j + np.where(passive, 1.05, 0.33) + rng.normal(0, 0.07, len(passive)), v_j
