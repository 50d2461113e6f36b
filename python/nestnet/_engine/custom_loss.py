"""Scores paths by the user's own loss, which the core cannot call."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nestnet._bridge import Coefficients, Leg
from nestnet._bridge.coefficients import join_models, relaxed, take_models
from nestnet._common.types import Floats, Positions
from nestnet._engine.features import Features
from nestnet._engine.requests import Job, ScoredLeg
from nestnet._families.classes import Classes
from nestnet._families.metrics import mean_losses
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options

#: The most predictions that are held at once.
_PREDICTIONS = 1 << 22


class CustomScorer(NamedTuple):
    """Scores a job's models on its test sets."""

    data: Data
    options: Options
    job: Job
    features: Features
    class_weights: list[float]

    def add_to(self, leg: Leg, target: int) -> ScoredLeg:
        relax, job = self.options.candidates.relax, self.job
        models = join_models([relaxed(leg.models, value) for value in relax])
        scores = [self._score(models, job.splits.rows_in(cells), target) for cells in job.tests]
        both = np.concatenate([leg.scores, np.reshape(scores, (len(scores), len(relax), -1))], 1)
        kept = leg.models if job.coefficients else None
        return ScoredLeg(
            leg.first,
            both,
            leg.violation,
            leg.worst,
            leg.selected,
            leg.separated,
            leg.iterations,
            kept,
        )

    def _score(self, models: Coefficients, rows: Positions, target: int) -> Floats:
        response, loss = self.data.response, self.options.scoring.loss
        assert loss is not None
        weights = self.data.weight_of(rows)
        if self.class_weights and isinstance(response, Classes):
            weights = weights * np.take(self.class_weights, response.codes[rows])
        y = response.observed(rows, target)
        return mean_losses(loss, y, self._predictions(models, rows), weights)

    def _predictions(self, models: Coefficients, rows: Positions) -> Iterator[Floats]:
        """Each model's predictions in turn. Only a few models' are held at a time."""
        step = max(1, _PREDICTIONS // (len(rows) * models.levels.shape[1]))
        for first in range(0, len(models.levels), step):
            some = take_models(models, slice(first, first + step))
            etas = self.features.predict(some, rows, self.options.threads)
            yield from (self.data.predictions(rows, eta) for eta in etas)
