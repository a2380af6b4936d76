"""Mock X-ray surveys of AGN and normal galaxies, with a known P(λ, z).

Galaxies are drawn one by one and given Poisson counts, and those above a false-probability
threshold are kept. None of the fit's integrals is used, so a mock can test them.
"""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike
from scipy.interpolate import interpn
from scipy.special import gammainc

from xcore.arrays import Floats
from xcore.data.absorption import AbsorptionLike
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.area import AreaCurve
from xcore.data.surveys.survey import Survey, read_survey
from xcore.inference.seeds import stream
from xcore.io.files import PathLike, replacing, write_table
from xcore.physics.cells import LAMBDA_EDGES, MASS_RANGE, Z_EDGES, CellGrid
from xcore.physics.detection import DETECTION_THRESHOLD, false_probability
from xcore.physics.gas.columns import CLASSES, EDGES, THICK
from xcore.physics.gas.instruments import GENERIC
from xcore.physics.gas.obscuration import TABLE_LOG_LX, TABLE_Z
from xcore.physics.published.luminosity_functions import (
    BROKEN_POWER_LAW,
    HOST_SCATTER,
    galaxy_knee,
    galaxy_log_density,
)
from xcore.physics.relations import MAIN_SEQUENCE_A17, Relation
from xcore.physics.spectrum import Spectrum
from xcore.response.sources.expected import STERADIANS_PER_DEG2, bolometric_slope

_DEPTHS = 10 ** -np.linspace(0.0, 0.6, 12)  # exposure of equal parts of a field, over its best
_FAINTEST = 0.05  # of the deepest part's limit; the chance of a detection there is under 1e-3
_EEF, _PHOTO_Z_ERROR = 0.7, 0.1
_Z_GRID = np.linspace(0.0, 6.0, 301)
_CORRELATION_LENGTH = 8.5  # Mpc
_OUTLIERS = 0.05  # of tabulated redshifts, which scatter six times as far


@dataclass(frozen=True)
class MockField:
    """A survey: ``area`` in deg², and the ``exposure`` (s) and ``background`` of its best part.

    A ``second_band`` is measured at each source, with the same exposure and background.
    """

    name: str
    area: float
    exposure: float
    background: float
    band: tuple[float, float]
    _: KW_ONLY
    ecf: float
    photometric: float  # the share of redshifts
    tabulated: bool = False  # whether those come as PDFs
    arf: str = GENERIC
    second_band: tuple[float, float] | None = None
    second_ecf: float = 2.5e-11

    @property
    def keys(self) -> dict[str, Any]:
        """What `read_survey` needs beside the two tables."""
        second = {"second_band": list(self.second_band)} if self.second_band else {}
        instrument = {} if self.arf == GENERIC else {"arf": self.arf}
        return {"band": list(self.band), **instrument, **second}

    def thresholds(self) -> tuple[Floats, Floats, Floats]:
        """For each part: counts per unit flux, background, and the counts that are a detection."""
        background = self.background * _DEPTHS
        trial = np.arange(1, 10 * self.background + 30)[:, None]
        least = 1 + (false_probability(trial, background) >= DETECTION_THRESHOLD).sum(axis=0)
        return self.exposure * _DEPTHS * _EEF / self.ecf, background, least.astype(float)

    def area_curve(self) -> AreaCurve:
        """Against true flux, as in Georgakakis et al. (2008)."""
        gain, background, least = self.thresholds()
        log_flux = np.log10(_FAINTEST * (least[0] - background[0]) / gain[0]) + np.arange(400) / 50
        log_flux = log_flux[log_flux < -7]
        chance = gammainc(least, background + gain * 10 ** log_flux[:, None])
        return AreaCurve(log_flux, self.area * chance.mean(axis=1))


#: Like the CDF-S, COSMOS-Legacy, XMM-XXL and the XMM Slew Survey: about 4,300 sources in all.
FIELDS = (
    MockField("deep", 0.3, 2e6, 25, (0.5, 7), ecf=1.3e-11, photometric=0.5, tabulated=True),
    MockField("medium", 2.0, 1.8e5, 3, (0.5, 7), ecf=1.3e-11, photometric=0.5),
    MockField("wide", 6, 3e4, 10, (2, 8), ecf=7.9e-12, photometric=0.4),
    MockField("slew", 1200, 10, 0.05, (0.2, 2), ecf=2.2e-12, photometric=0.02),
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth:
    """The population: ``relation`` gives log P, and what is left of 1 lies below λ = 10⁻⁶.

    Unless ``smooth``, P is averaged within the paper's cells, which makes it a staircase. It is
    that of Compton-thin AGN, which are absorbed as the ``assumptions`` say: by default not at all.
    It holds at log M = 10.5, and rises by ``mass_slope`` dex for each dex of mass.
    """

    relation: Relation = BROKEN_POWER_LAW
    smooth: bool = True
    mass_slope: float = 0.0
    assumptions: Assumptions = field(default_factory=lambda: Assumptions(absorption="none"))

    def log_transmission(
        self, spectra: Sequence[Spectrum], log_nh: Floats, z: Floats, rng: np.random.Generator
    ) -> Floats:
        """Of each AGN, as [spectrum, AGN]. A sky with spectra of its own overrides this."""
        axes = np.linspace(0, Z_EDGES[-1], 61), np.linspace(20, 26, 61)
        transmission = self.assumptions.absorption.transmission
        tables = (np.log10(transmission(each, axes[1], axes[0][:, None])) for each in spectra)
        return np.array([interpn(axes, table, (z, log_nh)) for table in tables])

    def hosts(self, log_mass: Floats, z: ArrayLike) -> Floats:
        """ψ, times the factor by which P at each mass exceeds the relation's."""
        return self.assumptions.psi(log_mass, z) * 10 ** (self.mass_slope * (log_mass - 10.5))

    def cell_means(self, grid: CellGrid | None = None) -> Floats:
        """The relation's P, averaged by volume within each cell, as [redshift, λ]."""
        z_edges, edges = (grid.z_edges, grid.edges) if grid else (Z_EDGES, LAMBDA_EDGES)
        steps = (np.arange(40) + 0.5) / 40
        z = np.array(z_edges)[:-1, None] + np.diff(z_edges)[:, None] * steps
        log_lambda = np.array(edges)[:-1, None] + np.diff(edges)[:, None] * steps
        p = 10 ** self.relation(log_lambda=log_lambda, z=z[..., None, None]) * (log_lambda > -6)
        volumes = self.assumptions.cosmology.volume_element(z)
        means = np.einsum("zs,zscl->zc", volumes / volumes.sum(axis=1, keepdims=True), p) / 40
        means[:, 0] += (1 - means @ np.diff(edges)).clip(min=0) / (edges[1] - edges[0])
        return means

    def luminosity_function(self, grid: CellGrid) -> Floats:
        """The mean φ of AGN in each cell of redshift and luminosity, for a λ without scatter."""
        steps, cosmology = (np.arange(20) + 0.5) / 20, self.assumptions.cosmology
        log_lx = (grid.edges[:-1, None] + grid.widths[:, None] * steps)[..., None]
        log_mass = np.arange(MASS_RANGE[0] + 0.01, MASS_RANGE[1], 0.02)
        log_lambda = self.assumptions.accretion_rate.log_lambda(log_lx, log_mass)
        inside = (np.abs(log_lambda + 2) < 4) * bolometric_slope(self.assumptions, log_lx)
        means = []
        for z in grid.z_edges[:-1, None] + np.diff(grid.z_edges)[:, None] * steps:
            phi = [(self.density(log_lambda, at) * inside) @ self.hosts(log_mass, at) for at in z]
            means.append(0.02 * np.average(phi, 0, cosmology.volume_element(z)).mean(axis=1))
        return np.array(means)

    @cached_property
    def _paper_cells(self) -> Floats:
        return self.cell_means()

    def density(self, log_lambda: Floats, z: Floats) -> Floats:
        """P per dex, above λ = 10⁻⁶."""
        if self.smooth:
            return 10 ** self.relation(log_lambda=log_lambda, z=z)
        bins = np.searchsorted(Z_EDGES[1:-1], z), np.searchsorted(LAMBDA_EDGES[1:-1], log_lambda)
        return self._paper_cells[bins]


@dataclass(frozen=True, eq=False)
class MockSurveys:
    """Catalogues, whose ``true_`` columns the fits do not read, with their fields and truth."""

    fields: Sequence[MockField]
    catalogues: list[Table]
    truth: Truth
    area_flux: str | None = None

    def _keys(self, field: MockField) -> dict[str, Any]:
        return field.keys | ({"area_flux": self.area_flux} if self.area_flux else {})

    def surveys(self) -> list[Survey]:
        return [
            read_survey(catalogue, field.area_curve(), name=field.name, **self._keys(field))
            for field, catalogue in zip(self.fields, self.catalogues, strict=True)
        ]

    def write(self, folder: PathLike) -> Path:
        """Write each catalogue and area curve, and return the path of their ``surveys.toml``."""
        entries = []
        for field_, catalogue in zip(self.fields, self.catalogues, strict=True):
            name = field_.name
            write_table(catalogue, Path(folder, f"{name}.fits"))
            field_.area_curve().write(Path(folder, f"{name}_area.ecsv"))
            keys = {"name": name, "sources": f"{name}.fits", "area_curve": f"{name}_area.ecsv"}
            lines = (
                f"{key} = {json.dumps(value)}\n"
                for key, value in (keys | self._keys(field_)).items()
            )
            entries.append("".join(["[[survey]]\n", *lines]))
        path = Path(folder, "surveys.toml")
        with replacing(path) as scratch:
            scratch.write_text("\n".join(entries), encoding="utf-8")
        return path


def simulate_surveys(
    seed: int = 0,
    *,
    fields: Sequence[MockField] = FIELDS,
    truth: Truth | None = None,
    scale: float = 1.0,
    mass_error: float = 0.2,
    no_mass: float = 0.05,
    no_redshift: float = 0.01,
    galaxies: ArrayLike = 1.0,
    absorption: AbsorptionLike | None = None,
    clustered: bool = False,
) -> MockSurveys:
    """Simulate detected sources.

    ``scale`` multiplies the areas, up to the whole sky. ``mass_error`` is the typical error in
    dex; ``no_mass`` and ``no_redshift`` are the shares of sources that lack one, at random.
    ``galaxies`` multiplies the number of normal galaxies, in all the fields or in each.
    ``absorption``, such as ``"ueda14"``, replaces the truth's. By default no AGN is absorbed, so
    give the fit ``assumptions=mock.truth.assumptions``. ``clustered`` adds cosmic variance.

    Returns
    -------
    MockSurveys
        The catalogues and their truth. ``surveys()`` gives what the fits take.

    Examples
    --------
    >>> [survey.name for survey in xcore.simulate_surveys(scale=0.1).surveys()]
    ['deep', 'medium', 'wide', 'slew']
    """
    rng, truth = stream(seed, "surveys"), truth or Truth()
    if absorption is not None:
        stated = {name: getattr(truth.assumptions, name) for name in truth.assumptions.stated}
        stated["absorption"] = absorption
        truth = replace(truth, assumptions=Assumptions(**stated))
    fields = [replace(f, area=min(f.area * scale, 41_000.0)) for f in fields]
    catalogues = []
    for field_, amplitude in zip(fields, np.broadcast_to(galaxies, len(fields)), strict=True):
        sky = _Sky(field_, truth, rng)
        if clustered:
            sky.cluster()
        populations = [sky.agn()]
        if truth.assumptions.normal_galaxies != "none":
            populations.append(sky.galaxies(amplitude))
        catalogue = Table({k: np.concatenate([p[k] for p in populations]) for k in populations[0]})
        _measure_redshifts(catalogue, field_, no_redshift, rng)
        errors = mass_error * rng.uniform(0.5, 1.5, len(catalogue))
        masses = rng.normal(catalogue["true_log_mass"], errors)
        catalogue["log_mass"] = np.where(rng.random(len(masses)) < no_mass, np.nan, masses)
        catalogue["log_mass_err"] = errors
        catalogue["ecf"], catalogue["eef"] = field_.ecf, _EEF
        if field_.second_band:
            catalogue["second_ecf"] = field_.second_ecf
        catalogues.append(catalogue)
    return MockSurveys(fields, catalogues, truth)


class _Sky:
    """The sources behind one field, drawn from small boxes of redshift, mass and luminosity."""

    def __init__(self, field: MockField, truth: Truth, rng: np.random.Generator) -> None:
        self.field, self.truth, self.rng, self.assumed = field, truth, rng, truth.assumptions
        self.spectra = [
            Spectrum(band=b, arf=field.arf) for b in (field.band, field.second_band) if b
        ]
        self.faintest = field.area_curve().log_flux[0]
        near = np.geomspace(1e-4, 0.2, 80)
        self.z_edges = np.concatenate([near[:-1], np.linspace(0.2, Z_EDGES[-1], 233)])
        self.z = (self.z_edges[1:] + self.z_edges[:-1]) / 2
        volumes = self.assumed.cosmology.comoving_volume(self.z_edges)
        self.volumes = np.diff(volumes) * STERADIANS_PER_DEG2 * field.area
        self.masses = np.arange(MASS_RANGE[0] + 0.0125, MASS_RANGE[1], 0.025)
        self.psi = self.assumed.psi(self.masses, self.z[:, None])
        # The least luminosity that could be detected in each shell.
        self.limits = self.faintest - self._log_flux_per_luminosity(self.z_edges[:-1])

    def cluster(self) -> None:
        """Vary each slab of 0.1 in redshift, by Limber's equation for a power law."""
        edges = np.arange(0, Z_EDGES[-1] + 0.05, 0.1)
        distances = self.assumed.cosmology.comoving_distance(edges)
        sides = (distances[1:] + distances[:-1]) / 2 * np.deg2rad(np.sqrt(self.field.area))
        # 3.68 r₀^1.8 r^−0.8 is the projected correlation, whose mean in a square is 2.3 times
        # that at its side. No correlation is left beyond 60 Mpc.
        projected = 3.68 * _CORRELATION_LENGTH**1.8 * 2.3 * sides**-0.8 / (1 + sides / 60) ** 1.2
        variances = np.log1p(projected / np.diff(distances))
        factors = self.rng.lognormal(-variances / 2, np.sqrt(variances))
        self.volumes = self.volumes * factors[np.searchsorted(edges, self.z) - 1]

    def agn(self) -> dict[str, Floats]:
        rate, step = self.assumed.accretion_rate, 0.05
        log_lambda = np.arange(-6 + step / 2, LAMBDA_EDGES[-1], step)
        p = self.truth.density(log_lambda, self.z[:, None]) * step * self._most_agn
        # Only hosts above some mass can be detected at each redshift and λ.
        least = rate.log_lambda(self.limits[:, None], log_lambda + step + 4 * rate.scatter)
        first = np.searchsorted(self.masses + 0.0125, least)
        heavier = np.pad(
            self.truth.hosts(self.masses, self.z[:, None])[:, ::-1].cumsum(axis=1)[:, ::-1] * 0.025,
            ((0, 0), (0, 1)),
        )
        hosts = np.take_along_axis(heavier, first, axis=1)
        shell, cell = self._draw(self.volumes[:, None] * p * hosts)
        target, node = hosts[shell, cell] * self.rng.random(len(shell)), np.empty_like(shell)
        for index, rows in enumerate(
            np.split(np.arange(len(shell)), np.searchsorted(shell, np.arange(1, len(self.z))))
        ):
            node[rows] = np.searchsorted(-heavier[index], -target[rows]) - 1
        log_mass = self._jitter(self.masses[node], 0.025)
        black_hole = self.rng.normal(log_mass, rate.scatter)
        log_lx = rate.log_lx(self._jitter(log_lambda[cell], step), black_hole)
        found, columns = self._detect(shell, log_lx, bool(self.assumed.absorption))
        return {
            **columns,
            "true_log_mass": log_mass[found],
            "true_galaxy": np.zeros(found.sum(), bool),
        }

    @cached_property
    def _most_agn(self) -> float:
        """For each Compton-thin one. So many are drawn, and `_drawn_log_nh` drops the excess."""
        if not self.assumed.absorption:
            return 1.0
        shares = self.assumed.absorption.shares(TABLE_LOG_LX, TABLE_Z[:, None])
        return 1 + float(shares[..., CLASSES == THICK].sum(axis=2).max())

    def _drawn_log_nh(self, log_lx: Floats, z: Floats) -> Floats:
        """NaN for those that are dropped."""
        parts = np.array_split(np.array([log_lx, z]), 1 + len(z) // 50_000, axis=1)
        nodes = []
        for part in parts:
            below = self.assumed.absorption.shares(*part).cumsum(axis=1)
            nodes.append((below < self._most_agn * self.rng.random((len(below), 1))).sum(axis=1))
        places = np.concatenate(nodes) + self.rng.random(len(z))
        return np.interp(places, np.arange(len(EDGES)), EDGES, right=np.nan)

    def galaxies(self, amplitude: float) -> dict[str, Floats]:
        step = 0.025
        log_lx = np.arange(35.0, 44.0, step)
        phi = 10 ** galaxy_log_density(log_lx - galaxy_knee(self.z[:, None])).clip(min=-99)
        visible = log_lx + step > self.limits[:, None]
        shell, cell = self._draw(self.volumes[:, None] * phi * step * visible * amplitude)
        found, columns = self._detect(shell, self._jitter(log_lx[cell], step))
        sequence = MAIN_SEQUENCE_A17(log_mass=self.masses, z=columns["true_z"][:, None])
        distance = (columns["true_log_lx"][:, None] - sequence) / HOST_SCATTER
        cumulative = (self.psi[shell[found]] * np.exp(-0.5 * distance**2)).cumsum(axis=1)
        node = (cumulative < cumulative[:, -1:] * self.rng.random((found.sum(), 1))).sum(axis=1)
        log_mass = self._jitter(self.masses[node], 0.025)
        return {**columns, "true_log_mass": log_mass, "true_galaxy": np.ones(found.sum(), bool)}

    def _draw(self, expected: Floats) -> tuple[np.ndarray, np.ndarray]:
        """The two indices of each member of a Poisson sample, in order."""
        flat = np.repeat(np.arange(expected.size), self.rng.poisson(expected).ravel())
        return np.divmod(flat, expected.shape[1])

    def _jitter(self, centres: Floats, width: float) -> Floats:
        return centres + width * (self.rng.random(len(centres)) - 0.5)

    def _log_flux_per_luminosity(self, z: Floats, band: int = 0) -> Floats:
        return np.log10(self.spectra[band].flux_per_luminosity(z, self.assumed.cosmology))

    def _detect(
        self, shell: np.ndarray, log_lx: Floats, absorbed: bool = False
    ) -> tuple[np.ndarray, dict[str, Floats]]:
        z = self._jitter(self.z[shell], np.diff(self.z_edges)[shell])
        log_nh, seen = np.full(len(z), np.nan), np.tile(log_lx, (len(self.spectra), 1))
        if absorbed:
            real = np.isfinite(log_nh := self._drawn_log_nh(log_lx, z))
            seen[:, real] += self.truth.log_transmission(
                self.spectra, log_nh[real], z[real], self.rng
            )
            seen[:, ~real] = -np.inf
        log_flux = seen[0] + self._log_flux_per_luminosity(z)
        gain, background, least = self.field.thresholds()
        part = self.rng.integers(len(_DEPTHS), size=len(z))
        counts = self.rng.poisson(background[part] + gain[part] * 10**log_flux)
        # A source beyond the limit on counts would be piled up, and is one in millions.
        found = (counts >= least[part]) & (log_flux >= self.faintest) & (counts < 1e7)
        columns = {
            "counts": counts,
            "background": background[part],
            "exposure": self.field.exposure * _DEPTHS[part],
            "true_z": z,
            "true_log_lx": log_lx,
        }
        if self.assumed.absorption:
            columns["true_log_nh"] = log_nh
        if self.field.second_band:
            flux = 10 ** (seen[1] + self._log_flux_per_luminosity(z, 1))
            signal = flux * gain[part] * self.field.ecf / self.field.second_ecf
            columns["second_counts"] = self.rng.poisson(background[part] + signal).clip(max=10**7)
            columns["second_background"] = background[part]
        return found, {name: column[found] for name, column in columns.items()}


def _measure_redshifts(
    table: Table, field: MockField, missing: float, rng: np.random.Generator
) -> None:
    true_z, count = np.asarray(table["true_z"]), len(table)
    errors = _PHOTO_Z_ERROR * rng.uniform(0.5, 1.5, count)
    outlier = field.tabulated & (rng.random(count) < _OUTLIERS)
    measured = rng.normal(true_z, errors * np.where(outlier, 6, 1))
    # Those that come out nearby, or beyond the grid, are followed up with a spectrum.
    photometric = (rng.random(count) < field.photometric) & (measured > 0.05) & (measured < 5.9)
    unknown = rng.random(count) < missing
    table["z"] = np.where(unknown, np.nan, np.where(photometric, measured, true_z))
    table["z_err"] = np.where(unknown, np.nan, errors * photometric)
    if field.tabulated:
        squares = (((_Z_GRID - measured[:, None]) / errors[:, None]) ** 2).astype(np.float32)
        pdfs = (1 - _OUTLIERS) * np.exp(-squares / 2) + _OUTLIERS / 6 * np.exp(-squares / 72)
        table["z_pdf"] = np.where((photometric & ~unknown)[:, None], pdfs, np.float32("nan"))
        table["z_grid"] = np.tile(_Z_GRID.astype(np.float32), (count, 1))
