"""The result of a nested run, as users get it."""

from typing import Any

from nestnet._common.arguments import choice
from nestnet._common.types import FilePath, Floats
from nestnet._display.canvas import Axes, draw
from nestnet._display.layout import data_frame
from nestnet._display.page import write_page
from nestnet._estimators.description import with_coefficients
from nestnet._results.plots.assessment import assessment_views
from nestnet._results.prediction_intervals import predict_interval
from nestnet._results.record import AssessmentRecord, Estimator_co
from nestnet._results.report import describe
from nestnet._results.tables import ASSESSMENT_TABLES

_TABLES = ASSESSMENT_TABLES | {"summary": lambda result: describe(result).table()}


class Assessment(AssessmentRecord[Estimator_co]):
    """How a whole procedure, tuning included, predicts rows that it never saw.

    `nested_cv` returns one. Printing it gives the report, which a notebook shows as HTML.

    Attributes
    ----------
    score, scoring, greater_is_better
        The nested score, its name and its direction.
    repeat_scores
        The score of each repeat. `score` is their mean.
    scores, baseline
        Dicts by metric, for the procedure and for a model with no predictors. A function goes by
        its name, or "custom" for a lambda.
    unpenalised_scores
        The same for the model with only the unpenalised columns, or None if there are none.
    scored_folds
        By metric, how many folds it comes from. AUC and concordance skip one with no pair to rank.
    model
        The procedure, tuned and fitted on all rows; with a single split, on its training rows.
    tuning_score
        That model's score in its own tuning, which is optimistic. None if nothing was tuned.
    folds
        A `Fold` for each outer split, one repeat after another.
    interval, interval_level, interval_method
        (low, high) for the final model's score on new data, its level and its method. None unless
        it was asked for.
    intervals, gain_interval
        The same for each of `scores`, by metric, and for `gain`.
    diagnostics
        A list of `Diagnostic`.
    y
        The responses: numbers, labels, or the columns (time, event) or (start, stop, event).
    sample_weight, groups, n_groups
        The rows' weights, their groups and the number of those, or None.
    strata, horizons
        For Cox models, each row's stratum or None, and the times that were scored.
    """

    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> Floats:
        """CV+ intervals for the responses of new rows, as rows × (low, high).

        They come from the folds' models and held-out residuals, with no further fitting. About
        `level` of new responses fall in theirs, if new rows are like the old. With groups, each
        counts equally, and the new rows are from new groups.
        """
        return predict_interval(self, X, level, offset)

    def to_frame(self, table: str = "folds") -> Any:
        """One of the report's tables, as a pandas data frame (polars, if only that is installed).

        `table` is "folds", "scores", "coefficients", "predictions", "diagnostics" or "summary";
        or, with `feature_groups`, "groups".
        """
        return data_frame(_TABLES[choice("table", table, tuple(_TABLES))](self))

    def plot(
        self, kind: str | None = None, ax: "Axes | None" = None, *, horizon: Any = None
    ) -> Any:
        """Draws one view and returns its axes, or all that apply and returns their figure.

        Parameters
        ----------
        kind
            "folds", "selection", "curve", "path", or a view of the held-out predictions:
            "predictions" for numbers; "roc", "precision_recall", "calibration" and "decision" for
            classes; and for Cox models "survival", or those four at `horizon`.
        ax
            The matplotlib axes to draw on. Without `kind`, they get "folds".
        horizon
            For Cox models, a time or several. By default, `horizons`.
        """
        return draw(assessment_views(self, kind, horizon), kind, ax)

    def to_html(self, path: FilePath) -> None:
        """Writes the report, the coefficients and every figure as one self-contained page."""
        report = with_coefficients(describe(self), self.model)
        write_page(report, assessment_views(self).values(), path)

    def __repr__(self) -> str:
        return describe(self).text()

    def _repr_html_(self) -> str:
        return describe(self).html()
