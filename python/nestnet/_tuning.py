"""Tunes and refits one procedure on many sets of rows, fitting each distinct training set once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core, _metrics, _path
from ._curve import Curve, make_curve
from ._engine import COEFFICIENTS, DESCRIPTION, SCORES, Engine
from ._features import Features
from ._grid import Stretch
from ._options import POLISH
from ._path import Path
from ._splits import Splits
from ._traces import DECADE, Trace, TrainingSet, lattice
from ._types import Codes, Coefficients, Floats

#: Runs on different cells share nothing, and are done in groups of about this many training sets.
_GROUP = 256
#: A multinomial intercept below this marks a class that the training set lacks.
_ABSENT = -5e3


@dataclass
class Tuned:
    """The outcome of one run for one target. `model` is a path of the chosen candidate alone."""

    splits: Splits
    curve: Curve | None
    index: int
    l1_ratio: float
    screen: int | None
    blend: float | None
    path: Path
    model: Path
    description: list[Floats]
    screened: Codes | None
    iterations: int
    #: The worst violation of any fit behind it, as a multiple of its limit.
    excess: float
    #: For Cox, the log risks of the training rows, without offsets.
    fitted: Floats | None


class _Run:
    """Tunes on `splits`, then refits on `own`: all the rows that are not outside them."""

    def __init__(self, splits: Splits, sets: dict[Any, TrainingSet]) -> None:
        def find(left_out: Any) -> TrainingSet:
            key = (id(splits.labels), left_out)
            return sets.get(key) or sets.setdefault(key, TrainingSet(splits, left_out))

        self.splits, self.own = splits, find(splits.outside)
        self.own.keep = True
        self.folds = []
        for left_out, test in splits.pairs:
            inner = find(left_out)
            self.folds.append((inner, inner.tests.setdefault(test, len(inner.tests))))
        self.stretches: dict[tuple[int, int], Stretch] = {}

    def span(self, key: tuple[int, int]) -> tuple[int, int] | None:
        return self.stretches[key].span if self.stretches else None

    def scores(self, key: tuple[int, int]) -> Floats:
        """folds × metrics·blends × λ."""
        span = self.span(key)
        return np.array([inner.traces[key].scores(test, span) for inner, test in self.folds])

    def totals(self) -> Floats:
        return np.array([inner.weights[test] for inner, test in self.folds])


def tune(engine: Engine, runs: Sequence[Splits]) -> list[list[Tuned]]:
    """For each of `runs`, the outcome for each target."""
    by_cells: dict[int, list[int]] = {}
    for at, splits in enumerate(runs):
        by_cells.setdefault(id(splits.labels), []).append(at)
    if len(by_cells) > 1:
        paths = len(engine.options.settings) * engine.data.targets
        engine.progress.expect(paths * sum(len(runs[same[0]]) + 2 for same in by_cells.values()))
    outcomes: dict[int, list[Tuned]] = {}
    # Each set of cells keeps its own moments, so large data goes a few at a time.
    limit = (
        _GROUP
        if engine.source.fixed is None or engine.source.fixed.size < 1 << 23
        else 4 * engine.options.threads
    )
    sets: dict[Any, TrainingSet] = {}
    group: dict[int, _Run] = {}
    for count, same in enumerate(by_cells.values(), start=1):
        group.update((at, _Run(runs[at], sets)) for at in same)
        if len(sets) >= limit or count == len(by_cells):
            outcomes.update(
                zip(
                    group,
                    _tune_together(engine, list(group.values()), list(sets.values())),
                    strict=True,
                )
            )
            engine.source.forget()
            sets, group = {}, {}
    return [outcomes[at] for at in range(len(runs))]


def trace_alone(engine: Engine) -> Path:
    """The path on all rows, for the one setting. The automatic grid covers 4 decades if n > p."""
    data, options, sets = engine.data, engine.options, {}  # type: ignore[var-annotated]
    run, key = _Run(Splits.whole(data.rows), sets), (0, 0)
    request = (
        0,
        options.l1_ratios[0],
        options.screens[0],
        (0, 1) if options.lambdas is None else options.lambdas,
        None,
        options.tol,
    )
    ((features, (((own, legs, end, _),), _, _, description, _)),) = engine.run(
        [(run.own, [request], DESCRIPTION)]
    )
    trace = run.own.traces[key] = Trace(own, legs, end)
    if options.lambdas is None:
        stretch = run.stretches[key] = Stretch.first(own, options.l1_ratios[0])
        stretch.low -= 2 * DECADE * (stretch.opening and data.rows > len(description[0]))
        _cover(engine, [(run, key)])
    span = run.span(key)
    models = trace.models(span, options.blends[0] if options.blends else None)
    return _make_path(
        engine, features, description, _lambdas(engine, span), trace.violation(span), models
    )


def _keys(engine: Engine) -> list[tuple[int, int]]:
    settings = range(len(engine.options.settings))
    return [(target, setting) for target in range(engine.data.targets) for setting in settings]


def _tune_together(engine: Engine, runs: list[_Run], sets: list[TrainingSet]) -> list[list[Tuned]]:
    options, keys, settings = engine.options, _keys(engine), engine.options.settings
    if options.tunes:
        lambdas = (0, 1) if options.lambdas is None else options.lambdas
        requests = [
            (target, settings[k][1], settings[k][0], lambdas, None, options.tol)
            for target, k in keys
        ]
        reports = engine.run(
            [(own, requests, COEFFICIENTS if own.keep else SCORES) for own in sets]
        )
        for own, (_, (fits, weights, *_)) in zip(sets, reports, strict=True):
            own.weights = weights
            own.traces = {key: Trace(*fit[:3]) for key, fit in zip(keys, fits, strict=True)}
    if options.lambdas is None:
        _grow(engine, runs)
    return _refit(engine, runs)


def _grow(engine: Engine, runs: list[_Run]) -> None:
    """Settles each run's stretch of the lattice."""
    options, keys = engine.options, _keys(engine)
    for run in runs:
        run.stretches = {
            key: Stretch.first(run.own.traces[key].own, options.settings[key[1]][1]) for key in keys
        }
    growing = [(run, key) for run in runs for key in keys]
    while growing:
        _cover(engine, growing)
        weigh = np.sign if options.weighting == "fold" else np.asarray
        growing = [
            (run, key)
            for run, key in growing
            if run.stretches[key].grow(
                run.scores(key)[:, : len(options.blends) or 1], weigh(run.totals())
            )
        ]


def _cover(engine: Engine, wanted: list[tuple[_Run, tuple[int, int]]]) -> None:
    """Extends paths until they cover the stretches of the runs that use them."""
    spans: dict[TrainingSet, dict[tuple[int, int], tuple[int, int]]] = {}
    for run, key in wanted:
        high, low = run.stretches[key].span
        for own in (run.own, *(inner for inner, _ in run.folds)):
            if own.traces[key].high < high or own.traces[key].low > low:
                known = spans.setdefault(own, {}).get(key, (high, low))
                spans[own][key] = max(high, known[0]), min(low, known[1])
    settings, work, places = engine.options.settings, [], []
    for own, needs in spans.items():
        gaps = [
            (key, legs) for key in sorted(needs) for legs in own.traces[key].shortfall(*needs[key])
        ]
        requests = [
            (
                target,
                settings[k][1],
                settings[k][0],
                legs,
                own.traces[target, k].end,
                engine.options.tol,
            )
            for (target, k), legs in gaps
        ]
        if requests:
            work.append((own, requests, COEFFICIENTS if own.keep else SCORES))
            places.append([(own.traces[key], legs[0]) for key, legs in gaps])
    for traces, (_, report) in zip(places, engine.run(work), strict=True):
        for (trace, first), (_, legs, end, _) in zip(traces, report[0], strict=True):
            trace.extend(first, legs, end)


def _lambdas(engine: Engine, span: tuple[int, int] | None) -> Floats:
    given = engine.options.lambdas
    return given if given is not None else lattice(*span or (0, 0))


@dataclass
class _Choice:
    """The chosen candidate: its setting, its blend and its position on their path."""

    curve: Curve | None = None
    index: int = 0
    setting: int = 0
    blend: int = 0
    position: int = 0


def _choose(engine: Engine, run: _Run, target: int) -> _Choice:
    data, options = engine.data, engine.options
    settings, blends = options.settings, len(options.blends) or 1
    keys = [(target, k) for k in range(len(settings))]
    grids = [_lambdas(engine, run.span(key)) for key in keys for _ in range(blends)]
    sizes = [len(grid) for grid in grids]
    candidates = (
        np.concatenate(grids),
        np.repeat([ratio for _, ratio in settings for _ in range(blends)], sizes),
        None
        if settings[0][0] is None
        else np.repeat([k or 0 for k, _ in settings for _ in range(blends)], sizes),
        np.repeat(options.blends * len(settings), sizes) if options.blends else None,
    )
    scores = np.concatenate(
        [run.scores(key)[:, -blends:].reshape(len(run.folds), -1) for key in keys], axis=1
    )
    variance = np.nan
    if options.scoring.name == "r2":
        tests = [np.flatnonzero(run.splits.mask(cells)) for _, cells in run.splits.pairs]
        variance = _metrics.response_variance(
            data.y[target], data.weight_of(range(data.rows)), tests, options.weighting
        )
    curve = make_curve(
        candidates, (options.scoring, options.weighting), scores, run.totals(), variance
    )
    position = index = curve.select(options.rule)
    for at, size in enumerate(sizes):
        if position < size:
            return _Choice(curve, index, *divmod(at, blends), position)
        position -= size
    raise AssertionError("the index is that of a candidate")


def _refit(engine: Engine, runs: list[_Run]) -> list[list[Tuned]]:
    """Chooses for each run and target, and solves the chosen model on to full accuracy."""
    options, targets = engine.options, range(engine.data.targets)
    settings, tol = options.settings, min(options.tol, POLISH)
    choices = [
        [_choose(engine, run, t) if options.tunes else _Choice() for t in targets] for run in runs
    ]
    work, kept = [], []
    for run, own_choices in zip(runs, choices, strict=True):
        requests, paths = [], []
        for target, choice in enumerate(own_choices):
            key, at = (target, choice.setting), slice(choice.position, choice.position + 1)
            models = (
                run.own.traces[key].models(run.span(key), 1.0 if options.blends else None)
                if options.tunes
                else None
            )
            screen, ratio = settings[choice.setting]
            requests.append(
                (
                    target,
                    ratio,
                    screen,
                    _lambdas(engine, run.span(key))[at],
                    models and _path.take(models, at),
                    tol,
                )
            )
            paths.append(models)
        work.append((run.own, requests, DESCRIPTION))
        kept.append(paths)
    reports = engine.run(work)
    return [
        list(_outcomes(engine, *parts)) for parts in zip(runs, choices, kept, reports, strict=True)
    ]


def _outcomes(
    engine: Engine,
    run: _Run,
    choices: list[_Choice],
    paths: list[Coefficients | None],
    answer: tuple[Features, Any],
) -> Iterator[Tuned]:
    options, (features, (fits, _, _, description, _)) = engine.options, answer
    for target, (choice, models, (_, (leg,), _, screened)) in enumerate(
        zip(choices, paths, fits, strict=True)
    ):
        key, share = (
            (target, choice.setting),
            options.blends[choice.blend] if options.blends else None,
        )
        span = run.span(key)
        lambdas = _lambdas(engine, span)
        chosen = lambdas[choice.position : choice.position + 1]
        path = model = _make_path(
            engine, features, description, chosen, leg[2], _path.blend(leg[5], share)
        )
        iterations, excess = leg[4], leg[3] / min(options.tol, POLISH)
        if models is not None:
            trace = run.own.traces[key]
            models = models if share is None else trace.models(span, share)
            path = _make_path(engine, features, description, lambdas, trace.violation(span), models)
            iterations += trace.iterations
            for k in range(len(options.settings)):
                sets, own_span = (
                    (run.own, *(inner for inner, _ in run.folds)),
                    run.span((target, k)),
                )
                excess = max(
                    excess, max(own.traces[target, k].worst(own_span) for own in sets) / options.tol
                )
        screen, ratio = options.settings[choice.setting]
        fitted = None
        if engine.data.family == "cox":
            rows = features.positions(np.flatnonzero(~run.splits.mask(run.splits.outside)))
            fitted = _core.predict(
                [(features.matrix, rows, _path.core_form(model))], options.threads
            )[0][0, 0]
        yield Tuned(
            run.splits,
            choice.curve,
            choice.index,
            ratio,
            screen,
            share,
            path,
            model,
            description,
            screened,
            iterations,
            excess,
            fitted,
        )


def _make_path(
    engine: Engine,
    features: Features,
    description: list[Floats],
    lambdas: Floats,
    violation: Floats,
    models: Coefficients,
) -> Path:
    data, (columns, center, _, levels, values) = engine.data, models
    fill = description[2][columns] if len(description[2]) else np.zeros(len(columns))
    bounds, factors = features.settings["bounds"], features.settings["penalty_factor"]
    if bounds is not None:
        values = values.clip(*bounds[columns].T)
    if data.family == "multinomial":
        # Adding one number to every class changes nothing, so what is unpenalised sums to 0.
        present = levels[0] > _ABSENT
        if bounds is None and (factors is not None or not lambdas[-1]):
            free = (
                np.outer(lambdas, np.ones(len(columns)) if factors is None else factors[columns])
                == 0
            )
            values = values - present[:, None] * (values[:, present].mean(axis=1) * free)[:, None]
        if engine.options.fit_intercept:
            levels = levels - present * (levels - values @ center)[:, present].mean(
                axis=1, keepdims=True
            )
    uses_offset = data.offset is not None
    return Path(
        lambdas,
        violation,
        data.family,
        features.encoding,
        uses_offset,
        columns,
        center,
        fill,
        levels,
        values,
    )
