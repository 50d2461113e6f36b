"""Stops an automatic grid on its way down, once the held-out loss has turned up for good.

A held-out curve can rise clearly and then fall, as when the signal lies in the difference of two
nearly equal columns. So a run stops only if a scout, one of its training sets traced coarsely to
the end, finds nothing better there.
"""

from collections.abc import Sequence

import numpy as np

from nestnet._bridge import DECADE, lattice, pool
from nestnet._engine.dispatch import Engine
from nestnet._engine.python_scores import tuning_scores
from nestnet._engine.requests import PathKey
from nestnet._families.pooling import pool_whole_folds
from nestnet._tuning.runs import Run, solve_requests

#: The last steps, at each of which the pooled deviance must have risen.
_RISES = 5
#: The paired standard errors by which it must lie above its least.
_ERRORS = 2
#: A fit with fewer columns is cheap to go on with, and may not have met the signal yet.
_FEWEST_COLUMNS = 30
#: A scout's steps along the lattice, its accuracy, and the columns for each row at which it ends.
_SCOUT_STEP, _SCOUT_TOL, _SCOUT_COLUMNS = 3, 0.03, 2 / 3
#: The fold that scouts: the last, whatever the data. Under forward folds it has the most rows.
_SCOUT = -1


def may_stop(engine: Engine, paths: Sequence[tuple[Run, PathKey]]) -> list[bool]:
    """Whether each run may end its grid for that path where it now stands."""
    bests = [_turned(engine, run, key) for run, key in paths]
    _scout(engine, [pair for pair, best in zip(paths, bests, strict=True) if best])
    return [
        best is not None and _scout_agrees(engine, *pair, best)
        for pair, best in zip(paths, bests, strict=True)
    ]


def _turned(engine: Engine, run: Run, key: PathKey) -> tuple[int, int] | None:
    """The positions of the best `relax` and λ, if the run's curve has clearly turned up since."""
    if run.whole.paths[key].selected(run.stretches[key])[-1] < _FEWEST_COLUMNS:
        return None
    options, scores = engine.options, run.scores(key)
    weights, relaxations = run.weights(options), len(options.candidates.relax)
    means = pool(scores.reshape(len(scores), -1), weights, se=False)[0].reshape(scores.shape[1:])
    deviance, tuned = means[:relaxations], means[-relaxations:]
    recent = deviance[:, -1 - _RISES :].min(axis=0)
    if not (recent[1:] > recent[:-1]).all():
        return None
    # An error rate or a ranking can go on improving after the deviance has turned.
    if (metric := options.scoring).whole_fold:
        by_fold = tuning_scores(options, scores)
        pooled = pool_whole_folds(metric, by_fold, run.totals, options.weighting)[0]
        tuned = (-pooled if metric.greater_is_better else pooled).reshape(relaxations, -1)
    if tuned[:, -_RISES:].min() < tuned[:, :-_RISES].min():
        return None
    best = divmod(int(deviance.argmin()), deviance.shape[1])
    last = scores[:, deviance[:, -1].argmin(), -1]
    rise, se = pool((last - scores[:, best[0], best[1]])[:, None], weights)
    return best if rise[0] >= _ERRORS * se[0] else None


def _scout(engine: Engine, paths: Sequence[tuple[Run, PathKey]]) -> None:
    """Traces the tails that are not known yet. Each depends on its training set alone."""
    wanted = {}
    for run, key in paths:
        scout, ridge = run.folds[_SCOUT][0], run.stretches[key].ridge
        if (path := scout.paths[key]).tail is None and (reach := path.lattice):
            # Only an L1 grid goes on from two decades to four before it is judged.
            low = reach.top - reach.depth - (0 if ridge else 2 * DECADE)
            lambdas = lattice(reach.top, low)[::_SCOUT_STEP].copy()
            weights = engine.data.weight_of(scout.splits.rows_without(scout.left_out))
            rows = np.count_nonzero(weights)
            most = int(min(_SCOUT_COLUMNS * rows, engine.options.max_features or rows))
            request = scout.request(
                key, lambdas, _SCOUT_TOL, path.end, None, None if ridge else most
            )
            wanted[path, reach.top] = scout, key, request
    for (path, top), fit, _ in solve_requests(engine, wanted, scored=True):
        scores = fit.legs[0].scores
        path.tail = top - _SCOUT_STEP * np.arange(scores.shape[-1]), scores


def _scout_agrees(engine: Engine, run: Run, key: PathKey, best: tuple[int, int]) -> bool:
    """Whether, below the stretch, the scout never beats its deviance at the best λ or the last.

    A fall that the pooled curve would show need not bring one fold all the way below its best.
    """
    (scout, test), stretch = run.folds[_SCOUT], run.stretches[key]
    if (tail := scout.paths[key].tail) is None:
        return False
    indices, scores = tail
    deviance = slice(len(engine.options.candidates.relax))
    known = scout.paths[key].scores(test, stretch)[deviance]
    bar = np.maximum(known[best], known[:, -1].min())
    return bool(
        np.isfinite(bar) and (scores[test, deviance][:, indices < stretch.low] >= bar).all()
    )
