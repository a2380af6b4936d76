"""What a user can read off a stored result, as plain values."""

import numpy as np

_METHODS = {
    "distribution": {"fraction_above": (41.5,), "background_limit": (41.0,), "band": (42.0,)},
    "rates": {"duty_cycle": (), "fraction_above": (-1.0,)},
    "population": {"duty_cycle": (10.5, 1.0), "growth_rate": (10.5, 1.0)},
    "parametric": {"log_density": (44.0, 1.0)},
}
_ESTIMATES = {
    "xlf": ("space_density", "luminosity_function"),
    "accretion": (
        *("space_density", "luminosity_function", "active_fraction", "mean_lambda"),
        *("median_mass", "median_lambda", "duty_cycle", "host_mass_function"),
        *("mean_luminosity", "mean_growth_rate"),
    ),
}


def _columns(table):
    """Text as it is, and numbers as their sum and a weighted sum, which notices a reordering."""
    out = {}
    for name in table.colnames:
        values = np.asarray(table[name])
        if values.dtype.kind in "US":
            out[name] = values.astype(str).tolist()
        else:
            values = np.nan_to_num(values.astype(float))
            out[name] = [values.sum(), values @ np.sqrt(np.arange(len(values)))]
    return out


def readings(fit, kind):
    fit = fit.unchecked() if hasattr(fit, "unchecked") else fit
    out = {"table": _columns(fit.to_table())}
    out["sampler"] = {"text": [str(fit.diagnostics)], "ess": [fit.ess, float(fit.converged)]}
    for name, arguments in _METHODS.get(kind, {}).items():
        values = np.asarray(getattr(fit, name)(*arguments))
        out[name] = {"draws": [values.mean(), values.std()]}
    for name in _ESTIMATES.get(kind, ()):
        out[name] = _columns(getattr(fit, name)().to_table())
    if kind == "rates":
        # The mean over the whole grid, which is what 0.2.0 gave as `mean_rate`.
        values = fit.weights @ 10**fit.grid.log_peaks
        out["mean_rate"] = {"draws": [values.mean(), values.std()]}
    if kind == "distribution":
        out["peak"] = {"text": [str(fit.peak()), fit.peak().status, fit.peak().reason]}
    if kind == "sequence":
        out["relation"] = {"errors": [*fit.relation.errors, fit.check.p_value]}
    return out
