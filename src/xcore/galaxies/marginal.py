"""Sampling a model of the galaxies together with what is uncertain in the sky under them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.inference.executors import serial_blas
from xcore.inference.likelihood import LinearLikelihood
from xcore.inference.mode import find_modes
from xcore.inference.model import Extended, Model
from xcore.inference.posterior import Posterior
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.departures import Departures

MOST_MOVES = 15


class Marginal:
    """Calling it with a model gives the posterior of that model's own parameters.

    ``likelihood`` takes apertures and the departures' slopes. ``apertures`` then has the
    backgrounds that the fit found.
    """

    def __init__(
        self,
        apertures: Apertures,
        likelihood: Callable[[Any, Floats | None], LinearLikelihood],
        sample: Callable[[LinearLikelihood, Model], Posterior],
    ) -> None:
        self.apertures = self._centre = apertures
        self._likelihood, self._sample = likelihood, sample

    @cached_property
    def _expansion(self) -> tuple[Departures | None, LinearLikelihood]:
        departures = Departures.of(self._centre)
        return departures, self._likelihood(self._centre, departures.slopes if departures else None)

    def weights(self, rows: Integers, size: int) -> Floats:
        """Some rising rows of W, each up to a factor, over the model's ``size`` components."""
        parts = self._expansion[1].take(rows)
        return np.vstack([each[:, np.argsort(components)[:size]] for components, each, _ in parts])

    def __call__(self, model: Model) -> Posterior:
        for remaining in reversed(range(MOST_MOVES)):
            departures, likelihood = self._expansion
            if departures is None:
                return self._sample(likelihood, model)
            whole = Extended(model, departures.prior)
            with serial_blas():
                mode = find_modes(likelihood, whole, [whole.first_point()])[0][0]
            best = whole.prior.parameters(mode.point)
            moved, far = departures.applied(self._centre, best[None, model.prior.size :])
            if not (far and remaining):
                break
            self._centre = moved
            del self._expansion
        assert departures is not None
        whole.start = best if model.searches == 1 else whole.start
        posterior = self._sample(likelihood, whole)
        own, ln_factors = np.split(posterior.draws, [model.prior.size], axis=1)
        self.apertures = departures.applied(self._centre, ln_factors)[0]
        converged = posterior.diagnostics.converged and not far
        return Posterior(own, replace(posterior.diagnostics, converged=converged))
