"""Each galaxy's gain as a probability distribution, from the errors of its redshift and mass."""

import numpy as np

from xcore.arrays import Floats
from xcore.data.galaxies import Galaxies
from xcore.physics.cosmology import MAX_REDSHIFT
from xcore.response.counts.apertures import GAIN_STEP

_SIGMAS = np.linspace(-3.5, 3.5, 15)
_NEAREST = 0.01  # a photometric redshift is taken to be at least this: the flux diverges at 0
_NEGLIGIBLE = 1e-5  # a node with no more probability than this, in any galaxy, is dropped


def gain_distribution(galaxies: Galaxies, *, with_mass: bool) -> tuple[Floats, Floats] | None:
    """The probabilities of gains 0.1 dex apart, and the lowest gain over the nominal one.

    None if the table gives no errors. ``z_pdf`` goes before ``z_err``, and both are taken as the
    probability of the true value. So is ``log_mass_err``, independently, if ``with_mass``.
    """
    z = galaxies["z"]
    z_errors = _errors(galaxies, "z_err")
    mass_errors = _errors(galaxies, "log_mass_err") if with_mass else np.zeros(1)
    pdfs = galaxies.redshift_pdfs()
    if pdfs is None and not z_errors.any() and not mass_errors.any():
        return None

    def node(redshift: Floats) -> Floats:
        flux = galaxies.spectrum.flux_per_luminosity(redshift, galaxies.cosmology)
        return np.log10(flux) / GAIN_STEP

    nominal = node(z)
    points, chances = nominal[:, None], np.ones((len(z), 1))
    if z_errors.any():
        redshifts = z[:, None] + z_errors[:, None] * _SIGMAS
        nearest = np.minimum(z, _NEAREST)[:, None]
        chances = np.exp(-(_SIGMAS**2) / 2) * (redshifts >= nearest)
        points = node(redshifts.clip(nearest, MAX_REDSHIFT))
    low, high = points.min(), points.max()
    if pdfs is not None:
        tabulated = node(pdfs.z.clip(_NEAREST, MAX_REDSHIFT))
        low, high = min(low, tabulated.min()), max(high, tabulated.max())
    margin = np.ceil(4 * mass_errors.max() / GAIN_STEP)
    low, size = np.floor(low) - margin, int(np.floor(high) - np.floor(low) + 2 * margin + 2)
    shares = _shared_out(points - low, chances, size)
    if pdfs is not None:
        given = pdfs.given[galaxies.rows]
        onto_nodes = _shared_out(tabulated[:, None] - low, np.ones((len(tabulated), 1)), size)
        shares[given] = pdfs.probability[galaxies.rows[given]] @ onto_nodes
    if mass_errors.any():
        damping = np.outer(mass_errors / GAIN_STEP, 2 * np.pi * np.fft.rfftfreq(size)) ** 2
        shares = np.fft.irfft(np.fft.rfft(shares) * np.exp(-damping / 2), size).clip(min=0)
    shares[shares < _NEGLIGIBLE] = 0.0
    first, last = np.flatnonzero(shares.any(axis=0))[[0, -1]]
    shares = shares[:, first : last + 1]
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    return shares, 10 ** (GAIN_STEP * (low + first - nominal))


def _errors(galaxies: Galaxies, name: str) -> Floats:
    """A column of errors, in which a blank or a negative placeholder means none."""
    return np.nan_to_num(galaxies[name]).clip(min=0) if name in galaxies else np.zeros(1)


def _shared_out(points: Floats, chances: Floats, size: int) -> Floats:
    """Each row's points, shared between the two nearest nodes so that their mean is kept."""
    cell = points.astype(np.intp)
    upper = chances / chances.sum(axis=1, keepdims=True)
    lower = upper * (1 - (points - cell))
    cell = (cell + size * np.arange(len(points))[:, None]).ravel()
    shares = np.bincount(cell, lower.ravel(), len(points) * size)
    shares += np.bincount(cell + 1, (upper - lower).ravel(), len(points) * size)
    return shares.reshape(-1, size).astype(np.float32)
