"""What an assessment says about itself: what was measured, how, and what to be wary of."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _tables
from ._layout import Document, Grid, counted, listed, number, shortened
from ._metrics import METRICS
from ._procedure import procedure
from ._response import CLASSIFICATION
from ._splits import Splits

if TYPE_CHECKING:
    from ._assessment import Assessment

#: How many coefficients are shown.
_LEADING = 5
_UNITS = {
    "mse": "in squared units of y",
    "rmse": "in units of y",
    "mae": "in units of y",
    "r2": "as a share of the variance of y",
    "log_loss": "in nats per row",
    "error": "as a share of rows",
    "brier": "in squared probability",
    "auc": "as a share of the pairs within a fold",
    "concordance": "as a share of the pairs within a fold",
    "deviance": "per row",
}
#: What a gain is a share of, where that is not the score itself.
_LOSSES = {
    "r2": "squared error",
    "auc": "misranking of pairs",
    "concordance": "misranking of pairs",
}
#: How many classes are counted.
_CLASSES = 10


def label(scoring: str) -> str:
    """A metric's name in prose."""
    return METRICS[scoring].label if scoring in METRICS else scoring


def title(scoring: str) -> str:
    """A metric's name at the start of a sentence. A user's function keeps its own."""
    name = label(scoring)
    return name[0].upper() + name[1:] if scoring in METRICS else name


def describe(result: "Assessment") -> Document:
    model, tuned = result.model, result.tuning_score is not None
    sections: dict[str, list[str | Grid]] = {
        "Procedure": [procedure(model)],
        "Response": list(_response(result)),
        "Outer folds": [_outer(result)],
        "Inner folds": [
            _design([fold.model.folds_ for fold in result.folds]) + "."
            if tuned
            else "None, since nothing is tuned."
        ],
        "Loss": [_loss(result)],
        "Score": list(_score(result)),
        "Spread": [_spread(result)],
    }
    if result.interval is not None:
        sections["Interval"] = [_interval(result, *result.interval)]
    if result.tuning_score is not None:
        sections["Tuning score"] = [f"{number(result.tuning_score)}. {_tuning_caveat(result)}"]
    sections["Final model"] = list(_final(result))
    sections["Diagnostics"] = [*map(str, result.diagnostics)] or ["None."]
    sections = {heading: blocks for heading, blocks in sections.items() if blocks}
    groups = "" if result.n_groups is None else f" in {counted(result.n_groups, 'group')}"
    rows = f"{len(result.y):,} rows{groups}"
    return Document(f"Nested cross-validation of {type(model).__name__} on {rows}", sections)


def _response(result: "Assessment") -> Iterator[str]:
    """The counts of classes or events, among the rows that have weight."""
    family = result.model.path_.family
    y = result.y if result.sample_weight is None else result.y[result.sample_weight > 0]
    if family == "cox":
        events = int(np.count_nonzero(y[:, 1]))
        yield f"{counted(events, 'event')} and {counted(len(y) - events, 'censored row')}."
    elif family in CLASSIFICATION:
        labels, sizes = result.model.classes_.tolist(), Counter(y.tolist())
        names = [repr(shortened(name)) if isinstance(name, str) else str(name) for name in labels]
        counts = [f"{n} ({counted(sizes[k], 'row')})" for n, k in zip(names, labels, strict=True)]
        if family == "binomial":
            yield f"Models the probability of class {counts[1]}, against {counts[0]}."
        else:
            more = ", ..." * (len(counts) > _CLASSES)
            yield f"{counted(len(counts), 'class')}: {', '.join(counts[:_CLASSES])}{more or '.'}"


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


def _outer(result: "Assessment") -> str:
    every = [fold.splits for fold in result.folds if fold.index == 0]
    design = _design(every, f", repeated {len(every)} times" if len(every) > 1 else "")
    tested = _tested(every[0]).sum()
    return design + ("." if tested == len(result.y) else f" and testing {tested:,} in all.")


def _loss(result: "Assessment") -> str:
    weighting = (
        "pooled over held-out rows"
        if result.model.weighting == "observation"
        else "with folds weighed equally"
    )
    return (
        f"{title(result.scoring)} {_UNITS.get(result.scoring, '(your own loss)')}, {weighting}"
        + ("" if result.sample_weight is None else ", using sample_weight")
        + f". {'Higher' if result.greater_is_better else 'Lower'} is better."
    )


def _score(result: "Assessment") -> Iterator[str | Grid]:
    scoring, forced = result.scoring, result.unpenalised_scores
    against = f"{number(result.baseline[scoring])} for a baseline with no predictors"
    if forced is not None:
        against += f" and {number(forced[scoring])} for the unpenalised columns alone"
    yield (
        f"{title(scoring)} {number(result.score)} on held-out rows, against {against}."
        + _gain(result)
    )
    if len(result.scores) > 1:
        rows = {"nested": result.scores, "unpenalised": forced, "baseline": result.baseline}
        yield Grid(
            [
                ["", *map(label, result.scores)],
                *([name, *map(number, scores.values())] for name, scores in rows.items() if scores),
            ]
        )
    total = len(result.folds)
    for name, count in (result.scored_folds or {}).items():
        if count < total and name in METRICS and METRICS[name].pairwise:
            yield (
                f"The {label(name)} is from {count:,} of {counted(total, 'fold')}: the rest have "
                "no pair to rank."
            )
    # Groups differ in their rates, and pairs within a fold do not show how well that is predicted.
    auc = result.scores.get("auc")
    if auc is not None and total > 1 and (result.n_groups is not None or np.isnan(auc)):
        yield (
            f"The AUC over all held-out rows is {number(pooled_auc(result) or 0.0)}, beside "
            f"{number(auc)} within folds."
        )


def _gain(result: "Assessment") -> str:
    if not np.isfinite(gain := result.gain):
        return ""
    loss = _LOSSES.get(result.scoring, label(result.scoring))
    change = f"{100 * abs(gain):,.{0 if 0.1 <= abs(gain) < 0.99 else 1}f}%"
    if _tables.adds_to_unpenalised(result):
        return f" The penalised columns {'lower' if gain >= 0 else 'raise'} the {loss} by {change}."
    return f" The model {'lowers' if gain >= 0 else 'raises'} the {loss} by {change}."


def pooled_auc(result: "Assessment") -> float | None:
    if (family := result.model.path_.family) not in CLASSIFICATION:
        return None
    position = {name: k for k, name in enumerate(result.model.classes_.tolist())}
    codes = np.array([[position[name] for name in result.y.tolist()]], dtype=np.float64)
    outputs, areas = len(position) if family == "multinomial" else 1, []
    truth = _core.Outcomes(_core.Family(family, classes=outputs), codes, result.sample_weight)
    for repeat in range(len(result.repeat_scores)):
        folds = [fold for fold in result.folds if fold.repeat == repeat]
        rows = np.concatenate([fold.test for fold in folds]).astype(np.uint32)
        with np.errstate(divide="ignore"):
            logs = np.log(np.concatenate([fold.predictions for fold in folds]).T)
        eta = logs if outputs > 1 else logs[1:] - logs[:1]
        areas.append(truth.score(rows, np.ascontiguousarray(eta[None]), ["auc"])[0, 0])
    return float(np.mean(areas))


def _tuning_caveat(result: "Assessment") -> str:
    """Selection flatters the tuning score, but that shows only beside the same loss and scale."""
    model, scoring, outer = result.model, result.scoring, result.folds[0].splits
    family, tuning = model.path_.family, model.folds_
    same_rows = np.array_equal(_tested(tuning), _tested(outer))
    if getattr(model, "class_weight", None) is not None and (family, scoring) != (
        "binomial",
        "auc",
    ):
        reason = "uses the class weights"
    elif scoring == "r2" and not same_rows:
        reason = "is a share of the variance of other rows"
    elif (family, scoring) == ("cox", "deviance") and not (same_rows and len(tuning) == len(outer)):
        reason = "comes from risk sets of other sizes"
    else:
        return "It is optimistic, since it chose the model: report the nested score."
    return (
        f"It {reason}, so it cannot be compared with the nested score, which is the one to report."
    )


def _tested(splits: Splits) -> Any:
    """Which rows some split holds out."""
    return splits.mask(tuple({cell for _, test in splits.pairs for cell in test}))


def _spread(result: "Assessment") -> str:
    scores = [fold.score for fold in result.folds if not np.isnan(fold.score)]
    if len(scores) < 2:
        return "Unknown, since only one split is scored."
    repeats = result.repeat_scores
    return (
        f"Folds {number(min(scores))} to {number(max(scores))}"
        + (
            f"; repeats {number(repeats.min())} to {number(repeats.max())}"
            if len(repeats) > 1
            else ""
        )
        + ". Not a confidence interval, since training sets overlap."
    )


def _interval(result: "Assessment", low: float, high: float) -> str:
    level = "" if result.interval_level is None else f"{100 * result.interval_level:g}% "
    return (
        f"{number(low)} to {number(high)}: a {level}confidence interval for the final model's "
        f"{label(result.scoring)} on new data"
        + (f" ({result.interval_method})." if result.interval_method else ".")
    )


def _final(result: "Assessment") -> Iterator[str | Grid]:
    model, single = result.model, len(result.folds) == 1
    chosen = [f"Lambda {number(model.lambda_)}"] + [
        f"{name} {number(getattr(model, f'{name}_'))}"
        for name in ("l1_ratio", "screen", "relax")
        if np.size(getattr(model, name)) > 1
    ]
    rows = f"the {len(result.folds[0].train):,} training" if single else f"all {len(result.y):,}"
    forced, variables = _tables.unpenalised(model), _tables.variables(model)
    kind = "penalised column" if forced.any() else "column"
    uses = f"{len(_tables.selected(model)):,} of {counted(len(forced) - forced.sum(), kind)}"
    if forced.any():
        # A category goes by its name if all its levels are unpenalised.
        partly = set(variables[~forced])
        pairs = zip(variables[forced], model.feature_names_[forced], strict=True)
        names = listed(list(dict.fromkeys(name if v in partly else v for v, name in pairs)), 10)
        uses = f"the unpenalised {names}" + ("" if forced.all() else f", and {uses}")
    yield f"{', '.join(chosen)}, fitted on {rows} rows. It uses {uses}."
    table, folds = _tables.coefficients(result), len(result.folds)
    if not (shown := min(_LEADING, int(np.count_nonzero(table["coefficient"])))):
        return
    columns = [
        [name, *map(str if isinstance(table[name], list) else number, table[name][:shown])]
        for name in ("column", "class", "coefficient", "standardized")
        if name in table
    ]
    if not single:
        cells = [
            "unpenalised"
            if "unpenalised" in table and table["unpenalised"][k]
            else f"{table['selection_frequency'][k] * folds:.0f}/{folds} folds"
            for k in range(shown)
        ]
        columns.append(["selected in", *cells])
    yield Grid(list(zip(*columns, strict=True)))
    inputs = model.path_.encoding.input_names()
    categories = {inputs[j] for j in model.path_.encoding.levels} - set(variables[forced])
    if categories and not single:
        shares = dict(zip(table["variable"], table["variable_frequency"], strict=True))
        ranked = sorted(filter(categories.__contains__, shares), key=lambda name: -shares[name])
        counts = (f"{shortened(v)} {shares[v] * folds:.0f}/{folds}" for v in ranked[:_LEADING])
        more = f", and {len(ranked) - _LEADING:,} more" * (len(ranked) > _LEADING)
        yield f"Folds that selected any level: {', '.join(counts)}{more}."
    if not forced.all():
        yield "Selection shows that a column was used in prediction. It is not a finding."
