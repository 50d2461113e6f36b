"""Penalty factors that each training set learns: from a function, or from a first fit."""

from collections.abc import Sequence

import numpy as np

from nestnet._common.types import Codes, Floats
from nestnet._engine.dispatch import Engine
from nestnet._inputs.feature_groups import group_norms
from nestnet._inputs.options import Options
from nestnet._tuning.refit import Tuned
from nestnet._tuning.runs import LearnedFactors, TrainingSet


def call_factor_function(engine: Engine, sets: Sequence[TrainingSet]) -> None:
    for each in sets:
        for target in range(engine.data.response.targets):
            values, encoding = engine.source.call_factor_function(
                each.splits, each.left_out, [*each.tests], target
            )
            each.learned.append(LearnedFactors(*_finite(values), encoding))
        engine.progress.watch(0)


def adapted(options: Options, first: Tuned) -> LearnedFactors:
    """Each factor v becomes v / |b|, with b the first fit's coefficient on the penalty's scale."""
    model, factors = first.model.path, first.penalty_factors(options)
    sizes = np.zeros(len(first.description.scale))
    # With several classes, |b| is the length of the column's coefficients, or of its group's.
    sizes[model.columns] = np.hypot.reduce(np.abs(model.values[0]))
    if options.standardize:
        sizes *= first.description.scale
    if (groups := model.encoding.groups()) is not None:
        sizes = group_norms(groups, sizes, len(model.encoding.group_names))[groups]
    with np.errstate(all="ignore"):
        values = 1 / sizes if factors is None else np.where(factors > 0, factors / sizes, 0.0)
    return LearnedFactors(*_finite(values), model.encoding, first.kkt_ratio, first.separated)


def _finite(values: Floats) -> tuple[Codes, Floats]:
    columns = np.flatnonzero(values < np.inf)
    return columns.astype(np.uint32), values[columns]
