"""Which columns and groups a fitted estimator uses, and its coefficients as tables."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._common.types import Codes, Columns, Floats, Mask
from nestnet._estimators.attributes import Attributes
from nestnet._inputs.feature_groups import group_norms
from nestnet._inputs.options import per_column
from nestnet._model.path import Path, used_columns

_INTERCEPT = "(intercept)"


def unpenalised_mask(model: Attributes) -> Mask:
    """Whether each of a model's columns has a penalty factor of 0."""
    if (learned := vars(model).get("penalty_factor_")) is not None:
        return np.asarray(learned == 0)
    factors = per_column("penalty_factor", model._as_fitted().penalty_factor, 0, np.inf)
    return np.asarray(model._fitted.path.encoding.penalty_factors(factors) == 0)


def penalty_scales(model: Attributes) -> Floats | None:
    """What its columns were divided by, if they were. One from a file or `Models` does not know."""
    return vars(model).get("scale_") if model._as_fitted().standardize else None


def selected_columns(model: Attributes) -> Codes:
    """The positions of the penalised columns that a model uses."""
    columns = used_columns(model._fitted.path)
    return columns[~unpenalised_mask(model)[columns]]


def variable_names(model: Attributes) -> NDArray[Any]:
    """The name of the variable that each of a model's columns comes from."""
    encoding = model._fitted.path.encoding
    return np.array(encoding.input_names(), dtype=object).repeat(encoding.sizes())


def coefficient_columns(model: Attributes) -> Columns:
    """A row for each coefficient, in the order of `coef_`."""
    coef, names = np.atleast_2d(model.coef_), model.feature_names_
    output, column = np.divmod(np.arange(coef.size), len(names))
    table: Columns = {"column": names[column]}
    if (responses := model._fitted.responses) is not None:
        table["response"] = responses[output]
    elif len(coef) > 1:
        table["class"] = np.asarray(model._fitted.classes)[output]
    table["coefficient"] = coef.ravel()
    if (scales := penalty_scales(model)) is not None:
        table["standardized"] = (coef * scales).ravel()
    if model._fitted.path.encoding.levels:
        table["variable"] = variable_names(model)[column]
    if has_groups(model):
        table["group"] = model.feature_groups_[column]
    if (forced := unpenalised_mask(model)).any():
        table["unpenalised"] = forced[column]
    return table


def largest_first(table: Columns) -> Columns:
    """Sorts by size on the penalty's scale, and then by selection frequency if the table has it."""
    sizes = np.abs(table["standardized" if "standardized" in table else "coefficient"])
    order = np.lexsort((-np.asarray(table.get("selection_frequency", sizes)), -sizes))
    return {name: values[order] for name, values in table.items()}


def with_intercepts(table: Columns, model: Attributes) -> Columns:
    """The table as lists, with a last row for the intercept, or for that of each class."""
    intercepts = np.ravel(model.intercept_).tolist()
    cells = {"column": _INTERCEPT, "variable": _INTERCEPT, "group": _INTERCEPT, "unpenalised": True}
    rows = {name: [cells.get(name, np.nan)] * len(intercepts) for name in table}
    rows["coefficient"] = intercepts
    for name in table.keys() & {"class", "response"}:
        rows[name] = np.asarray(model._fitted.labels).tolist()
    return {name: values.tolist() + rows[name] for name, values in table.items()}


def tuning_score(model: Attributes) -> float:
    """The score of the chosen candidate on its curve, or NaN if nothing was tuned."""
    if (curve := model.curve_) is None:
        return np.nan
    same = [values == getattr(model, f"{name}_") for name, values in curve._settings.items()]
    return float(curve.mean[np.all([curve.lambdas == model.lambda_, *same], axis=0).argmax()])


def has_groups(model: Attributes) -> bool:
    return model._fitted.path.encoding.group_codes is not None


def selected_as(model: Attributes) -> NDArray[Any]:
    """For each of a model's columns, the name of its group, or its own if there are no groups."""
    return model.feature_groups_ if has_groups(model) else model.feature_names_


def count_selected(model: Attributes) -> int:
    """The penalised columns that a model uses, or its groups if it has any."""
    columns, codes = selected_columns(model), model._fitted.path.encoding.groups()
    return len(columns if codes is None else np.unique(codes[columns]))


def scaled_values(model: Attributes, path: Path) -> Floats:
    """The path's `values` on the penalty's scale, or in the data's units if that is unknown."""
    return path.values * (
        1.0 if (scales := penalty_scales(model)) is None else scales[path.columns]
    )


def norms_along(model: Attributes, path: Path) -> Floats:
    """The norm of each group's `scaled_values` in all outputs: λ × groups."""
    codes, sizes = path.encoding.groups(), np.abs(scaled_values(model, path))
    assert codes is not None
    return group_norms(
        codes[path.columns], np.hypot.reduce(sizes, 1), len(path.encoding.group_names)
    )


def group_columns(model: Attributes) -> Columns:
    """A row for each group, the longest first."""
    encoding = model._fitted.path.encoding
    if (codes := encoding.groups()) is None:
        raise ValueError(
            'The table "groups" needs a model with feature_groups. Use "coefficients".'
        )
    (norms,), count = norms_along(model, model._fitted.path), len(encoding.group_names)
    table: Columns = {
        "group": np.array(encoding.group_names, dtype=object),
        "n_columns": np.bincount(codes, minlength=count),
        "norm": norms,
    }
    if (forced := unpenalised_mask(model)).any():
        table["unpenalised"] = np.bincount(codes, forced, count) > 0
    order = np.argsort(-norms, kind="stable")
    return {name: values[order] for name, values in table.items()}
