import numpy as np
import pytest
from astropy.io import fits

import xcore
from xcore.io.xray.images import image_hdu
from xcore.simulate.images import Pointing


class Scene:
    """A flat 101 × 101 field of 1″ pixels, whose maps a test may edit."""

    def __init__(self):
        self.grid = Pointing(size=101).grid
        self.counts = np.random.default_rng(0).poisson(0.5, self.grid.shape).astype(np.int32)
        self.exposure = np.full(self.grid.shape, 1e4)

    def hdu(self, data, unit=""):
        return image_hdu(data, self.grid, unit)

    def field(self, **changes):
        settings = {"image": self.hdu(self.counts), "exposure": self.hdu(self.exposure, "s")}
        return xcore.Field(**settings | {"radius": 3.0, "eef": 0.7, "ecf": 1e-11} | changes)

    def catalog(self, x, y):
        ra, dec = self.grid.to_sky(np.array(x, float, ndmin=1), np.array(y, float, ndmin=1))
        return {"ra": ra, "dec": dec}

    def row(self, **changes):
        """The extraction near the centre."""
        return xcore.extract(self.catalog(50.2, 50.3), self.field(**changes))[0]

    def distance(self, x, y):
        rows, columns = np.indices(self.grid.shape)
        return np.hypot(columns - x, rows - y)


@pytest.fixture
def scene():
    return Scene()


@pytest.fixture(scope="session")
def efeds(public_data):
    """The eFEDS field's counts and exposure files, and its counts."""
    folder = public_data / "efeds-field"
    image = folder / "img_0600_1100.fits.gz"
    return image, folder / "expmap_norm_0600_1100.fits.gz", fits.getdata(image)
