"""Relations fitted to a survey's binned peaks, and the tables that set them side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy.table import Table

from xcore.errors import InputError
from xcore.galaxies.scaling import RelationFit, f_test, fit_relation
from xcore.physics import relations
from xcore.physics.relations import Relation

_NESTED_IN = {
    "broken main sequence": "main sequence",
    "Model 2": "Model 1",
    "Model 3": "Model 1",
    "Model 4": "Model 3",
}


def fit_across_bins(peaks: Table, form: Relation, **options: Any) -> RelationFit:
    """`fit_relation`, if the peaks span the bins.

    Medians differ a little within one bin, which would let a fit return a meaningless slope.
    """
    measured = peaks[peaks["status"] == "measured"]
    for name in [name for name in ("z", "log_mass") if name in form.inputs]:
        if len(set(measured[f"{name}_min"])) < 2:
            raise InputError(f"No {form.name}: it needs measured peaks in two or more {name} bins.")
    return fit_relation(peaks, form, **options)


def lines_by_redshift(peaks: Table) -> Table:
    """A17 eq. 2 and its broken form in each redshift bin; NaN where the peaks do not give one."""
    rows = []
    for group in peaks.group_by(["z_min", "z_max"]).groups:
        measured = group[group["status"] == "measured"]
        row = {"z_min": group["z_min"][0], "z_max": group["z_max"][0], "n_peaks": len(measured)}
        for prefix, form in [("", relations.MASS_LINE), ("broken_", relations.BROKEN_MASS_LINE)]:
            try:
                line = fit_across_bins(group, form).relation
                values, errors = np.array(line.values), line.errors
            except InputError:
                values = errors = np.full(len(form.values), np.nan)
            for name, value, error in zip(form.parameters, values, errors, strict=True):
                row |= {f"{prefix}{name}": value, f"{prefix}{name}_err": error}
        if np.isfinite(row["a"]):
            rows.append({"z": np.median(measured["z_effective"]), **row})
    return Table(rows=rows) if rows else Table()


def relation_table(fits: Mapping[str, RelationFit]) -> Table:
    """Fitted relations side by side, as in A17's Table 2, with F tests against the next simpler."""
    rows = []
    for name, fit in fits.items():
        simpler = _NESTED_IN.get(name, "")
        comparable = simpler in fits and fits[simpler].n_peaks == fit.n_peaks
        shared: dict[str, Any] = {
            "chi_squared": fit.chi_squared,
            "dof": fit.dof,
            "ln_evidence": fit.ln_evidence,
        }
        shared |= {"against": simpler if comparable else "-"}
        shared |= {"f_test_p": f_test(fits[simpler], fit) if comparable else np.nan}
        rows += [{"relation": name, **dict(row), **shared} for row in fit.to_table()]
    covariances = {name: fit.to_table().meta["covariance"] for name, fit in fits.items()}
    return Table(rows=rows, meta={"covariance": covariances})
