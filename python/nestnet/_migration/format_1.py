"""From format 1, which had no format number, to format 2."""

from typing import Any

import numpy as np

from nestnet._common.stored import from_format_1
from nestnet._estimators.base import PenalisedCV
from nestnet._families import FAMILIES
from nestnet._folds.splits import Splits
from nestnet._inputs.encoding import Encoding
from nestnet._many.assessments import Assessments
from nestnet._model.curve import Curve
from nestnet._model.path import Path
from nestnet._results.assessment import Assessment
from nestnet._results.record import Fold

#: The intercept by which format 1 gave a class probability 0, or its negative for the other of two.
_IMPOSSIBLE = 1e4


@from_format_1.register
def _encoding(blank: Encoding, state: dict[str, Any]) -> None:
    state.setdefault("references", ())
    state.setdefault("layout", None)


@from_format_1.register
def _splits(blank: Splits, state: dict[str, Any]) -> None:
    state.update(vars(Splits(**state)))


@from_format_1.register
def _path(blank: Path, state: dict[str, Any]) -> None:
    if "values" in state:
        state["_values"] = state.pop("values")
    state.setdefault("_basis", None)
    if FAMILIES[state["family"]].separable:
        # No fitted class has exactly this intercept and no coefficient.
        levels = state["levels"]
        absent = (np.abs(levels) == _IMPOSSIBLE) & ~state["_values"].any(axis=-1)
        state["levels"] = np.where(absent, np.copysign(np.inf, levels), levels)
    if (encoding := state["encoding"]).levels:
        # An unseen level gets its columns' means, where format 1 may have medians. The centre is
        # that mean, unless it is 0 because the model has no intercept.
        known = encoding.indicators()[state["columns"]] & (state["center"] > 0)
        state["fill"] = np.where(known, state["center"], state["fill"])


@from_format_1.register
def _curve(blank: Curve, state: dict[str, Any]) -> None:
    names = {"l1_ratios": "l1_ratio", "screens": "screen", "relax": "relax"}
    settings = {name: state.pop(old) for old, name in names.items()}
    state["_settings"] = {name: values for name, values in settings.items() if values is not None}


@from_format_1.register
def _estimator(blank: PenalisedCV, state: dict[str, Any]) -> None:
    if "_model" in state:
        moved = {
            name: state.pop(f"{name}_", None) for name in ("classes", "event_times", "log_hazard")
        }
        state["_model"] = {"path": state["_model"], **moved}


@from_format_1.register
def _fold(blank: Fold, state: dict[str, Any]) -> None:
    state.setdefault("unpenalised", None)


@from_format_1.register
def _assessment(blank: Assessment, state: dict[str, Any]) -> None:
    for name in ("sample_weight", "unpenalised_scores", "scored_folds"):
        state.setdefault(name, None)


@from_format_1.register
def _assessments(blank: Assessments, state: dict[str, Any]) -> None:
    state.setdefault("integer_names", False)
