"""Whether Markov chains can be trusted: split R-hat and effective sample size."""

import numpy as np

from xcore.arrays import Floats

_DIRECT_LAGS = 8  # well-mixed chains need no more, and these cost less than an FFT


def convergence(chains: Floats) -> tuple[Floats, Floats]:
    """ESS and split R-hat of each quantity in ``chains`` [chain, draw, quantity].

    The definitions are those of Gelman et al. (2013, sections 11.4 and 11.5), with Geyer's initial
    monotone sequence. The ESS is capped at the number of draws. As in Vehtari et al. (2021), R-hat
    is the larger of the draws' and of their distances from the centre, which compares widths.
    """
    length = chains.shape[1] // 2
    halves = chains[:, : 2 * length].reshape(-1, length, chains.shape[2])
    halves = halves - halves[0, 0]
    halves *= 1 / (np.sqrt(np.einsum("cdq,cdq->q", halves, halves) / length) + 1e-150)
    halves = halves.astype(np.float32)  # half the time, and precise enough
    means = halves.mean(axis=1, keepdims=True)
    centred = halves - means
    draws = len(halves) * length
    lagged = np.array(
        [
            np.einsum("cdq,cdq->q", centred[:, lag:], centred[:, : length - lag]) / draws
            for lag in range(_DIRECT_LAGS)
        ]
    )
    within = lagged[0] * length / (length - 1) + 1e-30
    pooled = lagged[0] + means.var(axis=0, ddof=1)[0] + 1e-30
    time, unfinished = _autocorrelation_time(1 - (within - lagged) / pooled)
    if unfinished.any():
        series = np.ascontiguousarray(centred[..., unfinished].transpose(2, 0, 1))
        spectrum = np.fft.rfft(series, 1 << (2 * length - 1).bit_length())
        power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
        lagged = np.fft.irfft(power)[:, : length - length % 2].T / draws
        correlations = 1 - (within[unfinished] - lagged) / pooled[unfinished]
        time[unfinished] = _autocorrelation_time(correlations)[0]
    folded = np.sqrt(np.abs(halves - means.mean(axis=0)))  # the root makes it nearly normal
    spread = folded.mean(axis=1).var(axis=0, ddof=1) / (
        folded.var(axis=1, ddof=1).mean(axis=0) + 1e-30
    )
    return draws / np.maximum(time, 1.0), np.sqrt(
        np.maximum(pooled / within, spread + 1 - 1 / length)
    )


def _autocorrelation_time(correlations: Floats) -> tuple[Floats, np.ndarray]:
    """Geyer's estimate, and where it needs more lags than were given."""
    correlations[0] = 1.0
    pairs = np.minimum.accumulate(correlations[::2] + correlations[1::2], axis=0).clip(min=0)
    return 2 * pairs.sum(axis=0) - 1, pairs[-1] > 0
