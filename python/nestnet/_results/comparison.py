"""The result of `compare`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nestnet._common.stored import Stored
from nestnet._common.types import FilePath, Floats
from nestnet._display.canvas import Axes, View, draw
from nestnet._display.layout import Document, Grid, counted, data_frame, number
from nestnet._display.page import write_page
from nestnet._estimators.coefficients import selected_columns
from nestnet._families.metrics import metric_named
from nestnet._results.assessment import Assessment
from nestnet._results.plots.comparison import comparison_views
from nestnet._results.report import direction


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Stored, Mapping[str, Assessment]):
    """A mapping from each model's name to its `Assessment`, all on the same outer folds.

    `compare` returns one, in the order given. Printing it gives the ranking.

    Attributes
    ----------
    assessments
        The mapping, as a dict.
    ranking, best
        The names from best to worst (as given, on a tie), and the first of them.
    differences
        By name, each fold's score minus the best model's.
    difference_intervals
        By name, a paired (low, high) for that difference between the final models on new data. None
        unless `interval` was given.
    """

    assessments: dict[str, Assessment]
    difference_intervals: dict[str, tuple[float, float]] | None = None

    def __getitem__(self, name: str) -> Assessment:
        return self.assessments[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.assessments)

    def __len__(self) -> int:
        return len(self.assessments)

    @property
    def _sign(self) -> int:
        """The factor that makes a lower score better."""
        return -1 if next(iter(self.values())).greater_is_better else 1

    @property
    def ranking(self) -> list[str]:
        return sorted(self, key=lambda name: np.fmin(self._sign * self[name].score, np.inf))

    @property
    def best(self) -> str:
        return self.ranking[0]

    @property
    def differences(self) -> dict[str, Floats]:
        scores = {name: np.array([fold.score for fold in self[name].folds]) for name in self}
        best = scores[self.best]
        with np.errstate(invalid="ignore"):
            return {name: by_fold - best for name, by_fold in scores.items()}

    def _columns(self) -> dict[str, list[Any]]:
        names, differences = self.ranking, self.differences
        results, paired = [self[name] for name in names], [differences[name] for name in names]
        return {
            "model": names,
            "score": [result.score for result in results],
            "difference": [result.score - results[0].score for result in results],
            "least_difference": [np.fmin.reduce(gaps) for gaps in paired],
            "greatest_difference": [np.fmax.reduce(gaps) for gaps in paired],
            "folds_better": [int((self._sign * gaps < 0).sum()) for gaps in paired],
            "folds_worse": [int((self._sign * gaps > 0).sum()) for gaps in paired],
            "n_selected": [len(selected_columns(result.model)) for result in results],
        }

    def to_frame(self) -> Any:
        """A row for each model, the best first, with its paired differences from the best.

        The columns are `model`, `score`, `difference`, `least_difference`, `greatest_difference`,
        `folds_better`, `folds_worse` and `n_selected`; with intervals, also `difference_low` and
        `difference_high`.
        """
        columns = self._columns()
        if (paired := self.difference_intervals) is not None:
            ends = zip(*[paired[name] for name in self.ranking], strict=True)
            columns |= zip(("difference_low", "difference_high"), map(list, ends), strict=True)
        return data_frame(columns)

    def plot(
        self, kind: str | None = None, ax: "Axes | None" = None, *, horizon: Any = None
    ) -> Any:
        """Draws one view and returns its axes, or all that apply and returns their figure.

        `kind` is "differences" (the default with `ax`) or "scores". For two classes, or for Cox
        models at `horizon` (by default the last of `horizons`), "roc", "precision_recall",
        "calibration" and "decision" have a line for each model.
        """
        return draw(self._views(kind, horizon), kind, ax)

    def to_html(self, path: FilePath) -> None:
        """Writes the report and every figure as one self-contained page."""
        write_page(self._describe(), self._views(None, None).values(), path)

    def _views(self, kind: str | None, horizon: Any) -> dict[str, View]:
        ranked = {name: self[name] for name in self.ranking}
        paired = self.difference_intervals or {}
        return comparison_views(ranked, self.differences, paired, kind, horizon)

    def _describe(self) -> Document:
        best = self[self.best]
        label = metric_named(best.scoring).label
        rows = [["model", label, "difference", "by fold", "better/worse", "columns"]]
        for name, score, gap, low, high, better, worse, used in zip(
            *self._columns().values(), strict=True
        ):
            paired = [number(gap, 3), f"{number(low, 2)} to {number(high, 2)}", f"{better}/{worse}"]
            rows.append([name, number(score), *(paired if rows[1:] else [""] * 3), f"{used:,}"])
        found = {name: [each.code for each in self[name].diagnostics] for name in self.ranking}
        sections: dict[str, list[str | Grid]] = {
            "Ranking": [
                Grid(rows),
                f"{direction(best)}. A baseline with no "
                f"predictors scores {number(best.baseline[best.scoring])}.",
            ],
            "Differences": [
                f"Each model minus {self.best}, on the same held-out rows, with the number of "
                "folds in which it did better and worse. Training sets overlap, so the range over "
                "folds is not a confidence interval."
            ],
            **self._intervals(),
            "Caution": [
                "The winner's score is itself selected, as the best of these, so it is optimistic. "
                "To assess the choice too, tune it within one model, as with l1_ratio=[0, 0.5, 1]."
            ],
            "Diagnostics": [f"{name}: {', '.join(codes)}" for name, codes in found.items() if codes]
            or ["None."],
        }
        title = f"{counted(len(self), 'model')} on the same {counted(len(best.folds), 'fold')}"
        return Document(f"Nested cross-validation of {title}", sections)

    def _intervals(self) -> dict[str, list[str | Grid]]:
        if (paired := self.difference_intervals) is None:
            return {}
        best = self[self.best]
        rows = [["model", metric_named(best.scoring).label, "difference"]]
        for name in self.ranking:
            spans = self[name].interval, None if name == self.best else paired[name]
            rows.append([name, *(" to ".join(number(end, 3) for end in s or ()) for s in spans)])
        words = (
            f"{100 * (best.interval_level or 0):g}% confidence intervals for the final models on "
            f"new data. Those for the differences from {self.best} are paired: one that contains 0 "
            "leaves it open which model is better. Each holds on its own, not jointly."
        )
        return {"Intervals": [Grid(rows), words]}

    def __repr__(self) -> str:
        return self._describe().text()

    def _repr_html_(self) -> str:
        return self._describe().html()
