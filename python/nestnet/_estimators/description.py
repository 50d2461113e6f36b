"""A fitted model in words."""

import re
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from nestnet._common.types import Columns
from nestnet._display.layout import Document, Grid, counted, listed, number, shortened
from nestnet._estimators.attributes import Attributes
from nestnet._estimators.coefficients import (
    coefficient_columns,
    count_selected,
    group_columns,
    has_groups,
    largest_first,
    selected_columns,
    tuning_score,
    unpenalised_mask,
    variable_names,
)
from nestnet._families.classes import class_words
from nestnet._families.decision import Decision, of_interest
from nestnet._families.hazard import strata_words
from nestnet._families.metrics import metric_named
from nestnet._inputs.candidates import Setting, listed_factors, listed_preprocess
from nestnet._model.file import PENALTY_KINDS

#: The most coefficients in a summary, and on a page.
_SHOWN, _ON_A_PAGE = 20, 50
_RULES = {"min": 'the best score ("min")', "1se": 'the one-standard-error rule ("1se")'}


def procedure(model: Attributes) -> str:
    return f"{_model(model)} {_grid(model)}"


def _candidates(values: Any) -> str:
    """The candidates of a setting."""
    words = [number(value) for value in np.ravel(values)]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"


def penalty_kinds(model: Attributes) -> list[str]:
    """The words that qualify its penalty. A loaded model has them from its file."""
    if not hasattr(model, "folds_") and hasattr(model, "_saved_kinds"):
        return [*model._saved_kinds]
    joint = getattr(model, "joint", False) and model._fitted.family.centres_intercepts
    return [*compress(PENALTY_KINDS, (model.adaptive, joint, has_groups(model)))]


def _penalty(model: Attributes) -> str:
    ratios = set(np.ravel(model.l1_ratio).tolist())
    mixed = f"elastic net (l1_ratio {_candidates(model.l1_ratio)})"
    penalty = "lasso" if ratios == {1} else "ridge" if ratios == {0} else mixed
    return " ".join([model._fitted.family.title, *penalty_kinds(model), penalty])


def _model(model: Attributes) -> str:
    """The family, the penalty and the steps."""
    unit = "penalised group" if has_groups(model) else "penalised column"
    details = {
        "class weights": getattr(model, "class_weight", None) is not None,
        "an offset": model._fitted.path.uses_offset,
        "no intercept": not model.fit_intercept,
        _factors(model.penalty_factor): model.penalty_factor is not None,
        f"at most {counted(model.max_features or 0, unit)}": model.max_features,
        "bounds": model.bounds is not None,
    }
    extras = model._family().details() + [detail for detail, applies in details.items() if applies]
    if model.relax is not None:
        extras.append(f"relax {_candidates(model.relax)}")
    return (
        _penalty(model)
        + (f" with {', '.join(extras)}" if extras else "")
        + f', in the "{model.convention}" convention. Steps in each training set: '
        + f"{', '.join(_steps(model))}."
    )


def _name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _factors(value: Any) -> str:
    if callable(value):
        return f"penalty factors from {_name(value)}"
    choices = len(listed_factors(value))
    return "penalty factors" if choices == 1 else f"one of {choices} sets of penalty factors"


def _transformer(value: Any) -> str:
    """A pipeline goes by its steps. No address is shown, as it would differ from run to run."""
    if value is None:
        return "no transformer"
    if isinstance(getattr(value, "steps", None), list):
        steps = [step for _, step in value.steps if step not in (None, "passthrough")]
        return f"[{', then '.join(map(_transformer, steps))}]"
    words = re.sub(r"<function (\S+) at 0x\w+>", r"\1", " ".join(repr(value).split()))
    return shortened(re.sub(r" at 0x\w+", "", words), 70)


def _steps(model: Attributes) -> Iterator[str]:
    if model.preprocess is not None:
        yield " or ".join(map(_transformer, listed_preprocess(model.preprocess).values()))
    if levels := model._fitted.path.encoding.levels:
        yield f"one-hot encode {counted(len(levels), 'column')}"
    if model.impute is not None:
        yield f"impute the {model.impute}"
    if model.screen is not None:
        kind = "groups" if has_groups(model) else "columns"
        yield f"keep the top {_candidates(model.screen)} {kind} by {model.screen_by}"
    if model.standardize:
        yield "standardize"
    yield "fit"


def _grid(model: Attributes) -> str:
    """The candidates and the rule."""
    if model.curve_ is None:
        return f"Lambda is fixed at {number(model.lambda_)}."
    lambdas = np.unique(model.curve_.lambdas)
    grid = f"{len(lambdas):,} lambdas from {number(lambdas[-1], 3)} to {number(lambdas[0], 3)}"
    if len(lambdas) == 1:
        grid = f"the one lambda {number(lambdas[0], 3)}"
    rule = f"the rule {_name(model.rule)}" if callable(model.rule) else _RULES[model.rule]
    if model.lambdas is None:
        return f"Tuned by {rule} on an automatic grid (for the final model, {grid})."
    return f"Tuned by {rule} on a given grid of {grid}."


def candidate_words(model: Attributes) -> str:
    """The chosen λ, and the other settings that were tuned."""
    tuned = [name for name in Setting._fields if np.size(getattr(model, name, ())) > 1]
    settings = [f"{name} {number(getattr(model, f'{name}_'))}" for name in tuned]
    if hasattr(model, "preprocess_index_"):
        settings.append(_transformer(model.preprocess[model.preprocess_index_]))
    if hasattr(model, "penalty_factor_index_"):
        settings.append(f"penalty_factor[{model.penalty_factor_index_}]")
    return ", ".join([f"Lambda {number(model.lambda_)}", *settings])


def usage_words(model: Attributes) -> str:
    forced, variables = unpenalised_mask(model), variable_names(model)
    kind = "penalised column" if forced.any() else "column"
    uses = f"{len(selected_columns(model)):,} of {counted(len(forced) - forced.sum(), kind)}"
    if has_groups(model):
        groups = len(set(model.feature_groups_[~forced]) - set(model.feature_groups_[forced]))
        uses = f"{count_selected(model):,} of {counted(groups, 'group')}, with {uses}"
    if forced.any():
        # A category goes by its name if all its levels are unpenalised.
        partly = set(variables[~forced])
        pairs = zip(variables[forced], model.feature_names_[forced], strict=True)
        names = listed(list(dict.fromkeys(name if v in partly else v for v, name in pairs)), 10)
        uses = f"the unpenalised {names}" + ("" if forced.all() else f", and {uses}")
    return f"It uses {uses}."


def decision_words(model: Attributes) -> Iterator[str]:
    """The class of interest and the threshold, unless they are the defaults."""
    fitted = model._fitted
    if fitted.classes is None:
        return
    decision = Decision.of(model)
    label = class_words(fitted.classes.tolist()[of_interest(fitted.positive)])
    if not decision.picks_likeliest:
        rule = decision.rule
        aim = "Youden's index" if rule == "youden" else f"a {rule} of {decision.value:g}"
        yield (
            f"It predicts class {label} where its probability is above {number(fitted.threshold)}"
            + (f", chosen for {aim} on the rows held out in tuning." if rule else ".")
        )
    elif fitted.positive is not None:
        yield f"The class of interest is {label}."
    if fitted.positive == 0 and len(fitted.classes) == 2:
        yield (
            f"The coefficients are log odds of {class_words(fitted.classes.tolist()[1])}, so a "
            f"negative one makes {label} likelier."
        )


def printed_columns(table: Columns, count: int) -> list[list[str]]:
    """The first rows of a table of coefficients or of groups, as text under their headers."""
    styles: Columns
    if "norm" in table:
        styles = {"group": str, "n_columns": "{:,}".format, "norm": number}
    else:
        styles = dict.fromkeys(("column", "class", "response"), str)
        styles |= dict.fromkeys(("coefficient", "standardized"), number)
    return [
        [name.removeprefix("n_"), *map(style, table[name][:count].tolist())]
        for name, style in styles.items()
        if name in table
    ]


def summarise(model: Attributes) -> Document:
    """A model from a file or from `Models` does not know how it was tuned, and says less."""
    fitted, loaded = model._fitted, not hasattr(model, "folds_")
    kept = " with ".join([_penalty(model), *model._family().details()])
    sections: dict[str, list[str | Grid]] = {
        "Procedure": [f"{kept}, kept without its tuning." if loaded else procedure(model)]
    }
    if fitted.classes is not None:
        names = [*map(class_words, fitted.classes.tolist())]
        two = f"Models the probability of class {names[1]}, against {names[0]}."
        sections["Response"] = [two if len(names) == 2 else f"Classes {', '.join(names)}."]
    if fitted.responses is not None:
        sections["Response"] = [f"Responses {listed(fitted.responses.tolist(), 10)}."]
    if fitted.strata is not None:
        sections["Response"] = [*strata_words(fitted.strata)]
    if not loaded and (curve := model.curve_) is not None:
        sections["Tuning score"] = [
            f"{metric_named(curve.scoring).title} {number(tuning_score(model))}, on "
            f"{counted(len(model.folds_), 'fold')} ({model.folds_.design}). It is optimistic, "
            "since it chose the model: use nested_cv for a score to report."
        ]
    sections["Model"] = [
        f"{candidate_words(model)}. {usage_words(model)}",
        *decision_words(model),
        *_coefficients(model, _SHOWN),
    ]
    if not loaded:
        sections["Diagnostics"] = [*map(str, model.diagnostics_)] or ["None."]
    return Document(f"A fitted {type(model).__name__}", sections)


def with_coefficients(report: Document, model: Attributes) -> Document:
    table = list(_coefficients(model._as_fitted(), _ON_A_PAGE))
    return Document(report.title, report.sections | {"Coefficients": table})


def _coefficients(model: Attributes, most: int) -> Iterator[str | Grid]:
    def largest(table: Columns, used: int) -> Grid:
        return Grid(list(zip(*printed_columns(table, min(used, most)), strict=True)))

    if has_groups(model) and (groups := group_columns(model))["norm"].any():
        yield largest(groups, int(np.count_nonzero(groups["norm"])))
    table = largest_first(coefficient_columns(model))
    if used := int(np.count_nonzero(table["coefficient"])):
        yield largest(table, used)
    if used > most:
        yield f"These are the largest of {used:,}; to_frame() has them all."
    intercepts = [*map(number, np.ravel(model.intercept_).tolist())]
    purpose = "" if model._fitted.event_times is None else ", which only centres the log risk"
    yield f"Intercept{'s' * (len(intercepts) > 1)} {', '.join(intercepts)}{purpose}."
