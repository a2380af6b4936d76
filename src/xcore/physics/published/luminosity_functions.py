"""Published forms of X-ray luminosity functions and accretion-rate distributions.

Each returns a log density per dex: of log L_X (rest-frame 2–10 keV) per Mpc³, or of log λ.
"""

from typing import Any

import numpy as np

from xcore.physics.relations import Relation

#: Of a normal galaxy's log L_X about the X-ray main sequence.
HOST_SCATTER = 0.3
_LN10 = np.log(10.0)


def _log_sum(a: Any, b: Any) -> Any:
    """log(10^a + 10^b). With ``a`` and ``b`` kept within ±300, this is faster than logaddexp."""
    return np.log10(np.exp(_LN10 * a) + np.exp(_LN10 * b))


def galaxy_knee(z: Any) -> Any:
    """log L* of normal galaxies: eq. 12 and Table 3 of Georgakakis et al. (2017)."""
    return 41.12 + 2.66 * np.log10(1 + np.minimum(z, 0.82))


def galaxy_log_density(above_knee: Any) -> Any:
    """log φ of normal galaxies at log(L / L*) = ``above_knee``: eq. 11 and Table 3."""
    return -3.59 - 0.81 * above_knee - 10**above_knee / _LN10


def bongiorno16_shape(log_lambda: Any, z: Any) -> Any:
    """The accretion-rate term of Bongiorno et al. (2016) at log M = 10.5, not normalised."""
    x = log_lambda + 34.0 - (33.8 - 0.48 * (10.5 - 11))  # they use L_X / M, which is 10³⁴ λ
    return -_log_sum((1.01 - 0.58 * (z - 1.1)) * x, 3.72 * x)


def _lade(
    log_k: Any,
    log_l0: Any,
    gamma1: Any,
    gamma2: Any,
    p1: Any,
    p2: Any,
    z_c: Any,
    d: Any,
    *,
    log_lx: Any,
    z: Any,
) -> Any:
    u = np.log10((1 + z_c) / (1 + z))
    x = log_lx - (log_l0 - _log_sum(p1 * u, p2 * u))
    return log_k + d * (1 + z) - _log_sum(gamma1 * x, gamma2 * x)


def _ldde(
    log_k: Any,
    log_l0: Any,
    gamma1: Any,
    gamma2: Any,
    p1: Any,
    beta: Any,
    p2: Any,
    z_c: Any,
    log_la: Any,
    alpha: Any,
    *,
    log_lx: Any,
    z: Any,
) -> Any:
    first = np.log10(1 + z_c * 10 ** (alpha * np.minimum(log_lx - log_la, 0)))
    second = np.maximum(first, np.log10(1 + 3.0 * 10 ** (-0.1 * np.minimum(log_lx - 44, 0))))
    s, x = np.log10(1 + z), log_lx - log_l0
    rise = (p1 + beta * (log_lx - 44)) * np.minimum(s, first)
    decline = p2 * (np.clip(s, first, second) - first) - 6.2 * np.maximum(s - second, 0)
    return log_k - _log_sum(gamma1 * x, gamma2 * x) + rise + decline


def _broken_power_law(
    log_a: Any,
    log_break: Any,
    gamma1: Any,
    gamma2: Any,
    log_turnover: Any,
    p1: Any,
    p2: Any,
    z_c: Any,
    *,
    log_lambda: Any,
    z: Any,
) -> Any:
    x = log_lambda - log_break
    shape = -_log_sum(gamma1 * x, gamma2 * x) - _log_sum(0.0, 2 * (log_turnover - log_lambda))
    s, knee = np.log10(1 + z), np.log10(1 + z_c)
    return shape + (log_a + p1 * np.minimum(s, knee) + p2 * np.maximum(s - knee, 0))


def _relation(name: str, function: Any, **parameters: tuple[float, float, float]) -> Relation:
    """From each parameter's value and the bounds of its uniform prior."""
    values = tuple(value for value, _, _ in parameters.values())
    return Relation(name, function, values, {key: p[1:] for key, p in parameters.items()})


#: Luminosity and density evolution, with the values of Aird et al. (2015) for their hard band:
#: φ = K / (x^γ₁ + x^γ₂), x = L / L*, log K = log_k + d (1 + z), and
#: log L* = log_l0 − log(u^p₁ + u^p₂) for u = (1 + z_c) / (1 + z).
LADE = _relation(
    "LADE",
    _lade,
    log_k=(-4.03, -7.0, -2.0),
    log_l0=(44.84, 43.0, 46.5),
    gamma1=(0.48, -0.5, 1.3),
    gamma2=(2.27, 1.3, 5.0),
    p1=(3.87, 1.0, 12.0),
    p2=(-2.12, -10.0, 1.0),
    z_c=(2.00, 0.3, 3.5),
    d=(-0.19, -1.0, 0.5),
)

#: Luminosity-dependent density evolution, with the form and values of Ueda et al. (2014). The
#: second break (z = 3 at log L = 44) and the slope of −6.2 beyond it are fixed.
LDDE = _relation(
    "LDDE",
    _ldde,
    log_k=(float(np.log10(2.91e-6)), -8.0, -3.0),
    log_l0=(43.97, 42.5, 45.5),
    gamma1=(0.96, -0.5, 1.5),
    gamma2=(2.71, 1.5, 5.0),
    p1=(4.78, 0.0, 10.0),
    beta=(0.84, -2.0, 3.0),
    p2=(-1.5, -6.0, 2.0),
    z_c=(1.86, 0.5, 3.0),
    log_la=(44.61, 43.0, 46.0),
    alpha=(0.29, 0.0, 1.0),
)

#: P(λ, z) = A / (x^γ₁ + x^γ₂) / (1 + (λ_turnover / λ)²), x = λ / λ_break. A grows as (1 + z)^p₁
#: up to z_c and as (1 + z)^p₂ beyond. The values are not a measurement: they give surveys about
#: their real numbers of sources.
BROKEN_POWER_LAW = _relation(
    "broken power law",
    _broken_power_law,
    log_a=(-2.9, -7.0, 0.0),
    log_break=(-0.7, -2.5, 1.0),
    gamma1=(0.45, -0.5, 1.2),
    gamma2=(1.9, 1.2, 5.0),
    log_turnover=(-4.0, -6.0, -2.5),
    p1=(3.2, -2.0, 8.0),
    p2=(0.3, -6.0, 6.0),
    z_c=(1.4, 0.5, 3.0),
)
