"""What a study's report must show, and the spellings that its analyst tries."""

import numpy as np
import pandas as pd
import pytest

from nestnet import CoxNetCV, LogisticNetCV, evaluate, nested_cv

rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.normal(size=90), "stage": rng.choice(["I", "II", "III"], 90)})
TIME, EVENT = rng.exponential(np.exp(-X["age"].to_numpy())), rng.random(90) < 0.8
LABEL = np.where(TIME < 0.7, "early", "late")


def test_an_external_report_names_the_levels_that_training_lacked():
    model = CoxNetCV(lambdas=0.01).fit(X, (TIME, EVENT))
    with pytest.warns(UserWarning, match="not fitted on"):
        result = evaluate(model, X.replace("III", "3"), (TIME, EVENT), interval=None)
    (found,) = (each for each in result.diagnostics if each.code == "unseen_level")
    assert "'3' in 'stage'" in found.message
    assert "unseen_level" not in repr(evaluate(model, X, (TIME, EVENT), interval=None))


def test_a_classifiers_report_fits_the_page_and_says_whose_log_odds_it_lists():
    metrics = ["average_precision", "balanced_accuracy", "mcc", "sensitivity", "specificity"]
    metrics += ["precision", "calibration_slope", "calibration_intercept"]
    model = LogisticNetCV(lambdas=0.01, pos_label="early", threshold="youden", cv=3)
    result = nested_cv(model, X, LABEL, cv=3, metrics=metrics)
    report = repr(result)
    assert max(map(len, report.splitlines())) <= 100
    assert all(f"{score:.4g}" in report for score in result.scores.values())
    assert "log odds of 'late', so a negative one makes 'early' likelier" in report
    assert list(result.to_frame()["threshold"]) == [fold.model.threshold_ for fold in result.folds]


def test_a_tuple_of_arrays_holds_columns_even_for_two_rows():
    model = CoxNetCV(lambdas=0.01).fit(X, (TIME, EVENT))
    riskiest_first = X.iloc[np.argsort(-model.predict(X))[[0, -1]]]
    assert model.score(riskiest_first, (np.array([1, 0]), np.array([1, 1]))) == 0
    assert model.score(riskiest_first, [(1, 1), (2, 0)]) == 1


@pytest.mark.parametrize("horizons", [{1.0}, {"t": 1.0}, True])
def test_horizons_that_are_no_times_are_refused_by_name(horizons):
    with pytest.raises(TypeError, match="horizons must be a time or a list"):
        nested_cv(CoxNetCV(), X, (TIME, EVENT), horizons=horizons)


@pytest.mark.parametrize("name", ["auc@1", "brier"])
def test_a_score_at_a_horizon_that_is_asked_for_by_name_points_to_horizons(name):
    with pytest.raises(ValueError, match=r"pass horizons=\[t\]"):
        nested_cv(CoxNetCV(), X, (TIME, EVENT), metrics=[name])


def test_one_stratum_stands_for_all_rows_and_the_baseline_knows_the_strata():
    rng = np.random.default_rng(0)
    X, centre = rng.normal(size=(80, 2)), np.repeat(["Leeds", "Lyon"], 40)
    y = rng.exponential(np.exp(X[:, 0])), np.arange(80) % 4 > 0
    model = CoxNetCV(lambdas=0.01).fit(X, y, strata=centre)
    expected = model.predict_survival(X, [0.5, 1], strata=centre)[40:]
    assert np.array_equal(model.predict_survival(X[40:], [0.5, 1], strata="Lyon"), expected)
    report = str(evaluate(model, X, y, strata=centre, interval=None))
    assert "training rows in each stratum." in " ".join(report.split())
