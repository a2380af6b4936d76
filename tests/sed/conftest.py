import pytest

import xcore
from xcore.io.curves import Curve
from xcore.io.filters import write_filters
from xcore.simulate.photometry import simulate_photometry, toy_filters, toy_ssp


@pytest.fixture(scope="session")
def model():
    return xcore.SedModel(ssp=toy_ssp())


@pytest.fixture(scope="session")
def filters():
    return toy_filters()


@pytest.fixture(scope="session")
def quasar():
    """f_λ of a blue power law with a hot-dust bump."""
    x = [100, 1000, 2000, 3000, 5000, 7000, 1e4, 2e4, 3e4, 5e4, 1e5, 2e5, 4e5]
    return Curve("quasar", x, [(w / 1e4) ** -1.6 + 0.5 * (w > 1e4) * 1e4 / w for w in x])


@pytest.fixture(scope="session")
def read(filters):
    """Reads a table in the simulator's layout."""

    def photometry(table, **options):
        bands = [(f"F{n}", f"E{n}", curve) for n, curve in enumerate(filters, 1)]
        return xcore.read_photometry(table, zeropoint=23.9, bands=bands, **options)

    return photometry


@pytest.fixture
def mock(model, filters):
    return simulate_photometry(12, model, filters, z_range=(0.5, 2), depth=28)


@pytest.fixture
def folder(tmp_path, monkeypatch, model, filters, mock):
    """The working folder, with a.cat, ssp.npz and filters.res."""
    monkeypatch.chdir(tmp_path)
    mock.write("a.cat", format="ascii.commented_header")
    model.ssp.write("ssp.npz")
    write_filters(filters, "filters.res")
    return tmp_path
