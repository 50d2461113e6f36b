"""Builds the curve of a tuning run, and chooses a candidate from it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nestnet._common.types import Floats
from nestnet._engine.dispatch import Engine
from nestnet._engine.python_scores import tuning_scores
from nestnet._engine.requests import PathKey
from nestnet._inputs.candidates import Setting
from nestnet._model.curve import Curve, make_curve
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


def choose(engine: Engine, rivals: Sequence[Run], target: int) -> Choice:
    """Chooses among `rivals`: runs on the same splits, one for each variant of the model."""
    options, candidates = engine.options, engine.options.candidates
    per_variant = len(candidates.paths) // len(rivals)
    paths = [
        (rivals[k // per_variant], PathKey(target, setting))
        for k, setting in enumerate(candidates.paths)
    ]
    grids = [run.lambdas(key, candidates.lambdas) for run, key in paths]
    if not any(map(len, grids)):
        raise too_many_columns(options.max_features)
    curve = _curve(engine, paths, grids) if options.tunes else None
    index = 0 if curve is None else curve.select(options.rule)
    # The curve has one setting after another, and each path has a setting for each `relax`.
    starts = [0, *accumulate(len(grid) for grid in grids for _ in candidates.relax)]
    k = bisect_right(starts, index) - 1
    (run, key), lambdas = paths[k // len(candidates.relax)], grids[k // len(candidates.relax)]
    return Choice(run, curve, index, candidates.settings[k], key, lambdas, index - starts[k], paths)


def _curve(engine: Engine, paths: list[tuple[Run, PathKey]], grids: list[Floats]) -> Curve:
    """`grids` has the λ of each of `paths`."""
    options, (first, first_key) = engine.options, paths[0]
    relax, metric, weighting = options.candidates.relax, options.scoring, options.weighting
    scores = np.concatenate([tuning_scores(options, run.scores(key)) for run, key in paths], -1)
    variance = np.nan
    if metric.name == "r2":
        variance = engine.data.variance(first.splits.tests(), weighting, first_key.target)
    counts = [
        run.whole.paths[key].selected(run.stretches.get(key)) for run, key in paths for _ in relax
    ]
    sizes = [len(each) for each in counts]
    in_use = [setting.in_use() for setting in options.candidates.settings]
    settings = {name: np.array([each[name] for each in in_use]).repeat(sizes) for name in in_use[0]}
    lambdas = np.concatenate([grid for grid in grids for _ in relax])
    selected, totals = np.concatenate(counts, dtype=np.intp), first.totals
    return make_curve(lambdas, settings, scores, totals, variance, metric, weighting, selected)
