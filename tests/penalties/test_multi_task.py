"""`MultiTaskNetCV` at every entry point."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import nestnet
from nestnet import MultiTaskNetCV, compare, nested_cv, nested_cv_many, permutation_test
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.penalties.blocks import problem_of
from tests.support.comparisons import assert_close, assert_same_bits, bits, codes
from tests.support.problems import LAMBDAS, fold_labels

PROBLEM = problem_of("multi_task")
X, Y = PROBLEM.X, pd.DataFrame(PROBLEM.y, columns=["ldl", "hdl", "glucose"])


@pytest.mark.unhealthy
@parametrize_with_checks([MultiTaskNetCV(cv=3)])
def test_it_passes_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("shape", ["tall", "sparse", (80, 240)], ids=str)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_held_out_rows_cannot_change_the_model(shape, l1_ratio):
    problem = problem_of("multi_task", shape, weights=True, offset=True)
    assert_no_leak(problem, {"l1_ratio": l1_ratio}, [1e6])


def test_nested_scores_are_those_of_a_plain_loop_averaged_over_the_responses():
    problem = problem_of("multi_task", weights=True, offset=True)
    result, weights = problem.assess({"lambdas": LAMBDAS}, cv=4), problem.sample_weight
    expected = np.empty_like(problem.y)
    for fold in result.folds:
        model = problem.rows(fold.train).fit(lambdas=fold.model.lambda_)
        expected[fold.test] = problem.rows(fold.test).predictions(model)
    assert_close(result.predictions, expected)
    given = {"y_true": problem.y, "y_pred": expected, "sample_weight": weights}
    assert_close(result.scores["mse"], mean_squared_error(**given))
    assert_close(result.scores["mae"], mean_absolute_error(**given))
    assert_close(result.scores["r2"], r2_score(**given, multioutput="variance_weighted"))


@pytest.mark.parametrize(
    "settings", [{}, {"fit_intercept": False}, {"impute": "mean"}, {"relax": [0, 1]}], ids=str
)
def test_a_loss_function_gets_every_response(settings):
    """It is given rows, where the built-in score of tall data comes from each fold's moments."""

    def loss(y, predictions):
        return ((y - predictions) ** 2).mean(axis=1)

    problem = problem_of("multi_task", (300, 6), weights=True, offset=True)
    if "impute" in settings:
        problem.X[::7, 1] = np.nan
    custom, plain = (
        problem.fit(scoring=scoring, lambdas=LAMBDAS, **settings) for scoring in (loss, "mse")
    )
    assert_close(custom.curve_.mean, plain.curve_.mean)


@pytest.mark.parametrize("kept", [2, 3])
def test_a_refit_on_tall_data_is_least_squares_on_the_columns_kept(kept):
    """With 2 of the 6 columns, the three responses have as many coefficients as X has columns."""
    model = PROBLEM.fit(relax=0, max_features=kept, cv=3)
    used = model.coef_.any(axis=0)
    design = np.column_stack([np.ones(len(X)), X[:, used]])
    assert used.sum() == kept
    assert_close(model.coef_[:, used], np.linalg.lstsq(design, PROBLEM.y, rcond=None)[0][1:].T)


def test_results_name_the_responses(tmp_path):
    result = nested_cv(MultiTaskNetCV(), X, Y, cv=4)
    model = result.model
    assert "3 responses: 'ldl', 'hdl' and 'glucose'" in " ".join(repr(result).split())
    assert [*model.to_frame().response[-3:]] == [*model.responses_] == [*Y.columns]
    assert_close(result.to_frame("predictions").predicted_hdl, result.predictions[:, 1])
    assert "ldl" in model.summary()
    assert "ldl" in result.plot("path", Figure().subplots()).get_legend_handles_labels()[1][0]
    assert "hdl" in result.plot("predictions", Figure().subplots()).get_legend_handles_labels()[1]
    assert model.score(X, Y.iloc[:, ::-1]) == model.score(X, PROBLEM.y)
    assert_same_bits(MultiTaskNetCV().fit(X, pl.DataFrame(Y.to_dict("list"))), PROBLEM.fit())

    model.save(tmp_path / "model.json")
    loaded = nestnet.load(tmp_path / "model.json")
    assert bits(loaded.predict(X)) == bits(model.predict(X))
    assert "glucose" in loaded.summary()


@pytest.mark.parametrize("count", [1, 3])
def test_shapes_keep_their_axis_of_responses(count):
    model = MultiTaskNetCV(lambdas=LAMBDAS).fit(X, PROBLEM.y[:, :count])
    assert (model.coef_.shape, model.intercept_.shape) == ((count, 6), (count,))
    assert model.predict(X[:7]).shape == (7, count)
    assert model.path_.coef.shape == (5, count, 6)
    assert model.path_.predict(X[:7]).shape == (7, 5, count)


def test_a_constant_response_has_only_its_intercept():
    model = MultiTaskNetCV(lambdas=LAMBDAS).fit(X, Y.assign(fixed=7.0))
    assert_close(model.coef_, np.vstack([PROBLEM.fit(lambdas=LAMBDAS).coef_, np.zeros(6)]))
    assert model.intercept_[-1] == 7


def test_screening_relaxing_and_the_limit_go_by_column():
    problem = problem_of("multi_task", "wide")
    model = problem.fit(screen=5, relax=0, lambdas=0.01)
    standardized = (problem.X - model.center_) / model.scale_
    kept = np.sort(np.argsort(((standardized.T @ problem.y) ** 2).sum(axis=1))[-5:])
    design = np.column_stack([np.ones(len(problem)), problem.X[:, kept]])
    assert_close(model.coef_[:, kept], np.linalg.lstsq(design, problem.y, rcond=None)[0][1:].T)
    limited = problem.fit(max_features=6, adaptive=True, cv=3)
    assert 0 < limited.coef_.any(axis=0).sum() <= 6


def test_it_can_be_compared_tested_and_given_an_interval():
    models = {"lasso": MultiTaskNetCV(), "empty": MultiTaskNetCV(lambdas=1e6)}
    assert compare(models, X, Y, cv=fold_labels(PROBLEM)).best == "lasso"
    model = MultiTaskNetCV(lambdas=LAMBDAS, scoring="r2")
    assert permutation_test(model, X, Y, cv=3, n_permutations=9).p_value == 0.1
    result = nested_cv(model, X, Y, cv=4, interval=0.9)
    assert result.interval[0] < result.score < result.interval[1]


def test_an_external_cohort_is_matched_by_name():
    model = MultiTaskNetCV(lambdas=0.1).fit(X[:100], Y[:100])
    result = nestnet.evaluate(model, X[100:], Y.iloc[100:, ::-1], interval=0.9, resamples=100)
    assert_close(
        result.scores["r2"],
        r2_score(Y[100:], model.predict(X[100:]), multioutput="variance_weighted"),
    )
    assert result.intervals["r2"][0] < result.scores["r2"] < result.intervals["r2"][1]
    assert "glucose" in repr(result)


@pytest.mark.parametrize("has_offset", [False, True])
def test_an_external_baseline_has_the_means_of_the_training_rows(has_offset, tmp_path):
    offset = X[:, :3] * has_offset
    train, test = (offset[:100], offset[100:]) if has_offset else (None, None)
    MultiTaskNetCV(lambdas=0.1).fit(X[:100], Y[:100], offset=train).save(tmp_path / "model.json")
    result = nestnet.evaluate(nestnet.load(tmp_path / "model.json"), X[100:], Y[100:], offset=test)
    residuals = Y.to_numpy() - offset
    assert_close(result.baseline["mse"], ((residuals[100:] - residuals[:100].mean(0)) ** 2).mean())
    assert "earlier nestnet" not in repr(result)


def test_a_column_that_is_a_response_is_reported():
    with pytest.warns(nestnet.DiagnosticWarning, match="'hdl'"):
        assert "suspect_column" in codes(MultiTaskNetCV().fit(np.c_[X, Y.hdl], Y))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultiTaskNetCV().fit(X, Y.ldl), "needs a column for each response"),
        (lambda: MultiTaskNetCV().fit(X, Y.mask(Y > 5)), "y has .* missing"),
        (lambda: MultiTaskNetCV().fit(X, Y, offset=Y.ldl), "offset has shape"),
        (lambda: MultiTaskNetCV(scoring="correlation").fit(X, Y), "scoring must be one of"),
        (lambda: nested_cv_many(MultiTaskNetCV(), X, Y), "MultiTaskNetCV.*nested_cv"),
        (lambda: nestnet.LassoCV().fit(X, Y), "MultiTaskNetCV"),
    ],
)
def test_what_has_no_meaning_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kind", ["responses", "classes"])
def test_a_frame_with_a_name_in_the_place_of_another_is_refused(kind):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(60, 4)), pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"uvw"])
    if kind == "classes":
        model, y = nestnet.LogisticNetCV(lambdas=0.1), np.resize([*"uvw"], 60)
    else:
        model, y = MultiTaskNetCV(lambdas=0.1), offset + X[:, :3]
    with pytest.raises(ValueError, match="offset has the column 'w' where 'v' belongs"):
        model.fit(X, y, offset=offset[[*"uwv"]])
    with pytest.raises(ValueError, match="offset has the column 'w' where 'v' belongs"):
        model.fit(X, y, offset=offset).predict(X, offset[[*"uwv"]])
    if kind == "responses":
        with pytest.raises(ValueError, match="y has the column 'w' where 'v' belongs"):
            model.score(X, y.set_axis([*"uwz"], axis=1), offset=offset)
