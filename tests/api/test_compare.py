"""Models are compared on the same folds and the same loss."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold, RepeatedKFold

import nestnet
from nestnet import ElasticNetCV, LassoCV, LogisticNetCV, RidgeCV, compare, nested_cv
from tests.support.comparisons import assert_same_bits, listed
from tests.support.problems import LAMBDAS, simulate


def three(**settings):
    return {
        "ridge": RidgeCV(**settings),
        "lasso": LassoCV(**settings),
        "one component": LassoCV(preprocess=PCA(1), **settings),
    }


def test_each_assessment_is_that_of_nested_cv():
    problem, models = simulate(weights=True), three(lambdas=LAMBDAS)
    given = {"cv": 4, "repeats": 2, "groups": np.arange(160) // 4, "random_state": 3}
    given |= {"sample_weight": problem.sample_weight, "metrics": "mae"}
    results = compare(models, problem.X, problem.y, **given)
    assert list(results) == list(models)
    for name, model in models.items():
        alone = nested_cv(model, problem.X, problem.y, **given)
        assert results[name].scores == alone.scores
        assert_same_bits(results[name].model, alone.model)


@pytest.mark.parametrize(
    "keywords",
    [
        lambda: {"cv": 4, "random_state": None},
        lambda: {"cv": KFold(4, shuffle=True)},
        lambda: {"cv": RepeatedKFold(n_splits=4, n_repeats=2)},
        lambda: {"cv": KFold(4).split(range(160))},
    ],
)
def test_folds_that_could_not_be_drawn_twice_are_still_the_same_for_all(keywords):
    problem = simulate()
    results = compare({"a": LassoCV(), "b": LassoCV()}, problem.X, problem.y, **keywords())
    assert listed(results["a"].folds) == listed(results["b"].folds)
    assert results["a"].repeat_scores.tolist() == results["b"].repeat_scores.tolist()
    assert results.ranking == ["a", "b"]


@pytest.mark.parametrize("scoring", ["mse", "r2"])
def test_the_best_comes_first_whichever_way_the_score_runs(scoring):
    problem = simulate(shape=(80, 100))
    results = compare(three(scoring=scoring), problem.X, problem.y, cv=4)
    errors = {name: (own.predictions - problem.y) ** 2 for name, own in results.items()}
    assert results.ranking == sorted(errors, key=lambda name: errors[name].mean())
    assert results.best == "lasso"
    tests = [fold.test for fold in results["lasso"].folds]
    excess = np.array([(errors["ridge"] - errors["lasso"])[test].mean() for test in tests])
    expected = excess if scoring == "mse" else -excess / problem.y.var()
    np.testing.assert_allclose(results.differences["ridge"], expected)
    table = results.to_frame().set_index("model")
    assert table.index.tolist() == results.ranking
    assert table.loc["ridge", "difference"] == pytest.approx(expected.mean())
    assert table.loc["ridge", "folds_worse"] == (excess > 0).sum()


def test_the_report_ranks_warns_of_selection_and_escapes_names():
    problem = simulate("binomial")
    models = {"<b>null</b>": LogisticNetCV(lambdas=10), "tuned": LogisticNetCV(lambdas=LAMBDAS)}
    results = compare(models, problem.X, problem.y, cv=4)
    text = " ".join(str(results).split())
    assert text.index("tuned") < text.index("<b>null</b>")
    assert "winner's score is itself selected" in text
    assert "not a confidence interval" in text
    assert "<b>null</b>: no_signal" in text
    assert "<b>null" not in results._repr_html_()


def test_families_can_be_compared_on_a_loss_that_they_share():
    problem = simulate("poisson")
    models = {name: LassoCV(family=name, scoring="mae") for name in ("gaussian", "poisson")}
    assert compare(models, problem.X, problem.y, cv=4)["poisson"].scoring == "mae"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (LogisticNetCV(), "different kinds of y"),
        (LassoCV(scoring="mae"), "same scoring="),
        (LassoCV(family="poisson", weighting="fold"), "same weighting="),
        (LassoCV(family="gamma"), "deviance of its own"),
    ],
)
def test_scores_that_mean_different_things_are_refused(other, message):
    problem = simulate("gamma")
    with pytest.raises(ValueError, match=f"'a' and 'b'.*{message}"):
        compare({"a": ElasticNetCV(family="poisson"), "b": other}, problem.X, problem.y)


@pytest.mark.parametrize("models", [[LassoCV(), RidgeCV()], {}])
def test_models_must_be_named(models):
    problem = simulate()
    with pytest.raises(TypeError, match="names to models"):
        compare(models, problem.X, problem.y)


@pytest.mark.parametrize(
    "entry", ["nested_cv", "compare", "nested_cv_many", "permutation_test", "evaluate"]
)
def test_scoring_is_sent_to_the_model(entry):
    with pytest.raises(TypeError, match=rf"{entry} has no scoring.*LassoCV\(scoring=.*metrics="):
        getattr(nestnet, entry)(nestnet.LassoCV(), np.eye(20), np.arange(20), scoring="mae")
