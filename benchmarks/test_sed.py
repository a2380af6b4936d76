"""The SED fit, beside the same fit in plain NumPy."""

import subprocess
import sys

import numpy as np
import pytest
from astropy.table import Table

import xcore
from xcore.inference.executors import serial_blas
from xcore.io.curves import Curve
from xcore.io.filters import write_filters
from xcore.sed.solver import batches, node_of, runs
from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp

# Runs a command, and prints the most memory that it held, in KiB on Linux.
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@pytest.fixture(scope="module")
def model():
    return xcore.SedModel(ssp=toy_ssp())


def catalog(model, filters, count, depth=26):
    """5,000 different galaxies, repeated."""
    table = simulate_photometry(min(count, 5000), model, filters, depth=depth)
    table = Table(np.resize(table.as_array(), count))
    table["id"] = np.arange(count)
    return table


def photometry_of(table, filters):
    bands = [(f"F{n}", f"E{n}", curve) for n, curve in enumerate(filters, 1)]
    return xcore.read_photometry(table, zeropoint=23.9, bands=bands)


def numpy_fit(photometry, model):
    """Two matrix products and eq. 8, on xcore's own template fluxes. No intervals or colours."""
    templates, z = model.templates(photometry.filters), photometry.z
    means = np.empty((len(z), 2))
    nodes = node_of(z)
    for batch in batches(z, *model.grid.allowed_ages(z, model.cosmology), np.zeros(len(z), bool)):
        chosen = slice(batch.start * templates.per_age, batch.stop * templates.per_age)
        mass = templates.mass[chosen]
        for rows in (batch.rows[run] for run in runs(nodes[batch.rows])):
            node, flux = int(nodes[rows[0]]), photometry.flux[rows]
            fluxes, _ = templates.observe(node, batch.start, batch.stop)
            weight = 1 / (photometry.error[rows] ** 2 + (templates.errors[node] * flux) ** 2)
            cross = np.maximum((weight * flux) @ fluxes, 0)
            scale = cross / (weight @ fluxes**2)
            gain = cross * scale
            likelihood = np.exp((gain - gain.max(axis=1, keepdims=True)) / 2)
            sums = (likelihood * scale) @ np.column_stack([mass, mass * templates.ssfr[chosen]])
            means[rows] = sums / likelihood.sum(axis=1, keepdims=True)
    return means


@pytest.mark.parametrize(
    ("count", "depth"),
    [(100, 26), (1000, 26), (100_000, 26), (100_000, 22)],
    ids=["100", "1000", "100000", "100000-faint"],
)
def test_seven_bands_on_one_core(benchmark, versus, report, stopwatch, model, count, depth):
    filters = [toy_filters()[n] for n in (0, 1, 2, 3, 5, 6, 7)]
    photometry = photometry_of(catalog(model, filters, count, depth), filters)
    fit = benchmark.pedantic(xcore.fit_seds, (photometry, model), {"jobs": 1}, rounds=3)
    report("galaxy-template pairs", fit.pairs / benchmark.stats.stats.median, "per s")
    with serial_blas():
        versus("plain NumPy", stopwatch(lambda: numpy_fit(photometry, model)))


@pytest.mark.parametrize("count", [100, 100_000])
def test_the_command_in_thirty_bands(benchmark, report, tmp_path, model, count):
    filters = toy_filters() * 3
    table = catalog(model, filters, count)
    np.savetxt(tmp_path / "a.cat", table.as_array(), "%.7g", header=" ".join(table.colnames))
    write_filters(filters, tmp_path / "filters.res")
    model.ssp.write(tmp_path / "ssp.npz")
    options = "sed a.cat --ssp ssp.npz --filters filters.res --zeropoint 23.9 --out a.fits"
    command = [sys.executable, "-c", PEAK_MEMORY, sys.executable, "-m", "xcore", *options.split()]
    printed = benchmark.pedantic(subprocess.check_output, (command,), {"cwd": tmp_path}, rounds=1)
    report("xcore sed", benchmark.stats.stats.median, "s")
    report("peak memory", int(printed.split()[-1]) / 2**20, "GiB")


def test_with_ten_agn_templates(benchmark, report, model):
    wavelength = np.geomspace(500, 3e5, 50)
    agn = [Curve("power law", wavelength, wavelength**slope) for slope in np.linspace(-2, 1, 10)]
    photometry = photometry_of(catalog(model, toy_filters(), 3000), toy_filters())
    arguments = photometry, xcore.SedModel(ssp=model.ssp, agn=agn)
    fit = benchmark.pedantic(xcore.fit_seds, arguments, {"jobs": 1}, rounds=1)
    report("galaxy-template pairs", fit.pairs / benchmark.stats.stats.median, "per s")
