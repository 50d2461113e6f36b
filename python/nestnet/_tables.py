"""An assessment's numbers as tables."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arguments import choice
from ._options import _per_column
from ._table import encoded_sizes

if TYPE_CHECKING:
    from ._assessment import Assessment

Columns = dict[str, Any]


def frame(columns: Columns) -> Any:
    """A pandas data frame, or a polars one if only that is installed."""
    for library in ("pandas", "polars"):
        try:
            module = importlib.import_module(library)
        except ImportError:
            continue
        return module.DataFrame(columns)
    raise ImportError("to_frame needs pandas or polars. Run: pip install pandas")


def assessment_frame(result: "Assessment", table: str) -> Any:
    return frame(_TABLES[choice("table", table, tuple(_TABLES))](result))


def _folds(result: "Assessment") -> Columns:
    folds, models = result.folds, [fold.model for fold in result.folds]
    settings = [
        name for name in ("lambda", "l1_ratio", "screen", "relax") if hasattr(models[0], f"{name}_")
    ]
    return {
        "repeat": [fold.repeat for fold in folds],
        "fold": [fold.index for fold in folds],
        "n_train": [len(fold.train) for fold in folds],
        "n_test": [len(fold.predictions) for fold in folds],
        "score": [fold.score for fold in folds],
        "baseline": [fold.baseline for fold in folds],
        **({} if folds[0].unpenalised is None else {"unpenalised": [f.unpenalised for f in folds]}),
        **{name: [getattr(model, f"{name}_") for model in models] for name in settings},
        "n_selected": [len(selected(model)) for model in models],
    }


def _scores(result: "Assessment") -> Columns:
    columns: Columns = {
        "metric": list(result.scores),
        "score": list(result.scores.values()),
        "baseline": [result.baseline[name] for name in result.scores],
    }
    if result.unpenalised_scores is not None:
        columns["unpenalised"] = list(result.unpenalised_scores.values())
    if result.interval is not None:
        for name, end in zip(("low", "high"), result.interval, strict=True):
            columns[name] = [end if own == result.scoring else np.nan for own in result.scores]
    return columns


def used(model: Any) -> Any:
    """The positions of a fitted model's columns that have a nonzero coefficient."""
    return model._chosen.columns[model._chosen.values[0].any(axis=0)]


def unpenalised(model: Any) -> Any:
    """Whether each of a fitted model's columns has a penalty factor of 0."""
    if model.penalty_factor is None:
        return np.zeros(len(model.scale_), dtype=bool)
    factors = _per_column("penalty_factor", model.penalty_factor, 0, np.inf)
    return model._chosen.encoding.spread("penalty_factor", factors, 1.0) == 0


def selected(model: Any) -> Any:
    """The positions of the penalised columns that a fitted model uses."""
    columns = used(model)
    return columns[~unpenalised(model)[columns]]


def variables(model: Any) -> Any:
    """The name of the variable that each of a fitted model's columns comes from."""
    encoding = model._chosen.encoding
    names = np.array(encoding.input_names(), dtype=object)
    return names.repeat(encoded_sizes(encoding.width, encoding.levels))


def adds_to_unpenalised(result: "Assessment") -> bool:
    """Whether the gain is that of penalised columns over unpenalised ones."""
    return result.unpenalised_scores is not None and not unpenalised(result.model).all()


def reference_score(result: "Assessment") -> float:
    """The score that the gain is measured from."""
    scores = result.unpenalised_scores if adds_to_unpenalised(result) else None
    return (scores or result.baseline)[result.scoring]


def coefficients(result: "Assessment") -> Columns:
    """The final model's coefficients, the largest on the penalty's scale first."""
    model, frequency = result.model, result.selection_frequency
    coef, names = np.atleast_2d(model.coef_), model.feature_names_
    scaled, shares = coef * model.scale_, np.array([frequency[name] for name in names])
    order = np.lexsort((-np.tile(shares, len(coef)), -np.abs(scaled).ravel()))
    output, column = np.divmod(order, len(names))
    extras: Columns = {}
    if model._chosen.encoding.levels:
        by_variable, sources = result.variable_frequency, variables(model)[column].tolist()
        extras = {"variable": sources, "variable_frequency": [by_variable[v] for v in sources]}
    if (forced := unpenalised(model)).any():
        extras["unpenalised"] = forced[column]
    return {
        "column": names[column].tolist(),
        **({"class": model.classes_[output].tolist()} if len(coef) > 1 else {}),
        "coefficient": coef[output, column],
        **({"standardized": scaled[output, column]} if model.standardize else {}),
        "selection_frequency": shares[column],
        **extras,
    }


def _predictions(result: "Assessment") -> Columns:
    y, predictions = result.y, result.predictions
    if y.ndim == 2:
        return {"time": y[:, 0], "event": y[:, 1] > 0, "log_risk": predictions}
    if predictions.ndim == 1:
        return {"observed": y, "predicted": predictions}
    names = (f"probability_{label}" for label in result.model.classes_.tolist())
    return {"observed": y.tolist(), **dict(zip(names, predictions.T, strict=True))}


def _diagnostics(result: "Assessment") -> Columns:
    return {
        "code": [own.code for own in result.diagnostics],
        "message": [own.message for own in result.diagnostics],
    }


def _summary(result: "Assessment") -> Columns:
    from ._report import describe

    sections = describe(result).sections
    return {
        "section": list(sections),
        "text": [" ".join(b for b in blocks if isinstance(b, str)) for blocks in sections.values()],
    }


_TABLES: dict[str, Callable[["Assessment"], Columns]] = {
    "folds": _folds,
    "scores": _scores,
    "coefficients": coefficients,
    "predictions": _predictions,
    "diagnostics": _diagnostics,
    "summary": _summary,
}
