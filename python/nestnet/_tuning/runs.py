"""Solves the paths behind many tuning runs, fitting each distinct training set once."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from nestnet._bridge import Coefficients, Description, Fit, Request, WarmStart
from nestnet._common.types import Cells, Codes, Floats
from nestnet._engine.dispatch import Engine, solve
from nestnet._engine.features import Features
from nestnet._engine.requests import Answer, Job, PathKey
from nestnet._families.pooling import fold_counts
from nestnet._folds.splits import Splits
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.options import Options
from nestnet._tuning.grid import FIRST_LEGS, GIVEN_LEG, Stretch
from nestnet._tuning.path_cache import PathCache

_Name = TypeVar("_Name")


class LearnedFactors(NamedTuple):
    """The penalty factors that a training set learned for one target."""

    #: The encoded columns whose factors are finite, ascending, and those factors.
    columns: Codes
    values: Floats
    #: It has the reference levels that go with them.
    encoding: Encoding
    #: Those of the first fit that they came from.
    kkt_ratio: float = 1.0
    separated: tuple[str, ...] = ()

    def by_column(self) -> Floats:
        values = np.full(self.encoding.sizes().sum(), np.inf)
        values[self.columns] = self.values
        return values

    def without_references(self) -> tuple[Codes, Floats]:
        references = self.encoding.references
        kept = ~np.isin(self.columns, references) if references else slice(None)
        return self.columns[kept], self.values[kept]


@dataclass(eq=False, slots=True)
class TrainingSet:
    """The rows outside the cells `left_out`, and what has been solved on them."""

    splits: Splits
    left_out: Cells
    #: The position of each set of cells that it is tested on, and their weights in that order.
    tests: dict[Cells, int] = field(default_factory=dict)
    test_weights: Sequence[float] = ()
    #: Whether its coefficients are wanted, and not only its scores.
    keep: bool = False
    paths: dict[PathKey, PathCache] = field(default_factory=dict)
    #: For each target, if the penalty factors are not those of the call.
    learned: Sequence[LearnedFactors] = ()
    #: Its matrix and the centres, scales and fills of its columns, once they have been asked for.
    features: Features = field(init=False)
    description: Description = field(init=False)

    def request(
        self,
        key: PathKey,
        lambdas: Floats | range,
        tol: float,
        warm: WarmStart | None = None,
        start: Coefficients | None = None,
        most_columns: int | None = None,
        is_leg: bool = False,
    ) -> Request:
        """A path at given values of λ, or on a range of legs of the lattice.

        `warm` is the work already done on this path, and `start` a model near the first λ. The path
        ends at the first λ that uses over `most_columns`. Given values that are a leg of a longer
        grid (`is_leg`) go on from where `warm` ended.
        """
        factors = self.learned[key.target].without_references() if self.learned else None
        ratio, screen = key.setting.l1_ratio, key.setting.screen
        return Request(
            key.target, ratio, screen, lambdas, tol, warm, start, most_columns, factors, is_leg
        )

    def encoding(self, target: int) -> Encoding:
        return self.learned[target].encoding if self.learned else self.features.encoding

    def note(self, answer: Answer) -> None:
        report, features = answer
        if (description := report.description) is not None:
            self.features, self.description = features, description


#: The training sets of some runs, by their labelling and the cells that they leave out.
TrainingSets: TypeAlias = dict[tuple[bytes, Cells], TrainingSet]


class Run:
    """Tunes on `splits`, and takes its model from `whole`: all the rows not outside them."""

    def __init__(self, splits: Splits, known: TrainingSets, keeps_path: bool = False) -> None:
        self.splits = splits
        #: Whether its outcome has the whole path that the model was chosen from.
        self.keeps_path = keeps_path
        key = splits.labelling, splits.outside
        self.whole = known.get(key) or known.setdefault(key, TrainingSet(splits, splits.outside))
        #: Each fold's training set, and the position of its test set there.
        self.folds: list[tuple[TrainingSet, int]] = []
        for left_out, test in splits.pairs:
            key = splits.labelling, left_out
            inner = known.get(key) or known.setdefault(key, TrainingSet(splits, left_out))
            self.folds.append((inner, inner.tests.setdefault(test, len(inner.tests))))
        self.sets = [self.whole, *[inner for inner, _ in self.folds]]
        #: How far each path goes along the lattice. It is empty for a grid that is given whole.
        self.stretches: dict[PathKey, Stretch] = {}
        self._latest: tuple[Hashable, Floats] | None = None

    def lambdas(self, key: PathKey, given: Floats | None) -> Floats:
        if given is None or self.stretches:
            return self.stretches[key].lambdas(given)
        return given

    def scores(self, key: PathKey) -> Floats:
        """folds × metrics·relax × λ. The latest are kept, since each step of tuning reads them."""
        stretch = self.stretches.get(key)
        wanted = key, stretch and (stretch.high, stretch.low)
        if self._latest is None or self._latest[0] != wanted:
            by_fold = [inner.paths[key].scores(test, stretch) for inner, test in self.folds]
            self._latest = wanted, np.array(by_fold)
        return self._latest[1]

    def worst(self, key: PathKey, tol: float) -> float:
        """The worst violation of any path behind this run, or `tol` if none is above it."""
        worst = tol
        for each in self.sets:
            if not (path := each.paths[key]).worst <= tol:
                worst = max(worst, float(path.violation(self.stretches.get(key)).max(initial=0)))
        return worst

    @cached_property
    def totals(self) -> Floats:
        """The weight of each fold's test rows, once its paths have begun."""
        return np.array([inner.test_weights[test] for inner, test in self.folds])

    def weights(self, options: Options) -> Floats:
        """What each fold counts for in the pooled deviance."""
        return fold_counts(self.totals, options.weighting)


def begin_paths(engine: Engine, runs: Sequence[Run], sets: Sequence[TrainingSet]) -> None:
    """Solves every path on the given grid, or on the first leg of the automatic one."""
    candidates, targets = engine.options.candidates, range(engine.data.response.targets)
    keys = [PathKey(target, setting) for target in targets for setting in candidates.paths]
    given, tol = candidates.lambdas, engine.options.tol
    stride = 0 if given is None or engine.options.max_features is None else GIVEN_LEG
    grid = FIRST_LEGS if given is None else given[: stride or None]
    jobs, requests = [], list[Request]()
    for each in sets:
        # Sets that have learned no factors all ask for the same.
        if each.learned or not requests:
            requests = [each.request(key, grid, tol, is_leg=stride > 0) for key in keys]
        tests = [*each.tests]
        jobs.append(Job(each.splits, each.left_out, tests, keys, requests, each.keep, each.keep))
    for each, answer in zip(sets, solve(engine, jobs), strict=True):
        each.note(answer)
        report, features = answer
        each.test_weights = report.test_weights
        for key, fit in zip(keys, report.fits, strict=True):
            each.paths[key] = PathCache(fit, features, stride)
    for run in runs if given is None or stride else ():
        for key, path in run.whole.paths.items():
            run.stretches[key] = (
                Stretch.first(path.lattice, key.setting.l1_ratio)
                if given is None
                else Stretch.given(len(given))
            )


def _extend_paths(engine: Engine, wanted: Sequence[tuple[Run, PathKey]]) -> None:
    spans: dict[TrainingSet, dict[PathKey, tuple[int, int]]] = {}
    for run, key in wanted:
        high, low = run.stretches[key].high, run.stretches[key].low
        for each in run.sets:
            path = each.paths[key]
            if path.high < high or path.low > low:
                known_high, known_low = spans.setdefault(each, {}).get(key, (high, low))
                spans[each][key] = max(high, known_high), min(low, known_low)
    gaps, given, tol = {}, engine.options.candidates.lambdas, engine.options.tol
    for each, needs in spans.items():
        for key, path in each.paths.items():
            for legs in path.shortfall(*needs[key]) if key in needs else ():
                # A given grid grows by one leg at a time.
                grid = legs if given is None else given[1 - path.low :][: path.stride]
                request = each.request(key, grid, tol, path.end, is_leg=given is not None)
                gaps[path, legs] = each, key, request
    for (path, legs), fit, _ in solve_requests(engine, gaps, scored=True):
        path.extend(legs, fit)


def cover_stretches(engine: Engine, wanted: Sequence[tuple[Run, PathKey]]) -> None:
    """Extends paths until they cover the stretches of the runs that use them.

    Under `max_features` they go a leg at a time, and a stretch is cut before its run's own fit
    first uses too many columns.
    """
    if (most := engine.options.max_features) is None:
        _extend_paths(engine, wanted)
        return
    goals = {(run, key): run.stretches[key].low for run, key in wanted}
    for (run, key), goal in goals.items():
        run.stretches[key].low = max(goal, run.whole.paths[key].low)
    while wanted:
        _extend_paths(engine, wanted)
        going = []
        for run, key in wanted:
            stretch, path = run.stretches[key], run.whole.paths[key]
            if (over := path.selected(stretch) > most).any():
                stretch.cut(int(over.argmax()))
            elif stretch.low > goals[run, key]:
                stretch.low = max(goals[run, key], stretch.low - path.stride)
                going.append((run, key))
        wanted = going


def too_many_columns(most: int | None) -> ValueError:
    return ValueError(
        f"max_features is {most}, but in a training set even the largest of lambdas uses more "
        "columns. Give larger values in lambdas, or leave it as None."
    )


def solve_requests(
    engine: Engine, wanted: Mapping[_Name, tuple[TrainingSet, PathKey, Request]], *, scored: bool
) -> Iterator[tuple[_Name, Fit, Answer]]:
    """Solves named requests, in one job for each training set.

    If they are `scored`, that is on all its tests. Otherwise they are for their models alone.
    """
    names: dict[TrainingSet, list[_Name]] = {}
    for name, (training, _, _) in wanted.items():
        names.setdefault(training, []).append(name)
    jobs = []
    for each, of_set in names.items():
        _, keys, requests = zip(*[wanted[name] for name in of_set], strict=True)
        tests, models = ([*each.tests], each.keep) if scored else ([], True)
        jobs.append(Job(each.splits, each.left_out, tests, keys, requests, models, not scored))
    for of_set, answer in zip(names.values(), solve(engine, jobs), strict=True):
        for name, fit in zip(of_set, answer[0].fits, strict=True):
            yield name, fit, answer
