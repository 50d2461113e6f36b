"""The checks of a nested run."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import digamma

from nestnet._common.types import Floats
from nestnet._diagnostics.choice import ADDS_NOTHING, NO_SIGNAL
from nestnet._diagnostics.diagnostic import Diagnostic, findings
from nestnet._diagnostics.duplicates import Duplicates
from nestnet._diagnostics.folds import check_plan
from nestnet._diagnostics.of_fit import check_data, not_converged, separation
from nestnet._diagnostics.outliers import ruined_in_testing
from nestnet._diagnostics.raw_columns import RawColumns
from nestnet._diagnostics.scores import beats, fold_gains, is_clear, unstable_fold
from nestnet._display.layout import number
from nestnet._engine.dispatch import Engine
from nestnet._estimators.base import PenalisedCV
from nestnet._families.metrics import Metric, metric_named
from nestnet._folds.plan import Plan
from nestnet._results.assessment import Assessment
from nestnet._results.record import adds_to_unpenalised, reference_score
from nestnet._tuning.refit import Tuned


class Checks:
    """The checks that do not depend on the target are made once."""

    def __init__(self, engine: Engine, plan: Plan, unseen: dict[str, str | None]) -> None:
        self._engine, self._outer = engine, plan.outer[0]
        self._raw, self._duplicates = RawColumns(engine.data), Duplicates(engine)
        self._of_design = check_plan(engine, plan, unseen)

    def of_assessment(
        self, result: Assessment, runs: Sequence[Tuned], parts: Floats, weights: Floats, target: int
    ) -> list[Diagnostic]:
        """`runs` are the target's, the final one last.

        `parts` has each fold's part in the scores of the tuned model, the baseline and any
        unpenalised model, and `weights` what each fold counts for.
        """
        engine, outer, final = self._engine, self._outer, runs[-1]
        metric, folds = metric_named(result.scoring, result.greater_is_better), result.folds
        null = _message(result.model, "no_signal") or _no_gain(
            result, metric, parts, weights, final
        )
        separated = dict.fromkeys(name for run in runs for name in run.separated)
        scores = [fold.score for fold in folds[: len(outer)]]
        expected = folds[0].baseline if result.tuning_score is None else result.tuning_score
        ruined = ruined_in_testing(metric, scores, expected, outer, engine.data.family)
        return [
            *not_converged(float(np.max([run.kkt_ratio for run in runs]))),
            *findings(
                no_signal=null,
                grid_edge=None if null else _grid_edge(result),
                separation=separation(list(separated), engine.options),
                threshold=_threshold(runs),
                unstable_folds=_unstable_folds(result, metric),
                duplicate_rows=self._duplicates.check(outer, target),
            ),
            *check_data(engine, self._raw, final.model.path, target, final, outer, ruined),
            *self._of_design,
        ]


def _message(model: PenalisedCV, code: str) -> str | None:
    return next((found.message for found in model.diagnostics_ if found.code == code), None)


def _grid_edge(result: Assessment) -> str | None:
    """An end of the grid matters if the final model chose it, or if most folds did."""
    final, folds = _message(result.model, "grid_edge"), result.folds
    edges = [edge for fold in folds if (edge := _message(fold.model, "grid_edge"))]
    if final or 2 * len(edges) <= len(folds):
        return final
    return f"{edges[0]} Tuning ended at an edge in {len(edges)} of {len(folds)} folds."


def _threshold(runs: Sequence[Tuned]) -> str | None:
    """The final model's fault, or else the first of the folds'."""
    faults = [run.threshold_fault for run in runs[:-1] if run.threshold_fault]
    if runs[-1].threshold_fault or not faults:
        return runs[-1].threshold_fault
    return f"In {len(faults)} of {len(runs) - 1} folds: {faults[0]}"


def _luck_of_ranks(sizes: list[int]) -> Floats:
    """n rows in a random order have an average precision of π + (1 − π) (Hₙ − 1) / (n − 1)."""
    n = np.maximum(sizes, 2)
    return np.asarray((digamma(n + 1) - digamma(2)) / (n - 1))


def _no_gain(
    result: Assessment, metric: Metric, parts: Floats, weights: Floats, final: Tuned
) -> str | None:
    """The gain is within one paired standard error. `weights` is what each fold counts for."""
    unpenalised = adds_to_unpenalised(result)
    # A user's score may have no value for constant predictions.
    if math.isnan(reference := reference_score(result)) and metric.is_users:
        return None
    before, after = parts.T[[1 + unpenalised, 0]]
    with np.errstate(all="ignore"):
        gains = fold_gains(metric, after, before)
    if result.scoring == "average_precision" and not unpenalised:
        gains -= (1 - before) * _luck_of_ranks([len(fold.predictions) for fold in result.folds])
    better = beats(metric, result.score, reference)
    if better and is_clear(gains[:, None], weights, len(result.repeat_scores)):
        return None
    how = "within one standard error of" if better else "no better than"
    which = "only the unpenalised columns" if unpenalised else "no predictors"
    advice = ADDS_NOTHING if unpenalised else NO_SIGNAL
    if result.model.rule == "1se" and (curve := final.curve) is not None:
        with np.errstate(all="ignore"):
            forgone = curve.fold_scores[:, final.index] - curve.fold_scores[:, curve.select("min")]
        forgone *= -1 if metric.greater_is_better else 1
        if is_clear(forgone[:, None], 1.0 * ~np.isnan(forgone)):
            advice = 'The "1se" rule gave up a clear gain in tuning: try rule="min".'
    return (
        f"The score, {number(result.score)}, is {how} the {number(reference)} of a model with "
        f"{which}. {advice}"
    )


def _unstable_folds(result: Assessment, metric: Metric) -> str | None:
    """One fold is far worse than chance allows, and makes up much of the score."""
    folds = [fold for fold in result.folds if fold.repeat == 0]
    scores = np.array([[fold.score] for fold in folds])
    (at,), (ratio,) = unstable_fold(metric, scores, np.array([len(f.predictions) for f in folds]))
    # A good classifier's loss comes from a few mistakes, which is no fault.
    worst, separable = folds[at], result.model._fitted.family.separable
    if math.isnan(ratio) or (separable and worst.score < 2 * worst.baseline):
        return None
    return (
        f"Fold {worst.index} has {number(ratio, 3)} times the loss of the "
        "others, so the score rests on a few rows. Look for outliers or an unusual batch in "
        f"folds[{worst.index}].test."
    )
