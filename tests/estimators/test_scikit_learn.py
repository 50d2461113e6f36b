"""The models are ordinary scikit-learn estimators."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from nestnet import CoxNetCV, ElasticNetCV, LassoCV, LogisticNetCV, RidgeCV, nested_cv
from tests.support.comparisons import assert_close, assert_same_bits, assert_same_model, listed
from tests.support.problems import EXACT, simulate

each_estimator = pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])


@parametrize_with_checks([LassoCV(), RidgeCV(), ElasticNetCV(), LogisticNetCV()])
@pytest.mark.unhealthy
def test_default_models_pass_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "family", "l1_ratio"),
    [
        (LassoCV, "gaussian", 1.0),
        (RidgeCV, "gaussian", 0.0),
        (ElasticNetCV, "gaussian", 0.5),
        (LogisticNetCV, "binomial", 1.0),
        (CoxNetCV, "efron", 1.0),
    ],
)
def test_each_class_has_its_default_mixing_and_takes_keywords_only(estimator, family, l1_ratio):
    problem = simulate(family)
    model = estimator(cv=4).fit(problem.X, problem.y)
    assert model.l1_ratio_ == l1_ratio
    assert_same_bits(model, problem.fit(l1_ratio=l1_ratio, cv=4))
    with pytest.raises(TypeError):
        estimator(0.5)


def test_assessing_or_tracing_a_model_leaves_it_unfitted():
    problem, model = simulate(), LassoCV(**EXACT)
    before = dict(vars(model))
    nested_cv(model, problem.X, problem.y, cv=4)
    model.path(problem.X, problem.y)
    assert vars(model) == before


def test_a_refit_forgets_the_previous_fit():
    problem = simulate()
    model = problem.but(offset=np.ones(160)).fit(screen=2, impute="mean", relax=[0.0], **EXACT)
    model.set_params(screen=None, impute=None, relax=None).fit(problem.X, problem.y)
    assert_same_bits(model, problem.fit(**EXACT))
    assert model.predict(problem.X).shape == (160,)


@each_estimator
def test_a_model_can_end_a_pipeline(family):
    problem = simulate(family)
    pipeline = make_pipeline(PCA(4), problem.model(**EXACT)).fit(problem.X, problem.y)
    reduced = problem.but(X=PCA(4).fit_transform(problem.X))
    assert_close(pipeline.predict(problem.X), reduced.fit(**EXACT).predict(reduced.X))


def test_cross_validate_gives_the_nested_fold_scores():
    problem, model = simulate(), LassoCV(cv=3, **EXACT)
    theirs = cross_validate(model, problem.X, problem.y, scoring="neg_mean_squared_error")
    ours = nested_cv(model, problem.X, problem.y, cv=KFold(5))
    assert_close([fold.score for fold in ours.folds], -theirs["test_score"])


@each_estimator
def test_grid_search_can_tune_the_other_settings(family):
    problem = simulate(family)
    search = GridSearchCV(problem.model(cv=3, **EXACT), {"screen": [1, 4]}, cv=3)
    search.fit(problem.X, problem.y)
    assert search.best_params_ == {"screen": 4}
    assert_same_model(search.best_estimator_, problem.fit(cv=3, screen=4, **EXACT))


@pytest.mark.parametrize("selector", [SelectFromModel, RFE])
@pytest.mark.parametrize("preprocess", [PCA(), FunctionTransformer(np.fliplr)])
def test_a_selector_cannot_take_other_columns_for_those_of_x(selector, preprocess):
    problem, model = simulate(), LassoCV(preprocess=preprocess, lambdas=0.1)
    with pytest.raises(ValueError, match="preprocess"):
        selector(model).fit(problem.X, problem.y).get_support()
    assert model.fit(problem.X, problem.y).coef_.shape == (6,)


def test_a_selector_cannot_take_levels_for_columns():
    problem = simulate()
    X = pd.DataFrame({"site": np.resize(list("abc"), 160), "dose": problem.X[:, 0]})
    with pytest.raises(ValueError, match="categories"):
        SelectFromModel(LassoCV()).fit(X, problem.y).get_support()


@pytest.mark.parametrize("preprocess", [None, StandardScaler()])
@pytest.mark.unhealthy
def test_a_selector_works_where_the_columns_are_kept(preprocess):
    X, model = simulate().X, LassoCV(preprocess=preprocess, lambdas=0.5)
    assert SelectFromModel(model).fit(X, 5 * X[:, 3]).get_support(indices=True).tolist() == [3]


@pytest.mark.parametrize("impute", [None, "mean"])
@pytest.mark.parametrize(
    "preprocess",
    [
        None,
        PCA(2),
        StandardScaler(),
        SimpleImputer(),
        make_pipeline(SimpleImputer(), PCA(2)),
        make_column_transformer((SimpleImputer(), [0]), remainder="passthrough"),
        make_column_transformer((StandardScaler(), [0]), remainder="passthrough"),
        FunctionTransformer(np.nan_to_num),
    ],
)
def test_the_nan_tag_says_whether_a_fit_takes_nan(preprocess, impute):
    X, y = simulate().X.copy(), simulate().y
    X[0, 0] = np.nan
    model = LassoCV(preprocess=preprocess, impute=impute, lambdas=0.1)
    if get_tags(model).input_tags.allow_nan:
        assert np.isfinite(model.fit(X, y).predict(X)).all()
    else:
        with pytest.raises(ValueError, match="NaN"):
            model.fit(X, y)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([0.5, 1.5]),
        np.array([0.1, 0.2], np.float32),
        np.array([b"no", b"yes"]),
        np.array([False, True]),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array([Decimal("0.5"), Decimal("1.5")]),
        pd.Categorical.from_codes([0, 1], pd.interval_range(0, 2)),
    ],
)
def test_score_takes_every_kind_of_label_that_fit_takes(labels):
    problem, weights = simulate("binomial"), np.arange(160) % 3
    right = problem.fit(lambdas=0.05).predict(problem.X) == problem.y
    model = LogisticNetCV(lambdas=0.05).fit(problem.X, labels[problem.y])
    assert model.score(problem.X, labels[problem.y], weights) == np.average(right, weights=weights)


def test_score_refuses_labels_of_another_kind():
    problem = simulate("binomial")
    with pytest.raises(ValueError, match=r"'no'.*\[0, 1\]"):
        problem.fit(lambdas=0.05).score(problem.X, np.where(problem.y, "yes", "no"))


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_log_probabilities_are_accurate_in_both_tails(family):
    problem = simulate(family, offset=True)
    model, X, offset = problem.fit(lambdas=0.01), problem.X, problem.offset
    assert_close(model.predict_log_proba(X, offset), np.log(model.predict_proba(X, offset)), 1e-12)
    for scale in (100, 10_000):
        eta = model.decision_function(scale * X, offset)
        eta = np.c_[0 * eta, eta] if eta.ndim == 1 else eta
        # ln p_k = −ln(1 + Σ exp(η_j − η_k)), over the other classes j.
        odds = [logsumexp(np.delete(eta, k, 1), 1) - eta[:, k] for k in range(eta.shape[1])]
        found = model.predict_log_proba(scale * X, offset)
        np.testing.assert_allclose(found, -np.logaddexp(0, odds).T, rtol=1e-9, atol=1e-300)
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(model).predict_log_proba(X, offset=offset)
    assert np.array_equal(routed, model.predict_log_proba(X, offset))


def test_a_class_without_weight_has_probability_zero():
    problem = simulate("multinomial")
    model = problem.but(sample_weight=1.0 * (problem.y != 1)).fit(lambdas=0.05)
    assert not model.predict_proba(problem.X)[:, 1].any()
    assert np.isneginf(model.predict_log_proba(problem.X)[:, 1]).all()
    assert set(model.predict(problem.X)) == {0, 2}


METADATA = {
    "groups": np.arange(160) // 5,
    "time": np.arange(160.0),
    "offset": np.sin(np.arange(160)),
    "sample_weight": 1.0 + np.arange(160) % 3,
}


@each_estimator
@pytest.mark.parametrize("name", METADATA)
def test_routed_metadata_reaches_fit_without_further_set_up(family, name):
    problem = simulate(family).but(**{name: METADATA[name]})
    with config_context(enable_metadata_routing=True):
        pipeline = clone(make_pipeline(problem.model(**EXACT)))
        pipeline.fit(problem.X, problem.y, **{name: METADATA[name]})
    assert_same_bits(pipeline[-1], problem.fit(**EXACT))


@pytest.mark.parametrize("name", METADATA)
def test_cross_validate_routes_each_training_sets_share_of_the_metadata(name):
    problem = simulate().but(**{name: METADATA[name]})
    cv = GroupKFold(3) if name == "groups" else KFold(3)
    with config_context(enable_metadata_routing=True):
        run = cross_validate(
            LassoCV(**EXACT),
            problem.X,
            problem.y,
            cv=cv,
            params={name: METADATA[name]},
            return_estimator=True,
            return_indices=True,
        )
    assert np.isfinite(run["test_score"]).all()
    for model, train in zip(run["estimator"], run["indices"]["train"], strict=True):
        alone = problem.rows(train).fit(**EXACT)
        assert listed(model.folds_) == listed(alone.folds_)
        assert_same_model(model, alone)
