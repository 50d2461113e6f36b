"""Classes, counts and survival times at the edge of what can be fitted."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from nestnet import DiagnosticWarning
from tests.support.comparisons import assert_close, codes
from tests.support.likelihoods import response
from tests.support.optimality import assert_model_is_optimal, assert_path_is_optimal
from tests.support.problems import CLASSIFIERS, EXACT, SURVIVAL, Problem, fold_labels, simulate


def assert_solved(problem, settings=None, cv=4):
    """The nested run is finite throughout, and its final model meets the accuracy promise."""
    settings = settings or {}
    result = problem.assess(settings, cv=cv)
    assert np.isfinite(result.score)
    assert np.isfinite(result.predictions).all()
    assert_path_is_optimal(problem, result.model.path_, **settings)
    assert_model_is_optimal(problem, result.model, **settings)
    return result


@pytest.mark.parametrize("family", CLASSIFIERS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_separable_classes_get_finite_coefficients(family, l1_ratio):
    problem = simulate(family, (60, 4))
    separable = problem.but(X=problem.X + 40 * problem.y[:, None])
    result = assert_solved(separable, {"l1_ratio": l1_ratio})
    assert np.array_equal(result.predictions.argmax(axis=1), problem.y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_separable_classes_stay_finite_even_with_no_penalty():
    problem = simulate("binomial", "wide")
    with pytest.warns(DiagnosticWarning, match="separation.*lambda of 0"):
        model = problem.fit(lambdas=[0])
    assert np.isfinite(model.coef_).all()
    assert np.array_equal(model.predict(problem.X), problem.y)


@pytest.mark.parametrize("family", CLASSIFIERS)
@pytest.mark.parametrize("members", [1, 2])
def test_a_class_of_one_or_two_rows_is_fitted_and_reported(family, members):
    problem = simulate(family, (60, 4))
    rare = problem.y.max()
    y = np.where(np.arange(60) < members, rare, problem.y % rare)
    result = assert_solved(problem.but(y=y))
    assert "missing_class" in codes(result)
    assert result.predictions.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_absent_from_a_training_set_gets_probability_zero_there(absent):
    problem = simulate("multinomial")
    labels = np.where(problem.y == absent, 0, fold_labels(problem))
    result = problem.assess(EXACT, cv=labels)
    fold = result.folds[0]
    assert fold.model.classes_.tolist() == [0, 1, 2]
    assert np.all(fold.predictions[:, absent] == 0)
    assert np.all(fold.model.predict_proba(problem.X)[:, absent] == 0)
    assert result.score == pytest.approx(log_loss(problem.y, result.predictions))
    assert "missing_class" in codes(result)


def test_one_percent_positives_are_ranked_well():
    scores = simulate(shape=(1500, 8))
    problem = Problem("binomial", scores.X, (scores.y > np.quantile(scores.y, 0.99)).astype(int))
    assert assert_solved(problem, {"scoring": "auc"}).score > 0.9


@pytest.mark.parametrize(
    "labels",
    [["no", "yes"], [False, True], [-1, 1], [2.0, 7.0], ["a", "b", "c"], [10, 20, 30]],
    ids=str,
)
@pytest.mark.parametrize("convert", [np.array, list, pd.Series, pd.Categorical])
def test_labels_may_be_of_any_type(labels, convert):
    coded = simulate(CLASSIFIERS[len(labels) - 2])
    model = coded.but(y=convert([labels[k] for k in coded.y])).fit(cv=4, **EXACT)
    probabilities = model.predict_proba(coded.X)
    assert model.classes_.tolist() == labels
    assert model.predict(coded.X).tolist() == [labels[k] for k in probabilities.argmax(axis=1)]
    assert_close(probabilities, coded.fit(cv=4, **EXACT).predict_proba(coded.X), 1e-12)


@pytest.mark.parametrize(("family", "rows"), [("binomial", 1), ("multinomial", 3)])
def test_classifiers_are_shaped_as_scikit_learns(family, rows):
    problem = simulate(family)
    model = problem.fit(**EXACT)
    assert (model.coef_.shape, model.intercept_.shape) == ((rows, 6), (rows,))
    eta = np.squeeze(problem.X @ model.coef_.T + model.intercept_)
    assert_close(model.decision_function(problem.X), eta, 1e-12)
    assert_close(np.squeeze(model.predict_proba(problem.X)[:, -rows:]), response(family, eta))
    if family == "multinomial":
        assert model.intercept_.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_counts_that_are_all_zero_in_a_training_set_predict_zero_there(family):
    problem = simulate(family)
    labels = fold_labels(problem)
    result = problem.but(y=problem.y * (labels == 0)).assess(cv=labels)
    assert not np.any(result.folds[0].model.coef_)
    assert result.folds[0].predictions == pytest.approx(0, abs=1e-6)
    assert np.isfinite(result.predictions).all()
    assert not np.isnan(result.score)


def test_large_counts_scale_the_poisson_model():
    problem = simulate("poisson")
    model, large = (problem.but(y=problem.y * unit).fit(cv=4, tol=1e-8) for unit in (1, 1e12))
    assert large.lambda_ == pytest.approx(model.lambda_ * 1e12)
    assert_close(large.predict(problem.X), 1e12 * model.predict(problem.X))


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "binomial", "efron"])
@pytest.mark.parametrize("shift", [800, -800])
def test_an_offset_too_large_to_exponentiate_is_absorbed(family, shift):
    problem = simulate(family, offset=True)
    result = problem.but(offset=problem.offset + shift).assess(EXACT, cv=4)
    expected = problem.assess(EXACT, cv=4)
    assert_close(result.model.coef_, expected.model.coef_, 1e-5)
    assert result.score == pytest.approx(expected.score)


def test_exposures_that_span_many_decades_are_fitted():
    problem, rng = simulate("poisson"), np.random.default_rng(0)
    offset = rng.uniform(-6, 12, len(problem))
    y = rng.poisson(np.exp(offset + 0.2 * problem.X[:, 0]))
    result = problem.but(y=y, offset=offset).assess(cv=4)
    assert result.model.coef_ == pytest.approx([0.2, 0, 0, 0, 0, 0], abs=0.01)


@pytest.mark.parametrize("ties", SURVIVAL)
def test_heavily_tied_times_are_solved(ties):
    problem = simulate(ties, weights=True)
    time = np.digitize(problem.y[:, 0], [3, 10]) + 1
    assert np.any(assert_solved(problem.but(y=np.c_[time, problem.y[:, 1]])).model.coef_)


@pytest.mark.parametrize("scoring", ["deviance", "concordance"])
def test_a_fold_with_no_event_is_scored(scoring):
    problem = simulate("efron")
    labels = fold_labels(problem)
    censored = problem.but(y=problem.y * np.c_[np.ones(160), labels > 0])
    assert np.any(assert_solved(censored, {"scoring": scoring}, cv=labels).model.coef_)


def test_a_training_set_with_no_event_gives_the_null_model():
    problem = simulate("efron")
    labels = fold_labels(problem)
    result = problem.but(y=problem.y * np.c_[np.ones(160), labels == 0]).assess(cv=labels)
    assert not np.any(result.folds[0].model.coef_)
    assert np.isfinite(result.score)


def test_cox_risk_is_centred_on_the_training_rows():
    problem = simulate("efron", weights=True)
    model = problem.fit(**EXACT)
    centre = np.average(problem.X, axis=0, weights=problem.weights)
    assert_close(model.predict(problem.X + 1), (problem.X + 1 - centre) @ model.coef_, 1e-10)
