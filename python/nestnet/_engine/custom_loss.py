"""Scores paths by the user's own loss, which the core cannot call."""

from collections.abc import Iterator

import numpy as np

from nestnet._bridge import Coefficients
from nestnet._bridge.coefficients import join_models, relaxed, take_models
from nestnet._common.types import Floats, Positions
from nestnet._engine.requests import Answer, Job
from nestnet._families.classes import Classes
from nestnet._families.metrics import mean_losses
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options

#: The most predictions that are held at once.
_PREDICTIONS = 1 << 22


def add_scores(
    data: Data, options: Options, job: Job, answer: Answer, class_weights: list[float]
) -> None:
    """Puts the loss's scores after the core's, and drops the models unless the job wants them."""
    response, relax, loss = data.response, options.candidates.relax, options.scoring.loss
    assert loss is not None

    def predictions(models: Coefficients, rows: Positions) -> Iterator[Floats]:
        step = max(1, _PREDICTIONS // (len(rows) * models.levels.shape[1]))
        for first in range(0, len(models.levels), step):
            some = take_models(models, slice(first, first + step))
            etas = answer.features.predict(some, rows, options.threads)
            yield from (data.predictions(rows, eta) for eta in etas)

    def score(models: Coefficients, rows: Positions, target: int) -> Floats:
        weights = data.weight_of(rows)
        if class_weights and isinstance(response, Classes):
            weights = weights * np.take(class_weights, response.codes[rows])
        y = response.observed(rows, target)
        return mean_losses(loss, y, predictions(models, rows), weights).reshape(len(relax), -1)

    for key, fit in zip(job.keys, answer.fits, strict=True):
        for leg in fit.legs:
            models = join_models([relaxed(leg.models, value) for value in relax])
            scores = [score(models, job.splits.rows_in(cells), key.target) for cells in job.tests]
            leg.scores = np.concatenate([leg.scores, np.array(scores)], axis=1)
            leg.models = leg.models if job.coefficients else None
