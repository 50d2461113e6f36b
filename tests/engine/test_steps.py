"""Imputation, screening and transformers are learned in every training set."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_classif, f_regression, mutual_info_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.random_projection import GaussianRandomProjection

from nestnet import LassoCV, nested_cv
from tests.support.comparisons import assert_close, assert_same_bits, assert_same_model
from tests.support.likelihoods import score_statistics
from tests.support.plain_loop import PlainLoop
from tests.support.problems import (
    EXACT,
    FAMILIES,
    Problem,
    fold_labels,
    simulate,
    with_column,
    with_holes,
)

GRID = (0.3, 0.03)


def variance(X, y):
    return X.var(axis=0)


@pytest.mark.parametrize("strategy", ["mean", "median"])
@pytest.mark.parametrize(
    ("family", "shape", "l1_ratio"),
    [("gaussian", "tall", 1.0), ("gaussian", "wide", 0.0), ("binomial", "tall", 0.0)],
)
def test_imputation_equals_a_simple_imputer_in_a_loop(strategy, family, shape, l1_ratio):
    loop = PlainLoop(SimpleImputer(strategy=strategy), GRID, l1_ratio)
    loop.assert_matches(with_holes(simulate(family, shape)), impute=strategy)


@pytest.mark.parametrize(("strategy", "fill"), [("mean", np.nanmean), ("median", np.nanmedian)])
def test_predict_uses_the_stored_fills_even_for_columns_that_had_no_hole(strategy, fill):
    problem = with_column(with_holes(simulate()), 0, simulate().X[:, 0])
    model = problem.fit(impute=strategy, **EXACT)
    assert_close(model.fill_, fill(problem.X, axis=0), 1e-12)
    assert model.predict(np.full((1, 6), np.nan)) == pytest.approx(model.predict([model.fill_]))


@pytest.mark.parametrize("strategy", ["mean", "median"])
def test_a_column_all_missing_in_a_training_set_gets_no_coefficient_there(strategy):
    problem = simulate()
    labels = fold_labels(problem)
    problem = with_column(problem, 0, np.where(labels == 0, problem.X[:, 0], np.nan))
    result = problem.assess(EXACT | {"impute": strategy, "l1_ratio": 0.0}, cv=labels)
    assert [fold.model.coef_[0] != 0 for fold in result.folds] == [False, True, True, True]
    assert np.isfinite(result.predictions).all()


@pytest.mark.parametrize(
    ("family", "shape", "screen_by", "statistic"),
    [
        ("gaussian", "tall", "association", f_regression),
        ("gaussian", "wide", "association", f_regression),
        ("gaussian", "tall", "variance", variance),
        ("gaussian", "wide", "variance", variance),
        ("binomial", "wide", "association", f_classif),
        ("multinomial", "wide", "association", f_classif),
        ("gamma", "wide", "association", f_regression),
        ("tweedie", "wide", "association", f_regression),
    ],
)
def test_screening_equals_select_k_best_in_a_loop(family, shape, screen_by, statistic):
    loop = PlainLoop(SelectKBest(statistic, k=4), GRID, l1_ratio=0.0)
    loop.assert_matches(simulate(family, shape), screen=4, screen_by=screen_by)


def test_the_steps_run_in_order_preprocess_impute_screen():
    squash = FunctionTransformer(np.arcsinh)
    loop = PlainLoop(make_pipeline(squash, SimpleImputer(), SelectKBest(f_regression, k=9)), GRID)
    problem = with_holes(simulate(shape="wide"))
    loop.assert_matches(problem, preprocess=squash, impute="mean", screen=9)


@pytest.mark.parametrize("family", [f for f in FAMILIES if f not in ("gamma", "tweedie")])
@pytest.mark.parametrize("unpenalised", [[], [0, 7]], ids=["intercept", "adjusted"])
def test_association_is_the_score_test_at_the_null_model(family, unpenalised):
    problem = simulate(family, (70, 16), weights=True, offset=True)
    factors = np.where(np.isin(np.arange(16), unpenalised), 0, 1)
    ranking = np.argsort(-score_statistics(problem, unpenalised) * factors)
    for k in (1, 3, 5, 8, 11):
        model = problem.fit(screen=k, penalty_factor=factors, l1_ratio=0.0, lambdas=[0.1])
        assert set(np.flatnonzero(model.screened_)) == {*ranking[:k], *unpenalised}
        assert np.array_equal(np.atleast_2d(model.coef_).any(axis=0), model.screened_)


def test_keeping_more_columns_than_there_are_keeps_them_all():
    problem = simulate()
    assert_same_model(problem.fit(screen=50, **EXACT), problem.fit(**EXACT))


def test_screening_noise_inside_the_folds_is_honest_and_screening_first_is_not():
    settings = {"l1_ratio": 0.0, "lambdas": [1.0, 0.1], "scoring": "error"}
    nested, leaky = [], []
    for seed in range(10):
        X, y = np.random.default_rng(seed).normal(size=(50, 5000)), np.arange(50) % 2
        nested.append(Problem("binomial", X, y).assess(settings | {"screen": 100}, cv=5).score)
        chosen = SelectKBest(f_classif, k=100).fit_transform(X, y)
        leaky.append(Problem("binomial", chosen, y).assess(settings, cv=5).score)
    assert np.mean(nested) == pytest.approx(0.5, abs=0.08)
    assert np.mean(leaky) < 0.05


@pytest.mark.parametrize(
    "transformer",
    [PCA(4), make_column_transformer((SplineTransformer(), [0]), remainder="passthrough")],
    ids=["pca", "column-transformer"],
)
def test_a_transformer_equals_the_same_one_in_a_loop(transformer):
    PlainLoop(transformer, GRID, l1_ratio=0.5).assert_matches(simulate(), preprocess=transformer)


def test_a_list_of_texts_goes_through_a_vectorizer_with_sparse_output():
    rng, y = np.random.default_rng(0), np.arange(60) % 3 // 2
    texts = [" ".join(f"word{k}" for k in rng.integers(0, 20, 6) + 8 * label) for label in y]
    dense = make_pipeline(TfidfVectorizer(), FunctionTransformer(lambda X: X.toarray()))
    loop = PlainLoop(dense, GRID, l1_ratio=0.0)
    as_array = Problem("binomial", np.array(texts, dtype=object), y)
    loop.assert_matches(as_array, preprocess=TfidfVectorizer())
    model, other = (
        problem.fit(preprocess=TfidfVectorizer(), **EXACT)
        for problem in (as_array.but(X=texts), as_array)
    )
    assert_same_bits(model, other)
    assert list(model.feature_names_) == list(model.preprocess_.get_feature_names_out())
    assert model.predict(["word0 word1 word2 unheard", "word25 word26 word27"]).tolist() == [0, 1]


@pytest.mark.parametrize("inner", [None, 3], ids=["shared", "explicit"])
def test_a_transformer_is_fitted_once_on_each_training_set_and_on_nothing_else(inner):
    problem, seen = simulate(), []

    class Recorder(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            assert np.array_equal(y, problem.y[X["row"]])
            seen.append(tuple(X["row"]))
            return self

        def transform(self, X):
            return X.drop(columns="row")

    frame = pd.DataFrame(problem.X).add_prefix("x").assign(row=range(160))
    result = problem.but(X=frame).assess({"preprocess": Recorder(), "cv": inner}, cv=4)
    expected = {tuple(range(160)), *(tuple(train) for train, _ in result.model.folds_)}
    for fold in result.folds:
        expected |= {tuple(fold.train), *(tuple(fold.train[t]) for t, _ in fold.model.folds_)}
    assert set(seen) == expected
    assert len(seen) == len(expected)


def test_a_transformers_unset_seed_is_set_on_a_clone():
    problem, projection = simulate(), GaussianRandomProjection(4)
    steps = make_pipeline(StandardScaler(), projection)
    assert_same_bits(problem.fit(preprocess=steps, cv=3), problem.fit(preprocess=steps, cv=3))
    assert projection.random_state is None
    assert not hasattr(projection, "components_")


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_target_encoder_is_seeded_at_any_depth(family):
    problem = simulate(family)
    problem = problem.but(X=np.round(problem.X))
    steps = make_column_transformer((make_pipeline(TargetEncoder()), [0, 1]))
    first, second, other = (
        problem.fit(preprocess=steps, lambdas=0.01, random_state=seed) for seed in (0, 0, 1)
    )
    assert_same_bits(first, second)
    assert not np.array_equal(first.coef_, other.coef_)


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True), ShuffleSplit(2)])
def test_a_splitter_inside_a_transformer_is_seeded(cv):
    class Centred(TransformerMixin, BaseEstimator):
        def __init__(self, cv):
            self.cv = cv

        def fit(self, X, y):
            self.mean_ = X[next(self.cv.split(X))[1]].mean(axis=0)
            return self

        def transform(self, X):
            return X - self.mean_

    settings = {"preprocess": make_pipeline(Centred(cv)), "lambdas": 0.1}
    assert_same_bits(simulate().fit(**settings), simulate().fit(**settings))
    assert cv.random_state is None


def test_mutual_information_is_seeded():
    problem = simulate().but(X=np.round(simulate().X))
    settings = {"preprocess": SelectKBest(mutual_info_regression, k=3), "lambdas": 0.1}
    first, second = (problem.fit(**settings).preprocess_.scores_ for _ in range(2))
    assert np.array_equal(first, second)


def test_a_transformer_may_return_numbers_as_objects():
    problem = with_holes(simulate())
    boxed = FunctionTransformer(lambda X: np.where(np.isnan(X), np.array(pd.NA), X.astype(object)))
    model = problem.fit(preprocess=boxed, impute="mean", **EXACT)
    assert_same_model(model, problem.fit(impute="mean", **EXACT))


def test_a_pipeline_is_refused_with_the_call_that_replaces_it():
    problem = simulate()
    with pytest.raises(TypeError, match="preprocess="):
        nested_cv(make_pipeline(PCA(3), LassoCV()), problem.X, problem.y)
