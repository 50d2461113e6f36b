"""Solves the paths behind many tuning runs, fitting each distinct training set once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from nestnet._bridge import RIDGE_MIXING, Description
from nestnet._common.types import Cells, Floats
from nestnet._engine.dispatch import Engine, solve
from nestnet._engine.features import Features
from nestnet._engine.requests import Answer, Job, PathKey, request
from nestnet._families.regression import Gaussian
from nestnet._folds.splits import Splits
from nestnet._inputs.options import Options
from nestnet._tuning.grid import FIRST_LEGS, Stretch
from nestnet._tuning.path_cache import PathCache

#: Up to this size, two decades of least squares cost about as little as a second visit to the core.
_FEW_COLUMNS, _FEW_ROWS = 29, 2000


@dataclass(eq=False)
class TrainingSet:
    """The rows outside the cells `left_out`, and what has been solved on them."""

    splits: Splits
    left_out: Cells
    #: The position of each set of cells that it is tested on, and their weights in that order.
    tests: dict[Cells, int] = field(default_factory=dict)
    test_weights: list[float] = field(default_factory=list)
    #: Whether its coefficients are wanted, and not only its scores.
    keep: bool = False
    paths: dict[PathKey, PathCache] = field(default_factory=dict)
    #: Its matrix and the centres, scales and fills of its columns, once they have been asked for.
    features: Features = field(init=False)
    description: Description = field(init=False)

    def note(self, answer: Answer) -> None:
        if answer.description is not None:
            self.features, self.description = answer.features, answer.description


#: The training sets of some runs, by their labelling and the cells that they leave out.
TrainingSets: TypeAlias = dict[tuple[bytes, Cells], TrainingSet]


class Run:
    """Tunes on `splits`, and takes its model from `whole`: all the rows not outside them."""

    def __init__(self, splits: Splits, known: TrainingSets) -> None:
        self.splits = splits
        self.sets: list[TrainingSet] = []
        for left_out in (splits.outside, *[cells for cells, _ in splits.pairs]):
            key = (splits.labelling, left_out)
            self.sets.append(known.get(key) or known.setdefault(key, TrainingSet(splits, left_out)))
        self.whole = self.sets[0]
        #: Each fold's training set, and the position of its test set there.
        self.folds = [
            (inner, inner.tests.setdefault(test, len(inner.tests)))
            for inner, (_, test) in zip(self.sets[1:], splits.pairs, strict=True)
        ]
        #: How far each path goes along the lattice. It is empty for a given grid.
        self.stretches: dict[PathKey, Stretch] = {}

    def lambdas(self, key: PathKey, given: Floats | None) -> Floats:
        return self.stretches[key].lambdas() if given is None else given

    def scores(self, key: PathKey) -> Floats:
        """folds × metrics·relax × λ."""
        stretch = self.stretches.get(key)
        return np.array([inner.paths[key].scores(test, stretch) for inner, test in self.folds])

    def worst(self, key: PathKey, tol: float) -> float:
        """The worst violation of any path behind this run, or `tol` if none is above it."""
        missed = [path for each in self.sets if not (path := each.paths[key]).worst <= tol]
        return max(
            [tol, *(float(path.violation(self.stretches.get(key)).max()) for path in missed)]
        )

    def totals(self) -> Floats:
        return np.array([inner.test_weights[test] for inner, test in self.folds])

    def weights(self, options: Options) -> Floats:
        """What each fold counts for in the pooled deviance."""
        return np.sign(self.totals()) if options.weighting == "fold" else self.totals()


def _first_legs(engine: Engine, key: PathKey) -> range:
    """Most runs go on from two decades to four. Legs that none of them needs leave no mark."""
    data, options = engine.data, engine.options
    cheap = (
        isinstance(data.family, Gaussian)
        and options.scoring.loss is None
        and key.setting.l1_ratio >= RIDGE_MIXING
        and data.table is not None
        and not data.table.categories
        and data.table.width <= _FEW_COLUMNS < data.rows <= _FEW_ROWS
    )
    return range(FIRST_LEGS.stop + 2) if cheap else FIRST_LEGS


def begin_paths(engine: Engine, runs: Sequence[Run], sets: Sequence[TrainingSet]) -> None:
    """Solves every path on the given grid, or on the first legs of the automatic one."""
    candidates, targets = engine.options.candidates, range(engine.data.response.targets)
    keys = [PathKey(target, setting) for target in targets for setting in candidates.paths]
    given, tol = candidates.lambdas, engine.options.tol
    requests = [
        request(key, _first_legs(engine, key) if given is None else given, tol) for key in keys
    ]
    jobs = [
        Job(each.splits, each.left_out, [*each.tests], keys, requests, each.keep, each.keep)
        for each in sets
    ]
    for each, answer in zip(sets, solve(engine, jobs), strict=True):
        each.note(answer)
        each.test_weights = answer.test_weights
        each.paths = {
            key: PathCache(fit, answer.features) for key, fit in zip(keys, answer.fits, strict=True)
        }
    for run in runs if given is None else ():
        for key in keys:
            run.stretches[key] = Stretch.first(run.whole.paths[key].lattice, key.setting.l1_ratio)


def cover_stretches(engine: Engine, wanted: Sequence[tuple[Run, PathKey]]) -> None:
    """Extends paths until they cover the stretches of the runs that use them."""
    spans: dict[TrainingSet, dict[PathKey, tuple[int, int]]] = {}
    for run, key in wanted:
        high, low = run.stretches[key].high, run.stretches[key].low
        for each in run.sets:
            path = each.paths[key]
            if path.high < high or path.low > low:
                known_high, known_low = spans.setdefault(each, {}).get(key, (high, low))
                spans[each][key] = max(high, known_high), min(low, known_low)
    jobs, gaps = [], []
    for each, needs in spans.items():
        keys, requests = [], []
        for key, path in each.paths.items():
            for legs in path.shortfall(*needs[key]) if key in needs else ():
                keys.append(key)
                requests.append(request(key, legs, engine.options.tol, path.end))
                gaps.append((path, legs))
        if requests:
            tests = [*each.tests]
            jobs.append(Job(each.splits, each.left_out, tests, keys, requests, each.keep, False))
    fits = (fit for answer in solve(engine, jobs) for fit in answer.fits)
    for (path, legs), fit in zip(gaps, fits, strict=True):
        path.extend(legs, fit)
