"""The scores of Cox models at their horizons."""

from collections.abc import Sequence

import numpy as np

from nestnet._bridge import pool
from nestnet._common.types import Floats, Positions
from nestnet._diagnostics.diagnostic import findings
from nestnet._display.layout import counted
from nestnet._families.horizon_scores import (
    HORIZON_SCORES,
    Censorings,
    Fates,
    is_followed,
    score_name,
    training_censoring,
)
from nestnet._families.pooling import fold_counts
from nestnet._families.survival import Survival
from nestnet._inputs.data import Data
from nestnet._results.record import AssessmentRecord, Fold, fold_survival


def horizon_names(horizons: Sequence[float]) -> list[str]:
    return [score_name(kind, horizon) for horizon in horizons for kind in HORIZON_SCORES]


def score_horizons(
    horizons: Sequence[float],
    data: Data,
    rows: Positions,
    survival: Floats,
    censorings: Sequence[Censorings] | None = None,
) -> Floats:
    """models × `horizon_names`, from models × rows × horizons, in which NaN leaves a row out.

    Without the `censorings` of some training rows, the rows that are scored give their own.
    """
    response, weights = data.response.take(rows), data.weight_of(rows)
    assert isinstance(response, Survival)
    y, strata = response.observed(slice(None))[:, -2:], response.stratum_codes
    scores = np.full((len(survival), len(horizons), len(HORIZON_SCORES)), np.nan)
    for at, horizon in enumerate(horizons):
        known = ~np.isnan(survival[0, :, at]) & (weights > 0)
        part, mass = y[known], weights[known]
        if len(part) and (censorings or is_followed(part, horizon)):
            codes = None if strata is None else strata[known]
            fates = Fates.of(part, mass, horizon, codes, censorings[at] if censorings else None)
            scores[:, at] = [
                [score(fates, mass, each) for score in HORIZON_SCORES.values()]
                for each in survival[:, known, at]
            ]
    return scores.reshape(len(survival), -1)


def unpredicted(horizons: Sequence[float], missed: Floats, reason: str) -> str | None:
    """`missed` has the number of rows that have no prediction at each horizon."""
    pairs = zip(horizons, missed.tolist(), strict=True)
    counts = ", ".join(f"{counted(count, 'row')} at {t:g}" for t, count in pairs if count)
    return f"The scores at the horizons leave out {counts}: {reason}" if counts else None


def add_horizon_scores(
    result: AssessmentRecord,
    data: Data,
    horizons: Sequence[float],
    references: Sequence[Floats],
) -> None:
    """Scores each fold, and pools the folds as the other scores are pooled.

    `references` has, for each fold, the log risks of the baseline and of any model with only the
    unpenalised columns: on the test rows and then the training rows, without offsets.
    """
    assert result.scored_folds is not None
    times, pairs = np.array(horizons), zip(result.folds, references, strict=True)
    by_fold = [_score(result, data, *pair, times) for pair in pairs]
    scores, totals, missed = map(np.array, zip(*by_fold, strict=True))
    if not totals.any():
        raise ValueError(
            "No held-out row has a predicted survival at the horizons, since no training row of "
            "its stratum was followed that long, as when cv holds out whole strata. Use earlier "
            "horizons, or leave them out."
        )
    totals = fold_counts(totals, result.model.weighting)
    repeats = np.array([fold.repeat for fold in result.folds])
    tables = [*filter(None, (result.scores, result.baseline, result.unpenalised_scores))]
    for at, name in enumerate(horizon_names(horizons)):
        table = scores[..., at]
        counts = np.where(np.isnan(table[:, 0]), 0.0, totals[:, at // len(HORIZON_SCORES)])
        parts = (repeats == repeat for repeat in range(repeats[-1] + 1))
        means = np.mean([pool(table[part], counts[part], se=False)[0] for part in parts], axis=0)
        for kept, mean in zip(tables, means.tolist(), strict=True):
            kept[name] = mean
        result.scored_folds[name] = int(np.count_nonzero(counts))
    result.horizons = tuple(horizons)
    reason = (
        "no training row, or none of the same stratum, was followed that long. Use earlier "
        "horizons, or strata that are larger and that the folds do not hold out whole."
    )
    message = unpredicted(horizons, missed[repeats == 0].sum(0), reason)
    result.diagnostics += findings(no_hazard=message)


def _score(
    result: AssessmentRecord, data: Data, fold: Fold, references: Floats, times: Floats
) -> tuple[Floats, Floats, Floats]:
    """models × `horizon_names`; and by horizon, the weight scored and the rows left out."""
    response, test, train = data.response, fold.test, fold.train
    assert isinstance(response, Survival)
    weights, used = data.weight_of(test), data.weight_of(train) > 0
    censoring = training_censoring(response, train, data.weight_of(train), times.tolist())
    curves = [fold_survival(result, fold, times)]
    for eta in references:
        hazard = response.hazard(data.outcomes(), train[used], eta[len(test) :][used])
        log_risks = data.predictions(test, eta[None, : len(test)])
        curves.append(hazard.survival(log_risks, times, response.take(test).strata))
    known = ~np.isnan(curves[0])
    scores = score_horizons(times.tolist(), data, test, np.array(curves), censoring)
    return scores, (weights[:, None] * known).sum(axis=0), (~known[weights > 0]).sum(axis=0)
