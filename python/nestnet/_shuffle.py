"""Seeded fold labels that balance sizes and classes, and keep groups whole."""

import numpy as np

from ._types import Positions

#: With more groups than this for each fold, dealing them out in turn balances well enough.
_MANY_GROUPS = 40


def deal(folds: int, rows: int, strata: Positions | None, rng: np.random.Generator) -> Positions:
    """Deals shuffled rows to the folds in turn, one stratum after another."""
    order = rng.permutation(rows)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    labels = np.empty(rows, np.intp)
    labels[order] = np.arange(rows) % folds
    return labels


def deal_groups(
    folds: int, groups: Positions, strata: Positions | None, rng: np.random.Generator
) -> Positions:
    """As `deal`, for whole groups, which are numbered from 0 without gaps."""
    count, kinds = int(groups.max()) + 1, 1 if strata is None else int(strata.max()) + 1
    cells = groups if strata is None else groups * kinds + strata
    table = np.bincount(cells, minlength=count * kinds).reshape(count, kinds)
    shares, sizes = table / np.maximum(table.sum(axis=0), 1), table.sum(axis=1)
    if count > _MANY_GROUPS * folds:
        return deal(folds, count, shares.argmax(axis=1) * len(groups) + sizes, rng)[groups]

    # Each group joins the fold that has least of what it brings. Those that could unbalance a
    # fold on their own go first, and the rest in random order.
    order, bulk = rng.permutation(count), shares.max(axis=1)
    order = order[np.argsort(-np.where(bulk > 0.5 / folds, bulk, 0)[order], kind="stable")]
    held, total, labels = np.zeros((folds, kinds)), np.zeros(folds), np.empty(count, np.intp)
    for group in order:
        fold = labels[group] = np.lexsort((total, held @ shares[group]))[0]
        held[fold] += shares[group]
        total[fold] += sizes[group]
    return labels[groups]
