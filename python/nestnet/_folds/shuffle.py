"""Seeded fold labels that balance sizes and classes, and keep groups whole."""

import numpy as np

from nestnet._common.types import Positions

#: With more groups than this for each fold, dealing them out in turn balances well enough.
_MANY_GROUPS = 40


def deal(
    folds: int, rows: int, stratify_by: Positions | None, rng: np.random.Generator
) -> Positions:
    """Deals shuffled rows to the folds in turn, one class after another."""
    order = rng.permutation(rows)
    if stratify_by is not None:
        order = order[np.argsort(stratify_by[order], kind="stable")]
    labels = np.empty(rows, np.intp)
    labels[order] = np.arange(rows) % folds
    return labels


def deal_groups(
    folds: int, groups: Positions, stratify_by: Positions | None, rng: np.random.Generator
) -> Positions:
    """As `deal`, for whole groups, which are numbered from 0 without gaps."""
    count, kinds = int(groups.max()) + 1, 1 if stratify_by is None else int(stratify_by.max()) + 1
    cells = groups if stratify_by is None else groups * kinds + stratify_by
    table = np.bincount(cells, minlength=count * kinds).reshape(count, kinds)
    fractions, sizes = table / np.maximum(table.sum(axis=0), 1), table.sum(axis=1)
    if count > _MANY_GROUPS * folds:
        return deal(folds, count, fractions.argmax(axis=1) * len(groups) + sizes, rng)[groups]

    # Each group joins the fold that has least of what it brings. Those that could unbalance a
    # fold on their own go first, and the rest in random order.
    order, bulk = rng.permutation(count), fractions.max(axis=1)
    order = order[np.argsort(-np.where(bulk > 0.5 / folds, bulk, 0)[order], kind="stable")]
    held, total, labels = np.zeros((folds, kinds)), np.zeros(folds), np.empty(count, np.intp)
    for group in order:
        fold = labels[group] = np.lexsort((total, held @ fractions[group]))[0]
        held[fold] += fractions[group]
        total[fold] += sizes[group]
    return labels[groups]
