"""Everything learned from a training set is a function of its rows and the settings alone."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression

from nestnet import Blocks, Genotypes, LogisticNetCV, nested_cv
from tests.support.comparisons import assert_same_bits, assert_same_model, bits, fingerprint
from tests.support.problems import (
    CLASSIFIERS,
    FAMILIES,
    LAMBDAS,
    SHAPES,
    SURVIVAL,
    fold_labels,
    in_blocks,
    simulate,
    with_holes,
)

MAIN_FAMILIES = ("gaussian", "binomial", "efron")

# The other folds' models train on the spoiled rows, and need not converge there.
spoils_rows = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def spoiled_columns(X, held_out, scale):
    if isinstance(X, Blocks):
        return Blocks(**{name: spoiled_columns(X[name], held_out, scale) for name in X.names})
    if isinstance(X, Genotypes):
        calls = np.asarray(X)
        calls[held_out] = 2 - calls[held_out][:, ::-1]
        if np.isnan(calls).any():
            calls[held_out, ::7] = np.nan
        return Genotypes.from_array(calls)
    if isinstance(X, pd.DataFrame):
        X = X.copy()
        X[X.select_dtypes("number").columns] *= scale[:, None]
        X.loc[held_out, "site"] = np.resize(["aaa", "new", None], held_out.sum())
        return X
    if sparse.issparse(X):
        return sparse.csr_array(spoiled_columns(X.toarray(), held_out, scale))
    X = np.where(held_out[:, None], ~X, X) if X.dtype == np.int8 else X * scale[:, None]
    X[held_out] = X[held_out][:, ::-1]
    return X


def spoiled(problem, held_out, factor):
    """The problem with everything about the held-out rows replaced."""
    scale = np.where(held_out, factor, 1)
    X = spoiled_columns(problem.X, held_out, scale)
    y = problem.y.copy()
    if problem.family in CLASSIFIERS:
        y[held_out] = 0
    elif problem.family in SURVIVAL:
        y[held_out] = np.column_stack([y[held_out, 0] * factor, 1 - y[held_out, 1]])
    else:
        y = (y.T * scale).T
    changes = {"X": X, "y": y}
    for name in ("sample_weight", "offset"):
        if (values := getattr(problem, name)) is not None:
            changes[name] = (values.T * np.where(held_out, 3, 1)).T
    return problem.but(**changes)


def assert_no_leak(problem, settings, factors=(1e12, 1e-12), cv=None, fold=1):
    cv = fold_labels(problem) if cv is None else cv
    before = problem.assess(settings, cv=cv)
    model = before.folds[fold].model
    assert np.any(model.coef_)
    held_out = np.isin(np.arange(len(problem)), before.folds[fold].test)
    for factor in factors:
        after = spoiled(problem, held_out, factor).assess(settings, cv=cv)
        assert bits(after.score) != bits(before.score)
        assert_same_bits(after.folds[fold].model, model)
        assert joblib.hash(after.folds[fold].model) == joblib.hash(model)
        assert bits(problem.predictions(after.folds[fold].model)) == bits(
            problem.predictions(model)
        )


@spoils_rows
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("settings", "factor"),
    [({}, 1e12), ({"lambdas": LAMBDAS, "cv": 3}, 1e-12)],
    ids=["automatic-shared", "given-explicit"],
)
@pytest.mark.unhealthy
def test_held_out_rows_cannot_change_the_fold_model(family, shape, settings, factor):
    assert_no_leak(simulate(family, shape), settings, [factor])


@spoils_rows
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("lambdas", [None, LAMBDAS], ids=["automatic", "given"])
@pytest.mark.parametrize("cv", [None, 3], ids=["shared", "explicit"])
def test_held_out_rows_cannot_change_a_gaussian_model(shape, l1_ratio, lambdas, cv):
    assert_no_leak(simulate(shape=shape), {"l1_ratio": l1_ratio, "lambdas": lambdas, "cv": cv})


@spoils_rows
@pytest.mark.parametrize("fold", [0, 4, 9])
def test_the_guarantee_holds_for_any_of_ten_folds_of_very_tall_data(fold):
    assert_no_leak(simulate(shape=(5000, 12)), {}, cv=10, fold=fold)


@spoils_rows
@pytest.mark.parametrize("family", FAMILIES)
def test_held_out_weights_and_offsets_cannot_change_the_fold_model(family):
    assert_no_leak(simulate(family, weights=True, offset=True), {"l1_ratio": 0.5}, [1e-12])


OPTIONS = {
    "screen": {"screen": 4},
    "screen-tuned": {"screen": [2, 5]},
    "screen-variance": {"screen": 5, "screen_by": "variance"},
    "impute-mean": {"impute": "mean"},
    "impute-median": {"impute": "median", "screen": 4},
    "preprocess": {"preprocess": PCA(5, svd_solver="randomized")},
    "mixings": {"l1_ratio": [0.0, 0.5, 1.0]},
    "bounds": {"bounds": (-0.1, 0.2)},
    "relax": {"relax": [0.0, 0.5, 1.0]},
    "unstandardized": {"standardize": False, "convention": "textbook"},
}


def problem_for(family, shape, settings):
    problem = simulate(family, shape)
    return with_holes(problem) if "impute" in settings else problem


@spoils_rows
@pytest.mark.parametrize("family", MAIN_FAMILIES)
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("option", OPTIONS)
# The spoiled rows lie far out and have one class, which separates the other folds' refits.
@pytest.mark.filterwarnings("ignore:separation:nestnet.DiagnosticWarning")
def test_no_learned_step_or_option_sees_held_out_rows(family, shape, option):
    settings = {"lambdas": (0.15, 0.06, 0.03)} | OPTIONS[option]
    assert_no_leak(problem_for(family, shape, settings), settings, [1e12])


@spoils_rows
@pytest.mark.parametrize("family", [f for f in FAMILIES if f not in MAIN_FAMILIES])
def test_the_steps_and_options_together_see_no_held_out_rows(family):
    settings = {"impute": "median", "screen": [3, 5], "bounds": (-0.3, 0.4), "relax": [0.5, 1.0]}
    assert_no_leak(with_holes(simulate(family)), settings, [1e-12])


@spoils_rows
def test_a_supervised_transformer_sees_no_held_out_response():
    assert_no_leak(simulate(shape="wide"), {"preprocess": SelectKBest(f_regression, k=5)})


@spoils_rows
@pytest.mark.parametrize("family", CLASSIFIERS)
def test_class_weights_come_from_the_training_rows(family):
    assert_no_leak(simulate(family), {"class_weight": "balanced"}, [1.0])


@spoils_rows
@pytest.mark.parametrize("family", MAIN_FAMILIES)
@pytest.mark.parametrize("settings", [{}, {"screen": 5}, {"l1_ratio": 0.0}], ids=str)
def test_new_category_labels_in_held_out_rows_cannot_change_the_fold_model(family, settings):
    problem = simulate(family)
    site = np.resize(["north", "east", "south"], len(problem))
    frame = pd.DataFrame(problem.X).add_prefix("gene").assign(site=site)
    frame.insert(0, "site", frame.pop("site"))
    assert_no_leak(problem.but(X=frame), settings, [1e-12])


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("family", MAIN_FAMILIES)
@pytest.mark.parametrize("shape", [(160, 12), (96, 450)], ids=["tall", "wide"])
@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 0.0}, OPTIONS["impute-median"]], ids=str)
def test_held_out_rows_of_any_block_cannot_change_the_fold_model(family, shape, settings):
    assert_no_leak(in_blocks(problem_for(family, shape, settings)), settings, [1e-12])


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("order", "CF")
def test_held_out_bytes_leave_no_mark_on_a_scan_that_reads_them(order):
    problem = simulate(shape=(130, 65_000))
    X = problem.X.astype(np.int8, order=order)
    assert_no_leak(problem.but(X=X), {"lambdas": LAMBDAS[:3]}, [1e12], cv=np.arange(130) % 3)


@spoils_rows
@pytest.mark.parametrize("design", ["groups", "time"])
def test_the_guarantee_holds_for_grouped_and_forward_folds(design):
    problem = simulate().but(**{design: np.arange(160) // 4})
    assert_no_leak(problem, {}, cv=4)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("family", [*MAIN_FAMILIES, "poisson"])
def test_a_fold_model_is_what_fit_learns_from_its_training_rows(family, shape):
    problem = simulate(family, shape, weights=True)
    settings = {"l1_ratio": 0.5, "tol": 1e-8}
    fold = problem.assess(settings, cv=fold_labels(problem)).folds[2]
    alone = problem.rows(fold.train).fit(cv=list(fold.model.folds_), **settings)
    assert_same_model(fold.model, alone)


THREADED = {
    **{family: (family, (300, 8), {}) for family in FAMILIES},
    "very-tall": ("gaussian", (20_000, 20), {}),
    "wide": ("gaussian", (48, 1500), {}),
    "wide-ridge": ("gaussian", (48, 1500), {"l1_ratio": 0.0}),
    "wide-logistic": ("binomial", (48, 1500), {"l1_ratio": 0.5}),
    "sparse-logistic": ("binomial", "sparse", {}),
    "steps": ("gaussian", "wide", {"impute": "median", "screen": [5, 20], "relax": [0.0, 1.0]}),
}


@pytest.mark.parametrize("case", THREADED)
def test_results_have_the_same_bits_at_any_thread_count(case):
    family, shape, settings = THREADED[case]
    problem = problem_for(family, shape, settings)

    def outcome(n_threads):
        result = problem.assess(settings | {"n_threads": n_threads}, cv=4)
        models = [result.model, *(fold.model for fold in result.folds)]
        return bits(result.score), bits(result.predictions), [fingerprint(m) for m in models]

    assert outcome(1) == outcome(2) == outcome(7)


@pytest.mark.unhealthy
@pytest.mark.parametrize("third", [-1, 1, 3])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ("tall", {}),
        ("tall", {"l1_ratio": 0.0, "class_weight": "balanced", "scoring": "brier"}),
        ("tall", {"relax": [0.0, 1.0], "bounds": (0, 1), "scoring": "auc"}),
        ("tall", {"penalty_factor": {"x0": 0}, "fit_intercept": False, "scoring": "error"}),
        ((80, 200), {"l1_ratio": 0.0}),
        ((400, 60), {"l1_ratio": 0.5}),
        ((400, 6000), {"cv": 3}),
        ((80, 200), {"l1_ratio": 0.5, "screen": 150, "cv": 3}),
    ],
)
def test_a_third_class_among_the_held_out_rows_changes_no_bit(third, shape, settings):
    problem = simulate("binomial", shape)
    X, labels, folds = problem.X, 2 * problem.y.astype(int), np.arange(len(problem)) % 4
    two, three = (
        nested_cv(LogisticNetCV(**settings), X, y, cv=folds).folds[0].model
        for y in (labels, np.r_[third, labels[1:]])
    )
    present = np.isin(three.classes_, two.classes_)
    assert three.lambda_ == two.lambda_
    assert np.array_equal(three.path_.lambdas, two.path_.lambdas)
    assert np.array_equal(three.coef_[present], np.r_[0 * two.coef_, two.coef_])
    assert three.predict_proba(X)[:, present] == pytest.approx(two.predict_proba(X), abs=1e-14)


@pytest.mark.unhealthy
def test_two_classes_of_three_are_offset_by_their_difference():
    problem, rng = simulate("binomial"), np.random.default_rng(0)
    X, y, offset = problem.X, np.r_[2, problem.y[1:]], rng.normal(size=(len(problem), 3))
    model, odds = LogisticNetCV(l1_ratio=0.5, lambdas=0.05), offset[:, 1] - offset[:, 0]
    three = model.fit(X, y, sample_weight=y < 2, offset=offset).predict_proba(X, offset=offset)
    two = model.fit(X[1:], y[1:], offset=odds[1:]).predict_proba(X, offset=odds)
    assert three[:, :2] == pytest.approx(two, abs=1e-12)
