"""What an assessment says about itself: what was measured, how, and what to be wary of."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nestnet._common.types import Columns
from nestnet._display.layout import Document, Grid, counted, number, shortened
from nestnet._estimators.coefficients import has_groups, unpenalised_mask, variable_names
from nestnet._estimators.description import (
    candidate_words,
    decision_words,
    printed_columns,
    procedure,
    usage_words,
)
from nestnet._families.decision import Decision
from nestnet._families.hazard import strata_words
from nestnet._families.horizon_scores import HORIZON_SCORES, score_name
from nestnet._families.metrics import metric_named
from nestnet._folds.splits import Splits
from nestnet._results.record import AssessmentRecord, Result, adds_to_unpenalised
from nestnet._results.tables import group_table, ranked_coefficients

#: How many coefficients are shown.
_LEADING = 5


def describe(result: AssessmentRecord) -> Document:
    model, inner = result.model._as_fitted(), "None, since nothing is tuned."
    if result.tuning_score is not None:
        inner = _design([fold.model.folds_ for fold in result.folds]) + "."
    sections: dict[str, list[str | Grid]] = {
        "Procedure": [procedure(model)],
        "Response": list(response_words(result)),
        "Outer folds": [_outer(result)],
        "Inner folds": [inner],
        "Loss": [_loss(result)],
        "Score": list(_score(result)),
        "Spread": [_score_range(result)],
    }
    if result.interval is not None:
        sections["Interval"] = list(_interval(result, *result.interval))
    if result.tuning_score is not None:
        sections["Tuning score"] = [f"{number(result.tuning_score)}. {_tuning_caveat(result)}"]
    sections["Final model"] = list(_final(result))
    return report_of("Nested cross-validation", result, sections)


def report_of(method: str, result: Result, sections: dict[str, list[str | Grid]]) -> Document:
    """The sections that have something to say, between a title and the diagnostics."""
    kept = {heading: blocks for heading, blocks in sections.items() if blocks}
    kept["Diagnostics"] = [*map(str, result.diagnostics)] or ["None."]
    groups = "" if result.n_groups is None else f" in {counted(result.n_groups, 'group')}"
    title = f"{method} of {type(result.model).__name__} on {len(result.y):,} rows{groups}"
    return Document(title, kept)


def direction(result: Result) -> str:
    return f"{'Higher' if result.greater_is_better else 'Lower'} is better"


def response_words(result: Result) -> list[str]:
    """What the family says of y, among the rows that have weight."""
    y = result.y if result.sample_weight is None else result.y[result.sample_weight > 0]
    model = result.model._fitted
    return model.family.describe(y, model.labels) + strata_words(model.strata)


def _span(values: Sequence[int]) -> str:
    low, high = min(values), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _design(every: Sequence[Splits], repeats: str = "") -> str:
    sizes = []
    for splits in every:
        counts = np.bincount(splits.labels, minlength=splits.cells).tolist()
        sizes += [len(splits.labels) - sum(counts[c] for c in out) for out, _ in splits.pairs]
    folds = _span([len(splits) for splits in every])
    return (
        f"{folds} {'split' if folds == '1' else 'folds'} ({every[0].design}){repeats}, "
        f"training on {_span(sizes)} rows"
    )


def _outer(result: AssessmentRecord) -> str:
    every = [fold.splits for fold in result.folds if fold.index == 0]
    design = _design(every, f", repeated {len(every)} times" if len(every) > 1 else "")
    tested = _tested(every[0]).sum()
    return design + ("." if tested == len(result.y) else f" and testing {tested:,} in all.")


def _counts_trials(result: Result) -> bool:
    return result.y.ndim > 1 and result.model._fitted.classes is not None


def weight_words(result: Result) -> str:
    """With binomial counts, a result's `sample_weight` includes the trials."""
    weights = result.sample_weight
    if weights is None or (_counts_trials(result) and (weights == result.y.sum(axis=1)).all()):
        return ""
    return ", using sample_weight"


def _loss(result: AssessmentRecord) -> str:
    metric = metric_named(result.scoring, result.greater_is_better)
    pooled = result.model._as_fitted().weighting == "observation"
    weighting = "pooled over held-out rows" if pooled else "with folds weighed equally"
    units = metric.units.replace("row", "trial") if _counts_trials(result) else metric.units
    return f"{metric.title} {units}, {weighting}{weight_words(result)}. {direction(result)}."


def _score(result: AssessmentRecord) -> Iterator[str | Grid]:
    scoring, forced = result.scoring, result.unpenalised_scores
    against = f"{number(result.baseline[scoring])} for a baseline with no predictors"
    if forced is not None:
        against += f" and {number(forced[scoring])} for the unpenalised columns alone"
    yield (
        f"{metric_named(scoring).title} {number(result.score)} on held-out rows, against {against}."
        + _gain(result)
    )
    rows = {"nested": result.scores, "unpenalised": forced, "baseline": result.baseline}
    # Each horizon has a table of its own.
    timed = [[score_name(kind, t) for kind in HORIZON_SCORES] for t in result.horizons]
    others = [name for name in result.scores if not any(name in names for names in timed)]
    for names in (others, *timed):
        if len(names) > 1:
            header = ["", *(metric_named(name).label for name in names)]
            body = ([row, *(number(of[name]) for name in names)] for row, of in rows.items() if of)
            yield Grid([header, *body])
    total = len(result.folds)
    for name, count in (result.scored_folds or {}).items():
        metric = metric_named(name)
        if metric.is_users and count < total:
            yield f"{metric.title} is from {count:,} of {counted(total, 'fold')}."
        elif count < total and metric.whole_fold and not metric.pooled:
            yield (
                f"The {metric.label} is from {count:,} of {counted(total, 'fold')}: the rest have "
                f"no {metric.needs or 'pair to rank'}."
            )
    # Groups differ in their rates, and pairs within a fold do not show how well that is predicted.
    auc = result.scores.get("auc")
    if auc is not None and total > 1 and (result.n_groups is not None or np.isnan(auc)):
        yield (
            f"The AUC over all held-out rows is {number(result.pooled_auc or 0.0)}, beside "
            f"{number(auc)} within folds."
        )


def _gain(result: AssessmentRecord) -> str:
    if not np.isfinite(gain := result.gain):
        return ""
    metric = metric_named(result.scoring)
    loss = metric.loss_label or metric.label
    change = f"{100 * abs(gain):,.{0 if 0.1 <= abs(gain) < 0.99 else 1}f}%"
    if adds_to_unpenalised(result):
        return f" The penalised columns {'lower' if gain >= 0 else 'raise'} the {loss} by {change}."
    return f" The model {'lowers' if gain >= 0 else 'raises'} the {loss} by {change}."


def _tuning_caveat(result: AssessmentRecord) -> str:
    """Selection flatters the tuning score, but that shows only beside the same loss and scale."""
    model, scoring, outer = result.model._as_fitted(), result.scoring, result.folds[0].splits
    family, tuning = model._fitted.family, model.folds_
    same_rows = np.array_equal(_tested(tuning), _tested(outer))
    metric = metric_named(scoring)
    # With two classes, their weights cancel from every pair that is ranked.
    cancels = metric.pairwise and model._fitted.path.levels.size == 1
    if getattr(model, "class_weight", None) is not None and not cancels:
        reason = "uses the class weights"
    elif (metric.of_table or scoring == "error") and Decision.of(model).rule:
        reason = "gives each tuning fold a threshold of its own"
    elif scoring == "r2" and not same_rows:
        reason = "is a share of the variance of other rows"
    elif family.needs_training_rows(metric.base) and not (same_rows and len(tuning) == len(outer)):
        reason = "comes from risk sets of other sizes"
    else:
        return "It is optimistic, since it chose the model: report the nested score."
    return (
        f"It {reason}, so it cannot be compared with the nested score, which is the one to report."
    )


def _tested(splits: Splits) -> Any:
    """Which rows some split holds out."""
    return splits.mask(tuple({cell for _, test in splits.pairs for cell in test}))


def _score_range(result: AssessmentRecord) -> str:
    scores = [fold.score for fold in result.folds if not np.isnan(fold.score)]
    if len(scores) < 2:
        reason = "only one split is scored" if scores else "no fold has a score of its own"
        return f"Unknown, since {reason}."
    spread = f"Folds {number(min(scores))} to {number(max(scores))}"
    if len(repeats := result.repeat_scores) > 1:
        spread += f"; repeats {number(repeats.min())} to {number(repeats.max())}"
    return f"{spread}. Not a confidence interval, since training sets overlap."


def _interval(result: AssessmentRecord, low: float, high: float) -> Iterator[str | Grid]:
    level = "" if result.interval_level is None else f"{100 * result.interval_level:g}% "
    yield (
        f"{number(low)} to {number(high)}: a {level}confidence interval for the final model's "
        f"{metric_named(result.scoring).label} on new data"
        + (f" ({result.interval_method})." if result.interval_method else ".")
    )
    if result.gain_interval is not None:
        span = " to ".join(f"{100 * end + 0.0:,.1f}%" for end in result.gain_interval)
        over = "the unpenalised columns alone" if adds_to_unpenalised(result) else "the baseline"
        unclear = result.gain_interval[0] <= 0 <= result.gain_interval[1]
        yield f"Its gain over {over} is from {span}{', so it may have none' * unclear}."
    if len(intervals := result.intervals or {}) > 1:
        rows = [[metric_named(name).label, *map(number, ends)] for name, ends in intervals.items()]
        yield Grid([["", "low", "high"], *rows])


def _final(result: AssessmentRecord) -> Iterator[str | Grid]:
    model, single = result.model._as_fitted(), len(result.folds) == 1
    rows = f"the {len(result.folds[0].train):,} training" if single else f"all {len(result.y):,}"
    forced = unpenalised_mask(model)
    yield f"{candidate_words(model)}, fitted on {rows} rows. {usage_words(model)}"
    yield from decision_words(model)
    grouped, folds = has_groups(model), len(result.folds)
    table = group_table(result) if grouped else ranked_coefficients(result)
    shown = min(_LEADING, int(np.count_nonzero(table["norm" if grouped else "coefficient"])))
    if not shown:
        return
    columns = printed_columns(table, shown)
    if not single:
        cells = [
            "unpenalised"
            if "unpenalised" in table and table["unpenalised"][k]
            else f"{table['selection_frequency'][k] * folds:.0f}/{folds} folds"
            for k in range(shown)
        ]
        columns.append(["selected in", *cells])
    yield Grid(list(zip(*columns, strict=True)))
    if not (single or grouped):
        yield from _categories(result, table, set(variable_names(model)[forced]))
    if not forced.all():
        kind = "group" if grouped else "column"
        yield f"Selection shows that a {kind} was used in prediction. It is not a finding."


def _categories(result: AssessmentRecord, table: Columns, unpenalised: set[str]) -> Iterator[str]:
    encoding, folds = result.model.path_.encoding, len(result.folds)
    inputs = encoding.input_names()
    if categories := {inputs[j] for j in encoding.levels} - unpenalised:
        frequency = dict(zip(table["variable"], table["variable_frequency"], strict=True))
        ranked = sorted((v for v in frequency if v in categories), key=lambda v: -frequency[v])
        counts = (f"{shortened(v)} {frequency[v] * folds:.0f}/{folds}" for v in ranked[:_LEADING])
        more = f", and {len(ranked) - _LEADING:,} more" * (len(ranked) > _LEADING)
        yield f"Folds that selected any level: {', '.join(counts)}{more}."
