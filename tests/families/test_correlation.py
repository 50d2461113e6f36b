"""The correlation of predictions with y, within each fold."""

import numpy as np
import pytest

from nestnet import ElasticNetCV, LassoCV, RidgeCV, nested_cv, nested_cv_many
from tests.support.problems import LAMBDAS, simulate


def pearson(y, predictions, weights):
    if np.ptp(predictions[weights > 0]) == 0:
        return 0.0
    covariance = np.cov(y, predictions, aweights=weights)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


@pytest.mark.parametrize(
    ("family", "shape", "l1_ratio"),
    [
        ("gaussian", (600, 8), 1.0),
        ("gaussian", (600, 8), 0.0),
        ("gaussian", (60, 200), 0.0),
        ("gaussian", (60, 200), 0.5),
        ("poisson", (120, 8), 1.0),
    ],
)
@pytest.mark.parametrize("has_offset", [False, True])
def test_the_curve_has_each_folds_weighted_correlation(family, shape, l1_ratio, has_offset):
    problem, lambdas = simulate(family, shape=shape, offset=has_offset), [1e3, *LAMBDAS]
    X, y, offset = problem.X, problem.y, problem.offset
    weights = np.random.default_rng(0).integers(0, 4, len(y)).astype(float)
    settings = {"family": family, "l1_ratio": l1_ratio, "lambdas": lambdas, "tol": 1e-9}
    model = ElasticNetCV(**settings, scoring="correlation", cv=3).fit(X, y, weights, offset=offset)
    for scores, (train, test) in zip(model.curve_.fold_scores, model.folds_, strict=True):
        known, new = (offset[train], offset[test]) if has_offset else (None, None)
        path = ElasticNetCV(**settings).path(X[train], y[train], weights[train], offset=known)
        predictions = path.predict(X[test], new).T
        expected = [pearson(y[test], each, weights[test]) for each in predictions]
        np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert model.lambda_ == model.curve_.lambdas[model.curve_.mean.argmax()]


@pytest.mark.parametrize("scale", [1e-120, 1.0, 1e120])
def test_it_is_reported_on_request_against_a_baseline_of_0(scale):
    problem = simulate()
    X, y = problem.X, problem.y
    assert "correlation" not in nested_cv(LassoCV(), X, y, cv=3).scores
    result = nested_cv(LassoCV(), X, y * scale, cv=3, metrics="correlation")
    by_fold = [np.corrcoef(y[f.test], f.predictions / scale)[0, 1] for f in result.folds]
    sizes = [len(fold.test) for fold in result.folds]
    assert result.scores["correlation"] == pytest.approx(np.average(by_fold, weights=sizes))
    assert result.baseline["correlation"] == 0


def test_a_fold_with_a_constant_y_is_skipped():
    problem, labels = simulate(shape=(400, 5)), np.arange(400) % 4
    y = np.where(labels == 0, 0.1, problem.y)
    result = nested_cv(LassoCV(scoring="correlation"), problem.X, y, cv=labels)
    assert np.isnan(result.model.curve_.fold_scores[0]).all()
    assert result.score == pytest.approx(np.mean([fold.score for fold in result.folds[1:]]))
    assert "from 3 of 4 folds" in " ".join(repr(result).split())
    with pytest.raises(ValueError, match="by correlation: they have no variation in y"):
        LassoCV(scoring="correlation", cv="loo").fit(problem.X[:20], problem.y[:20])


def test_many_targets_each_get_their_own_interval():
    problem, model = simulate(), RidgeCV(lambdas=LAMBDAS, scoring="correlation")
    Y = np.column_stack([problem.y, np.random.default_rng(0).normal(size=len(problem.y))])
    results = nested_cv_many(model, problem.X, Y, cv=5, interval=0.9)
    for k in range(2):
        alone = nested_cv(model, problem.X, Y[:, k], cv=5, interval=0.9)
        assert results[k].interval == pytest.approx(alone.interval)
        assert -1 <= alone.interval[0] < alone.score < alone.interval[1] <= 1
    assert results[1].interval[0] < 0
