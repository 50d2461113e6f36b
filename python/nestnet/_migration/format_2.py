"""From format 2 to format 3."""

from dataclasses import fields
from typing import Any

from nestnet._common.stored import from_format_2
from nestnet._estimators.base import PenalisedCV
from nestnet._inputs.encoding import Encoding
from nestnet._model.curve import Curve
from nestnet._results.assessment import Assessment


@from_format_2.register
def _encoding(blank: Encoding, state: dict[str, Any]) -> None:
    state["alleles"] = None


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
    state.update(strata=None, horizons=())
