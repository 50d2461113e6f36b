"""Scores a fitted model, and the baseline that its training rows give, on an external cohort."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from nestnet._assess.external.bootstrap import Bootstrap, Ends, cohort_intervals
from nestnet._assess.external.cohort import Cohort
from nestnet._assess.horizons import unpredicted
from nestnet._common.stored import read_only
from nestnet._common.types import Floats
from nestnet._diagnostics.diagnostic import Diagnostic, findings
from nestnet._display.layout import counted
from nestnet._engine.dispatch import null_fits
from nestnet._estimators.base import Estimator
from nestnet._families.hazard import cut_points
from nestnet._families.horizon_scores import is_followed
from nestnet._families.metrics import Metric
from nestnet._families.survival import Survival
from nestnet._folds.splits import Splits
from nestnet._inputs.data import Data
from nestnet._inputs.options import Options
from nestnet._model.path import Model
from nestnet._results.evaluation import Evaluation
from nestnet._results.record import row_fields

#: The fewest rows or groups that are resampled, and the fewest that raise no doubt.
_LEAST_UNITS, _FEW_UNITS = 10, 20
#: With fewer rows or groups of a class, or with an event, scores are rough.
_FEW_EVENTS = 20


def validate(
    model: Estimator,
    options: Options,
    data: Data,
    eta: Floats,
    metrics: Sequence[Metric],
    horizons: tuple[float, ...],
    of_columns: list[Diagnostic],
    level: float | None,
    resamples: int,
    seed: int,
) -> Evaluation[Estimator]:
    """`eta` has the model's linear predictors without offsets, as outputs × rows."""
    fitted, response = model._fitted, data.response
    predictions, rows = data.predictions(np.arange(data.rows), eta), data.weighted_rows()
    intercepts, cuts = fitted.baseline(options.fit_intercept), fitted.risk_cuts
    own_baseline = _OWN_BASELINE if intercepts is None else None
    if intercepts is None:
        intercepts = null_fits(data, options, [(Splits.whole(data.rows), ())])[0, 0]
    null = intercepts[:, None] + np.zeros_like(eta)
    survival, missed = np.empty((2, data.rows, 0)), None
    if isinstance(response, Survival):
        cuts = cut_points(predictions[rows], data.weight_of(rows)) if cuts is None else cuts
        if horizons:
            survival = _survival(fitted, data, predictions, np.array(horizons))
            missed = _unpredicted(horizons, response.observed(rows), survival[0, rows])
    cohort = Cohort(data, options, np.stack([eta, null]), survival, metrics, horizons)
    scores, names = cohort.scores(cohort.metrics, rows), [metric.name for metric in cohort.metrics]
    units, size = cohort.units, round(cohort.units.size(rows))
    intervals: dict[str, Ends] = {}
    gain_interval = None
    if level is not None and size >= _LEAST_UNITS:
        bootstrap = Bootstrap(units, level, resamples, seed)
        intervals, gain_interval = cohort_intervals(cohort, bootstrap, scores)
    unit = "row" if data.groups is None else "group"
    result = Evaluation(
        scoring=names[0],
        greater_is_better=metrics[0].greater_is_better,
        scores=dict(zip(names, scores[0].tolist(), strict=True)),
        baseline=dict(zip(names, scores[1].tolist(), strict=True)),
        intervals=intervals,
        gain_interval=gain_interval,
        interval_level=level if intervals else None,
        resamples=resamples if intervals else 0,
        model=copy(model),
        predictions=predictions,
        diagnostics=of_columns
        + findings(
            few_groups=_few_units(size, units.count, unit, level is not None),
            few_events=_few_events(data, unit),
            no_hazard=missed,
            no_signal=_no_signal(cohort.metrics, intervals, gain_interval),
            own_baseline=own_baseline,
        ),
        horizons=horizons,
        risk_cuts=cuts,
        **row_fields(data, fitted),
    )
    return read_only(result)


def _survival(model: Model, data: Data, risk: Floats, times: Floats) -> Floats:
    """(model, baseline) × rows × times."""
    response, rows = data.response, data.weighted_rows()
    assert isinstance(response, Survival)
    if model.null_log_hazard is None:
        hazard = response.hazard(data.outcomes(), rows, np.zeros(len(rows)))
    else:
        hazard = model.hazard._replace(log_hazard=model.null_log_hazard)
    null = np.zeros(data.rows) if data.offset is None else data.offset[0]
    pairs = (model.hazard, risk), (hazard, null)
    return np.array([each.survival(eta, times, response.strata) for each, eta in pairs])


def _unpredicted(horizons: Sequence[float], y: Floats, survival: Floats) -> str | None:
    for horizon, unknown in zip(horizons, np.isnan(survival).T, strict=True):
        if not is_followed(y[~unknown], horizon):
            raise ValueError(
                f"horizons has {horizon:g}, but the model has no baseline hazard there for these "
                "rows: its training rows were not followed so long, or were of other strata. Give "
                "an earlier horizon, in the units of the training times."
            )
    reason = "no training row of the same stratum was followed that long."
    return unpredicted(horizons, np.isnan(survival).sum(axis=0), reason)


def _few_units(size: int, count: int, unit: str, asked: bool) -> str | None:
    if size >= _FEW_UNITS:
        return None
    uneven = f", so uneven in weight that they count as {size}" * (size < count)
    return f"The scores rest on only {counted(count, unit)}{uneven}. " + (
        f"Intervals need at least {_LEAST_UNITS}, so there are none."
        if asked and size < _LEAST_UNITS
        else "Expect them to change with new ones."
    )


def _few_events(data: Data, unit: str) -> str | None:
    response, rows = data.response, data.weighted_rows()
    if not (kinds := response.scarce(rows)):
        return None
    counts = [len(at if data.groups is None else np.unique(data.groups[at])) for at in kinds]
    fewest = min(counts) if len(kinds) >= len(getattr(response, "classes", ())) else 0
    if fewest >= _FEW_EVENTS:
        return None
    return (
        f"Precise scores need a hundred or so {unit}s {response.scarce_words}, and this cohort has "
        f"as few as {fewest}. Intervals may then be too narrow, and a score that lacks the rows "
        "it needs is NaN."
    )


def _no_signal(
    metrics: Sequence[Metric], intervals: dict[str, Ends], gain: Ends | None
) -> str | None:
    if gain is None or gain[0] > 0:
        return None
    ranks = any(m.pairwise and intervals.get(m.name, (0, 0))[0] > 0.5 for m in metrics)
    if ranks and gain[1] >= 0:
        return None
    verdict = "worse" if gain[1] < 0 else "not clearly better"
    return (
        f"By its {metrics[0].label}, the model is {verdict} than the baseline on these rows. "
        + (
            "It still ranks them better than chance, so look at its calibration."
            if ranks
            else "Check that the columns and the outcome are measured as they were in training."
        )
    )


_OWN_BASELINE = (
    "The model was stored by an earlier nestnet, without what its training rows say of a baseline "
    "or of risk groups. Both come from these rows instead, which flatters the baseline. Fit the "
    "model again to have them."
)
