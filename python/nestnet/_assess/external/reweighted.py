"""Scores of many resamples at once, which share all that does not depend on the draw."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nestnet._assess.external.calibrations import cox_slopes, logistic_calibrations
from nestnet._assess.external.cohort import Cohort
from nestnet._common.types import Floats, Positions
from nestnet._families import confusion
from nestnet._families.classes import Classes
from nestnet._families.fold_scores import against_rest, labelled, ranked_classes
from nestnet._families.horizon_scores import (
    HORIZON_SCORES,
    Fates,
    brier,
    concordance,
    totals_to,
    uno,
)
from nestnet._families.metrics import Metric
from nestnet._families.survival import Survival

#: From resamples × rows of how often each row is drawn, their scores. NaN leaves one unsettled.
Reweighted: TypeAlias = Callable[[Floats], Floats]


def reweighted(cohort: Cohort, metric: Metric, model: int, rows: Positions) -> Reweighted | None:
    """The score of the model, or for 1 of the baseline. None if each resample must go alone."""
    if model and metric.of_table:
        return None  # The baseline's labels may be drawn by chance.
    data, eta = cohort.data, cohort.eta[model].take(rows, 1)
    fold, response, weights = data.held_out(rows), data.response, data.weight_of(rows)
    offset = None if data.offset is None else data.offset.take(rows, 1)
    if isinstance(response, Survival) and not cohort.strata_within_groups:
        if metric.name in cohort.timed:
            # Which strata have a curve of censoring of their own depends on the draw.
            position = cohort.timed.index(metric.name)
            return _at_horizon(cohort, position, rows) if response.strata is None else None
        if metric.only_reported:
            events = cohort.units.size(*response.scarce(rows))
            return cox_slopes(cohort.options, fold, eta[0], offset, events)
        if metric.pairwise:
            y, risk = response.matrix.take(rows, 1), data.with_offset(rows, eta)[0]
            return lambda counts: np.array([concordance(y, w, risk) for w in counts * weights])
    if not isinstance(response, Classes):
        return None
    if metric.only_reported:
        return logistic_calibrations(cohort.options, fold, eta[0], offset, metric.name)
    eta = data.with_offset(rows, eta)
    if metric.name == "average_precision":
        sides = ranked_classes(fold, eta[None], data.decision.positive(response))
        means = [_average_precision(values[0], *masses) for values, *masses in sides]
        return lambda counts: confusion.mean_of_known(np.array([mean(counts) for mean in means]))
    if metric.pairwise:
        ranked = {1: eta[0]} if len(eta) == 1 else dict(enumerate(data.family.mean(eta)))
        areas = [_auc(values, *against_rest(fold.mass(), k)) for k, values in ranked.items()]
        return lambda counts: confusion.mean_of_known(np.array([area(counts) for area in areas]))
    if of_table := confusion.error if metric.base == "error" else metric.of_table:
        positive, threshold = data.decision.positive(response), data.decision.value
        labels, mass = labelled(metric, fold.mass(), eta[None], positive, threshold)
        terms = np.vstack([*confusion.outcomes(labels, mass)])
        return lambda counts: of_table(terms @ counts.T / (counts @ weights))
    return None


def _auc(values: Floats, positives: Floats, negatives: Floats) -> Reweighted:
    """The rows are ranked once. A positive beats the negatives below it, and half of its ties."""
    order, total = np.argsort(values), np.sum(positives + negatives)
    cases, controls = order[positives[order] > 0], order[negatives[order] > 0]
    lower, upper = (values[controls].searchsorted(values[cases], end) for end in ("left", "right"))
    of_cases, of_controls = positives[cases] / total, negatives[controls] / total

    def areas(counts: Floats) -> Floats:
        mass = counts.take(cases, 1) * of_cases
        below = totals_to(counts.take(controls, 1) * of_controls)
        won = np.einsum("sr,sr->s", mass, below.take(lower, 1) + below.take(upper, 1))
        return np.asarray(won / (2 * mass.sum(axis=1) * below[:, -1]))

    return areas


def _average_precision(values: Floats, positives: Floats, negatives: Floats) -> Reweighted:
    """The mean, over the positives, of the precision among the rows that rank at least as high."""
    order, total = np.argsort(-values), np.sum(positives + negatives)
    cases, controls = order[positives[order] > 0], order[negatives[order] > 0]
    sides = [
        (at, mass[at] / total, (-values[at]).searchsorted(-values[cases], "right"))
        for at, mass in ((cases, positives), (controls, negatives))
    ]

    def means(counts: Floats) -> Floats:
        totals = [totals_to(counts.take(at, 1) * mass) for at, mass, _ in sides]
        hits, alarms = (each.take(side[2], 1) for each, side in zip(totals, sides, strict=True))
        mass = counts.take(cases, 1) * sides[0][1]
        found = np.divide(mass * hits, hits + alarms, np.zeros(mass.shape), where=mass > 0)
        return np.where(totals[1][:, -1] > 0, found.sum(axis=1) / totals[0][:, -1], np.nan)

    return means


def _at_horizon(cohort: Cohort, position: int, rows: Positions) -> Reweighted:
    """The score at a `position` among those at the horizons, for rows without strata."""
    data, (at, kind) = cohort.data, divmod(position, len(HORIZON_SCORES))
    survival, score = cohort.survival[0, rows, at], [*HORIZON_SCORES.values()][kind]
    weights = data.weight_of(rows)
    redrawn = Fates.redrawn(data.response.observed(rows)[:, -2:], cohort.horizons[at])
    whole = redrawn(weights[None])
    area = _auc(-survival, whole.case, (1 - whole.case) * (whole.inverse[0] > 0))

    def scores(counts: Floats) -> Floats:
        fates = redrawn(mass := counts * weights)
        if score is brier:
            return np.asarray(brier(fates, mass, survival))
        if score is uno:
            pairs = zip(fates.inverse, mass, strict=True)
            return np.array([uno(fates._replace(inverse=v), w, survival) for v, w in pairs])
        return area(mass * fates.inverse)

    return scores
