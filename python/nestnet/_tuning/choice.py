"""Builds the curve of each tuning run, and chooses a candidate from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nestnet._common.types import Columns, Floats
from nestnet._engine.dispatch import Engine
from nestnet._engine.requests import PathKey
from nestnet._families.pooling import response_variance
from nestnet._inputs.candidates import Setting
from nestnet._model.curve import Curve, Scored, make_curves
from nestnet._tuning.runs import Run


class Choice(NamedTuple):
    """A run's chosen candidate for one target."""

    run: Run
    curve: Curve | None
    #: Its index on the curve.
    candidate: int
    setting: Setting
    #: The path that it lies on, that path's λ, and its position among them.
    key: PathKey
    lambdas: Floats
    position: int

    @property
    def at(self) -> slice:
        return slice(self.position, self.position + 1)


def choose(engine: Engine, runs: Sequence[Run], target: int) -> list[Choice]:
    options, candidates = engine.options, engine.options.candidates
    keys = [PathKey(target, setting) for setting in candidates.paths]
    # The path, and the λ in each run, of each of the settings.
    paths = [key for key in keys for _ in candidates.relax]
    grids = [[run.lambdas(key, candidates.lambdas) for key in paths] for run in runs]
    curves: Sequence[Curve | None] = [None] * len(runs)
    if options.tunes:
        by_setting = [setting.in_use() for setting in candidates.settings]
        values = {name: np.array([each[name] for each in by_setting]) for name in by_setting[0]}
        scored = [
            _scored(engine, run, keys, grid, values) for run, grid in zip(runs, grids, strict=True)
        ]
        curves = make_curves(scored, options.scoring, options.weighting)
    choices = []
    for run, curve, grid in zip(runs, curves, grids, strict=True):
        position = index = 0 if curve is None else curve.select(options.rule)
        for setting, key, lambdas in zip(candidates.settings, paths, grid, strict=True):
            if position < len(lambdas):
                choices.append(Choice(run, curve, index, setting, key, lambdas, position))
                break
            position -= len(lambdas)
    return choices


def _scored(
    engine: Engine, run: Run, keys: list[PathKey], grid: list[Floats], values: Columns
) -> Scored:
    """`grid` has the λ of each setting, and `values` its fields by name."""
    data, options, sizes = engine.data, engine.options, [len(lambdas) for lambdas in grid]
    # The model's own score is the last of the metrics.
    last = slice(-len(options.candidates.relax), None)
    scores = [run.scores(key)[:, last].reshape(len(run.folds), -1) for key in keys]
    variance = np.nan
    if options.scoring.name == "r2":
        y = data.response.observed(slice(None), keys[0].target)
        variance = response_variance(y, data.weights, run.splits.tests(), options.weighting)
    settings = {name: column.repeat(sizes) for name, column in values.items()}
    return Scored(_joined(grid), settings, _joined(scores), run.totals(), variance)


def _joined(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
