"""The text of `help(LassoCV)` and of the other estimators, each part written once."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

Documented = TypeVar("Documented", bound=type)

_PARAMETERS = {
    "l1_ratio": "The mixing a, from 0 (ridge) to 1 (lasso), or a list to tune.",
    "family": '"gaussian"; or with the log link "poisson", "negative_binomial", "gamma" or '
    '"tweedie".',
    "power": 'For "tweedie" alone, which needs it: the power of the mean in the variance, from 1.',
    "theta": 'For "negative_binomial" alone, which needs it: the θ in the variance μ + μ² / θ.',
    "joint": "With three or more classes, whether a column enters for all of them or for none: |b| "
    "is then the norm of its coefficients.",
    "class_weight": '"balanced", which equalises the classes in each training set, or a mapping by '
    "label.",
    "pos_label": "The class of interest, for `threshold` and for scores such as the sensitivity. "
    "None is the second of two classes; with more, those scores are means over the classes.",
    "threshold": "For two classes, the probability of `pos_label` above which it is predicted: a "
    'number, "youden", or a target such as {"sensitivity": 0.9}. The last two are chosen on the '
    "rows held out in tuning.",
    "ties": 'How tied event times are handled: "efron" or "breslow".',
    "lambdas": "The candidates for λ, in any order, or a single one. None is the automatic grid.",
    "cv": 'The tuning folds: a count, "loo", fold labels, (train, test) pairs, `TimeFolds` or a '
    "scikit-learn splitter. None is 10 folds, or in `nested_cv` usually the other outer folds.",
    "rule": '"min" for the best score, "1se" for the largest λ within a standard error of it, or a '
    "function from a `Curve` to an index.",
    "scoring": "What tuning optimises: a metric's name, `loss(y, predictions)` giving each row's "
    "loss, or a `Score`. None is the MSE for a Gaussian y, the log loss for classes, and otherwise "
    "the deviance. It takes no scikit-learn scorer.",
    "weighting": '"observation" pools the held-out rows, and "fold" counts folds equally, in '
    "tuning and in `nested_cv`.",
    "standardize": "Whether the penalty applies to columns of variance 1.",
    "fit_intercept": "Whether to fit an intercept. Cox models ignore it.",
    "impute": '"mean" or "median", to fill missing values from each training set.',
    "screen": "How many columns each training set keeps, or a list to tune.",
    "screen_by": 'How `screen` ranks the columns: by "association" with y, or by "variance".',
    "preprocess": "A scikit-learn transformer, which is fitted afresh on every training set; "
    "or a list of them to tune, in which None is no transformer.",
    "penalty_factor": "The factors v, as an array or a mapping by name, in which other columns get "
    "1. 0 leaves a column unpenalised, and infinity leaves it out. Or a function that returns them "
    "from a training set's X and y, or a list of any of these to tune.",
    "feature_groups": "Columns that enter together: a label for each column, a mapping from each "
    'group\'s name to its columns, or "categories". A group of m columns has the penalty of one, '
    "with their norm in place of |b|, times √m.",
    "adaptive": "Whether each training set first tunes and fits the plain model, and then divides "
    "each factor by that fit's |b|.",
    "max_features": "The most penalised columns in the model. The grid ends there.",
    "bounds": "(lower, upper) on the coefficients, each a number, an array or a mapping by name; "
    "or a mapping from names to such pairs. A side that is None is open.",
    "relax": "A blend from 1 (the penalised fit) to 0 (its unpenalised refit), or a list to tune.",
    "convention": 'What λ means: "glmnet", as in each estimator\'s objective, "sklearn" or '
    '"textbook".',
    "tol": "The accuracy of the optimality conditions along the path, relative to the penalty.",
    "max_iter": "The most solver rounds at one λ.",
    "n_threads": "A count. None or −1 is all usable cores.",
    "random_state": "Seeds the tuning folds and `preprocess`: an integer, a NumPy generator, or "
    "None for a new draw.",
    "progress": 'Whether to show a bar. "auto" does after 2 seconds, in a terminal or notebook.',
}
_ATTRIBUTES = {
    "coef_": "The coefficients in the data's units, one for each of `feature_names_`.",
    "intercept_": "The intercept.",
    "lambda_, l1_ratio_": "The chosen candidate.",
    "screen_, screened_": "With `screen`: the chosen count, and a mask of the columns kept.",
    "relax_": "With `relax`: the chosen blend.",
    "preprocess_index_, penalty_factor_index_": "With a list of either: the position chosen.",
    "penalty_factor_": "With `adaptive`, or a function or list as `penalty_factor`: the factor of "
    "each of `feature_names_`.",
    "center_, scale_": "What standardizing subtracts from each column, and divides it by.",
    "fill_": "With `impute`: what replaces a missing value in each column.",
    "preprocess_": "With `preprocess`: the fitted transformer.",
    "feature_names_": "The columns' names after `preprocess` and before screening, with "
    "`column=level` for levels. `center_` and the other arrays by column follow them.",
    "feature_groups_": "With `feature_groups`: the name of each of those columns' groups.",
    "n_features_in_, feature_names_in_": "The number of columns of X, and their names in a frame.",
    "curve_": "The tuning `Curve`, or None if there was one candidate.",
    "path_": "The `Path` on all the rows, at the chosen `l1_ratio`, `screen` and `relax`.",
    "folds_": "The tuning `Splits`.",
    "n_iter_": "The solver's rounds on all the rows.",
    "diagnostics_": "A list of `Diagnostic`: reasons to trust the model less.",
}
_OBJECTIVE = """\
For each λ it minimises, over the coefficients b of the training set's standardized columns,

    {objective}

with row weights w and penalty factors v. It chooses λ by cross-validation, learning every step
from each training set alone, and then refits on all the rows."""


def documented(
    objective: str = "", example: str = "", **attributes: str
) -> Callable[[Documented], Documented]:
    """Completes an estimator's docstring. `attributes` add to the common ones, or replace them."""

    def complete(kind: Documented) -> Documented:
        defaults = inspect.signature(inspect.getattr_static(kind, "__init__")).parameters
        parameters = {
            f"{name} : default={defaults[name].default!r}": words
            for name, words in _PARAMETERS.items()
            if name in defaults
        }
        parts = [
            inspect.cleandoc(kind.__doc__ or ""),
            objective and _OBJECTIVE.format(objective=objective),
            _section("Parameters", parameters),
            _section("Attributes", _ATTRIBUTES | attributes),
            example and f"Examples\n--------\n{inspect.cleandoc(example)}",
        ]
        kind.__doc__ = "\n\n".join(filter(None, parts))
        return kind

    return complete


def _section(title: str, entries: Mapping[str, str]) -> str:
    indented = partial(textwrap.fill, width=92, initial_indent="    ", subsequent_indent="    ")
    lines = (f"{name}\n{indented(words)}" for name, words in entries.items())
    return "\n".join([title, "-" * len(title), *lines])
