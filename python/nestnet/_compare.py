"""Several procedures on the same folds and the same loss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _diagnostics, _folds, _tables
from ._arguments import seed
from ._assessment import Assessment
from ._base import PenalisedCV
from ._data import Data
from ._engine import Engine
from ._layout import Document, Grid, counted, number
from ._nested import assess, read_metrics, read_options
from ._options import Options
from ._progress import Progress
from ._report import label
from ._response import REGRESSION
from ._types import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, Assessment]):
    """Each model's `Assessment` by name, in the order given. All have the same outer folds.

    Attributes
    ----------
    ranking, best : the names from best to worst (as given, on a tie), and the first of them.
    differences : by name, a (folds,) array: the model's score minus the best model's.
    """

    assessments: dict[str, Assessment]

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
            return {name: own - best for name, own in scores.items()}

    def _columns(self) -> dict[str, list[Any]]:
        names, differences = self.ranking, self.differences
        results, paired = [self[name] for name in names], [differences[name] for name in names]
        return {
            "model": names,
            "score": [result.score for result in results],
            "difference": [result.score - results[0].score for result in results],
            "least_difference": [np.fmin.reduce(own) for own in paired],
            "greatest_difference": [np.fmax.reduce(own) for own in paired],
            "folds_better": [int((self._sign * own < 0).sum()) for own in paired],
            "folds_worse": [int((self._sign * own > 0).sum()) for own in paired],
            "n_selected": [len(_tables.selected(result.model)) for result in results],
        }

    def to_frame(self) -> Any:
        """A row for each model, the best first, with its paired differences from the best."""
        return _tables.frame(self._columns())

    def _describe(self) -> Document:
        best = self[self.best]
        rows = [["model", label(best.scoring), "difference", "by fold", "better/worse", "columns"]]
        for name, score, gap, low, high, better, worse, used in zip(
            *self._columns().values(), strict=True
        ):
            paired = [number(gap, 3), f"{number(low, 2)} to {number(high, 2)}", f"{better}/{worse}"]
            rows.append([name, number(score), *(paired if rows[1:] else [""] * 3), f"{used:,}"])
        found = {name: [own.code for own in self[name].diagnostics] for name in self.ranking}
        sections: dict[str, list[str | Grid]] = {
            "Ranking": [
                Grid(rows),
                f"{'Higher' if best.greater_is_better else 'Lower'} is better. A baseline with no "
                f"predictors scores {number(best.baseline[best.scoring])}.",
            ],
            "Differences": [
                f"Each model minus {self.best}, on the same held-out rows, with the number of "
                "folds in which it did better and worse. Training sets overlap, so the range over "
                "folds is not a confidence interval."
            ],
            "Caution": [
                "The winner's score is itself selected, as the best of these, so it is optimistic. "
                "To assess the choice too, tune it within one model, as with l1_ratio=[0, 0.5, 1]."
            ],
            "Diagnostics": [f"{name}: {', '.join(own)}" for name, own in found.items() if own]
            or ["None."],
        }
        title = f"{counted(len(self), 'model')} on the same {counted(len(best.folds), 'fold')}"
        return Document(f"Nested cross-validation of {title}", sections)

    def __repr__(self) -> str:
        return self._describe().text()

    def _repr_html_(self) -> str:
        return self._describe().html()


def compare(
    models: Mapping[str, PenalisedCV],
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    metrics: Any = None,
    repeats: int = 1,
    interval: float | None = None,
    random_state: Any = 0,
) -> Comparison:
    """Runs `nested_cv` for each of `models`, by name, on one set of outer folds, and ranks them.

    The models must have the same `scoring` and `weighting`. The other parameters are those of
    `nested_cv`. The winner's score is optimistic, since it was selected for being the best.
    """
    settings, folds_seed = _read_models(models), seed(random_state)
    results: dict[str, Assessment] = {}
    plan = None
    for (name, model), options in zip(models.items(), settings, strict=True):
        data = Data.read(options, X, y, sample_weight, groups, time, offset)
        if plan is None:
            plan = _folds.plan(data, options, cv, repeats, folds_seed)
        else:
            # cv may not give the same splits twice.
            plan = _folds.plan_like(plan, data, options)
        listed = read_metrics(metrics, options)
        with Progress(options.progress) as progress:
            engine = Engine(data, options, progress)
            (results[str(name)],) = assess(
                model._unfitted(), engine, plan, listed, interval, folds_seed
            )
    _diagnostics.warn([own for result in results.values() for own in result.diagnostics])
    return Comparison(results)


def _read_models(models: Any) -> list[Options]:
    if not isinstance(models, Mapping) or len(models) < 2:
        raise TypeError(
            'models must map at least two names to models, as in {"ridge": RidgeCV(), "lasso": '
            f"LassoCV()}}, not {models!r}."
        )
    names, settings = list(models), [read_options(model) for model in models.values()]
    for name, options in zip(names[1:], settings[1:], strict=True):
        for (advice, first), own in zip(
            _loss(settings[0]).items(), _loss(options).values(), strict=True
        ):
            if own != first:
                raise ValueError(
                    f"The scores of {names[0]!r} and {name!r} cannot be compared, since {advice}."
                )
    return settings


def _loss(options: Options) -> dict[str, Any]:
    """All that defines a model's score, each part under what to say if it differs."""
    return {
        "they predict different kinds of y. Compare regressions, classifiers or Cox models": (
            options.family in REGRESSION or options.family
        ),
        "their scoring differs. Give every model the same scoring=": options.scoring,
        "their weighting differs. Give every model the same weighting=": options.weighting,
        "each has a deviance of its own. Give every model another scoring=": (
            options.scoring.name == "deviance" and (options.power, options.ties)
        ),
    }
