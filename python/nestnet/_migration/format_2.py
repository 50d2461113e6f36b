"""From format 2 to format 3."""

from dataclasses import fields
from typing import Any

import numpy as np

from nestnet._common.stored import from_format_2
from nestnet._estimators.base import PenalisedCV
from nestnet._inputs.encoding import Encoding
from nestnet._many.assessments import Assessments
from nestnet._many.collector import Collector
from nestnet._many.part import Failed, Part
from nestnet._many.shuffles import null_hypothesis
from nestnet._model.curve import Curve
from nestnet._results.assessment import Assessment
from nestnet._results.comparison import Comparison
from nestnet._results.permutation import PermutationTest


@from_format_2.register
def _encoding(blank: Encoding, state: dict[str, Any]) -> None:
    state.update(alleles=None, group_names=(), group_codes=None, source=None)


@from_format_2.register
def _curve(blank: Curve, state: dict[str, Any]) -> None:
    state["n_selected"] = None


@from_format_2.register
def _estimator(blank: PenalisedCV, state: dict[str, Any]) -> None:
    """Parameters that are new take their defaults."""
    for field in fields(blank):
        state.setdefault(field.name, field.default)


@from_format_2.register
def _assessment(blank: Assessment, state: dict[str, Any]) -> None:
    intervals = state["interval"] and {state["scoring"]: state["interval"]}
    state.update(intervals=intervals, gain_interval=None, groups=None)
    state.update(strata=None, horizons=())


@from_format_2.register
def _assessments(blank: Assessments, state: dict[str, Any]) -> None:
    """The list of results is kept whole, and gives the arrays."""
    names, results = state["names"], state.pop("assessments")
    first = next(result for result in results if result is not None)
    model, encoding = first.model._unfitted(), first.model.path_.encoding
    common = encoding if encoding.transformer is None else None
    found = Collector(
        len(names),
        len(first.y),
        common,
        dense=not np.any(vars(model).get("l1_ratio", first.model.l1_ratio_)),
    )
    for k, result in enumerate(results):
        failure = state["failures"].get(names[k])
        found.add(Part.of_assessment(k, result) if failure is None else Failed(k, failure))
    models = found.models(model, names, state["integer_names"])
    state.update(vars(Assessments.of(found, models, None)))


@from_format_2.register
def _comparison(blank: Comparison, state: dict[str, Any]) -> None:
    state["difference_intervals"] = None


@from_format_2.register
def _permutation_test(blank: PermutationTest, state: dict[str, Any]) -> None:
    within = " within groups" * (state["permuted"] == "rows within groups")
    state.update(permute="y", null_hypothesis=null_hypothesis(False, within))
