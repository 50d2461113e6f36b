"""Opens older pickles, with a step for each class that changed from one format to the next.

Each step is handed the attributes of one object. Those of the objects inside it are up to date.
Format 1 had no format number.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from nestnet._common.stored import from_format_1, from_format_2
from nestnet._estimators.base import PenalisedCV
from nestnet._families import FAMILIES
from nestnet._folds.splits import Splits
from nestnet._inputs.encoding import Encoding
from nestnet._many.assessments import Assessments
from nestnet._many.collector import Collector
from nestnet._many.part import Failed, Part
from nestnet._many.shuffles import null_hypothesis
from nestnet._model.curve import Curve
from nestnet._model.path import Path
from nestnet._results.assessment import Assessment
from nestnet._results.comparison import Comparison
from nestnet._results.permutation import PermutationTest
from nestnet._results.record import Fold

#: The intercept by which format 1 gave a class probability 0, or its negative for the other of two.
_IMPOSSIBLE = 1e4


@from_format_1.register
def _(blank: Encoding, state: dict[str, Any]) -> None:
    state.setdefault("references", ())
    state.setdefault("layout", None)


@from_format_1.register
def _(blank: Splits, state: dict[str, Any]) -> None:
    state.update(vars(Splits(**state)))


@from_format_1.register
def _(blank: Path, state: dict[str, Any]) -> None:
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
        known = np.isin(encoding.owners()[state["columns"]], [*encoding.levels]) & (
            state["center"] > 0
        )
        state["fill"] = np.where(known, state["center"], state["fill"])


@from_format_1.register
def _(blank: Curve, state: dict[str, Any]) -> None:
    names = {"l1_ratios": "l1_ratio", "screens": "screen", "relax": "relax"}
    settings = {name: state.pop(old) for old, name in names.items()}
    state["_settings"] = {name: values for name, values in settings.items() if values is not None}


@from_format_1.register
def _(blank: PenalisedCV, state: dict[str, Any]) -> None:
    if "_model" in state:
        moved = {
            name: state.pop(f"{name}_", None) for name in ("classes", "event_times", "log_hazard")
        }
        state["_model"] = {"path": state["_model"], **moved}


@from_format_1.register
def _(blank: Fold, state: dict[str, Any]) -> None:
    state.setdefault("unpenalised", None)


@from_format_1.register
def _(blank: Assessment, state: dict[str, Any]) -> None:
    for name in ("sample_weight", "unpenalised_scores", "scored_folds"):
        state.setdefault(name, None)


@from_format_1.register
def _(blank: Assessments, state: dict[str, Any]) -> None:
    state.setdefault("integer_names", False)


@from_format_2.register
def _(blank: Encoding, state: dict[str, Any]) -> None:
    state.update(alleles=None, group_names=(), group_codes=None, source=None)


@from_format_2.register
def _(blank: Curve, state: dict[str, Any]) -> None:
    state["n_selected"] = None


@from_format_2.register
def _(blank: PenalisedCV, state: dict[str, Any]) -> None:
    """Parameters that are new take their defaults."""
    for field in fields(blank):
        state.setdefault(field.name, field.default)


@from_format_2.register
def _(blank: Assessment, state: dict[str, Any]) -> None:
    intervals = state["interval"] and {state["scoring"]: state["interval"]}
    state.update(intervals=intervals, gain_interval=None, groups=None)
    state.update(strata=None, horizons=())


@from_format_2.register
def _(blank: Assessments, state: dict[str, Any]) -> None:
    """The list of results is kept whole, and gives the arrays."""
    names, results = state["names"], state.pop("assessments")
    first = next(result for result in results if result is not None)
    model, encoding = first.model._unfitted(), first.model.path_.encoding
    common = encoding if encoding.transformer is None else None
    is_ridge = not np.any(vars(model).get("l1_ratio", first.model.l1_ratio_))
    found = Collector(len(names), len(first.y), common, dense=is_ridge)
    for k, result in enumerate(results):
        failure = state["failures"].get(names[k])
        found.add(Part.of_assessment(k, result) if failure is None else Failed(k, failure))
    models = found.models(model, names, state["integer_names"])
    state.update(vars(Assessments.of(found, models, None)))


@from_format_2.register
def _(blank: Comparison, state: dict[str, Any]) -> None:
    state["difference_intervals"] = None


@from_format_2.register
def _(blank: PermutationTest, state: dict[str, Any]) -> None:
    within = " within groups" * (state["permuted"] == "rows within groups")
    state.update(permute="y", null_hypothesis=null_hypothesis(False, within))
