"""The numbers of an assessment or an evaluation as tables."""

from collections.abc import Callable

import numpy as np

from nestnet._common.types import Columns
from nestnet._estimators.coefficients import (
    coefficient_columns,
    count_selected,
    group_columns,
    largest_first,
    with_intercepts,
)
from nestnet._families.decision import Decision
from nestnet._families.horizon_scores import score_name
from nestnet._inputs.candidates import Setting
from nestnet._results.record import AssessmentRecord, EvaluationRecord, Result


def fold_table(result: AssessmentRecord) -> Columns:
    folds, models = result.folds, [fold.model for fold in result.folds]
    settings = [name for name in ("lambda", *Setting._fields) if hasattr(models[0], f"{name}_")]
    settings += ["threshold"] * (Decision.of(models[0]._as_fitted()).rule is not None)
    return {
        "repeat": [fold.repeat for fold in folds],
        "fold": [fold.index for fold in folds],
        "n_train": [len(fold.train) for fold in folds],
        "n_test": [len(fold.predictions) for fold in folds],
        "score": [fold.score for fold in folds],
        "baseline": [fold.baseline for fold in folds],
        **({} if folds[0].unpenalised is None else {"unpenalised": [f.unpenalised for f in folds]}),
        **{name: [getattr(model, f"{name}_") for model in models] for name in settings},
        "n_selected": [count_selected(model) for model in models],
    }


def score_table(result: Result) -> Columns:
    columns: Columns = {
        "metric": list(result.scores),
        "score": list(result.scores.values()),
        "baseline": [result.baseline[name] for name in result.scores],
    }
    if isinstance(result, AssessmentRecord) and result.unpenalised_scores is not None:
        columns["unpenalised"] = list(result.unpenalised_scores.values())
    if intervals := result.intervals or (result.interval and {result.scoring: result.interval}):
        ends = [intervals.get(name, (np.nan, np.nan)) for name in result.scores]
        columns["low"], columns["high"] = map(list, zip(*ends, strict=True))
    return columns


def ranked_coefficients(result: AssessmentRecord) -> Columns:
    """The final model's coefficients, the largest first, with how often the folds used each."""
    table, frequency = coefficient_columns(result.model), result.selection_frequency
    later = {name: table.pop(name) for name in ("variable", "unpenalised") if name in table}
    table["selection_frequency"] = np.array(
        [frequency[name] for name in table["group" if "group" in table else "column"]]
    )
    if "variable" in later:
        frequency, table["variable"] = result.variable_frequency, later["variable"]
        table["variable_frequency"] = np.array([frequency[name] for name in table["variable"]])
    return largest_first(table | later)


def group_table(result: AssessmentRecord) -> Columns:
    """The final model's groups, the longest first, with how often the folds used each."""
    table, frequency = group_columns(result.model), result.selection_frequency
    table["selection_frequency"] = np.array([frequency[name] for name in table["group"]])
    order = np.lexsort((-table["selection_frequency"], -table["norm"]))
    return {name: values[order] for name, values in table.items()}


def prediction_table(result: Result) -> Columns:
    model = result.model._fitted
    table = model.family.prediction_table(result.y, result.predictions, model.labels)
    if result.groups is not None:
        table["group"] = result.groups.tolist() if result.groups.dtype == object else result.groups
    if result.strata is not None:
        table["stratum"] = result.strata
    if result.horizons:
        names = (score_name("survival", horizon) for horizon in result.horizons)
        table |= zip(names, result.survival(result.horizons).T, strict=True)
    return table


def held_out_table(result: AssessmentRecord) -> Columns:
    """With the first fold that holds each row out, or −1; a column for each repeat, if several."""
    folds = np.full((len(result.repeat_scores), len(result.y)), -1)
    for fold in reversed(result.folds):
        folds[fold.repeat, fold.test] = fold.index
    names = ["fold", *(f"fold_{repeat}" for repeat in range(1, len(folds)))]
    return prediction_table(result) | dict(zip(names, folds, strict=True))


def cohort_table(result: EvaluationRecord) -> Columns:
    groups = result.risk_groups
    return prediction_table(result) | ({} if groups is None else {"risk_group": groups.tolist()})


def diagnostic_table(result: Result) -> Columns:
    return {
        "code": [found.code for found in result.diagnostics],
        "message": [found.message for found in result.diagnostics],
    }


ASSESSMENT_TABLES: dict[str, Callable[[AssessmentRecord], Columns]] = {
    "folds": fold_table,
    "scores": score_table,
    "coefficients": lambda result: with_intercepts(ranked_coefficients(result), result.model),
    "groups": group_table,
    "predictions": held_out_table,
    "diagnostics": diagnostic_table,
}
