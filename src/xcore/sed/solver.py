"""The χ² fit of many galaxies at known redshifts, in batches that share their templates."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from xcore.arrays import Booleans, Floats, Integers
from xcore.kernels import _templates
from xcore.physics.cosmology import Cosmology
from xcore.physics.light import luminosity_per_flux
from xcore.sed.bands import STEP
from xcore.sed.templates import LIGHTS, SSFR_UNIT, Templates

DRAWS = 512
_BATCH = 1024  # galaxies in one job
_NODE_COST = 48  # folding the templates at one more redshift takes as long as this many galaxies
_AGN_COST = 16  # and so does one galaxy with AGN templates
_PAIRS_AT_ONCE = 300_000  # galaxy–template pairs in one matrix product
# χ² is a difference of terms the size of Σ (f/σ)². Up to here float32 holds it to about 0.02.
_SINGLE_PRECISION_LIMIT = 5e4
_LARGEST_SNR = 1e6  # and up to here float64 does


def _deviates() -> Floats:
    """Normal quantiles in bit-reversed order, so that any run of them is evenly spread."""
    order = [int(f"{n:0{DRAWS.bit_length() - 1}b}"[::-1], 2) for n in range(DRAWS)]
    return np.array([NormalDist().inv_cdf((n + 0.5) / DRAWS) for n in order], "f4")


_DEVIATES = _deviates()


@dataclass(frozen=True)
class Batch:
    """Galaxies with one range of ages, in order of redshift. ``rows`` index the caller's."""

    rows: Integers
    start: int
    stop: int
    with_agn: bool


@dataclass(frozen=True)
class Solution:
    """One row per galaxy of a batch. Luminosities are L_ν in L☉/Hz; scales give µJy."""

    chi2: Floats
    snr: Floats  # of the best fit's amplitude
    best: Integers  # the template of least χ²
    best_scale: Floats
    best_agn: Integers
    best_agn_scale: Floats
    at_best: Floats  # galaxy × (mass, SFR)
    mean: Floats  # likewise, weighted by exp(−χ²/2)
    light: Floats  # the stars' weighted mean, in each of LIGHTS
    agn_light: Floats
    anchor: Floats  # the photometry over the fit, near each of LIGHTS
    agn_f24: Floats  # µJy
    draws: Floats  # galaxy × (log mass, log SFR) × DRAWS, equally weighted and each sorted


def node_of(z: Floats) -> Integers:
    """The nearest of the redshifts at which templates are folded through the filters."""
    return np.rint(np.log1p(z) / STEP).astype(int)


def usable_bands(templates: Templates, z: Floats, error: Floats) -> Booleans:
    """Galaxy × band: measured, and at a rest-frame wavelength that the templates describe."""
    nodes = node_of(z)[:, None]
    return np.isfinite(error) & (nodes >= templates.first_node) & (nodes <= templates.last_node)


def runs(keys: Integers) -> list[slice]:
    """The stretches over which ``keys`` stay the same, along their last axis."""
    changes = np.flatnonzero(np.diff(np.atleast_2d(keys)).any(axis=0)) + 1
    return [slice(a, b) for a, b in pairwise([0, *changes.tolist(), keys.shape[-1]]) if b > a]


def batches(z: Floats, start: Integers, stop: Integers, with_agn: Booleans) -> Iterator[Batch]:
    """Group the galaxies by the templates that they need, into jobs of about equal length."""
    nodes, keys = node_of(z), np.stack([start, stop, with_agn])
    order = np.lexsort([nodes, *keys])
    for run in runs(keys[:, order]):
        rows = order[run]
        first, last, agn = keys[:, rows[0]].tolist()
        each = _AGN_COST if agn else 1
        begin = cost = 0
        for same in runs(nodes[rows]):
            for at in range(same.start, same.stop, _BATCH // each):
                more = _NODE_COST + each * min(same.stop - at, _BATCH // each)
                if cost and cost + more > _BATCH:
                    yield Batch(rows[begin:at], first, last, bool(agn))
                    begin, cost = at, 0
                cost += more
        yield Batch(rows[begin:], first, last, bool(agn))


def solve(
    templates: Templates, batch: Batch, flux: Floats, error: Floats, z: Floats, cosmology: Cosmology
) -> Solution:
    """Fit a batch's fluxes in µJy, which are NaN where missing. ``z`` sets the distances."""
    nodes, usable = node_of(z), usable_bands(templates, z, error)
    flux, error = np.where(usable, flux, 0), np.where(usable, error, np.inf)
    template_error = templates.errors[nodes]
    sigma = np.maximum(np.hypot(error, template_error * flux), abs(flux) / _LARGEST_SNR)
    # In units of each galaxy's smallest error, so that no weight exceeds 1.
    unit = sigma.min(axis=1, keepdims=True)
    weigher, agn_fluxes = _weigh(templates, batch, nodes, flux / unit, (unit / sigma) ** 2)
    chi2, index, scale, agn_scale, mass, sfr = weigher.summary.T
    best_agn, best = np.divmod(index.astype(int), weigher.stride)
    best += batch.start * templates.per_age
    light, stars = np.hsplit(weigher.mean_fluxes * unit, [len(LIGHTS)])
    count = len(templates.agn) if batch.with_agn else 0
    agn_scales = weigher.mean_agn[:, :count] * unit
    fitted = (stars + agn_fluxes * unit) / templates.gains
    per_flux = luminosity_per_flux(z, cosmology)[:, None]
    to_physical = unit * per_flux * templates.mass_unit * [1, SSFR_UNIT]
    best_mass = scale * templates.mass[best]
    return Solution(
        chi2=chi2,
        snr=np.sqrt(np.maximum(((flux / sigma) ** 2).sum(axis=1) - chi2, 0)),
        best=best,
        best_scale=scale * unit[:, 0],
        best_agn=best_agn,
        best_agn_scale=agn_scale * unit[:, 0],
        at_best=np.column_stack([best_mass, best_mass * templates.ssfr[best]]) * to_physical,
        mean=np.column_stack([mass, sfr]) * to_physical,
        draws=_sorted_logs(weigher.draws, to_physical),
        light=light * per_flux,
        agn_light=agn_scales @ templates.agn_light[:count] * per_flux,
        anchor=templates.anchor.factors(nodes, flux, error, fitted, template_error),
        agn_f24=(agn_scales * templates.agn_at_24_micron[nodes, :count]).sum(axis=1),
    )


def _weigh(
    templates: Templates, batch: Batch, nodes: Integers, flux: Floats, weight: Floats
) -> tuple[_templates.Weigher, Floats]:
    """Every fit's weight, one redshift node at a time; and the AGN's mean flux in each band."""
    chosen = slice(batch.start * templates.per_age, batch.stop * templates.per_age)
    fluxes = np.empty((len(LIGHTS) + flux.shape[1], chosen.stop - chosen.start), "f4")
    fluxes[: len(LIGHTS)] = templates.light[:, chosen]
    model = fluxes[len(LIGHTS) :]  # the weigher reads it in place, as each node refills it
    count = len(templates.agn) if batch.with_agn else 0
    weigher = _templates.Weigher(
        templates.mass[chosen], templates.ssfr[chosen], fluxes, _DEVIATES, len(flux), count
    )
    total = np.einsum("gb,gb,gb->g", weight, flux, flux)
    agn_fluxes = np.zeros_like(flux)
    for rows in runs(nodes):
        _, agn = templates.observe(int(nodes[rows.start]), batch.start, batch.stop, out=model)
        if count:
            _add_with_agn(weigher, model, agn, flux[rows], weight[rows], total[rows])
            agn_fluxes[rows] = weigher.mean_agn[rows] @ agn
        else:
            _add(weigher, model, flux[rows], weight[rows], total[rows])
    return weigher, agn_fluxes


def _sorted_logs(draws: Floats, unit: Floats) -> Floats:
    draws.sort()
    np.log10(np.maximum(draws, 1e-30, out=draws), out=draws)
    draws += np.log10(unit).astype("f4")[..., None]
    return draws


def _add(
    weigher: _templates.Weigher, model: Floats, flux: Floats, weight: Floats, total: Floats
) -> None:
    """χ² = Σ w f² − (Σ w f m)² / Σ w m², where both sums over bands are matrix products."""
    single = total.max() < _SINGLE_PRECISION_LIMIT and weight[weight > 0].min() > 1e-16
    precision = np.float32 if single else np.float64
    model = model.astype(precision, copy=False)
    squared = model * model
    weighted, weight = (weight * flux).astype(precision), weight.astype(precision)
    size = min(max(_PAIRS_AT_ONCE // model.shape[1], 4), len(flux))
    cross, norm = np.empty((2, size, model.shape[1]), precision)
    for at in range(0, len(flux), size):
        rows, count = slice(at, at + size), min(size, len(flux) - at)
        np.matmul(weighted[rows], model, out=cross[:count])
        np.matmul(weight[rows], squared, out=norm[:count])
        weigher.add(cross[:count], norm[:count], total[rows])


def _add_with_agn(
    weigher: _templates.Weigher,
    model: Floats,
    agn: Floats,
    flux: Floats,
    weight: Floats,
    total: Floats,
) -> None:
    """In float64 throughout, since an AGN and a young galaxy can be nearly parallel."""
    model = model.astype(float)
    squared = model * model
    for f, w, sum_of_squares in zip(flux, weight, total, strict=True):
        products = np.vstack([w * f, w * agn]) @ model
        weigher.add_with_agn(
            products[0], w @ squared, sum_of_squares, products[1:], agn @ (w * f), agn**2 @ w
        )
