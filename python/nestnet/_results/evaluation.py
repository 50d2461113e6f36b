"""The result of `evaluate`, as users get it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nestnet._common.arguments import choice
from nestnet._common.types import Columns, FilePath
from nestnet._display.canvas import Axes, draw
from nestnet._display.layout import Document, Grid, data_frame, number
from nestnet._display.page import write_page
from nestnet._estimators.description import (
    candidate_words,
    decision_words,
    summarise,
    usage_words,
    with_coefficients,
)
from nestnet._families.hazard import RISK_GROUPS
from nestnet._families.metrics import metric_named
from nestnet._results.plots.predictions import prediction_views
from nestnet._results.predicted import external
from nestnet._results.record import Estimator_co, EvaluationRecord
from nestnet._results.report import direction, report_of, response_words, weight_words
from nestnet._results.tables import cohort_table, diagnostic_table, score_table


class Evaluation(EvaluationRecord[Estimator_co]):
    """How a fitted model predicts an external cohort.

    `evaluate` returns one. Printing it gives the report.

    Attributes
    ----------
    score, scoring, greater_is_better
        The score in the model's own metric, its name and its direction. A loaded model has its
        family's default.
    scores, baseline
        Dicts by metric, for the model and for one with no predictors that was fitted on the same
        training rows.
    intervals, interval, gain_interval
        (low, high) for each finite score by metric, for `score`, and for `gain`.
    interval_level, resamples
        Their level and the number of bootstrap resamples; None and 0 without intervals.
    model, predictions
        A copy of the model, and its predictions: probabilities, for a classifier.
    risk_cuts
        For a Cox model, the log risks that cut its training rows into thirds.
    diagnostics
        A list of `Diagnostic`.
    y, sample_weight, groups, n_groups, strata, horizons
        As in an `Assessment`.
    """

    def to_frame(self, table: str = "scores") -> Any:
        """One of the report's tables, as a pandas data frame (polars, if only that is installed).

        `table` is "scores", "predictions", "diagnostics" or "summary". They are as in an
        `Assessment`, but the predictions have no fold, and those of a Cox model have a
        `risk_group`.
        """
        return data_frame(_TABLES[choice("table", table, tuple(_TABLES))](self))

    def plot(
        self, kind: str | None = None, ax: "Axes | None" = None, *, horizon: Any = None
    ) -> Any:
        """Draws one view and returns its axes, or all that apply and returns their figure.

        `kind` and `horizon` are as for the views of predictions in `Assessment.plot`.
        """
        return draw(prediction_views(external(self), kind, horizon), kind, ax)

    def to_html(self, path: FilePath) -> None:
        """Writes the report, the coefficients and every figure as one self-contained page."""
        views = prediction_views(external(self), None, None)
        write_page(with_coefficients(_describe(self), self.model), views.values(), path)

    def __repr__(self) -> str:
        return _describe(self).text()

    def _repr_html_(self) -> str:
        return _describe(self).html()


_TABLES: dict[str, Callable[[EvaluationRecord], Columns]] = {
    "scores": score_table,
    "predictions": cohort_table,
    "diagnostics": diagnostic_table,
    "summary": lambda result: _describe(result).table(),
}


def _describe(result: EvaluationRecord) -> Document:
    model = result.model._as_fitted()
    sections: dict[str, list[str | Grid]] = {
        "Procedure": summarise(model).sections["Procedure"],
        "Model": [
            f"{candidate_words(model)}. {usage_words(model)} Nothing was refitted.",
            *decision_words(model),
        ],
        "Response": list(response_words(result)),
        "Score": list(_score(result)),
        "Baseline": [_baseline(result)],
        "Intervals": list(_intervals(result)),
        "Risk groups": list(_risk_groups(result)),
    }
    return report_of("External validation", result, sections)


def _score(result: EvaluationRecord) -> Iterator[str | Grid]:
    metric, gain = metric_named(result.scoring), result.gain
    words = (
        f"{metric.title} {number(result.score)}, against {number(result.baseline[result.scoring])} "
        f"for the baseline{weight_words(result)}. {direction(result)}."
    )
    level = f"{100 * (result.interval_level or 0):g}% interval"
    if np.isfinite(gain):
        loss, ends = metric.loss_label or metric.label, result.gain_interval
        words += f" The gain, or share of the baseline's {loss} that is removed, is {gain:.1%}"
        words += "." if ends is None else f" ({level} {ends[0]:.1%} to {ends[1]:.1%})."
    yield words
    rows = [["", "model", level, "baseline"]]
    for name, score in result.scores.items():
        ends_words = " to ".join(map(number, result.intervals.get(name, ())))
        rows.append(
            [metric_named(name).label, number(score), ends_words, number(result.baseline[name])]
        )
    yield Grid(rows if result.intervals else [[*row[:2], row[3]] for row in rows])


def _baseline(result: EvaluationRecord) -> str:
    model = result.model._fitted
    own = any(found.code == "own_baseline" for found in result.diagnostics)
    rows = "these rows" if own else "the model's training rows"
    offset = ", and the offset" * model.path.uses_offset
    rows += " in each stratum" * (model.strata is not None)
    words = f"It has no predictors, and knows only the average outcome of {rows}{offset}."
    if "r2" in result.scores:
        words += " R² compares with the mean of these rows, so the baseline's may be negative."
    if not offset and any(metric_named(name).of_table for name in result.scores):
        words += " For sensitivity and the like, it gives the model's labels to rows at random."
    return words


def _intervals(result: EvaluationRecord) -> Iterator[str]:
    if result.intervals:
        yield (
            f"For this model's scores in the population that these rows come from, from "
            f"{result.resamples:,} bootstrap resamples of "
            f"{'rows' if result.groups is None else 'whole groups'}. They hold only if these rows "
            "had no part in making or choosing the model."
        )


def _risk_groups(result: EvaluationRecord) -> Iterator[str | Grid]:
    if result.risk_cuts is None or not len(result.risk_cuts):
        return
    rows = external(result)
    cuts = " and ".join(map(number, result.risk_cuts))
    yield f"The {rows.grouped_by}, cut at a log risk of {cuts}."
    table = [["", "rows", "events"]]
    for code, name in enumerate(RISK_GROUPS):
        if (events := rows.y[rows.risk_groups == code, -1]).size or code != 1:
            table.append([name, f"{len(events):,}", f"{events.sum():,.0f}"])
    yield Grid(table)
