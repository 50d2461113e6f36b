"""Stops an automatic grid on its way down, once the held-out loss has turned up for good.

A held-out curve can rise clearly and then fall, as when the signal lies in the difference of two
nearly equal columns. So a run stops only if a scout, one of its training sets traced coarsely to
the end, finds nothing better there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nestnet._bridge import DECADE, RIDGE_MIXING, lattice, pool
from nestnet._common.types import Positions
from nestnet._engine.dispatch import Engine, solve
from nestnet._engine.python_scores import tuning_scores
from nestnet._engine.requests import PathKey
from nestnet._families.pooling import pool_whole_folds
from nestnet._tuning.runs import Run, TrainingSet

#: The last steps, at each of which the pooled deviance must have risen.
_RISES = 5
#: The paired standard errors by which it must lie above its least.
_ERRORS = 2
#: A fit with fewer columns is cheap to go on with, and may not have met the signal yet.
_FEWEST_COLUMNS = 30
#: A scout's steps along the lattice, its accuracy, and the columns for each row at which it ends.
_SCOUT_STEP, _SCOUT_TOL, _SCOUT_COLUMNS = 3, 0.03, 2 / 3


class _Best(NamedTuple):
    """Where on a stretch the pooled deviance is least."""

    relax: int
    position: int


def may_stop(engine: Engine, paths: Sequence[tuple[Run, PathKey]]) -> list[bool]:
    """Whether each run may end its grid for that path where it now stands."""
    bests = [_turned(engine, run, key) for run, key in paths]
    _scout(engine, [pair for pair, best in zip(paths, bests, strict=True) if best])
    return [
        best is not None and _scout_agrees(engine, *pair, best)
        for pair, best in zip(paths, bests, strict=True)
    ]


def _turned(engine: Engine, run: Run, key: PathKey) -> _Best | None:
    """The best candidate, if the run's curve has clearly turned up since."""
    if run.whole.paths[key].selected(run.stretches[key])[-1] < _FEWEST_COLUMNS:
        return None
    options, scores = engine.options, run.scores(key)
    weights, relaxations = run.weights(options), len(options.candidates.relax)
    means = pool(scores.reshape(len(scores), -1), weights, se=False)[0].reshape(scores.shape[1:])
    deviance, tuned = means[:relaxations], means[-relaxations:]
    if not (np.diff(deviance[:, -1 - _RISES :].min(axis=0)) > 0).all():
        return None
    # An error rate or a ranking can go on improving after the deviance has turned.
    if (metric := options.scoring).whole_fold:
        by_fold = tuning_scores(options, scores)
        pooled = pool_whole_folds(metric, by_fold, run.totals, options.weighting)[0]
        tuned = (-pooled if metric.greater_is_better else pooled).reshape(relaxations, -1)
    if tuned[:, -_RISES:].min() < tuned[:, :-_RISES].min():
        return None
    best = _Best(*divmod(int(deviance.argmin()), deviance.shape[1]))
    last = scores[:, deviance[:, -1].argmin(), -1]
    rise, se = pool((last - scores[:, best.relax, best.position])[:, None], weights)
    return best if rise[0] >= _ERRORS * se[0] else None


def _scout_of(run: Run) -> tuple[TrainingSet, int]:
    """The last fold, whatever the data. Under forward folds it has the most rows."""
    return run.folds[-1]


def _scout(engine: Engine, paths: Sequence[tuple[Run, PathKey]]) -> None:
    """Traces the tails that are not known yet. Each depends on its training set alone."""
    wanted: dict[TrainingSet, dict[PathKey, Positions]] = {}
    for run, key in paths:
        scout, _ = _scout_of(run)
        if scout.paths[key].tail is None and (reach := scout.paths[key].lattice):
            # Only an L1 grid goes on from two decades to four before it is judged.
            further = 0 if run.stretches[key].ridge else 2 * DECADE
            indices = reach.top - np.arange(0, reach.depth + further + 1, _SCOUT_STEP)
            wanted.setdefault(scout, {})[key] = indices
    jobs = []
    for scout, tails in wanted.items():
        rows = np.count_nonzero(engine.data.weight_of(scout.splits.rows_without(scout.left_out)))
        most = int(min(_SCOUT_COLUMNS * rows, engine.options.max_features or rows))
        requests = [
            scout.request(
                key,
                lattice(indices[0], indices[-1])[::_SCOUT_STEP].copy(),
                _SCOUT_TOL,
                scout.paths[key].end,
                most_columns=None if key.setting.l1_ratio < RIDGE_MIXING else most,
            )
            for key, indices in tails.items()
        ]
        jobs.append(scout.job([*tails], requests, models=False))
    for (scout, tails), (report, _) in zip(wanted.items(), solve(engine, jobs), strict=True):
        for (key, indices), fit in zip(tails.items(), report.fits, strict=True):
            scores = fit.legs[0].scores
            scout.paths[key].tail = indices[: scores.shape[-1]], scores


def _scout_agrees(engine: Engine, run: Run, key: PathKey, best: _Best) -> bool:
    """Whether, below the stretch, the scout never beats its deviance at the best λ or the last.

    A fall that the pooled curve would show need not bring one fold all the way below its best.
    """
    (scout, test), stretch = _scout_of(run), run.stretches[key]
    if (tail := scout.paths[key].tail) is None:
        return False
    indices, scores = tail
    deviance = slice(len(engine.options.candidates.relax))
    known = scout.paths[key].scores(test, stretch)[deviance]
    bar = np.maximum(known[best.relax, best.position], known[:, -1].min())
    return bool(
        np.isfinite(bar) and (scores[test, deviance][:, indices < stretch.low] >= bar).all()
    )
