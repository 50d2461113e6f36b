"""Builds the curve of each tuning run, and chooses a candidate from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import _metrics
from ._curve import Curve, Scored, make_curves
from ._engine import Engine
from ._runs import Run
from ._traces import Key, Trace
from ._types import Floats

#: A stretch of a curve: its path, its blend and its λ.
_Part = tuple[Key, float | None, Floats]


@dataclass
class Choice:
    """A run's chosen candidate: its index on the curve, its path and blend, and its place there."""

    run: Run
    curve: Curve | None
    index: int
    key: Key
    blend: float | None
    lambdas: Floats
    position: int
    #: The chosen model, solved again to full accuracy, unless the path had that already.
    refit: Trace | None = None
    #: The model with only the unpenalised columns, if it is wanted.
    unpenalised: Trace | None = None

    @property
    def at(self) -> slice:
        return slice(self.position, self.position + 1)


def choose(engine: Engine, runs: Sequence[Run], target: int) -> list[Choice]:
    options = engine.options
    keys, shares = [(target, k) for k in range(len(options.settings))], options.blends or (None,)
    parts = [
        [(key, share, run.lambdas(key, options.lambdas)) for key in keys for share in shares]
        for run in runs
    ]
    if not options.tunes:
        return [Choice(run, None, 0, *own[0], 0) for run, own in zip(runs, parts, strict=True)]
    scored = [_scored(engine, run, keys, own) for run, own in zip(runs, parts, strict=True)]
    curves, choices = make_curves(scored, options.scoring, options.weighting), []
    for run, curve, own in zip(runs, curves, parts, strict=True):
        position = index = curve.select(options.rule)
        for key, share, lambdas in own:
            if position < len(lambdas):
                choices.append(Choice(run, curve, index, key, share, lambdas, position))
                break
            position -= len(lambdas)
    return choices


def _scored(engine: Engine, run: Run, keys: list[Key], parts: list[_Part]) -> Scored:
    data, options = engine.data, engine.options
    sizes = [len(lambdas) for *_, lambdas in parts]
    screens, ratios = zip(*[options.settings[key[1]] for key, *_ in parts], strict=True)
    candidates = (
        np.concatenate([lambdas for *_, lambdas in parts]),
        np.array(ratios).repeat(sizes),
        None if screens[0] is None else np.repeat(screens, sizes),
        np.repeat(options.blends * len(keys), sizes) if options.blends else None,
    )
    blends = len(options.blends) or 1
    scores = [run.scores(key)[:, -blends:].reshape(len(run.folds), -1) for key in keys]
    variance = np.nan
    if options.scoring.name == "r2":
        tests = [np.flatnonzero(run.splits.mask(cells)) for _, cells in run.splits.pairs]
        y = data.y[keys[0][0]]
        variance = _metrics.response_variance(y, data.weights, tests, options.weighting)
    return Scored(candidates, np.concatenate(scores, axis=1), run.totals(), variance)
