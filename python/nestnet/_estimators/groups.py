"""Which of its `feature_groups` a fitted estimator uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._common.types import Columns, Floats
from nestnet._display.layout import number
from nestnet._estimators.attributes import Attributes
from nestnet._estimators.coefficients import unpenalised_mask
from nestnet._inputs.feature_groups import group_norms
from nestnet._model.path import Path, used_columns


def has_groups(model: Attributes) -> bool:
    return model._fitted.path.encoding.group_codes is not None


def selected_as(model: Attributes) -> NDArray[Any]:
    """For each of a model's columns, the name of its group, or its own if there are no groups."""
    return model.feature_groups_ if has_groups(model) else model.feature_names_


def count_selected(model: Attributes) -> int:
    """The penalised columns that a model uses, or its groups if it has any."""
    columns, codes = used_columns(model._fitted.path), model._fitted.path.encoding.groups()
    columns = columns[~unpenalised_mask(model)[columns]]
    return len(columns if codes is None else np.unique(codes[columns]))


def norms_along(model: Attributes, path: Path) -> Floats:
    """The norm of each group's coefficients in all outputs, on the penalty's scale: λ × groups.

    An estimator of `Models` has no scales, so its norms are in the data's units.
    """
    codes, count = path.encoding.groups(), len(path.encoding.group_names)
    assert codes is not None
    scaled = model.standardize and hasattr(model, "scale_")
    values = path.values * (model.scale_[path.columns] if scaled else 1.0)
    return group_norms(codes[path.columns], np.hypot.reduce(np.abs(values), axis=1), count)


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


def printed_groups(table: Columns, count: int) -> list[list[str]]:
    """The first rows of a table of groups, as columns of text under their headers."""
    styles: Columns = {"group": str, "n_columns": "{:,}".format, "norm": number}
    return [
        [name.removeprefix("n_"), *map(style, table[name][:count].tolist())]
        for name, style in styles.items()
    ]
