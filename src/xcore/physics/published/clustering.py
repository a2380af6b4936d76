"""Cosmic variance: how the number of AGN in a field differs from the Universe's mean."""

import numpy as np
from scipy.special import j1

from xcore.arrays import Floats
from xcore.physics.cosmology import Cosmology

# X-ray AGN have a correlation length near 6 Mpc / h at every redshift, as their bias grows.
_SIGMA_8 = 1.1
_SHAPE = 0.2  # Γ of the linear spectrum, h / Mpc
_K = np.geomspace(1e-4, 10, 96)  # h / Mpc


def _power(k: Floats) -> Floats:
    """The linear spectrum of Bardeen et al. (1986), not normalised."""
    q = k / _SHAPE
    rest = 1 + 3.89 * q + (16.1 * q) ** 2 + (5.46 * q) ** 3 + (6.71 * q) ** 4
    return k * (np.log1p(2.34 * q) / (2.34 * q)) ** 2 / np.sqrt(rest)


def cosmic_variance(area: Floats, z_edges: Floats, cosmology: Cosmology) -> Floats:
    """The fractional variance in fields of each ``area`` (deg²), as [field, redshift bin].

    Each is taken as one round patch, and each bin as a cylinder of its volume.
    """
    h = cosmology.h0 / 100
    lengths = h * np.diff(cosmology.comoving_distance(z_edges))
    volumes = np.outer(area, h**3 * np.diff(cosmology.comoving_volume(z_edges)))
    radii = np.sqrt(volumes * np.deg2rad(1) ** 2 / (np.pi * lengths))
    across, along = radii[..., None] * _K, lengths[:, None] * _K / 2
    # Far out, the squared sinc is replaced by its mean, which a coarse grid can sum.
    ends = np.where(along < 0.75 * np.pi, np.sinc(along / np.pi) ** 2, 0.5 / along**2)
    by_k = (ends * _K) @ _power(np.hypot(_K, _K[:, None])) * _K**2
    step, x = np.log(_K[1] / _K[0]), 8 * _K
    in_spheres = (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2 @ (_K**3 * _power(_K))
    return _SIGMA_8**2 * step * ((2 * j1(across) / across) ** 2 * by_k).sum(axis=2) / in_spheres
