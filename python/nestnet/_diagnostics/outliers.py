"""Finds a cell that is far beyond the rest of its column, and decides the tuning or the score.

It can do so in two ways. Held out, it ruins its fold's loss. In training, it inflates its column's
scale, so that the penalty removes a column that predicts y. Whole columns are read only where a
fold's loss or a column's scale shows one of these.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.raw_columns import RawColumns
from nestnet._display.layout import number
from nestnet._families.base import Family
from nestnet._families.metrics import Metric, metric_named
from nestnet._families.multi_task import Responses
from nestnet._families.regression import Numbers
from nestnet._folds.splits import Splits
from nestnet._model.curve import Curve
from nestnet._model.path import Path

#: The most far cells in a column. More than these are a part of its distribution.
_FEW = 3
#: A far cell is at least this many times as far from the median as any of the rest.
_GAP = 5.0
#: The most and the fewest of the next values that show how heavy a column's tail is.
_TAIL, _SHORTEST_TAIL = 30, 8
#: The chance that such a tail leaves such a gap. It is overstated for light tails like the normal
#: (1/α below `_LIGHT`), which are thinner than any of Pareto's, so they are allowed more. So are
#: short ones, in which no gap would otherwise be enough.
_CHANCE, _CHANCE_IF_LIGHT, _LIGHT = 1e-4, 2e-3, 0.42
#: The steps of a fine grid within which a far cell turns a falling curve into a rising one.
_PAST = 3
#: The z score from which a column is taken to predict y.
_ASSOCIATED = 3.0
#: The most cells that are read to find the scales which a fit did not.
_SMALL = 1 << 17


def _ruined_folds(
    losses: Floats, typical: Floats, splits: Splits, family: Family
) -> list[Positions]:
    """From folds × candidates, the test rows of each fold with a loss far above the typical."""
    # Small folds vary more. Most of a Cox deviance comes from the sizes of the risk sets.
    margin = 0.5 + 20 * len(splits) / len(splits.labels)
    margin /= 3 if family.needs_training_rows("deviance") else 1
    ruined = sorted(set((losses > typical + margin * np.abs(typical)).nonzero()[0].tolist()))
    return [splits.rows_in(splits.pairs[k][1]) for k in ruined]


def ruined_in_tuning(curve: Curve | None, splits: Splits, family: Family) -> list[Positions]:
    """The folds that do far worse than the others where those do best, or just past the minimum."""
    if curve is None or len(splits) < 2:
        return []
    losses = metric_named(curve.scoring, curve.greater_is_better).as_loss(curve.fold_scores)
    ordered = np.sort(losses, axis=0)
    past = min(int(curve.losses().argmin()) + _PAST * (len(curve) > 10 * _PAST), len(curve) - 1)
    at = np.array([ordered[: 4 * len(losses) // 5].sum(axis=0).argmin(), past])
    typical = ordered[(len(losses) - 1) // 2].take(at)
    return _ruined_folds(losses.take(at, 1), typical, splits, family)


def ruined_in_testing(
    metric: Metric, scores: list[float], expected: float, splits: Splits, family: Family
) -> list[Positions]:
    """The outer folds whose `scores` are far worse than the rest, or than `expected` if alone."""
    losses = metric.as_loss(np.array(scores if len(scores) > 1 else [*scores, expected])[:, None])
    typical = np.sort(losses, axis=0)[(len(losses) - 1) // 2]
    return _ruined_folds(losses[: len(scores)], typical, splits, family)


def outlier(
    raw: RawColumns,
    model: Path,
    scale: Floats | None,
    target: int,
    ruined: Sequence[Positions],
    predict: Callable[[], Floats],
) -> str | None:
    """`scale` is that of the model's columns, if it standardized them.

    `predict` gives the model's linear predictors, as outputs × `raw.rows`.
    """
    if len(raw.rows) < _SHORTEST_TAIL + 2:
        return None
    data, found = raw.data, {}
    if ruined:
        held_out = np.zeros(data.rows, bool)
        held_out[np.concatenate(ruined)] = True
        held_out = held_out[raw.rows]
        for j, values, far in _far_cells(raw, _stretched(raw, raw.rows[held_out])):
            if len(far := far[held_out[far]]):
                found[j] = values, far[0]
    for j, values, far in _far_cells(raw, _inflated(raw, model, scale)):
        eta = predict()
        if data.table is not None:
            # What the other columns predict.
            coef = model[-1:].values[0][:, model.columns == raw.encoded(model)[j]].sum(axis=1)
            eta = eta - np.outer(coef, np.nan_to_num(values))
        if j not in found and _association(raw, values, far, target, eta) > _ASSOCIATED:
            found[j] = values, far[0]
    found = {j: cell for j, cell in found.items() if _survives(raw, model, cell[1])}
    cells = [
        _cell(raw, f"column {raw.name(raw.places[j])!r}", *found[j]) for j in sorted(found)[:_FEW]
    ]
    # An offset can explain any y.
    if ruined and isinstance(data.response, Numbers) and data.offset is None:
        y = data.response.observed(raw.rows, target)
        cells += [_cell(raw, "y", y, at) for at in _far(y)[:1] if held_out[at]]
    if ruined and isinstance(data.response, Responses) and data.offset is None:
        for name, y in zip(data.response.names, data.response.values[:, raw.rows], strict=True):
            cells += [_cell(raw, f"response {name!r}", y, at) for at in _far(y)[:1] if held_out[at]]
    if not cells:
        return None
    return (
        f"{' '.join(cells)} Such a cell decides the tuning or the score. Correct it if it is "
        "mistyped or a code for a missing value; otherwise transform the column, or drop the row."
    )


def has_far_cells(raw: RawColumns) -> bool:
    """Whether `outlier` could name a cell of X, for some y."""
    enough = len(raw.rows) >= _SHORTEST_TAIL + 2
    return enough and next(_far_cells(raw, np.arange(len(raw.places))), None) is not None


def _cell(raw: RawColumns, name: str, values: Floats, at: int) -> str:
    rest = np.delete(values, _far(values))
    return (
        f"Row {raw.rows[at]} of {name} has {number(values[at])}, far beyond the rest "
        f"({number(np.nanmin(rest), 3)} to {number(np.nanmax(rest), 3)})."
    )


def _stretched(raw: RawColumns, rows: Positions) -> Positions:
    """The columns in which these rows go far beyond the range of a sample of the others."""
    if not len(rows):
        return rows
    columns = raw.stored_in(rows)
    others = np.setdiff1d(raw.sample(32), rows, assume_unique=True)
    if len(others) < 8:
        return columns

    def beyond(cells: Floats, _: Any) -> Any:
        # Each half has its own range, since one may hold another far cell.
        halves = (cells[: len(others) : 2], cells[1 : len(others) : 2])
        usual = np.fmin(*map(_range, halves))
        return _range(cells) > 2.5 * usual

    return raw.sift_dense(np.concatenate([others, rows]), columns, beyond)


def _range(cells: Floats) -> Any:
    return np.fmax.reduce(cells, axis=0) - np.fmin.reduce(cells, axis=0)


def _inflated(raw: RawColumns, model: Path, scale: Floats | None) -> Positions:
    """The columns whose variance is much more than that of a sample of their rows."""
    width = len(raw.places)
    if scale is None or raw.data.table is None:
        # Beside a transformer's fits, a pass over X is nothing.
        return np.arange(width * (raw.data.table is None or width * raw.data.rows <= _SMALL))
    scale = scale[raw.encoded(model)]

    def inflated(cells: Floats, columns: Positions) -> Any:
        # Each part has its own variance, since some may hold a far cell.
        count, factor = (2, 4.0) if len(cells) < 100 else (_FEW + 1, 2.5)
        size = len(cells) // count
        parts = cells[: count * size].reshape(size, count, -1)
        if (missing := np.isnan(parts)).any():
            known = size - missing.sum(axis=0)
            means = np.nansum(parts, axis=0) / np.where(2 * known > size, known, np.nan)
            parts = np.where(missing, means, parts)
        parts -= np.add.reduce(parts) / size
        squares = np.einsum("ijk,ijk->jk", parts, parts)
        squares[squares == 0] = np.inf
        # A sample that is mostly missing rules nothing out.
        return ~(scale[columns] ** 2 < squares.min(axis=0) * (factor / size))

    if width > 100:
        rows = raw.sample(32)
        columns = raw.sift(rows, raw.stored_in(rows), inflated)
        return raw.sift(raw.sample(200), columns, inflated) if len(raw.rows) > 400 else columns
    return raw.sift(raw.sample(100), np.arange(width), inflated)


def _far_cells(raw: RawColumns, columns: Positions) -> Iterator[tuple[int, Floats, Positions]]:
    """Each of `columns` that has far cells, with its values and the positions of those cells."""
    if not len(columns := columns[~raw.cleared[columns]]):
        return

    def lopsided(cells: Floats, _: Any) -> Any:
        # The median of five rows stands in for the column's.
        middle = np.sort(cells[:: max(1, len(cells) // 5)][:5], axis=0)[min(2, len(cells) - 1)]
        if (missing := np.isnan(middle)).any():
            middle = np.where(missing, np.fmin.reduce(cells, axis=0), middle)
        # NumPy reduces a narrow table's columns several times as fast if each is contiguous.
        sizes = np.abs(np.subtract(cells, middle, order="F"))
        large = (sizes > np.fmax.reduce(sizes, axis=0) / _GAP).sum(axis=0)
        if (few := large <= _FEW).any():
            top = np.sort(np.nan_to_num(sizes[:, few]), axis=0)[-_SHORTEST_TAIL - 2 :]
            few[few] = (top[0] > 0) & (top[1:] > (_GAP - 1) * top[:-1]).any(axis=0)
        return few

    def has_few_large(block: Any) -> Positions:
        (long,) = (np.diff(block.indptr) > _SHORTEST_TAIL).nonzero()
        block = block[:, long]
        sizes, starts = np.abs(block.data, dtype=np.float64), block.indptr[:-1]
        limits = np.repeat(np.fmax.reduceat(sizes, starts) / _GAP, np.diff(block.indptr))
        return np.asarray(long[np.add.reduceat(sizes > limits, starts, dtype=np.intp) <= _FEW])

    suspects = raw.sift(raw.rows, raw.sift_sparse(columns, has_few_large), lopsided)
    raw.cleared[columns], raw.cleared[suspects] = True, False
    for j in suspects.tolist():
        if len(far := _far(values := raw.column(j))):
            yield j, values, far


def _far(values: Floats) -> Positions:
    """The positions of the few values that lie beyond a gap, the farthest first.

    In a tail like Pareto's, with distances d₁ ≥ d₂ ≥ ..., each j·ln(dⱼ / dⱼ₊₁) is exponential with
    one mean (Rényi). So the chance that one is t times the mean of k others is (1 + t/k)⁻ᵏ.
    """
    distances = np.abs(values - np.median(values[~np.isnan(values)]))
    apart = np.flatnonzero(distances > 0)
    # The inner half of a column says nothing of its tail.
    length = min(_FEW + _TAIL + 1, len(apart), max(len(apart) // 2, _SHORTEST_TAIL + 2))
    if length < _SHORTEST_TAIL + 2:
        return apart[:0]
    top = apart[np.argpartition(-distances[apart], length - 1)[:length]]
    top = top[np.argsort(-distances[top], kind="stable")]
    gaps = -np.diff(np.log(distances[top]))
    spacings = gaps * np.arange(1, length)
    for count in range(min(_FEW, length - 1 - _SHORTEST_TAIL), 0, -1):
        rest = spacings[count:]
        chance = _CHANCE_IF_LIGHT if rest.mean() < _LIGHT or len(rest) < _TAIL / 2 else _CHANCE
        limit = rest.sum() * (chance ** (-1 / len(rest)) - 1)
        if gaps[count - 1] > max(math.log(_GAP), limit):
            return top[:count]
    return top[:0]


def _association(
    raw: RawColumns, values: Floats, far: Positions, target: int, eta: Floats
) -> float:
    """The greatest score test |z| for a column without its far cells: alone, or beside `eta`."""
    data, kept = raw.data, ~np.isnan(values)
    kept[far] = False
    rows = raw.rows[kept]
    y = data.response.null_residuals(rows, target)
    both, eta = np.column_stack([values[kept], y.T]), eta[:, kept].T
    # An absent class has no finite linear predictor.
    eta = eta[:, np.isfinite(eta).all(axis=0)]
    both, eta, scores = both - both.mean(axis=0), eta - eta.mean(axis=0), []
    for left in (both, both - eta @ (np.linalg.pinv(eta) @ both)):
        left = left / np.abs(left).max(axis=0)
        # The variance of each sum is taken from its terms, which allows for heavy tails.
        terms = left[:, :1] * left[:, 1:]
        scores += list(np.abs(terms.mean(axis=0)) / terms.std(axis=0))
    return float(np.fmax.reduce(scores)) * math.sqrt(len(rows))


def _survives(raw: RawColumns, model: Path, at: int) -> bool:
    """Whether a row is still far out after `preprocess`, which may tame its column or drop it."""
    if raw.data.table is not None:
        return True
    row, others = raw.rows[at], raw.sample(32)
    cells = raw.transformed(model, np.r_[row, others[others != row]])
    usual = np.fmin(_range(cells[1::2]), _range(cells[2::2]))
    return bool(((_range(cells) > _GAP * usual) & (usual > 0)).any())
