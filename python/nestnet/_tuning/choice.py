"""Builds the curve of each tuning run, and chooses a candidate from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nestnet._common.types import Columns, Floats
from nestnet._engine.custom_loss import tuning_scores
from nestnet._engine.dispatch import Engine
from nestnet._engine.requests import PathKey
from nestnet._families.pooling import response_variance
from nestnet._inputs.candidates import Setting
from nestnet._model.curve import Curve, Scored, make_curves
from nestnet._tuning.runs import Run, too_many_columns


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
    #: All the paths that it was chosen among.
    among: Sequence[tuple[Run, PathKey]]

    @property
    def at(self) -> slice:
        return slice(self.position, self.position + 1)


def choose(engine: Engine, rivals: Sequence[Sequence[Run]], target: int) -> list[Choice]:
    """A choice for each of `rivals`: runs on the same splits, one for each variant of the model."""
    options, candidates = engine.options, engine.options.candidates
    keys = [PathKey(target, setting) for setting in candidates.paths]
    each, relaxations = len(keys) // len(rivals[0]), len(candidates.relax)
    solved = [[(runs[k // each], key) for k, key in enumerate(keys)] for runs in rivals]
    # The λ of each path.
    grids = [[run.lambdas(key, candidates.lambdas) for run, key in paths] for paths in solved]
    if options.max_features and not all(any(map(len, grid)) for grid in grids):
        raise too_many_columns(options.max_features)
    curves: Sequence[Curve | None] = [None] * len(rivals)
    if options.tunes:
        by_setting = [setting.in_use() for setting in candidates.settings]
        values = {name: np.array([each[name] for each in by_setting]) for name in by_setting[0]}
        scored = [_scored(engine, *pair, values) for pair in zip(solved, grids, strict=True)]
        curves = make_curves(scored, options.scoring, options.weighting)
    choices = []
    for paths, curve, grid in zip(solved, curves, grids, strict=True):
        position = index = 0 if curve is None else curve.select(options.rule)
        for k, setting in enumerate(candidates.settings):
            (run, key), lambdas = paths[k // relaxations], grid[k // relaxations]
            if position < len(lambdas):
                choices.append(Choice(run, curve, index, setting, key, lambdas, position, paths))
                break
            position -= len(lambdas)
    return choices


def _scored(
    engine: Engine, paths: list[tuple[Run, PathKey]], grid: list[Floats], values: Columns
) -> Scored:
    """`grid` has the λ of each path, and `values` the fields of each setting by name."""
    data, options, (first, first_key) = engine.data, engine.options, paths[0]
    relax = options.candidates.relax
    scores = [tuning_scores(options, run.scores(key)) for run, key in paths]
    variance = np.nan
    if options.scoring.name == "r2":
        y = data.response.observed(slice(None), first_key.target)
        variance = response_variance(
            y.T, data.weights, first.splits.tests(), options.weighting
        ).mean()
    counts = [
        run.whole.paths[key].selected(run.stretches.get(key)) for run, key in paths for _ in relax
    ]
    sizes = [len(each) for each in counts]
    settings = {name: column.repeat(sizes) for name, column in values.items()}
    lambdas = np.concatenate([each for each in grid for _ in relax])
    selected = np.concatenate(counts, dtype=np.intp)
    return Scored(lambdas, settings, np.concatenate(scores, -1), first.totals(), variance, selected)
