"""Counting each patch of sky once, where surveys share sources."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import expit, gammainc

from xcore.arrays import Booleans, Floats
from xcore.data.surveys.survey import Survey
from xcore.io.sky import directions

_RADII = np.array([1.0, 3.0, 9.0, 27.0, 81.0])  # arcsec, from Chandra's errors to ROSAT's
_CHANCE = 1e-6
_NEIGHBOURS = 16  # among random points, all of them lie to one side once in 2,000 times
_FEWEST = 10  # sources; fewer cannot say what share of a survey's area is left


def without_overlaps(surveys: list[Survey]) -> list[Survey]:
    """Where two have sources in common, the one with fewer there gives up that patch.

    Its area curve shrinks by the share of its sources, at each flux, that lay in the patch.
    """
    left: list[Survey | None] = list(surveys)
    for pair in combinations(range(len(left)), 2):
        one, other = (left[index] for index in pair)
        if one is None or other is None or not (inside := _shared_sky(one, other)):
            continue
        loser = int(inside[1].sum() <= inside[0].sum())
        yielding, kept = (one, other)[loser], (other, one)[loser]
        left[pair[loser]] = _outside(yielding, inside[loser])
        note = (yielding.name, int(inside[loser].sum()), len(yielding))
        left[pair[1 - loser]] = replace(kept, covers=(*kept.covers, note))
    return [survey for survey in left if survey is not None]


def _shared_sky(*surveys: Survey) -> list[Booleans] | None:
    """Each one's sources within the other's footprint, if they share more than chance explains."""
    known = [np.isfinite(survey.positions[:, 0]) for survey in surveys]
    if min(rows.sum() for rows in known) < 2:
        return None
    from scipy.spatial import KDTree

    trees = [KDTree(directions(*s.positions[k].T)) for s, k in zip(surveys, known, strict=True)]
    within, around = np.split(trees[0].count_neighbors(trees[1], np.r_[_RADII, 3 * _RADII]), 2)
    # The ring about each circle has eight times its area.
    chances = np.where(within, gammainc(within.clip(min=1), (around - within + 1) / 8), 1)
    if chances.min() > _CHANCE:
        return None
    by_chance = (around - within) / 8
    radius = _RADII[np.argmax(within - by_chance - 3 * np.sqrt(by_chance + _RADII / 3))]
    inside = [np.zeros(len(survey), bool) for survey in surveys]
    for own, rows, tree, theirs in zip(inside, known, trees, trees[::-1], strict=True):
        gaps, nearest = theirs.query(tree.data, min(_NEIGHBOURS, theirs.n))
        own[rows] = (gaps[:, 0] <= radius) | _surrounded(tree.data, theirs.data[nearest])
    return inside


def _surrounded(places: Floats, neighbours: Floats) -> Booleans:
    """Whether no line through each place has all its ``neighbours`` on one side."""
    up = places / np.linalg.norm(places, axis=1, keepdims=True)
    east = np.cross([0.0, 1e-9, 1.0], up)
    offsets = neighbours - places[:, None]
    x, y = (np.einsum("inc,ic->in", offsets, axis) for axis in (east, np.cross(up, east)))
    angles = np.sort(np.arctan2(y, x))
    return np.diff(angles, append=angles[:, :1] + 2 * np.pi).max(axis=1) < np.pi


def _outside(survey: Survey, inside: Booleans) -> Survey | None:
    if (~inside).sum() < _FEWEST:
        return None
    curve = survey.area_curve
    # The shares follow the area, since they stop changing where the whole field is sensitive.
    depth = curve(np.log10(survey.fluxes.flux)) / curve.area.max()
    terms, odds = np.vander(depth, 2), np.array([0, np.log((~inside).sum() / inside.sum())])
    ridge = np.diag([0.25, 0])
    for _ in range(10):
        share = expit(terms @ odds)
        curvature = terms.T * share * (1 - share) @ terms + ridge
        odds += np.linalg.solve(curvature, terms.T @ (~inside - share) - ridge @ odds)
    area = curve.area * expit(np.vander(curve.area / curve.area.max(), 2) @ odds)
    return replace(survey.among(~inside), area_curve=replace(curve, area=area))
