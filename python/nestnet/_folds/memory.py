"""Refuses a run whose splits and fold results would not fit in memory."""

from nestnet._bridge import resources
from nestnet._display.layout import counted
from nestnet._folds import supplied
from nestnet._folds.policy import DEFAULT_FOLDS
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options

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
    if data.family.has_hazard:
        # Each fold scores its training rows too, and may have a hazard at each of their times.
        each += 40 * data.rows
    if options.tunes:
        lambdas, candidates = _candidates(options)
        splits = folds - 1 if shared else _tuning_splits(data, options)
        curve = 8 * candidates * (splits + 4)
        columns = min(width, data.rows, width if options.candidates.only_ridge else _SELECTED)
        columns = min(columns, options.candidates.paths[0].screen or columns)
        path = 8 * lambdas * (3 + data.response.outputs * columns)
        each += curve + path + _PER_SPLIT * splits + (0 if shared else 4 * data.rows)
    # A repeat has a label, a position and predictions for each row.
    by_row = data.rows * (12 + 16 * data.response.outputs)
    size = int(_PEAK * repeats * (folds * each + by_row))
    resources.require(size, counted(repeats * folds, "outer fold"))


def require_tuning(data: Data, options: Options) -> None:
    """While a model is tuned, each split has a training set and its scores, in a few copies."""
    splits = _tuning_splits(data, options)
    size = splits * (_PER_FOLD + 32 * _candidates(options)[1])
    resources.require(size, counted(splits, "tuning fold"))


def _candidates(options: Options) -> tuple[int, int]:
    """The number of λ, and of candidates over all settings."""
    lambdas = _GRID if (given := options.candidates.lambdas) is None else len(given)
    return lambdas, lambdas * len(options.candidates.settings)


def _tuning_splits(data: Data, options: Options) -> int:
    """How many splits the model's `cv` makes, or the default number if that cannot be told."""
    folds, repeats = supplied.count_splits(data, options.cv)
    return folds * repeats or DEFAULT_FOLDS
