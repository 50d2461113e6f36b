"""Which columns a fitted estimator uses, and its coefficients as a table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nestnet._common.types import Codes
from nestnet._estimators.attributes import Attributes
from nestnet._inputs.options import per_column
from nestnet._model.path import used_columns


def unpenalised_mask(model: Attributes) -> NDArray[np.bool_]:
    """Whether each of a model's columns has a penalty factor of 0."""
    factors = per_column("penalty_factor", model.penalty_factor, 0, np.inf)
    encoding = model._fitted.path.encoding
    return np.asarray(
        encoding.per_feature("penalty_factor", 1.0 if factors is None else factors, 1.0) == 0
    )


def selected_columns(model: Attributes) -> Codes:
    """The positions of the penalised columns that a model uses."""
    columns = used_columns(model._fitted.path)
    return columns[~unpenalised_mask(model)[columns]]


def variable_names(model: Attributes) -> NDArray[Any]:
    """The name of the variable that each of a model's columns comes from."""
    encoding = model._fitted.path.encoding
    return np.array(encoding.input_names(), dtype=object).repeat(encoding.sizes())
