"""Solves the paths behind many tuning runs, fitting each distinct training set once."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ._core import lattice
from ._engine import COEFFICIENTS, DESCRIPTION, SCORES, Engine
from ._grid import Stretch
from ._splits import Splits
from ._traces import Key, Span, TrainingSet
from ._types import Cells, Floats

#: The training sets of some runs, by their cell labels and the cells that they leave out.
Sets = dict[tuple[int, Cells], TrainingSet]


class Run:
    """Tunes on `splits`, and takes its model from `own`: all the rows that are not outside them."""

    def __init__(self, splits: Splits, sets: Sets) -> None:
        def find(left_out: Cells) -> TrainingSet:
            key = (id(splits.labels), left_out)
            return sets.get(key) or sets.setdefault(key, TrainingSet(splits, left_out))

        self.splits, self.own = splits, find(splits.outside)
        self.folds: list[tuple[TrainingSet, int]] = []
        for left_out, test in splits.pairs:
            inner = find(left_out)
            self.folds.append((inner, inner.tests.setdefault(test, len(inner.tests))))
        self.sets = [self.own, *(inner for inner, _ in self.folds)]
        self.stretches: dict[Key, Stretch] = {}

    def span(self, key: Key) -> Span:
        return self.stretches[key].span if self.stretches else None

    def lambdas(self, key: Key, given: Floats | None) -> Floats:
        return lattice(*self.stretches[key].span) if given is None else given

    def scores(self, key: Key) -> Floats:
        """folds × metrics·blends × λ."""
        span, traces = self.span(key), [(inner.traces[key], test) for inner, test in self.folds]
        if span is None:
            return np.array([trace.scores[test] for trace, test in traces])
        return np.array([trace.scores[test][:, trace.index(span)] for trace, test in traces])

    def worst(self, key: Key, tol: float) -> float:
        """The worst violation of any path behind this run, or `tol` if none is above it."""
        missed = [trace for own in self.sets if not (trace := own.traces[key]).worst <= tol]
        return max([tol, *(float(trace.violation(self.span(key)).max()) for trace in missed)])

    def totals(self) -> Floats:
        return np.array([inner.weights[test] for inner, test in self.folds])


def _keys(engine: Engine) -> list[Key]:
    settings = range(len(engine.options.settings))
    return [(target, setting) for target in range(engine.data.targets) for setting in settings]


def begin(engine: Engine, runs: Sequence[Run], sets: Iterable[TrainingSet]) -> None:
    """Solves every path on the given grid, or on the first leg of the automatic one."""
    options, keys, sets = engine.options, _keys(engine), list(sets)
    lambdas = (0, 1) if options.lambdas is None else options.lambdas
    requests = [engine.request(key, lambdas) for key in keys]
    work = [(own, requests, DESCRIPTION if own.keep else SCORES, True) for own in sets]
    for own, fits in zip(sets, engine.run(work), strict=True):
        own.traces = dict(zip(keys, fits, strict=True))
    if options.lambdas is None:
        for run in runs:
            for key in keys:
                ratio = options.settings[key[1]][1]
                run.stretches[key] = Stretch.first(run.own.traces[key].own, ratio)


def grow(engine: Engine, runs: Sequence[Run]) -> None:
    """Settles each run's stretches of the lattice."""
    blends = len(engine.options.blends) or 1
    weigh = np.sign if engine.options.weighting == "fold" else np.asarray
    classes = engine.data.classes is not None
    growing = [(run, key) for run in runs for key in run.stretches]
    while growing:
        cover(engine, growing)
        growing = [
            (run, key)
            for run, key in growing
            if run.stretches[key].grow(run.scores(key)[:, :blends], weigh(run.totals()), classes)
        ]


def cover(engine: Engine, wanted: Sequence[tuple[Run, Key]]) -> None:
    """Extends paths until they cover the stretches of the runs that use them."""
    spans: dict[TrainingSet, dict[Key, tuple[int, int]]] = {}
    for run, key in wanted:
        high, low = run.stretches[key].span
        for own in run.sets:
            trace = own.traces[key]
            if trace.high < high or trace.low > low:
                known = spans.setdefault(own, {}).get(key, (high, low))
                spans[own][key] = max(high, known[0]), min(low, known[1])
    work: list[Any] = []
    places = []
    for own, needs in spans.items():
        gaps = [
            (key, legs) for key in sorted(needs) for legs in own.traces[key].shortfall(*needs[key])
        ]
        if gaps:
            requests = [engine.request(key, legs, warm=own.traces[key].end) for key, legs in gaps]
            work.append((own, requests, COEFFICIENTS if own.keep else SCORES, True))
            places.append([(own.traces[key], legs[0]) for key, legs in gaps])
    for traces, fits in zip(places, engine.run(work), strict=True):
        for (trace, first), fit in zip(traces, fits, strict=True):
            trace.extend(first, fit)
