"""The `Sky` that a table's blank positions show, or that the number counts predict."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chndtr

from xcore.arrays import Floats, Integers
from xcore.data.surveys.number_counts import sources_per_dex
from xcore.inference.executors import serial_blas
from xcore.inference.mode import climb, short_step
from xcore.inference.priors import Prior
from xcore.physics.spectrum import Spectrum
from xcore.response.counts.colours import Lit, colour_factors
from xcore.response.counts.sky import KNOWN, RANGES, Sky

_FAINTEST = 0.4  # of the noise; anything fainter is as smooth as the background
_RANGE_EDGES = (2.5, 12.0)  # likewise
_MOST_DEX = 7.0  # that the levels span
_INDEX = 1.6  # Γ of a typical faint source
_UNCALIBRATED = 0.5  # the prior width of a ln scale that blanks measure
_COUNTS_ERROR = 0.4  # of the ln rates that the number counts give, in each range


class Positions(NamedTuple):
    """Apertures, as [aperture, observation] except for the last two.

    ``per_flux`` is 0 where one was not observed. ``radius`` is NaN where it is not known.
    """

    counts: Floats
    background: Floats
    rate: Floats
    per_flux: Floats
    radius: Floats
    field: Integers

    @property
    def noise(self) -> Floats:
        return np.sqrt(self.background * (1 + 1 / self.rate) + 0.3)


class Calibrated(NamedTuple):
    """A `Sky`, and what it gives each galaxy: the factors of its backgrounds, its crowding, the
    counts of its faintest interloper, and its `colour_factors`."""

    sky: Sky
    scales: Floats | None = None
    crowding: Floats | None = None
    faintest: Floats | None = None
    colouring: Floats | None = None


def uncertain_only(errors: Floats) -> Sky:
    """No interlopers, and a scale with these ``errors`` as [field, observation]."""
    precision = np.append(1 / errors.clip(min=KNOWN**-0.5) ** 2, np.full(RANGES, KNOWN))
    return Sky(precision=np.diag(precision), offsets=np.zeros(errors.shape))


def from_number_counts(
    galaxies: Positions, errors: Floats, spectra: tuple[Spectrum, ...], enclosed: float
) -> Calibrated:
    """Sources lie at random, and spread their light as a normal PSF that ``enclosed`` fixes.

    A background holds the mean light of those that are too faint to detect, so that is taken out.
    """
    sky, fluxes = _levels(uncertain_only(errors), galaxies, spectra)
    width = -2 * np.log1p(-min(enclosed, 0.95))  # the radius over the PSF's σ, squared
    areas = (np.arange(60) + 0.5) * 0.15  # within a source's distance, in apertures
    dimming = chndtr(width, 2, width * areas) / chndtr(width, 2, 0.0)
    soft = fluxes[0] * _colours((Spectrum(band=(0.5, 2.0)), spectra[0]))[1] ** -1 * sky.levels[1:]
    rates = 0.15 * sky.step * sources_per_dex(np.log10(soft[:, None] / dimming)).sum(axis=1)
    precision = sky.precision.copy()
    precision[-RANGES:, -RANGES:] = np.eye(RANGES) / _COUNTS_ERROR**2
    sky = replace(sky, source="number counts", rates=rates, precision=precision)
    crowding, faintest = np.pi * (galaxies.radius / 3600) ** 2, galaxies.per_flux * fluxes
    # The mean light of the states up to the detection limit, between those of the levels.
    light = np.cumsum(np.append(0, rates) * sky.levels)
    limit = ((4.5 * galaxies.noise + 2) / faintest.clip(min=1e-30)).min(axis=1)
    unresolved = np.interp(np.log(limit), np.log(sky.levels[1:] * 10 ** (sky.step / 2)), light[1:])
    unresolved = faintest * (unresolved / (1 / crowding + rates.sum()))[:, None]
    scales = (1 - unresolved / galaxies.background.clip(min=1e-30)).clip(min=0.5)
    return Calibrated(sky, scales, crowding, faintest)


def from_blanks(
    galaxies: Positions, blanks: Positions, errors: Floats, spectra: tuple[Spectrum, ...]
) -> Calibrated:
    """Fit the interlopers' rates and colours, and each background's scale, to the blanks.

    The scales are free unless their ``errors`` are 0, so no light is counted twice.
    """
    sky, fluxes = _levels(uncertain_only(errors), galaxies, spectra, blanks)
    with serial_blas():
        model = _BlankModel.of(sky, fluxes, galaxies, blanks, errors)
        point, information = model.fitted()
    sky, crowding, scales, faintest = model.parts(point, galaxies, model.designs(galaxies))
    precision = model.projection().T @ information @ model.projection()
    precision += np.diag(np.append(model.widths, np.ones(RANGES)) ** -2.0)
    sky = replace(sky, source="blanks", blanks=len(blanks.field), precision=precision)
    softest = min(spectrum.band for spectrum in spectra)
    hard, colouring = np.array([spectrum.band[0] >= softest[1] for spectrum in spectra]), None
    if hard.any():
        with serial_blas():
            lit = (model.lit(point, each) for each in (model.cells, galaxies))
            colouring = colour_factors(sky, hard, next(lit), model.numbers, next(lit))
    return Calibrated(sky, scales, crowding, faintest, colouring)


def _colours(spectra: tuple[Spectrum, ...]) -> Floats:
    """A typical source's flux in each band over that in the first."""
    typical = Spectrum(photon_index=_INDEX)
    fluxes = np.array([typical.energy_flux(spectrum.band) for spectrum in spectra])
    return fluxes / fluxes[0]


def _levels(
    sky: Sky, galaxies: Positions, spectra: tuple[Spectrum, ...], blanks: Positions | None = None
) -> tuple[Sky, Floats]:
    """With levels that span what the apertures can show, and the faintest's flux in each band."""
    # Observations in one band differ by variability alone, and not by colour.
    repeated = len(spectra) > 1 and len({spectrum.band for spectrum in spectra}) == 1
    step, shape = (0.2, 16.0) if repeated else (0.4, 4.0 if len(spectra) == 1 else 2.5)
    sky = replace(sky, step=step, shapes=np.full(len(spectra), shape))
    colours = _colours(spectra)
    reach = 1 / (galaxies.per_flux * colours / galaxies.noise).max(axis=1)
    deepest, typical = np.quantile(reach[:: 1 + len(reach) // 10_000], [0.05, 0.5])
    brightest = max(
        (each.counts.sum(axis=1) / (each.per_flux @ colours)).max()
        for each in (galaxies, blanks or galaxies)
    )
    span = np.clip(np.log10(max(brightest, 30 * typical) / (_FAINTEST * deepest)), 0, _MOST_DEX)
    levels = _FAINTEST * deepest * 10 ** np.arange(0, span + sky.step, sky.step)
    ranges = np.digitize(levels / typical, _RANGE_EDGES)
    return replace(sky, rates=np.ones(len(levels)), ranges=ranges), levels[0] * colours


@dataclass(frozen=True, eq=False)
class _BlankModel:
    """The parameters are the ln rates; the ln crowding of each field, and its slope in ln area; and
    for each observation the ln scale of each field, its slope, and the interlopers' ln colour and
    ln shape.

    A scale's slope is in the ln ratio of the sky's light to the background, which a map of
    particles alone needs, since only the former is vignetted.
    """

    sky: Sky
    fluxes: Floats
    cells: Positions
    numbers: Floats
    widths: Floats
    centres: Floats
    by_radius: bool

    @classmethod
    def of(
        cls, sky: Sky, fluxes: Floats, galaxies: Positions, blanks: Positions, errors: Floats
    ) -> Self:
        cells, numbers = _grouped(blanks)
        seen = np.eye(len(errors))[cells.field].T @ cells.per_flux > 0
        widths = np.where(seen & (errors != 0), _UNCALIBRATED, np.nan_to_num(errors))
        by_radius = bool(np.isfinite(galaxies.radius).all() and np.isfinite(blanks.radius).all())
        centres = numbers @ _covariates(cells, by_radius) / numbers.sum()
        return cls(sky, fluxes, cells, numbers, widths.clip(min=KNOWN**-0.5), centres, by_radius)

    def designs(self, positions: Positions) -> Floats:
        """The ln area, and then each observation's ln ratio, about the blanks' means."""
        return (_covariates(positions, self.by_radius) - self.centres).clip(-2.5, 2.5)

    def parts(
        self, point: Floats, positions: Positions, designs: Floats
    ) -> tuple[Sky, Floats, Floats, Floats]:
        """The sky, and these apertures' crowding, scales and faintest interlopers."""
        levels, (fields, bands) = len(self.sky.rates), self.widths.shape
        by_band = point[levels + fields + 1 :].reshape(bands, fields + 3).T
        ln_crowding = point[levels + positions.field] + point[levels + fields] * designs[:, 0]
        return (
            replace(
                self.sky, rates=np.exp(point[:levels]), shapes=self.sky.shapes * np.exp(by_band[-1])
            ),
            np.exp(ln_crowding),
            np.exp(by_band[positions.field] + by_band[-3] * designs[:, 1:]),
            positions.per_flux * self.fluxes * np.exp(by_band[-2]),
        )

    def lit(self, point: Floats, positions: Positions) -> Lit:
        _, crowding, scales, faintest = self.parts(point, positions, self.designs(positions))
        mean = positions.background * scales
        return Lit(positions.counts, mean, mean * scales / positions.rate, faintest, crowding)

    def prior(self) -> Prior:
        """The rates fall about as the number counts do, from a level that only the blanks set."""
        levels, step, fields = len(self.sky.rates), self.sky.step, len(self.widths)
        rates = Prior.normal(np.full(levels, -3.0), np.where(np.arange(levels), np.inf, 3.0))
        rates += Prior.walk(levels, 2.5 * step, drift=-2.3 * step)
        rates += Prior.walk(levels, 2.5 * step**1.5, order=2)
        slope = 1.0 if self.by_radius else 0.5
        crowding = Prior.normal([*np.zeros(fields), slope], [*np.full(fields, 0.7), 0.5])
        fixed = KNOWN**-0.5
        spread = 0.5 if len(self.fluxes) > 1 else fixed
        bands = [
            Prior.normal(0.0, [*widths, 0.6 * widths.max(), 0.7 if band else fixed, spread])
            for band, widths in enumerate(self.widths.T)
        ]
        return Prior.joining(rates, crowding, *bands)

    def projection(self) -> Floats:
        """From the quantities of `Sky.precision` to the parameters."""
        fields, bands = self.widths.shape
        by_range = self.sky.ranges[:, None] == np.arange(RANGES)
        unit = np.eye(fields * bands).reshape(fields, bands, -1).swapaxes(0, 1)
        scales = np.pad(unit, [(0, 0), (0, 3), (0, 0)]).reshape(-1, fields * bands)
        return np.roll(block_diag(by_range, np.zeros((fields + 1, 0)), scales), -RANGES, axis=1)

    def fitted(self) -> tuple[Floats, Floats]:
        """The most probable parameters, and the blanks' Fisher information there."""
        prior, cells, designs = self.prior(), self.cells, self.designs(self.cells)
        in_field = np.eye(len(self.widths))[cells.field]

        @lru_cache(maxsize=1)
        def evaluate(key: bytes) -> tuple[float, Floats, Floats]:
            sky, crowding, scales, faintest = self.parts(np.frombuffer(key), cells, designs)
            mean = cells.background * scales
            excess = mean * scales / cells.rate
            ln_chances, derivatives = sky.states(cells.counts, mean, excess, faintest)
            chances, largest = sky.chances(crowding), ln_chances.max(axis=1, keepdims=True)
            shares = chances * np.exp((ln_chances - largest).clip(min=-300))
            shares /= (total := shares.sum(axis=1, keepdims=True))
            by_rate = (shares - chances)[:, 1:]
            by_band = np.zeros((3, *mean.T.shape))
            for each in by_band[: 3 if len(self.fluxes) > 1 else 1]:
                each[:] = np.einsum("ik,iko->oi", shares, next(derivatives))
            by_band[0] *= mean.T
            scores = [by_rate, by_rate.sum(axis=1)[:, None] * np.c_[in_field, designs[:, 0]]]
            for band, own in enumerate(by_band.transpose(1, 2, 0)):
                scores += [own[:, :1] * np.c_[in_field, designs[:, band + 1]], own[:, 1:]]
            every = np.hstack(scores)
            value = self.numbers @ (largest + np.log(total))[:, 0]
            return value, self.numbers @ every, every.T * self.numbers @ every

        def ln_posterior(points: Floats) -> Floats:
            return prior.density().ln_density(points) + evaluate(points[0].tobytes())[0]

        def derivatives(point: Floats) -> tuple[Floats, Floats]:
            _, gradient, information = evaluate(point.tobytes())
            # The scores' squares miss the curvature of a rate that no blank shows.
            unseen = (-gradient).clip(min=0) * (np.arange(len(point)) < len(self.sky.rates))
            gradient = gradient + prior.linear - prior.precision @ point
            return gradient, information + prior.precision + np.diag(unseen)

        start = np.linalg.solve(prior.precision, prior.linear)
        light = cells.counts.clip(max=5 * cells.background + 5), cells.background
        seen, expected = (in_field.T * self.numbers @ each + self.widths**-2.0 for each in light)
        start += self.projection() @ np.append(np.log(seen / expected), np.zeros(RANGES))
        point = climb(ln_posterior, derivatives, start, close=0.3, solve=short_step).point
        return point, evaluate(point.tobytes())[2]


def _covariates(positions: Positions, by_radius: bool) -> Floats:
    """Without a radius, the background per unit of depth stands for the area."""
    seen = positions.per_flux > 0
    ratios = np.log(np.where(seen, positions.per_flux, 1.0) / positions.background.clip(min=1e-3))
    mean = np.mean(ratios, axis=1, where=seen, keepdims=True)
    area = 2 * np.log(positions.radius)[:, None] if by_radius else -mean
    return np.hstack([area, np.where(seen, ratios, mean) + by_radius * area])


def _grouped(blanks: Positions) -> tuple[Positions, Floats]:
    """The means of the apertures that have the same counts and are alike, and their numbers.

    Backgrounds in a group differ by under a fifth of their noise.
    """
    keys = np.column_stack(
        [
            blanks.counts,
            10 * np.sqrt(blanks.background) + 3 * np.log(blanks.background + 1e-3),
            30 / np.sqrt(1 + blanks.rate),
            3 * np.log(blanks.per_flux + 1),
            6 * np.log(np.nan_to_num(blanks.radius, nan=1.0)),
            blanks.field,
        ]
    )
    mixing = np.random.default_rng(0).integers(1 << 62, size=keys.shape[1])
    _, first, group, numbers = np.unique(
        np.floor(keys).astype(np.int64) @ mixing,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )

    def mean(values: Floats) -> Floats:
        return np.column_stack([np.bincount(group, each) for each in values.T]) / numbers[:, None]

    cells = Positions(
        blanks.counts[first],
        mean(blanks.background),
        1 / mean(1 / blanks.rate).clip(min=1e-30),
        mean(blanks.per_flux),
        mean(blanks.radius[:, None])[:, 0],
        blanks.field[first],
    )
    return cells, numbers.astype(float)
