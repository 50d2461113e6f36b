"""Scores paths by what the core does not compute, such as the user's own loss."""

import numpy as np

from nestnet._bridge import Coefficients, Report
from nestnet._bridge.coefficients import join_models, relaxed, take_models
from nestnet._common.types import Floats, Positions
from nestnet._engine.features import Features
from nestnet._engine.requests import Job
from nestnet._families.fold_scores import statistics
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options

#: The most predictions that are held at once.
_PREDICTIONS = 1 << 22


def add_scores(data: Data, options: Options, job: Job, report: Report, features: Features) -> None:
    """Puts these scores after the core's, and drops the models unless the job wants them."""
    relax = options.candidates.relax

    def score(models: Coefficients, rows: Positions, target: int) -> Floats:
        fold, parts = data.held_out(rows, target)._replace(class_weights=report.class_weights), []
        step = max(1, _PREDICTIONS // (len(rows) * models.levels.shape[1]))
        for first in range(0, len(models.levels), step):
            some = take_models(models, slice(first, first + step))
            eta = data.with_offset(rows, features.predict(some, rows, options.threads))
            parts.append(statistics(options.scoring, fold, eta, options.decision))
        return np.concatenate(parts, axis=1).reshape(len(parts[0]) * len(relax), -1)

    for key, fit in zip(job.keys, report.fits, strict=True):
        for leg in fit.legs:
            models = join_models([relaxed(leg.models, value) for value in relax])
            scores = [score(models, job.splits.rows_in(cells), key.target) for cells in job.tests]
            leg.scores = np.concatenate([leg.scores, np.array(scores)], axis=1)
            leg.models = leg.models if job.coefficients else None


def tuning_scores(options: Options, scores: Floats) -> Floats:
    """From folds × metrics·relax × λ, those of `scoring`, which come last: folds × relax·λ.

    A score of labels has a table for each, as folds × outcomes × relax·λ.
    """
    relax, (folds, rows, lambdas) = len(options.candidates.relax), scores.shape
    if options.scoring.of_table is None:
        return scores[:, -relax:].reshape(folds, relax * lambdas)
    # Only the automatic grid has the core score the deviance.
    first = relax * (options.candidates.lambdas is None)
    return scores[:, first:].reshape(folds, (rows - first) // relax, relax * lambdas)
