"""The checks of a batch of ridge targets, on arrays.

Those of the tuning give the codes that `choice` would. The checks of the data that read whole
columns are made for only the targets that a quick test cannot clear.
"""

from collections.abc import Iterator
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from nestnet._common.types import Floats, Mask, Positions
from nestnet._diagnostics.choice import ADDS_NOTHING, NO_SIGNAL, judge_ends
from nestnet._diagnostics.diagnostic import Diagnostic, findings
from nestnet._diagnostics.duplicates import Duplicates
from nestnet._diagnostics.folds import check_plan, check_tuning_folds
from nestnet._diagnostics.of_fit import predictor
from nestnet._diagnostics.outliers import (
    has_far_cells,
    outlier,
    ruined_in_testing,
    ruined_in_tuning,
)
from nestnet._diagnostics.raw_columns import RawColumns
from nestnet._diagnostics.scores import beats, fold_gains, is_clear, unstable_fold
from nestnet._diagnostics.suspects import suspect_column
from nestnet._engine.dispatch import Engine
from nestnet._families.metrics import Metric
from nestnet._folds.plan import Plan
from nestnet._model.curve import Curve
from nestnet._model.path import Path
from nestnet._tuning.ridge import Curves, RidgeTuning

_NULL = f"The predictors gave no clear gain. {NO_SIGNAL}"
_EDGE = "Tuning chose an end of the grid, where the score was still improving. Extend it."
_UNSTABLE = "One fold has many times the loss of the others. Look for outliers in it."
#: The rows on which the order of each y is compared with that of each column.
_GLANCE = 16


class OuterScores(NamedTuple):
    """Scores in the first metric, of the tuned model, the baseline and any unpenalised model."""

    #: targets × models, and folds × targets × models.
    overall: Floats
    by_fold: Floats
    #: What each fold counts for.
    weights: Floats


class RidgeBatch(NamedTuple):
    """What the checks know of a batch. `path` has each target's final model."""

    engine: Engine
    tuning: RidgeTuning
    path: Path
    scale: Floats
    all_penalised: bool
    n_selected: Positions
    tuning_score: Floats
    #: None unless the targets are assessed.
    outer: OuterScores | None


class RidgeChecks:
    """The checks of the batches that share X and a plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._splits = plan, (plan.outer or plan.runs)[0]
        self._has_far_cells: bool | None = None

    def of_batch(self, batch: RidgeBatch) -> list[tuple[Diagnostic, ...]]:
        data, options = batch.engine.data, batch.engine.options
        if batch.outer is not None:
            design = check_plan(batch.engine, self._plan, {})
        else:
            design = check_tuning_folds(data, options, self._splits) if options.tunes else []
        no_signal = _NULL if batch.all_penalised else ADDS_NOTHING
        kinds = findings(no_signal=no_signal, grid_edge=_EDGE, unstable_folds=_UNSTABLE)
        # Each target has one of eight combinations, and thousands share its tuple.
        first = [tuple(compress(kinds, (code & 1, code & 2, code & 4))) for code in range(8)]
        whole, (null, edge, unstable) = [(*each, *design) for each in first], self._of_scores(batch)
        codes = (null + 2 * (edge & ~null) + 4 * unstable).tolist()
        diagnostics = [whole[code] for code in codes]
        for k, found in self._of_data(batch):
            diagnostics[k] = (*first[codes[k]], *found, *design)
        return diagnostics

    def _of_scores(self, batch: RidgeBatch) -> tuple[Mask, Mask, Mask]:
        """Whether each target has no signal, an edge of the grid, and unstable folds."""
        options, runs = batch.engine.options, batch.tuning.curves
        metric = options.scoring
        nulls, edges = np.zeros((2, len(runs), len(batch.path)), bool)
        for at, pieces in enumerate(runs):
            for each in pieces:
                nulls[at, each.targets], edges[at, each.targets] = _null_and_edge(each, metric)
        null = nulls[-1] | (options.tunes & (batch.n_selected == 0))
        if batch.outer is None:
            return null, edges[-1], np.zeros_like(null)
        (overall, by_fold, weights), repeats = batch.outer, len(self._plan.outer)
        gains = np.nan_to_num(fold_gains(metric, by_fold[..., 0], by_fold[..., -1]))
        null |= ~(beats(metric, overall[:, 0], overall[:, -1]) & is_clear(gains, weights, repeats))
        edge = edges[-1] | (2 * edges[: len(by_fold)].sum(axis=0) > len(by_fold))
        sizes = np.array([*map(len, self._splits.tests())])
        return null, edge, ~np.isnan(unstable_fold(metric, by_fold[: len(sizes), :, 0], sizes)[1])

    def _of_data(self, batch: RidgeBatch) -> Iterator[tuple[int, list[Diagnostic]]]:
        """The findings for each target that the quick tests cannot clear."""
        engine, path, splits = batch.engine, batch.path, self._splits
        data, scale = engine.data, batch.scale if engine.options.standardize else None
        raw, duplicates, y = RawColumns(data), Duplicates(engine), data.response.matrix
        if self._has_far_cells is None:
            self._has_far_cells = has_far_cells(raw)
        far = _may_have_far_values(y if data.weights is None else y[:, raw.rows])
        far |= self._has_far_cells
        suspect = _may_be_columns(raw, y)
        # Ridge uses every column, so one that counts the rows is suspect for all targets or none.
        suspect |= (batch.n_selected == 0) & path.values[:, 0].any(axis=1)
        rest = (batch.n_selected > 0) & ~suspect
        if rest.any() and suspect_column(raw, path[(k := int(rest.argmax())) : k + 1], k, splits):
            suspect |= rest
        copies = len(splits) > 0 and duplicates.equal_pairs > 0
        for k in np.flatnonzero((far | suspect | copies) & batch.tuning.solved).tolist():
            model, found = path[k : k + 1], []
            if suspect[k]:
                found += findings(suspect_column=suspect_column(raw, model, k, splits))
            if far[k]:
                predict, ruined = predictor(engine, model, raw.rows), self._ruined(batch, k)
                found += findings(outlier=outlier(raw, model, scale, k, ruined, predict))
            copied = findings(duplicate_rows=duplicates.check(splits, k)) if copies else []
            yield k, found + copied if batch.outer is None else copied + found

    def _ruined(self, batch: RidgeBatch, target: int) -> list[Positions]:
        """The rows of the tuning folds and outer folds that did far worse than the rest."""
        options, family, splits = batch.engine.options, batch.engine.data.family, self._splits
        curve = _curve(batch.tuning, target, options.scoring)
        ruined = ruined_in_tuning(curve, self._plan.runs[-1], family)
        if batch.outer is not None:
            scores, baselines = batch.outer.by_fold[: len(splits), target, :2].T.tolist()
            expected = batch.tuning_score[target] if options.tunes else baselines[0]
            ruined += ruined_in_testing(options.scoring, scores, expected, splits, family)
        return ruined


def _curve(tuning: RidgeTuning, target: int, metric: Metric) -> Curve | None:
    """The curve of one target's final model, without its standard errors."""
    for curves in tuning.curves[-1]:
        for at in np.flatnonzero(curves.targets == target):
            kept = at, slice(curves.counts[at])
            mean, folds = curves.mean[kept], curves.fold_scores[:, at, kept[1]]
            scoring = metric.name, metric.greater_is_better
            return Curve(curves.lambdas[kept], {}, mean, mean * np.nan, folds, *scoring, None)
    return None


def _null_and_edge(curves: Curves, metric: Metric) -> Mask:
    """`judge_ends` for each target. Neither holds if its choice is inside its grid."""
    found = np.zeros((2, len(curves.targets)), bool)
    at_an_end = (curves.chosen == 0) | (curves.chosen == curves.counts - 1)
    if len(at := np.flatnonzero((curves.counts > 1) & at_an_end)):
        counts = curves.counts[at]
        steps = np.minimum(np.arange(curves.mean.shape[1]), counts[:, None] - 1)
        inwards = at[:, None], np.abs(curves.chosen[at, None] - steps)
        lambdas, mean = curves.lambdas[inwards], curves.mean[inwards]
        found[:, at] = judge_ends(metric, lambdas, mean, counts, ridge=True, separable=False)
    return found


def _may_have_far_values(y: Floats) -> Mask:
    """False for each row of `y` in which `outlier` could find none."""
    distances = np.abs(y - y.mean(axis=1, keepdims=True))
    large = (distances > distances.max(axis=1, keepdims=True) / 3).sum(axis=1)
    return np.asarray((large > 0) & ((large <= 3) | (y.shape[1] < 30)))


def _may_be_columns(raw: RawColumns, y: Floats) -> Mask:
    """Whether, on a few rows, some column is in the order of each target or in its reverse."""
    rows = raw.sample(_GLANCE)[:_GLANCE]
    first, second = np.array([*combinations(range(len(rows)), 2)], dtype=np.intp).reshape(-1, 2).T
    orders = np.sign(y[:, rows[first]] - y[:, rows[second]]).astype(np.float32)
    pairs = np.abs(orders).sum(axis=1, keepdims=True)
    found = (pairs[:, 0] == 0) & (y.min(axis=1) < y.max(axis=1))

    def compare(cells: Floats, _: Positions) -> Mask:
        signs = np.nan_to_num(np.sign(cells[first] - cells[second])).astype(np.float32)
        for start in range(0, signs.shape[1], 2048):
            part = signs[:, start : start + 2048]
            agreement = np.abs(orders @ part)
            (near,) = (2 * agreement.max(axis=1) >= np.maximum(pairs[:, 0], 1)).nonzero()
            # No pair that both put in order goes the other way, and half of them are such pairs.
            whole = agreement[near] == np.abs(orders[near]) @ np.abs(part)
            found[near] |= (whole & (2 * agreement[near] >= pairs[near])).any(axis=1)
        return np.zeros(cells.shape[1], bool)

    raw.sift(rows, raw.stored_in(rows), compare)
    return np.asarray(found)
