"""The row of a stack's table that one sample gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from xcore.answers.estimate import LEVELS
from xcore.arrays import Booleans, Floats
from xcore.data.galaxies import Galaxies
from xcore.galaxies.means.hardness import column_quantiles
from xcore.galaxies.means.signal import Photons, Signal
from xcore.physics.gas.columns import LOG_NH
from xcore.response.counts.conversion import host_luminosities
from xcore.response.counts.observed import by_observation, sky_of

#: From which a stack is a detection.
SIGMAS = 3.0
_POINTS = np.array([0.05, 0.5, 0.95])
_EVEN = (np.arange(2000) + 0.5) / 2000
_SIGMAS = ndtri((np.arange(50) + 0.5) / 50)  # equally likely strengths of reflection
_CLEAR = 20.5  # log N_H, under which a column takes too little to be measured
_RELATION_ERROR = 0.15  # dex, between published relations for the stars' emission


@dataclass(frozen=True, eq=False)
class Sample:
    """Objects to stack. ``log_nh`` is the column that their luminosities are corrected for."""

    galaxies: Galaxies
    log_nh: float | None
    has_ecf: bool
    rng: np.random.Generator

    def row(self) -> dict[str, Any]:
        """In all the bands together, except for the first band's rate and flux."""
        row = _detection(self._signal(self._used(self._headline[1])[0]))
        row |= self._mean("lx", self._gain) | self.band_row(self.bands[0])
        for name, column in ("mass", "log_mass"), ("sfr", "log_sfr"):
            if np.isfinite(self._column(column)).any():
                row |= self._mean(
                    f"lx_per_{name}", self._gain * 10 ** self._column(column)[:, None]
                )
        row |= self._evenness()
        if np.isfinite(self._column("log_mass")).any():
            row |= self._stars()
        return row | (self._hardness() if len(self.bands) > 1 else {})

    def band_row(self, band: tuple[float, float]) -> dict[str, Any]:
        """The mean count rate and observed flux in one band."""
        own = self._in(band)
        return self._mean("rate", own * self._per_rate) | self._mean("flux", own * self._per_flux)

    def band_counts(self, band: tuple[float, float]) -> dict[str, Any]:
        """Its counts, and whether they are a detection."""
        if not (weights := self._weights * self._in(band)).any():
            return {"status": "too_few"}
        return _detection(self._signal(weights))

    @cached_property
    def bands(self) -> list[tuple[float, float]]:
        """In the order of the tables."""
        return list(dict.fromkeys(spectrum.band for spectrum in self.galaxies.spectra))

    def _in(self, band: tuple[float, float]) -> Floats:
        return np.array([spectrum.band == band for spectrum in self.galaxies.spectra], float)

    def _column(self, name: str) -> Floats:
        return self.galaxies[name] if name in self.galaxies else np.full(len(self.galaxies), np.nan)

    @cached_property
    def _parts(self) -> Floats:
        return by_observation(self.galaxies, lambda part: part["counts_per_flux"], unbiased=True)

    @cached_property
    def _photons(self) -> Photons:
        counts, background, rate, _ = np.moveaxis(self._parts, 2, 0)
        own, scales = sky_of(self.galaxies)
        return Photons(counts, background * scales, rate / scales, **own)

    @cached_property
    def _weights(self) -> Floats:
        given = self.galaxies["weight"][:, None] if "weight" in self.galaxies else 1.0
        weights = given * (self._parts[..., 3] > 0)
        return weights / np.mean(given)

    @cached_property
    def _per_flux(self) -> Floats:
        return self._parts[..., 3] * (1.0 if self.has_ecf else np.nan)

    @cached_property
    def _per_rate(self) -> Floats:
        if len(self.galaxies.spectra) == 1:
            return self.galaxies["counts_per_rate"][:, None]
        return by_observation(self.galaxies, lambda part: part["counts_per_rate"], unbiased=True)[
            ..., 3
        ]

    @cached_property
    def _bare_gain(self) -> Floats:
        """Counts per unit L_X of the tables' own power laws; NaN with no redshift."""
        z, cosmology = self._column("z"), self.galaxies.cosmology
        known, flux = z > 0, np.full(self._per_flux.shape, np.nan)
        for index, spectrum in enumerate(self.galaxies.spectra if known.any() else ()):
            flux[known, index] = spectrum.flux_per_luminosity(z[known], cosmology)
        return self._per_flux * flux

    @cached_property
    def _assumed_gain(self) -> Floats:
        """The same for the assumed spectrum, with any absorber."""
        return self._bare_gain if self.log_nh is None else self._bare_gain * self._passed(0.0)

    def _passed(self, sigmas: float) -> Floats:
        """The transmissions behind ``log_nh``, with so many standard deviations of reflection."""
        assert self.log_nh is not None
        absorption, z = self.galaxies.assumptions.absorption, self._column("z")
        nodes = np.linspace(0, np.log1p(np.nanmax(z, initial=0.0)), 60)
        passed = (
            absorption.transmission(s, self.log_nh, np.expm1(nodes), sigmas)
            for s in self.galaxies.spectra
        )
        logs = [np.interp(np.log1p(z.clip(min=0)), nodes, np.log(each)) for each in passed]
        return np.exp(np.transpose(logs))

    @cached_property
    def _reflected(self) -> Floats:
        """The share by which a standard deviation more of reflection raises each gain."""
        return np.nan_to_num(self._bare_gain * self._passed(1.0) / self._assumed_gain - 1)

    def _gain_factors(self, parts: Floats) -> Floats:
        """Equally likely factors on the sum of these ``parts`` of a gain per unit of L_X."""
        absorption = self.galaxies.assumptions.absorption
        step = absorption.reflection_at(1.0) - absorption.reflection
        if self.log_nh is None or step < 1e-9:
            return np.ones(1)
        more = np.array([*map(absorption.reflection_at, _SIGMAS)]) - absorption.reflection
        return 1 + more / step * np.vdot(parts, self._reflected) / parts.sum()

    @cached_property
    def _nearest(self) -> Booleans:
        """Each object's observations in the band whose middle is nearest rest-frame 2–10 keV's."""
        middles = np.log([spectrum.band for spectrum in self.galaxies.spectra]).mean(axis=1)
        gaps = np.abs(middles + np.log1p(self._column("z").clip(min=0))[:, None] - np.log(20) / 2)
        gaps = np.where(self._assumed_gain > 0, gaps, np.inf)
        return gaps == gaps.min(axis=1, keepdims=True)

    @cached_property
    def _bands_agree(self) -> bool:
        """Whether the other bands give the L_X that the nearest do, so that all may be summed."""
        if len(self.bands) == 1:
            return True
        own, other = (
            self._quantiles(self._assumed_gain * which) for which in (self._nearest, ~self._nearest)
        )
        return not (own[0] > other[2] or other[0] > own[2])

    @cached_property
    def _gain(self) -> Floats:
        """Counts per unit L_X, in the observations that measure it."""
        return self._assumed_gain if self._bands_agree else self._assumed_gain * self._nearest

    @cached_property
    def _headline(self) -> tuple[str, Floats]:
        """The first quantity that the table allows, and its gain."""
        first = self._in(self.bands[0])
        gains = {"lx": self._gain, "flux": first * self._per_flux, "rate": first * self._per_rate}
        return next(
            (each for each in gains.items() if (each[1] > 0).any()), ("rate", self._per_rate)
        )

    @cached_property
    def _signals(self) -> list[tuple[Floats, Signal]]:
        return []

    def _signal(self, weights: Floats) -> Signal:
        for known, signal in self._signals:
            if np.array_equal(known, weights):
                return signal
        self._signals.append((weights, Signal.of(self._photons, weights, self.rng)))
        return self._signals[-1][1]

    def _used(self, gain: Floats) -> tuple[Floats, Floats]:
        """The weights of the apertures that have this gain, and the gain with 0 for the rest."""
        usable = gain > 0
        return self._weights * usable, np.where(usable, gain, 0.0)

    def _quantiles(self, gain: Floats) -> Floats:
        """Of the mean of the summed counts, in which each object weighs as its ``gain``."""
        weights, gain = self._used(gain)
        if not weights.any():
            return np.full(3, np.nan)
        return self._signal(weights).quantiles(_POINTS) / np.vdot(weights, gain)

    def _mean(self, name: str, gain: Floats) -> dict[str, Any]:
        weights, gain = self._used(gain)
        values, status = np.full(3, np.nan), "too_few"
        if weights.any():
            signal = self._signal(weights)
            values, status = self._over(name, signal, weights * gain), _status(signal)
        return _points(name, values) | {f"{name}_limit": float(values[2]), f"{name}_status": status}

    def _over(self, name: str, signal: Signal, parts: Floats) -> Floats:
        """The points of a ``signal`` over the sum of the ``parts`` of its gain."""
        if name.startswith("lx") and len(factors := self._gain_factors(parts)) > 1:
            ratios = np.divide.outer(signal.quantiles(_EVEN[2::5]), factors)
            return np.quantile(ratios, _POINTS) / parts.sum()
        return signal.quantiles(_POINTS) / parts.sum()

    def _evenness(self) -> dict[str, Any]:
        """The plain mean, in which all objects weigh the same, and what one of them contributes."""
        name, gains = self._headline
        weights, gains = self._used(gains)
        gain, photons = gains.sum(axis=1), self._photons
        depth, net = (
            (weights * gains).sum(1),
            (weights * (photons.counts - photons.background)).sum(1),
        )
        weight = depth / gain.clip(min=1e-300)
        evenly = weights * (depth.sum() / weight.sum() / np.where(depth > 0, gain, np.inf))[:, None]
        even = self._signal(evenly)
        plain, deep = even.quantiles(_POINTS) / depth.sum(), self._quantiles(gains)
        rest = (depth.sum() - depth).clip(min=1e-300)
        without = np.where(rest > 1e-9 * depth.sum(), (net.sum() - net) / rest, np.nan)
        moves = np.nan_to_num(np.abs(without.clip(min=0) - max(net.sum() / depth.sum(), 0)))
        moves = moves if moves.any() else deep[2] * (depth / depth.sum() - 0.1)
        chief = int(moves.argmax())
        label = (
            self.galaxies["id"][chief]
            if "id" in self.galaxies
            else f"row {self.galaxies.rows[chief] + 1}"
        )
        cautions = []
        if not self._bands_agree:
            cautions.append(
                "the bands do not fit the assumed spectrum, so lx is from the one nearest "
                "rest-frame 2–10 keV"
            )
        if len(depth) > 1 and moves[chief] > max(0.3 * deep[1], (deep[2] - deep[0]) / 2):
            cautions.append(f"{label} dominates: see {name}_without")
        if plain[0] > 1.2 * deep[2] or 1.2 * plain[2] < deep[0]:
            cautions.append(f"the deepest objects are not typical: see plain_{name}")
        if missing := np.count_nonzero(depth == 0):
            cautions.append(f"{name} leaves out {missing:,} with no redshift or no weight")
        return _points(f"plain_{name}", self._over(name, even, evenly * gains)) | {
            f"plain_{name}_status": _status(even),
            f"{name}_sampling_err": _sampling_error(net, depth, deep),
            "n_effective": float(depth.sum() ** 2 / (depth @ depth)),
            "chief": str(label),
            f"{name}_without": float(without[chief]),
            "reason": "; ".join(cautions) or "-",
        }

    def _stars(self) -> dict[str, float]:
        """The mean L_X that the stars should give, and what is left for anything else."""
        known = (self._column("log_mass") > 0) & (self._column("z") > 0)
        weights, gain = self._used(self._gain * known[:, None])
        if not weights.any():
            return {"lx_stars": np.nan} | _points("excess", np.full(3, np.nan))
        variance = (np.log(10) * self.galaxies.assumptions.host.scatter) ** 2
        bare = (weights * np.nan_to_num(self._bare_gain)).sum(axis=1)[known]
        each = bare * 10 ** host_luminosities(self.galaxies[known]) * np.exp(variance / 2)
        spread = np.log1p(np.expm1(variance) * (each @ each) / each.sum() ** 2)
        width = np.sqrt(spread + (np.log(10) * _RELATION_ERROR) ** 2)
        stars = each.sum() * np.exp(self.rng.normal(-spread / 2, width, len(_EVEN)))
        factors = np.resize(self._gain_factors(weights * gain), len(_EVEN))
        left = np.sort((self._signal(weights).quantiles(_EVEN) - stars) / factors)
        left /= np.vdot(weights, gain)
        points = left[(_POINTS * len(left)).astype(int)]
        return {"lx_stars": float(each.sum() / bare.sum())} | _points("excess", points)

    def _hardness(self) -> dict[str, Any]:
        """Between the softest and the hardest band, of the objects that have both."""
        soft, hard = self._in(min(self.bands)), self._in(max(self.bands))
        both = ((self._weights @ soft > 0) & (self._weights @ hard > 0))[:, None]
        nothing = np.full(3, np.nan)
        row: dict[str, Any] = _points("hardness", nothing) | _points("log_nh", nothing)
        row["log_nh_status"] = "too_few"
        if not both.any():
            return row | {"hardness_status": "too_few"}
        weights = [self._weights * both * band for band in (soft, hard)]
        # An object must weigh the same in the two rates, however its exposures differ.
        depths = np.array([(each * self._per_rate).sum(axis=1) for each in weights])
        depths = (depths / depths.sum(axis=1, keepdims=True)).clip(min=1e-300)
        shares = (depths.min(axis=0) / depths).round(9)[..., None]
        signals = self._signal(weights[0] * shares[0]), self._signal(weights[1] * shares[1])
        low, high = (
            self.rng.permutation(signal.quantiles(_EVEN)) / np.vdot(each, self._per_rate)
            for signal, each in zip(signals, weights * shares, strict=True)
        )
        row |= _points("hardness", np.quantile((high - low) / (high + low), _POINTS))
        seen = max(signal.sigmas for signal in signals) >= SIGMAS
        row["hardness_status"] = "measured" if seen else "unconstrained"
        known = both & (self._column("z") > 0)[:, None]
        if self.has_ecf and known.any():
            weights = [each * known for each in weights]
            signals = self._signal(weights[0]), self._signal(weights[1])
            gains = np.stack([self._absorbed_gains(each) for each in weights], axis=1)
            row |= _points("log_nh", column_quantiles(signals, gains, _POINTS))
            found = "upper_limit" if row["log_nh_05"] < _CLEAR else "measured"
            seen = max(signal.sigmas for signal in signals) >= SIGMAS and row["log_nh_50"] > 0
            row["log_nh_status"] = found if seen else "unconstrained"
        return row

    def _absorbed_gains(self, weights: Floats) -> Floats:
        """Σ weight × gain, as [equally likely strength of reflection, node of N_H]."""
        gains, absorption = (
            weights * np.nan_to_num(self._bare_gain),
            self.galaxies.assumptions.absorption,
        )
        slots = np.rint(100 * np.log1p(np.nan_to_num(self._column("z")).clip(min=0))).astype(int)
        z, sigmas = np.expm1(np.arange(slots.max() + 1) / 100), _SIGMAS[2::5]
        total = np.zeros((len(sigmas), len(LOG_NH)))
        for gain, spectrum in zip(gains.T, self.galaxies.spectra, strict=True):
            logs = np.array([absorption.log_transmissions(spectrum, z, each) for each in sigmas])
            total += np.bincount(slots, gain) @ 10**logs
        return total


def _sampling_error(net: Floats, depth: Floats, band: Floats) -> float:
    """The scatter of Σ net / Σ depth between samples of such objects, and at least the photons'."""
    if (count := np.count_nonzero(depth)) < 2:
        return np.nan
    residuals = (net - depth * net.sum() / depth.sum()) / depth.sum()
    return max(float(np.sqrt(residuals @ residuals * count / (count - 1))), np.ptp(band) / 3.29)


def _status(signal: Signal) -> str:
    return "measured" if signal.sigmas >= SIGMAS else "upper_limit"


def _detection(signal: Signal) -> dict[str, Any]:
    found = {"status": _status(signal), "sigmas": signal.sigmas}
    return found | {"counts": signal.total, "background": signal.background}


def _points(name: str, values: Floats) -> dict[str, float]:
    return {f"{name}_{level}": float(v) for level, v in zip(LEVELS, values, strict=True)}
