"""External validation of a fitted model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nestnet._assess.call import check_calibration, read_metrics, refuses_scoring
from nestnet._assess.external.validate import validate
from nestnet._columns import vectors
from nestnet._columns.alignment import check_aligned
from nestnet._common.arguments import confidence_level, count, draw_seed
from nestnet._common.types import Seed
from nestnet._diagnostics.diagnostic import findings
from nestnet._diagnostics.levels import unseen_in_cohort
from nestnet._display.layout import counted
from nestnet._estimators.base import PREDICTING, Estimator, PenalisedCV
from nestnet._families.base import Response
from nestnet._families.classes import (
    known_classes,
)
from nestnet._families.horizon_scores import check_horizons, read_horizons
from nestnet._families.metrics import METRICS
from nestnet._families.multi_task import known_responses
from nestnet._folds.survival import is_matched, require_subjects
from nestnet._inputs.data import Data, PerRow
from nestnet._inputs.new_rows import only_used
from nestnet._model.path import Model, used_columns
from nestnet._results.evaluation import Evaluation

#: By default, resamples hold about this many rows in all, within these bounds on their number.
_RESAMPLED_ROWS, _RESAMPLES = 5_000_000, (200, 1000)


@refuses_scoring
def evaluate(
    model: Estimator,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    metrics: Any = None,
    horizons: Any = None,
    interval: float | None = 0.95,
    resamples: int | None = None,
    random_state: Seed = 0,
) -> Evaluation[Estimator]:
    """Scores a fitted model on an external cohort: rows that had no part in making it.

    Parameters
    ----------
    model
        A fitted or loaded nestnet estimator, such as `result.model`. Nothing is refitted.
    X, y, sample_weight, offset, strata
        As in `PenalisedCV.fit`, for the cohort.
    groups
        A label for each row, such as its patient or hospital. The bootstrap draws whole groups.
        Strata that are matched sets serve as groups by default.
    metrics, horizons
        As in `nested_cv`. By default two classes also get the sensitivity and specificity at the
        model's `threshold_`, and the calibration slope and intercept; Cox models get the slope.
    interval
        The level of the bootstrap intervals, or None for no intervals.
    resamples
        How many to draw: at least 100. By default 1,000 up to 5,000 rows, falling to 200 at 25,000.
    random_state
        Seeds the resamples.

    Returns
    -------
    Evaluation
        The scores, beside those of a baseline from the model's training rows.
    """
    _check_model(model)
    fitted, options = model._fitted, model._as_fitted()._options()
    chosen, times = read_metrics(metrics, options), read_horizons(horizons, options.family)
    if metrics is None:
        chosen = list(dict.fromkeys([*chosen, *(METRICS[name] for name in _usual(fitted))]))
    level = None if interval is None else confidence_level("interval", interval)
    if y is None:
        raise ValueError("evaluate needs the cohort's outcomes, but y is None.")
    X = list(X) if isinstance(X, Iterator) else X
    given = PerRow(sample_weight, groups, offset=offset, strata=strata)
    check_aligned(X=X, y=y, **given._asdict())
    # Scores take the offsets apart from the linear predictors.
    eta = model._linear_predictors(X, None if offset is None else np.zeros(np.shape(offset)))
    if (rows := eta.shape[1]) < 2:
        raise ValueError(f"X has {counted(rows, 'row')}, too few to score. Give it at least 2.")
    weights = vectors.weights(sample_weight, rows)
    response: Response
    if fitted.responses is not None:
        response = known_responses(y, rows, fitted.responses)
    elif fitted.classes is None:
        response = options.family.read(y, rows, weights)
    else:
        response = known_classes(y, rows, fitted.classes)
    check_calibration(chosen, response.outputs)
    data = Data.of(response, weights, given)
    if groups is None and is_matched(data):
        data = Data.of(response, weights, given._replace(groups=strata))
    if level is not None:
        require_subjects(data, "Intervals would count one person as several.")
    data.decision = options.decision._replace(rule=None, value=fitted.threshold)
    model._check_strata(strata)
    if times:
        check_horizons(times, response.observed(data.weighted_rows()))
    if resamples is None:
        resamples = int(np.clip(_RESAMPLED_ROWS // rows, *_RESAMPLES))
    resampling = level, count("resamples", resamples, 100), draw_seed(random_state)
    encoding, _ = only_used(fitted.path.encoding, X, used_columns(fitted.path))
    found = findings(unseen_level=unseen_in_cohort(encoding, X, type(model).__name__))
    return validate(model, options, data, eta, chosen, times, found, *resampling)


def _usual(model: Model) -> tuple[str, ...]:
    """What a validation of a clinical model reports, beside its family's scores."""
    if model.family.has_hazard:
        return ("calibration_slope",)
    two = model.classes is not None and len(model.classes) == 2
    return ("sensitivity", "specificity", "calibration_slope", "calibration_intercept") * two


def _check_model(model: Any) -> None:
    if not isinstance(model, PenalisedCV):
        raise TypeError(
            "model must be a fitted nestnet estimator, such as result.model or nestnet.load(file), "
            f"but its type is {type(model).__name__}."
        )
    if method := model._overridden(PREDICTING):
        raise TypeError(
            f"model is a {type(model).__name__} that overrides {method}, which evaluate does not "
            "call, so the scores would be those of another model. Score its predictions with "
            "sklearn.metrics."
        )
