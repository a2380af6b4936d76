"""What the sources that a search has found do to its chance of finding one more."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from xcore.arrays import Floats, Integers
from xcore.imaging.sources.peaks import WING_MARGIN, ImagePeak, peak_columns
from xcore.imaging.sources.search import NEVER, Search, counts_needed
from xcore.kernels import _apertures

_CANDIDATES = 4  # the nearest sources, among which a place's rival is sought
# Closer than so many 50 % radii, a pair pulls the first peak between them and is found as one. In
# simulated pairs of 30 to 1,000 photons, half are told apart at 2.1 to 2.8.
_RESOLUTION = 2.45
_GAUSSIAN = 1e5  # counts
_REACH = 2.5  # radii past a source's mask, from which a new one still has apertures inside it


class Confusion(NamedTuple):
    """The ``peaks`` as columns, and the further counts that each aperture has to gain if they are
    found first: its ``handicap``."""

    peaks: dict[str, Floats]
    handicap: Integers

    @classmethod
    def of(
        cls,
        search: Search,
        peaks: list[ImagePeak],
        light: Floats,
        expected: Floats,
        threshold: float,
        rng: np.random.Generator,
    ) -> Self:
        """As `find_peaks` decides, for peaks that cast this ``light`` on each pixel."""
        found, wings = peak_columns(peaks), search.sums(light)
        lit = (wings > 0) & search.searched
        handicap, blank = np.zeros(light.shape, np.int32), expected[lit].astype(float)
        handicap[lit] = (
            _needed(blank + WING_MARGIN * wings[lit], threshold)
            - _needed(blank, threshold)
            - search.drawn_sums(light, rng)[lit]
        )
        taken = np.zeros(light.shape, np.uint8)
        _apertures.paint(taken, found["x"], found["y"], found["radius"], 1)
        handicap[taken > 0] = NEVER // 2
        return cls(found, handicap)

    def rivals(self, search: Search, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """At each place, the photons of the source that casts most light there, and of the
        brightest that a new one would blend with; 0 if there is none."""
        peaks, profile = self.peaks, search.maps.psf.profile
        if not len(peaks["x"]):
            return np.zeros(len(x)), np.zeros(len(x))
        ranks = np.arange(min(_CANDIDATES, len(peaks["x"]))) + 1
        distance, near = KDTree(np.c_[peaks["x"], peaks["y"]]).query(np.c_[x, y], ranks)
        radius, photons = peaks["radius"][near], peaks["photons"][near]
        photons = photons * (distance < peaks["mask_radius"][near] + _REACH * radius)
        light = photons * profile.brightness(distance**2, profile.core(radius))
        half = profile.cores_enclosing(0.5) / profile.cores_enclosing(profile.modelled_eef)
        blended = photons * (distance < max(_RESOLUTION * half, 1) * radius)
        return photons[np.arange(len(x)), light.argmax(axis=1)], blended.max(axis=1)


def _needed(background: Floats, threshold: float) -> Floats:
    """`counts_needed`, which beside the brightest sources is as good as the Gaussian's."""
    exact = counts_needed(np.minimum(background, _GAUSSIAN), threshold)
    rough = np.minimum(background - ndtri(threshold) * np.sqrt(background), NEVER // 4)
    return np.where(background < _GAUSSIAN, exact, rough)
