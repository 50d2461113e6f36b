"""Refuses a run whose splits and fold results would not fit in memory."""

import numbers

from . import _resources, _supplied
from ._data import Data
from ._layout import counted
from ._options import Options
from ._policy import DEFAULT_FOLDS

#: The bytes of Python objects behind an outer fold, and behind each of its tuning splits.
_PER_FOLD, _PER_SPLIT = 7000, 200
#: The peak over what is kept, as measured on repeats and leave-one-out with 2,000 to 10,000 folds.
_PEAK = 1.5
#: The length of a typical automatic grid: four decades.
_GRID = 101
#: The columns that a lasso's path is taken to use. The engine guards against longer ones.
_SELECTED = 100


def require(data: Data, options: Options, folds: int, repeats: int, *, shared: bool) -> None:
    """`shared` is whether the outer folds also tune, so that no fold has labels of its own."""
    width = 0 if data.table is None else data.table.width
    # A model has a centre, a scale and a fill for each column.
    each = _PER_FOLD + 24 * width
    if data.family == "cox":
        # Each fold scores its training rows too, and has a hazard at each of their event times.
        each += 8 * (3 * data.rows + 2 * int(data.y[1].sum()))
    if options.tunes:
        lambdas, candidates = _candidates(options)
        splits = folds - 1 if shared else _tuning_splits(data, options)
        curve = 8 * candidates * (splits + 4)
        columns = min(width, data.rows, _SELECTED if any(options.l1_ratios) else width)
        path = 8 * lambdas * (3 + data.core_family[1] * min(columns, options.screens[0] or columns))
        each += curve + path + _PER_SPLIT * splits + (0 if shared else 4 * data.rows)
    # A repeat has a label, a position and predictions for each row.
    by_row = data.rows * (12 + 16 * data.core_family[1])
    size = int(_PEAK * repeats * (folds * each + by_row))
    _resources.require(size, counted(repeats * folds, "outer fold"))


def require_tuning(data: Data, options: Options) -> None:
    """While a model is tuned, each split has a training set and its scores, in a few copies."""
    splits = _tuning_splits(data, options)
    size = splits * (_PER_FOLD + 32 * _candidates(options)[1])
    _resources.require(size, counted(splits, "tuning fold"))


def _candidates(options: Options) -> tuple[int, int]:
    """The number of λ, and of candidates over all settings."""
    lambdas = _GRID if options.lambdas is None else len(options.lambdas)
    return lambdas, lambdas * len(options.settings) * (len(options.blends) or 1)


def _tuning_splits(data: Data, options: Options) -> int:
    """How many splits the model's `cv` makes, or the default number if that cannot be told."""
    if isinstance(options.cv, str | numbers.Integral):
        units = data.rows if data.groups is None else int(data.groups.max()) + 1
        return units if isinstance(options.cv, str) else min(units, int(options.cv))
    folds, repeats = _supplied.count_splits(data, options.cv)
    return folds * repeats or DEFAULT_FOLDS
