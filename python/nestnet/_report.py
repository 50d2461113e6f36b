"""What an assessment says about itself: what was measured, how, and what to be wary of."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _tables
from ._layout import Document, Grid, counted, number, shortened
from ._metrics import METRICS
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
_FAMILIES = {"binomial": "Logistic", "cox": "Cox"}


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
        "Procedure": [f"{_model(model)} {_grid(model)}"],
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
        sections["Tuning score"] = [
            f"{number(result.tuning_score)}. It is optimistic, since it chose the model: report "
            "the nested score."
        ]
    sections["Final model"] = list(_final(result))
    sections["Diagnostics"] = [*map(str, result.diagnostics)] or ["None."]
    groups = "" if result.n_groups is None else f" in {counted(result.n_groups, 'group')}"
    rows = f"{len(result.y):,} rows{groups}"
    return Document(f"Nested cross-validation of {type(model).__name__} on {rows}", sections)


def _listed(values: Any) -> str:
    """The candidates of a setting."""
    own = [number(value) for value in np.ravel(values)]
    return own[0] if len(own) == 1 else f"{', '.join(own[:-1])} or {own[-1]}"


def _model(model: Any) -> str:
    """The family, the penalty and the steps."""
    family, ratios = model.path_.family, set(np.ravel(model.l1_ratio).tolist())
    mixed = f"elastic net (l1_ratio {_listed(model.l1_ratio)})"
    penalty = "lasso" if ratios == {1} else "ridge" if ratios == {0} else mixed
    details = {
        f"power {getattr(model, 'power', None)}": family == "tweedie",
        f"{getattr(model, 'ties', '').title()} ties": family == "cox",
        "class weights": getattr(model, "class_weight", None) is not None,
        "an offset": model.path_.uses_offset,
        "no intercept": not model.fit_intercept,
        "penalty factors": model.penalty_factor is not None,
        "bounds": model.bounds is not None,
    }
    extras = [detail for detail, applies in details.items() if applies]
    if model.relax is not None:
        extras.append(f"relax {_listed(model.relax)}")
    return (
        f"{_FAMILIES.get(family, family.title())} {penalty}"
        + (f" with {', '.join(extras)}" if extras else "")
        + f', in the "{model.convention}" convention. Steps in each training set: '
        + f"{', '.join(_steps(model))}."
    )


def _steps(model: Any) -> Iterator[str]:
    if model.preprocess is not None:
        yield shortened(" ".join(repr(model.preprocess).split()), 70)
    if levels := model.path_.encoding.levels:
        yield f"one-hot encode {counted(len(levels), 'column')}"
    if model.impute is not None:
        yield f"impute the {model.impute}"
    if model.screen is not None:
        yield f"keep the top {_listed(model.screen)} columns by {model.screen_by}"
    if model.standardize:
        yield "standardize"
    yield "fit"


def _grid(model: Any) -> str:
    """The candidates and the rule."""
    if model.curve_ is None:
        return f"Lambda is fixed at {number(model.lambda_)}."
    lambdas = np.unique(model.curve_.lambdas)
    grid = (
        f"{counted(len(lambdas), 'lambda')} from {number(lambdas[-1], 3)} to "
        f"{number(lambdas[0], 3)}"
    )
    rule = (
        f"the rule {getattr(model.rule, '__name__', type(model.rule).__name__)}"
        if callable(model.rule)
        else {"min": 'the best score ("min")', "1se": 'the one-standard-error rule ("1se")'}[
            model.rule
        ]
    )
    if model.lambdas is None:
        return f"Tuned by {rule} on an automatic grid (for the final model, {grid})."
    return f"Tuned by {rule} on a given grid of {grid}."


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
    tested = every[0].mask(tuple({cell for _, test in every[0].pairs for cell in test})).sum()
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
    yield (
        f"{title(result.scoring)} {number(result.score)} on held-out rows, against "
        f"{number(result.baseline[result.scoring])} for a baseline with no predictors."
    )
    if len(result.scores) > 1:
        yield Grid(
            [
                ["", *map(label, result.scores)],
                ["nested", *map(number, result.scores.values())],
                ["baseline", *(number(result.baseline[name]) for name in result.scores)],
            ]
        )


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
    yield (
        f"{', '.join(chosen)}, fitted on {rows} rows. It uses {len(_tables.selected(model)):,} of "
        f"{counted(len(model.scale_), 'column')}."
    )
    table = _tables.coefficients(result)
    if not (shown := min(_LEADING, int(np.count_nonzero(table["coefficient"])))):
        return
    shares = table.pop("selection_frequency")[:shown]
    columns = [
        [name, *map(str if isinstance(values, list) else number, values[:shown])]
        for name, values in table.items()
    ]
    if not single:
        folds = len(result.folds)
        columns.append(["selected in", *(f"{share * folds:.0f}/{folds} folds" for share in shares)])
    yield Grid(list(zip(*columns, strict=True)))
    yield "Selection shows that a column was used in prediction. It is not a finding."
