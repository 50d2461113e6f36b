"""The scores that the core does not compute, for many models on the rows of one fold."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nestnet._common.one_thread import one_thread
from nestnet._common.types import Floats, Positions
from nestnet._families.base import Response
from nestnet._families.classes import Classes
from nestnet._families.confusion import tabulate
from nestnet._families.decision import (
    Cuts,
    Decision,
    class_mass,
    decide,
    of_interest,
    probability_of,
)
from nestnet._families.metrics import Metric, mean_losses
from nestnet._families.score import Score, call_score


class HeldOut(NamedTuple):
    """Some rows of one target, and their weights if they have any."""

    response: Response
    rows: Positions
    weights: Floats | None
    target: int = 0
    #: By class, further factors of the weights.
    class_weights: Sequence[float] = ()

    def mass(self) -> Floats:
        """classes × rows."""
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        mass = class_mass(self.response, self.rows, weights)
        return mass * np.array(self.class_weights)[:, None] if self.class_weights else mass


def statistics(
    metric: Metric, fold: HeldOut, eta: Floats, decision: Decision, thresholds: Any = None
) -> Floats:
    """What is averaged over folds, as 1 × models, or as outcomes × models for a table.

    `eta` is models × outputs × rows, with offsets. Without `thresholds`, a rule is applied to each
    model's predictions for this very fold, which only tuning may do.
    """
    if metric.loss is None and metric.function is None:
        positive = decision.positive(fold.response)
        if metric.of_table is None:
            return _average_precision(fold, eta, positive)[None]
        return _table(metric, fold.mass(), eta, decision, positive, thresholds)
    y = fold.response.observed(fold.rows, fold.target)
    predictions = [fold.response.family.predictions(each) for each in eta]
    weights = fold.mass().sum(axis=0) if fold.class_weights else fold.weights
    with one_thread():
        if metric.function is not None and isinstance(fold.response, Classes):
            return _score_classes(metric.function, fold, y, predictions, weights, decision)[None]
        if metric.function is not None:
            return call_score(metric.function, y, predictions, weights)[None]
        assert metric.loss is not None
        weights = np.ones(len(y)) if weights is None else weights
        return mean_losses(metric.loss, y, predictions, weights)[None]


def _score_classes(
    score: Score,
    fold: HeldOut,
    y: Any,
    probabilities: list[Floats],
    weights: Floats | None,
    decision: Decision,
) -> Floats:
    """Two classes go as 0 or 1 and one probability, which is what scikit-learn's metrics take."""
    given = "labels and (rows, classes) probabilities"
    if fold.response.outputs == 1:
        given = "y as 0 or 1, and the (rows,) probabilities of 1"
        k = of_interest(decision.positive(fold.response))
        mass = np.column_stack(against_rest(fold.mass(), k)[::-1])
        # A row of counts comes once for each outcome that it has.
        rows, y = mass.nonzero()
        probabilities = [each[rows, k] for each in probabilities]
        weights = None if weights is None else mass[rows, y]
    try:
        return call_score(score, y, probabilities, weights)
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"The function of a Score was given {given}, and raised: {error}\nWrap it in a "
            "function that takes those. One that scores labels needs the probabilities cut, as in "
            "f1_score(y, p > 0.5)."
        ) from error


def against_rest(mass: Floats, k: int) -> tuple[Floats, Floats]:
    """Each row's weight in class k, and in all the others."""
    return mass[k], np.delete(mass, k, 0).sum(axis=0)


def ranked_classes(
    fold: HeldOut, eta: Floats, positive: int | None
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """For each class that a score speaks of, models × rows of its values, and `against_rest`."""
    mass, binary = fold.mass(), eta.shape[1] == 1
    # Log odds keep apart the rows whose probabilities round to 1.
    ranked = [-eta[:, 0], eta[:, 0]] if binary else fold.response.family.mean(eta.swapaxes(0, 1))
    for k in [of_interest(positive)] if binary or positive is not None else range(len(mass)):
        yield ranked[k], *against_rest(mass, k)


def _average_precision(fold: HeldOut, eta: Floats, positive: int | None) -> Floats:
    found = [
        Cuts.of(values, inside, rest).average_precision()
        for values, inside, rest in ranked_classes(fold, eta, positive)
        if inside.any() and rest.any()
    ]
    return sum(found, np.zeros(len(eta))) / (len(found) or np.nan)


def _table(
    metric: Metric,
    mass: Floats,
    eta: Floats,
    decision: Decision,
    positive: int | None,
    thresholds: Any,
) -> Floats:
    if thresholds is None and decision.rule is not None:
        if not mass.any(axis=1).all():
            return np.full((3 * len(mass), len(eta)), np.nan)
        cuts = Cuts.of(probability_of(eta, positive), *against_rest(mass, of_interest(positive)))
        thresholds = cuts.thresholds(cuts.best(decision)[0])
    thresholds = decision.value if thresholds is None else thresholds
    return tabulate(*labelled(metric, mass, eta, positive, thresholds))


def labelled(
    metric: Metric, mass: Floats, eta: Floats, positive: int | None, thresholds: Any
) -> tuple[Positions, Floats]:
    """The predicted labels and the true `mass`, among the classes that the metric tells apart."""
    labels = decide(eta, positive, thresholds)
    if metric.of_one_class and positive is not None:
        return (labels == positive) * 1, np.array(against_rest(mass, positive)[::-1])
    return labels, mass
