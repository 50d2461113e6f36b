"""Nested cross-validation of one model on one response."""

from typing import Any

from nestnet._assess.call import read_calls, refuses_scoring
from nestnet._common.types import Seed
from nestnet._diagnostics.diagnostic import warn_of
from nestnet._engine.remote import Inputs, remote_solvers
from nestnet._estimators.base import Estimator
from nestnet._inputs.data import Data, PerRow
from nestnet._results.assessment import Assessment


@refuses_scoring
def nested_cv(
    model: Estimator,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    metrics: Any = None,
    horizons: Any = None,
    repeats: int = 1,
    interval: float | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Assessment[Estimator]:
    """Assesses a model's whole procedure, tuning included, on rows that no part of it saw.

    Parameters
    ----------
    model
        A nestnet estimator, which is left as it was. A subclass may change defaults, but one that
        overrides `fit`, `predict`, `predict_proba` or `decision_function` is refused, since a
        nested run calls none of them.
    X, y, groups, time, sample_weight, offset, strata
        As in `PenalisedCV.fit`. Groups and time govern the outer folds and the inner ones.
    cv
        The outer folds: a count, "loo", labels, (train, test) pairs, `TimeFolds` or a splitter.
    metrics
        Each a name, a loss function or a `Score`, to report beside the model's `scoring`. By
        default the family's usual scores, less a deviance that only repeats the MSE or log loss.
    horizons
        For Cox models, times t at which to add the scores "auc@t", "brier@t" and "uno@t".
    repeats
        How many sets of shuffled outer folds to draw.
    interval
        A level such as 0.95, for confidence intervals for the final model's scores on new data, and
        for its gain. It reruns the procedure on folds of its own, at two to three times the cost.
    random_state
        Seeds the outer folds and the interval.
    n_jobs
        The joblib workers that the work goes to, with the same result. By default there are none,
        unless `joblib.parallel_config` gives some, and the model's own threads do the work.

    Returns
    -------
    Assessment
        Its fitted models share one copy of the parameters.
    """
    (call,) = read_calls([model], cv, metrics, repeats, interval, random_state, horizons)
    inputs = Inputs(X, y, PerRow(sample_weight, groups, time, offset, strata))
    data = Data.read(call.options, *inputs)
    plan = call.plan(data)
    with remote_solvers(inputs, [call.options], n_jobs) as (remote,):
        result, _ = call.assess_one(data, plan, remote)
    warn_of(result.diagnostics)
    return result
