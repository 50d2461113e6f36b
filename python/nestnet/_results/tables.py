"""An assessment's numbers as tables."""

import numpy as np

from nestnet._common.types import Columns
from nestnet._estimators.coefficients import selected_columns, unpenalised_mask, variable_names
from nestnet._inputs.candidates import Setting
from nestnet._results.record import AssessmentRecord


def fold_table(result: AssessmentRecord) -> Columns:
    folds, models = result.folds, [fold.model for fold in result.folds]
    settings = [name for name in ("lambda", *Setting._fields) if hasattr(models[0], f"{name}_")]
    return {
        "repeat": [fold.repeat for fold in folds],
        "fold": [fold.index for fold in folds],
        "n_train": [len(fold.train) for fold in folds],
        "n_test": [len(fold.predictions) for fold in folds],
        "score": [fold.score for fold in folds],
        "baseline": [fold.baseline for fold in folds],
        **({} if folds[0].unpenalised is None else {"unpenalised": [f.unpenalised for f in folds]}),
        **{name: [getattr(model, f"{name}_") for model in models] for name in settings},
        "n_selected": [len(selected_columns(model)) for model in models],
    }


def score_table(result: AssessmentRecord) -> Columns:
    columns: Columns = {
        "metric": list(result.scores),
        "score": list(result.scores.values()),
        "baseline": [result.baseline[name] for name in result.scores],
    }
    if result.unpenalised_scores is not None:
        columns["unpenalised"] = list(result.unpenalised_scores.values())
    if result.interval is not None:
        for name, end in zip(("low", "high"), result.interval, strict=True):
            columns[name] = [
                end if metric == result.scoring else np.nan for metric in result.scores
            ]
    return columns


def coefficient_table(result: AssessmentRecord) -> Columns:
    """The final model's coefficients, the largest on the penalty's scale first."""
    model, frequency = result.model, result.selection_frequency
    coef, names = np.atleast_2d(model.coef_), model.feature_names_
    scaled, frequencies = coef * model.scale_, np.array([frequency[name] for name in names])
    order = np.lexsort((-np.tile(frequencies, len(coef)), -np.abs(scaled).ravel()))
    output, column = np.divmod(order, len(names))
    extras: Columns = {}
    if model._fitted.path.encoding.levels:
        by_variable, sources = result.variable_frequency, variable_names(model)[column].tolist()
        extras = {"variable": sources, "variable_frequency": [by_variable[v] for v in sources]}
    if (forced := unpenalised_mask(model)).any():
        extras["unpenalised"] = forced[column]
    return {
        "column": names[column].tolist(),
        **({"class": model.classes_[output].tolist()} if len(coef) > 1 else {}),
        "coefficient": coef[output, column],
        **({"standardized": scaled[output, column]} if model.standardize else {}),
        "selection_frequency": frequencies[column],
        **extras,
    }


def prediction_table(result: AssessmentRecord) -> Columns:
    model = result.model._fitted
    return model.family.prediction_table(result.y, result.predictions, model.classes)


def diagnostic_table(result: AssessmentRecord) -> Columns:
    return {
        "code": [found.code for found in result.diagnostics],
        "message": [found.message for found in result.diagnostics],
    }
