"""The models are ordinary scikit-learn estimators."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from nestnet import CoxNetCV, ElasticNetCV, LassoCV, LogisticNetCV, RidgeCV, nested_cv

from .support.comparisons import assert_close, assert_same_bits, assert_same_model, listed
from .support.problems import EXACT, simulate

each_estimator = pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])


@parametrize_with_checks([LassoCV(), RidgeCV(), ElasticNetCV(), LogisticNetCV()])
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
