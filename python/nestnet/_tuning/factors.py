"""Penalty factors that each training set learns: from a function, or from a first fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nestnet._common.one_thread import one_thread
from nestnet._common.types import Codes, Floats
from nestnet._engine.dispatch import Engine
from nestnet._engine.settings import column_settings
from nestnet._inputs.feature_groups import group_norms
from nestnet._inputs.options import Options, per_column
from nestnet._tuning.refit import Tuned
from nestnet._tuning.runs import LearnedFactors, TrainingSet


def call_factor_function(engine: Engine, sets: Sequence[TrainingSet]) -> None:
    for each in sets:
        targets = range(engine.data.response.targets)
        each.learned = [_from_function(engine, each, target) for target in targets]
        engine.progress.watch(0)


def _from_function(engine: Engine, training: TrainingSet, target: int) -> LearnedFactors:
    """The function sees the training rows that have weight, as `preprocess` leaves them."""
    data, function = engine.data, engine.options.factor_function
    name = "The result of penalty_factor"
    assert function is not None
    features = engine.source.features(training.splits, training.left_out, [*training.tests])
    rows = data.weighted_rows(training.splits.rows_without(training.left_out))
    X, y, encoding = data.raw(rows), data.response.observed(rows, target), features.encoding
    with one_thread():
        X = X if encoding.transformer is None else encoding.transformer.transform(X)
        value = function(X, y)
    # The column sums of a SciPy sparse matrix are a matrix of one row.
    if isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == 1:
        value = np.ravel(value)
    value = per_column(name, value, 0, np.inf)
    if value is None:
        raise ValueError(f"{name} is None. Return a factor for each column, or a mapping.")
    values = encoding.per_feature(name, value, 1.0)
    options = replace(engine.options, penalty_factor=value)
    engine.source.check_names(options, encoding)
    _, references = column_settings(options, encoding, features.declared)
    return LearnedFactors(*_finite(values), replace(encoding, references=references))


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
