"""Takes tuning runs from their splits to finished models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core, _path, _runs
from ._choice import Choice, choose
from ._core import DECADE, Coefficients
from ._curve import Curve
from ._engine import DESCRIPTION, Engine
from ._options import POLISH
from ._path import Path
from ._runs import Run
from ._splits import Splits
from ._traces import Key, TrainingSet
from ._types import Codes, Floats

#: Runs on different cells share nothing, and are done in groups of about this many training sets.
_GROUP = 256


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
    description: _core.Description
    screened: Codes | None
    iterations: int
    #: The worst violation of any fit behind it, as a multiple of its limit.
    excess: float
    #: For Cox, the log risks of the training rows, without offsets.
    fitted: Floats | None
    #: The columns that had no finite optimum in some training set behind it.
    separated: tuple[str, ...]
    #: For a run on part of the rows, the model with only the unpenalised columns, if there are any.
    unpenalised: Path | None


def tune(engine: Engine, runs: Sequence[Splits]) -> list[list[Tuned]]:
    """For each of `runs`, the outcome for each target."""
    by_cells: dict[int, list[int]] = {}
    for at, splits in enumerate(runs):
        by_cells.setdefault(id(splits.labels), []).append(at)
    if len(by_cells) > 1:
        paths = len(engine.options.settings) * engine.data.targets
        engine.progress.expect(paths * sum(len(runs[same[0]]) + 2 for same in by_cells.values()))
    # Each set of cells keeps its own moments, so large data goes a few at a time.
    large = engine.source.fixed is not None and engine.source.fixed.size > 1 << 23
    limit = 4 * engine.options.threads if large else _GROUP
    outcomes: dict[int, list[Tuned]] = {}
    sets: _runs.Sets = {}
    group: dict[int, Run] = {}
    for count, same in enumerate(by_cells.values(), start=1):
        group.update((at, Run(runs[at], sets)) for at in same)
        if len(sets) >= limit or count == len(by_cells):
            tuned = _tune_together(engine, list(group.values()), sets)
            outcomes.update(zip(group, tuned, strict=True))
            engine.source.forget()
            sets, group = {}, {}
    return [outcomes[at] for at in range(len(runs))]


def trace_alone(engine: Engine) -> Path:
    """The path on all rows, for the one setting. The automatic grid covers 4 decades if n > p."""
    options, run, key = engine.options, Run(Splits.whole(engine.data.rows), {}), (0, 0)
    run.own.keep = True
    _runs.begin(engine, [run], [run.own])
    if (
        run.stretches
        and run.stretches[key].opening
        and engine.data.rows > len(run.own.description.center)
    ):
        run.stretches[key].low -= 2 * DECADE
        _runs.cover(engine, [(run, key)])
    engine.separated = tuple(run.own.traces[key].separated)
    return _whole_path(
        engine, run, key, next(iter(options.blends), None), run.lambdas(key, options.lambdas)
    )


def _tune_together(engine: Engine, runs: list[Run], sets: _runs.Sets) -> list[list[Tuned]]:
    options = engine.options
    if options.tunes:
        for run in runs:
            # Only ridge can be refitted without its path, to the same bits.
            run.own.keep = _wants_path(engine, run) or any(options.l1_ratios)
        _runs.begin(engine, runs, sets.values())
        _runs.grow(engine, runs)
    by_target = [choose(engine, runs, target) for target in range(engine.data.targets)]
    choices = list(zip(*by_target, strict=True))
    _refit(engine, choices)
    return [[_outcome(engine, choice) for choice in own] for own in choices]


def _wants_path(engine: Engine, run: Run) -> bool:
    return engine.options.tunes and (engine.fold_paths or not run.splits.outside)


def _refit(engine: Engine, choices: Sequence[Sequence[Choice]]) -> None:
    """Solves on to full accuracy those chosen models that do not have it yet.

    A model that will be tested also gets its counterpart with only the unpenalised columns.
    """
    options, tol = engine.options, min(engine.options.tol, POLISH)
    factors = options.penalty_factor
    forces = factors is not None and 0 in (
        factors.values() if isinstance(factors, dict) else factors.flat
    )
    work: list[Any] = []
    waiting: list[tuple[Choice, str]] = []
    for own_choices in choices:
        run, requests = own_choices[0].run, []
        for choice in own_choices:
            if forces and run.splits.outside:
                requests.append(engine.request(choice.key, np.array([np.inf])))
                waiting.append((choice, "unpenalised"))
            start = None
            if options.tunes and options.settings[choice.key[1]][1]:
                trace, span = run.own.traces[choice.key], run.span(choice.key)
                if trace.violation(span)[choice.position] <= tol:
                    continue
                start = _path.take(trace.models(span, 1.0 if options.blends else None), choice.at)
            warm = run.own.traces[choice.key].end if options.tunes else None
            requests.append(engine.request(choice.key, choice.lambdas[choice.at], start, tol, warm))
            waiting.append((choice, "refit"))
        if requests:
            work.append((run.own, requests, DESCRIPTION, False))
    for (choice, role), fit in zip(
        waiting, (fit for fits in engine.run(work) for fit in fits), strict=True
    ):
        setattr(choice, role, fit)


def _outcome(engine: Engine, choice: Choice) -> Tuned:
    options, run, refit, key = engine.options, choice.run, choice.refit, choice.key
    path, iterations, excess = None, 0, 1.0
    if options.tunes:
        iterations = run.own.traces[key].iterations(run.span(key))
        for setting in range(len(options.settings)):
            excess = max(excess, run.worst((key[0], setting), options.tol) / options.tol)
    if refit is None or _wants_path(engine, run):
        path = _whole_path(engine, run, key, choice.blend, choice.lambdas)
    if refit is None:
        assert path is not None
        model = path[choice.at]
    else:
        models = refit.models(None, choice.blend)
        model = _make_path(
            engine, run.own, choice.lambdas[choice.at], refit.violation(None), models
        )
        iterations += refit.iterations(None)
        excess = max(excess, refit.worst / min(options.tol, POLISH))
    screen, ratio = options.settings[key[1]]
    traces = [refit, *(own.traces[key] for own in run.sets if options.tunes)]
    unpenalised = None
    if (null := choice.unpenalised) is not None:
        models = null.models(None, choice.blend)
        unpenalised = _make_path(engine, run.own, np.array([np.inf]), null.violation(None), models)
    return Tuned(
        separated=tuple(dict.fromkeys(name for own in traces if own for name in own.separated)),
        unpenalised=unpenalised,
        splits=run.splits,
        curve=choice.curve,
        index=choice.index,
        l1_ratio=ratio,
        screen=screen,
        blend=choice.blend,
        path=path if path is not None and _wants_path(engine, run) else model,
        model=model,
        description=run.own.description,
        screened=(refit or run.own.traces[key]).screened,
        iterations=iterations,
        excess=excess,
        fitted=_training_risks(engine, run, model) if engine.data.family == "cox" else None,
    )


def _training_risks(engine: Engine, run: Run, model: Path) -> Floats:
    features = run.own.features
    rows = features.positions(np.flatnonzero(~run.splits.mask(run.splits.outside)))
    (eta,) = _core.predict(
        [_path.Prediction(features.matrix, rows, _path.core_form(model))], engine.options.threads
    )
    return np.asarray(eta[0, 0])


def _whole_path(engine: Engine, run: Run, key: Key, blend: float | None, lambdas: Floats) -> Path:
    trace, span = run.own.traces[key], run.span(key)
    return _make_path(engine, run.own, lambdas, trace.violation(span), trace.models(span, blend))


def _make_path(
    engine: Engine, own: TrainingSet, lambdas: Floats, violation: Floats, models: Coefficients
) -> Path:
    data, columns, center, fill = engine.data, models.columns, models.center, models.fill
    levels, values, basis = models.levels, models.values, models.basis
    if engine.options.impute is not None:
        fill = own.description.fill[columns]
    if (bounds := own.features.settings["bounds"]) is not None and basis is None:
        # Standardizing and back can carry a coefficient past its bound by a rounding error.
        values = values.clip(*bounds[columns].T)
    if data.family == "multinomial" and engine.options.fit_intercept:
        # Adding one number to every class changes nothing, so the intercepts are made to sum to 0.
        # That of a class which the training set lacks is −∞, and stays so.
        intercepts = _path.intercepts(Coefficients(columns, center, fill, levels, values, basis))
        levels = levels - intercepts[:, np.isfinite(levels[0])].mean(axis=1, keepdims=True)
    about = (data.family, own.features.encoding, data.offset is not None)
    return Path(lambdas, violation, *about, columns, center, fill, levels, values, basis)
