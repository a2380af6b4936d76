"""The tables and the per-source proposals that the compiled integrals run on."""

from functools import cache
from typing import Any

import numpy as np

from xcore.arrays import Floats
from xcore.data.hosts import Measured
from xcore.data.surveys.survey import Survey
from xcore.kernels import _accretion
from xcore.physics.published.luminosity_functions import (
    HOST_SCATTER,
    galaxy_knee,
    galaxy_log_density,
)
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.response.sources.expected import NEAREST, Population, bolometric_slope

_LN10 = np.log(10.0)
_LOGISTIC = 0.65  # a proposal's scale over the likelihood's standard deviation


def kernel_models(surveys: list[Survey], population: Population) -> list[_accretion.Model]:
    """The grid and the population, as each survey sees them."""
    tables = _shared_tables(population)
    return [
        _accretion.Model(
            faintest=s.selection.log_flux[0],
            ln_agreement=s.agreement and _accretion.Lookup(*s.agreement),
            by_z=_by_redshift(s, population),
            absorber=population.absorber and population.absorber.compiled(s.spectrum),
            **tables,
        )
        for s in surveys
    ]


@cache
def lattice(count: int, absorbed: bool) -> Floats:
    """The Korobov lattice, as [axis, point], with the least weighted P₂ error of those tried."""
    generators = np.unique(np.linspace(1, count // 2, 48).astype(np.int64) | 1)
    powers = np.array(
        [[pow(int(g), k, count) for k in range(_accretion.DIMENSIONS)] for g in generators]
    )
    lattices = powers[..., None] * np.arange(count) % count / count
    importance = np.array([1, 1, 1, 1 if absorbed else 0.1])[:, None]
    errors = (1 + 6 * importance * (lattices**2 - lattices + 1 / 6)).prod(axis=1).mean(axis=1)
    return np.ascontiguousarray(lattices[errors.argmin()])


def _by_redshift(survey: Survey, population: Population) -> _accretion.Lookup:
    ln_z = np.linspace(np.log(NEAREST), np.log(population.slab_edges[-1]) - 1e-12, 2048)
    z, cosmology = np.exp(ln_z), population.assumptions.cosmology
    rows = [
        np.log(cosmology.volume_element(z)),
        -np.log10(survey.spectrum.flux_per_luminosity(z, cosmology)),
        galaxy_knee(z),
        MAIN_SEQUENCE_A17(log_mass=0.0, z=z),
    ]
    return _accretion.Lookup(ln_z, rows)


def _shared_tables(population: Population) -> dict[str, Any]:
    """The arguments of `_accretion.Model` that no survey changes."""
    grid, assumptions = population.grid, population.assumptions
    log_mass = np.linspace(grid.mass_edges[0], grid.mass_edges[-1], 501)
    psi, slope = population.mass_function(log_mass), MAIN_SEQUENCE_A17["b"]
    # ∫ ψ(M) exp(−d²/2) dM, which normalises p(M | L, z), against log L less the sequence at M = 1.
    excess = np.arange(slope * log_mass[0] - 7, slope * log_mass[-1] + 5, 0.04)
    nearness = np.exp(
        -0.5 * np.minimum(((excess - slope * log_mass[:, None]) / HOST_SCATTER) ** 2, 1e3)
    )
    nearness[[0, -1]] /= 2
    hosts = psi @ nearness * (log_mass[1] - log_mass[0])
    above_knee = np.linspace(-12.0, 2.5, 2901)
    galaxies = _accretion.Lookup(above_knee, _LN10 * galaxy_log_density(above_knee))
    log_lx = np.linspace(25.0, 58.0, 1651)
    by_luminosity = [
        assumptions.accretion_rate.log_lambda(log_lx, 0.0),
        np.log(bolometric_slope(assumptions, log_lx).clip(min=1e-9)),
    ]
    return {
        "with_mass": grid.with_mass,
        "blur": _blur(grid.edges, assumptions.accretion_rate.scatter * grid.with_mass),
        "slab_edges": population.slab_edges.clip(min=NEAREST),
        "slab_bins": population.slab_bins.astype(np.intc),
        "mass_edges": grid.mass_edges,
        "cell_edges": grid.edges,
        "by_luminosity": _accretion.Lookup(log_lx, by_luminosity),
        "ln_mass_function": _accretion.Lookup(log_mass, np.log(psi)),
        "ln_galaxies": None if assumptions.normal_galaxies == "none" else galaxies,
        "ln_hosts": _accretion.Lookup(excess, np.log(hosts)),
        "sequence_slope": slope,
        "sequence_width": HOST_SCATTER,
    }


def _blur(edges: Floats, scatter: float) -> _accretion.Lookup | None:
    if not scatter:
        return None
    from scipy.special import ndtr

    log_lambda = np.arange(edges[0] - 7 * scatter - 0.01, edges[-1] + 7 * scatter + 0.01, 0.005)
    return _accretion.Lookup(
        log_lambda, np.diff(ndtr((edges[:, None] - log_lambda) / scatter), axis=0)
    )


def source_rows(survey: Survey, population: Population) -> Floats:
    """The kernel's `Source` for each row."""
    z, mass, grid = survey.hosts.z, survey.hosts.log_mass, population.grid
    # With no measurement, the proposals follow X-ray sources in general.
    z_fields = _normal_fields(z, z.value, population.slab_edges, unknown=(1.2, 0.6))
    likeliest = _pulled_by_mass_function(mass, np.nan_to_num(z.value), population)
    mass_fields = _normal_fields(mass, likeliest, grid.mass_edges, unknown=(10.2, 0.55))
    literal = np.isfinite(mass.value) & (population.assumptions.normal_galaxies == "paper")
    return np.stack(np.broadcast_arrays(*z_fields, *mass_fields, *_flux_fields(survey), literal), 1)


def _pulled_by_mass_function(mass: Measured, z: Floats, population: Population) -> Floats:
    """Towards where the likelihood times ψ peaks: beyond the knee, that is far below the value."""
    nodes = np.linspace(*population.assumptions.mass_range, 101)
    # Lighter hosts need a higher λ, which is rarer, and that offsets the low-mass slope of ψ.
    slopes = np.minimum(np.gradient(np.log(population.mass_function(nodes)), nodes, axis=1) + 2, 0)
    curvatures = np.minimum(np.gradient(slopes, nodes, axis=1), 0)
    slab = np.searchsorted(population.slab_edges[1:-1], z)
    centre = value = np.nan_to_num(mass.value, nan=10.0)
    for _ in range(3):
        node = np.rint((centre - nodes[0]) / (nodes[1] - nodes[0])).clip(0, 100).astype(int)
        pull = slopes[slab, node] * mass.below**2 + value - centre
        centre = np.minimum(centre + pull / (1 - curvatures[slab, node] * mass.below**2), value)
    return centre


def _normal_fields(
    measured: Measured, centre: Floats, edges: Floats, unknown: tuple[float, float]
) -> list[Floats]:
    known, wider = np.isfinite(measured.value), np.maximum(measured.below, measured.above)
    # An error of zero on one side only is a sharp edge.
    below, above = (np.maximum(e, 1e-3 * wider + 1e-12) for e in (measured.below, measured.above))
    scale = _LOGISTIC * wider * (wider > 1e-6)
    return [
        np.nan_to_num(measured.value),
        known / below,
        known / above,
        np.where(known, centre + (above - below) / 2, unknown[0]).clip(edges[0], edges[-1]),
        np.where(known, np.minimum(scale, unknown[1]), unknown[1]),
    ]


def _flux_fields(survey: Survey) -> list[Any]:
    fluxes, faintest = survey.fluxes, survey.selection.log_flux[0]
    fraction = np.minimum(fluxes.error / fluxes.flux, 0.8)
    # The likelihood is skewed to faint fluxes in log f, and the number counts add to that.
    centre = np.log10(fluxes.flux) - fraction**2 / _LN10
    centre = np.where(fraction > 0, np.maximum(centre, faintest), centre)
    proposal = [centre, _LOGISTIC * fraction * (1 + fraction) / _LN10]
    read = fluxes if fluxes.counts is not None else fluxes.as_counts(sharpest=1e-3)
    ratio = np.inf if read.background_ratio is None else read.background_ratio
    log_unit = -np.log10(np.asarray(read.counts_per_flux, float))
    return [read.counts, read.background, ratio, log_unit, *proposal]
