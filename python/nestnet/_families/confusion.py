"""Scores of predicted labels, from tables of their outcomes.

A table is ... × outcomes × models: each class's hits, then each one's misses, then each one's false
alarms, as shares of the rows' weight. Tables are averaged over folds before a score is taken, so a
fold that lacks a class, or has one row, still counts.

With two classes the second is the positive one. With more, a score of one class is the mean over
the classes that it is defined for.
"""

from collections.abc import Iterator

import numpy as np

from nestnet._common.types import Floats, Positions


def outcomes(labels: Positions, mass: Floats) -> Iterator[Floats]:
    """Each row's weight in each outcome in turn, as models × rows.

    `labels` is models × rows of predicted classes, and `mass` is classes × rows of true ones.
    """
    called, weights = [labels == k for k in range(len(mass))], mass.sum(axis=0)
    yield from (each * actual for each, actual in zip(called, mass, strict=True))
    yield from (~each * actual for each, actual in zip(called, mass, strict=True))
    yield from (each * (weights - actual) for each, actual in zip(called, mass, strict=True))


def tabulate(labels: Positions, mass: Floats) -> Floats:
    table = np.array([terms.sum(axis=1) for terms in outcomes(labels, mass)])
    return np.asarray(table / (mass.sum(axis=0).sum() or np.nan))


def by_chance(table: Floats, like: Floats) -> Floats:
    """The table of the same rows under random labels, drawn as often as they are in `like`."""
    hits, misses, _ = _parts(table)
    drawn, _, drawn_wrongly = _parts(like)
    actual, called = hits + misses, drawn + drawn_wrongly
    parts = [actual * called, actual * _others(called), _others(actual) * called]
    return np.concatenate(parts, axis=-2)


def _parts(table: Floats) -> list[Floats]:
    classes = table.shape[-2] // 3
    return [table[..., k * classes : (k + 1) * classes, :] for k in range(3)]


def _others(shares: Floats) -> Floats:
    """For each class, the total of the rest: exactly 0 if they are."""
    return np.asarray(shares.sum(axis=-2, keepdims=True) - shares)


def _ratio(top: Floats, bottom: Floats, otherwise: Floats | float = np.nan) -> Floats:
    return np.where(bottom == 0, otherwise, top / np.where(bottom == 0, 1.0, bottom))


def mean_of_known(by_class: Floats) -> Floats:
    known = ~np.isnan(by_class)
    return _ratio(np.where(known, by_class, 0.0).sum(axis=-2), known.sum(axis=-2))


def _of_interest(by_class: Floats) -> Floats:
    return by_class[..., 1, :] if by_class.shape[-2] == 2 else mean_of_known(by_class)


def _has_two_classes(actual: Floats) -> Floats:
    return np.asarray((actual > 0).sum(axis=-2) > 1)


def error(table: Floats) -> Floats:
    return np.asarray(_parts(table)[1].sum(axis=-2))


def sensitivity(table: Floats) -> Floats:
    hits, misses, _ = _parts(table)
    return _of_interest(_ratio(hits, hits + misses))


def specificity(table: Floats) -> Floats:
    hits, misses, alarms = _parts(table)
    return _of_interest((1 - _ratio(alarms, _others(hits + misses))).clip(0, 1))


def precision(table: Floats) -> Floats:
    """0 for a class that occurs but is never predicted."""
    hits, misses, alarms = _parts(table)
    return _of_interest(_ratio(hits, hits + alarms, np.where(misses > 0, 0.0, np.nan)))


def balanced_accuracy(table: Floats) -> Floats:
    hits, misses, _ = _parts(table)
    return np.where(
        _has_two_classes(hits + misses), mean_of_known(_ratio(hits, hits + misses)), np.nan
    )


def mcc(table: Floats) -> Floats:
    """The correlation of true and predicted labels, as 0/1 columns. 0 if one label is predicted."""
    hits, misses, alarms = _parts(table)
    actual, called = hits + misses, hits + alarms
    covariance = (hits * _others(actual) - alarms * actual).sum(axis=-2)
    spreads = [np.sqrt((shares * _others(shares)).sum(axis=-2)) for shares in (actual, called)]
    correlation = _ratio(covariance, spreads[0] * spreads[1], 0.0).clip(-1, 1)
    # Chance gives 0, which rounding would otherwise print as 1e-17.
    correlation[np.abs(correlation) < 1e-14] = 0
    return np.where(_has_two_classes(actual), correlation, np.nan)
