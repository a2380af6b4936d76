"""Mock catalogues with the flaws of published ones. Each function takes a mock and gives a copy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from astropy.table import Table

from xcore.inference.seeds import stream
from xcore.simulate.agn import MockSurveys


def as_fluxes(mock: MockSurveys) -> MockSurveys:
    """With ``flux`` and ``flux_err`` in place of counts. The area curves are of true flux."""
    mock = replace(_copied(mock), area_flux="true")
    for table in mock.catalogues:
        gain = table["exposure"] * table["eef"] / table["ecf"]
        table["flux"] = (table["counts"] - table["background"]) / gain
        table["flux_err"] = np.sqrt(table["counts"]) / gain
        table.remove_columns(["counts", "background"])
    return mock


def without_faint_redshifts(
    mock: MockSurveys, share: float = 0.2, *, magnitudes: bool = True, seed: int = 0
) -> MockSurveys:
    """The faintest ``share`` of each field's hosts have no redshift or mass.

    A host's light is that of its stars, which dims fast with redshift, and of its AGN if clear.
    """
    mock, rng = _copied(mock), stream(seed, "magnitudes")
    for table in mock.catalogues:
        z, count = np.asarray(table["true_z"]), len(table)
        modulus = 25 + 5 * np.log10(mock.truth.assumptions.cosmology.luminosity_distance(z))
        stars = -22.3 - 2.2 * (table["true_log_mass"] - 10.5) + 3 * np.log10(1 + z)
        stars += rng.normal(0, 0.6, count)
        agn = -22 - 2.5 * (table["true_log_lx"] - 44) + 10 * (rng.random(count) < 0.7)
        light = modulus - 2.5 * np.log10(10 ** (-0.4 * stars) + 10 ** (-0.4 * agn))
        lost = light + rng.normal(0, 0.2, count) > np.quantile(light, 1 - share)
        for name in {"z", "z_err", "z_pdf", "log_mass"} & set(table.colnames):
            table[name][lost] = np.nan
        if magnitudes:
            table["magnitude"] = light
    return mock


def with_outliers(mock: MockSurveys, share: float = 0.01, *, seed: int = 0) -> MockSurveys:
    """A ``share`` of the rows, marked ``true_outlier``, have any redshift or any mass."""
    mock, rng = _copied(mock), stream(seed, "outliers")
    for table in mock.catalogues:
        table["true_outlier"] = wrong = rng.random(len(table)) < share
        in_z = wrong & (rng.random(len(table)) < 0.6)
        table["z"][in_z], table["z_err"][in_z] = rng.uniform(0.02, 5, in_z.sum()), 0
        table["log_mass"][wrong & ~in_z] = rng.uniform(8, 12.5, (wrong & ~in_z).sum())
    return mock


def with_overlap(mock: MockSurveys, index: int = 1, *, seed: int = 0) -> MockSurveys:
    """One field is published as two catalogues, each of which covers 70 % of it."""
    mock, rng = _copied(mock), stream(seed, "positions")
    field, table = mock.fields[index], mock.catalogues[index]
    across, up = rng.random((2, len(table)))

    def halves() -> Iterator[Table]:
        for rows in (across < 0.7, across > 0.3):
            places = np.array([across, up])[:, rows] * np.sqrt(field.area)
            part = table[rows]
            part["ra"], part["dec"] = places + rng.normal(0, 0.5 / 3600, places.shape)
            yield part

    parts = [replace(field, name=f"{field.name}_{side}", area=0.7 * field.area) for side in "ew"]
    fields = [*mock.fields[:index], *parts, *mock.fields[index + 1 :]]
    tables = [*mock.catalogues[:index], *halves(), *mock.catalogues[index + 1 :]]
    return replace(mock, fields=fields, catalogues=tables)


def _copied(mock: MockSurveys) -> MockSurveys:
    return replace(mock, catalogues=[table.copy() for table in mock.catalogues])
