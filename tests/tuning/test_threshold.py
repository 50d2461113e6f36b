"""The threshold is chosen on inner held-out predictions, and goes wherever the model goes."""

import pickle

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

import nestnet
from nestnet import DiagnosticWarning, LogisticNetCV, compare
from tests.api.test_spread import assert_spreads
from tests.assess.test_guarantee import assert_no_leak
from tests.support.problems import EXACT, LAMBDAS, in_blocks, simulate

RULES = ["youden", {"sensitivity": 0.9}, {"specificity": 0.85}, {"precision": 0.9}]


def inner_predictions(problem, model, **settings):
    """A plain loop's held-out probabilities at the chosen λ, and their rows."""
    rows, probabilities = [], []
    for train, test in model.folds_:
        inner = problem.rows(train).but(groups=None, time=None)
        fitted = inner.fit(lambdas=model.lambda_, **settings)
        probabilities.append(problem.rows(test).predictions(fitted))
        rows.append(test)
    return np.concatenate(rows), np.concatenate(probabilities)


def lowest_called(rule, y, probability, weights):
    """From scikit-learn's curves, the lowest probability that the rule calls positive."""
    alarms, hits, cuts = roc_curve(y, probability, sample_weight=weights, drop_intermediate=False)
    if rule == "youden":
        return cuts[(hits - alarms).round(12).argmax()]
    ((name, target),) = rule.items()
    if name == "sensitivity":
        return cuts[alarms == alarms[hits >= target - 1e-12].min()].min()
    if name == "specificity":
        return cuts[hits == hits[1 - alarms >= target - 1e-12].max()].max()
    precision, recall, cuts = precision_recall_curve(y, probability, sample_weight=weights)
    return cuts[recall[:-1].round(12) == recall[precision >= target - 1e-12].max().round(12)].max()


def assert_cuts_as_a_loop_does(problem, rule, positive=1, cv=4, **settings):
    model = problem.fit(**EXACT, threshold=rule, pos_label=positive, cv=cv, **settings)
    rows, probabilities = inner_predictions(problem, model, **settings)
    probability = probabilities[:, positive]
    above = lowest_called(rule, problem.y[rows] == positive, probability, problem.weights[rows])
    below = probability[probability < above].max()
    assert model.threshold_ == pytest.approx((above + below) / 2, abs=1e-6)
    called = problem.predictions(model)[:, positive] > model.threshold_
    assert (model.predict(problem.X, problem.offset) == positive).tolist() == called.tolist()


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weights-offsets"])
def test_it_is_halfway_across_the_best_cut_of_the_inner_predictions(rule, positive, extras):
    assert_cuts_as_a_loop_does(simulate("binomial", weights=extras, offset=extras), rule, positive)


@pytest.mark.parametrize(
    "settings",
    [
        {"class_weight": {1: 4.0}},
        {"preprocess": PCA(4)},
        {"relax": 0.5},
        {"screen": 3},
        {"l1_ratio": 0.0},
        {"penalty_factor": lambda X, _: X.std(axis=0)},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_the_inner_models_have_every_step(settings):
    assert_cuts_as_a_loop_does(simulate("binomial"), "youden", **settings)


def test_the_inner_folds_follow_groups_and_time():
    problem = simulate("binomial")
    assert_cuts_as_a_loop_does(problem.but(groups=np.arange(160) // 8), RULES[1])
    assert_cuts_as_a_loop_does(problem.but(time=np.arange(160)), RULES[1])
    assert_cuts_as_a_loop_does(simulate("binomial", (30, 3)), "youden", cv="loo")


def test_a_single_lambda_still_has_folds_to_choose_on():
    problem = simulate("binomial")
    tuned = problem.fit(**EXACT, threshold="youden")
    fixed = problem.fit(lambdas=tuned.lambda_, tol=1e-9, threshold="youden")
    assert fixed.threshold_ == pytest.approx(tuned.threshold_)


def test_new_rows_get_about_the_sensitivity_asked_for():
    problem = simulate("binomial", (6000, 40))
    model = problem.rows(slice(600)).fit(threshold={"sensitivity": 0.9})
    new = problem.rows(slice(600, None))
    assert model.predict(new.X[new.y == 1]).mean() == pytest.approx(0.9, abs=0.04)


def test_tuning_by_specificity_holds_each_fold_to_the_sensitivity():
    problem = simulate("binomial")
    model = problem.fit(**EXACT, threshold={"sensitivity": 0.9}, scoring="specificity", cv=4)
    for scores, (train, test) in zip(model.curve_.fold_scores, model.folds_, strict=True):
        probabilities = problem.rows(train).path(**EXACT).predict(problem.X[test])
        for score, probability in zip(scores, probabilities.T, strict=True):
            alarms, hits, _ = roc_curve(problem.y[test], probability, drop_intermediate=False)
            assert score == pytest.approx(1 - alarms[hits >= 0.9].min())


@pytest.mark.parametrize("rule", RULES[:2], ids=str)
@pytest.mark.parametrize(
    "settings",
    [{}, {"cv": 3, "scoring": "mcc"}, {"preprocess": PCA(4)}, {"l1_ratio": [0.0, 1.0]}],
    ids=str,
)
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.unhealthy
def test_held_out_rows_cannot_change_it(rule, settings, shape):
    problem = simulate("binomial", shape, weights=True)
    assert_no_leak(problem, settings | {"threshold": rule}, [1e12])


def test_a_folds_threshold_is_that_of_a_fit_on_its_training_rows():
    problem, settings = simulate("binomial"), {"threshold": "youden", "cv": 3, **EXACT}
    for fold in problem.assess(settings, cv=3).folds:
        alone = problem.rows(fold.train).fit(**settings)
        assert fold.model.threshold_ == pytest.approx(alone.threshold_)


def test_the_unpenalised_model_has_a_threshold_of_its_own():
    problem, settings = simulate("binomial"), {"threshold": RULES[1], "cv": 3, "tol": 1e-9}
    result = problem.assess(settings | {"penalty_factor": [0, 1, 1, 1, 1, 1]}, cv=4)
    alone = problem.but(X=problem.X[:, :1]).assess(settings | {"lambdas": 0}, cv=4)
    assert result.unpenalised_scores == pytest.approx(alone.scores, rel=1e-6)


@pytest.mark.parametrize("settings", [{}, {"preprocess": [None, PCA(3)], "scoring": "mcc"}])
def test_workers_choose_the_same(settings):
    assert_spreads(simulate("binomial"), settings | {"threshold": "youden", "lambdas": LAMBDAS})


def test_a_target_that_no_threshold_reaches_warns_and_takes_the_nearest():
    problem = simulate("binomial")
    # With one 0/1 column, every cut has rows of both classes.
    problem = problem.but(X=1.0 * (problem.X[:, :1] > np.median(problem.X[:, 0])))
    with pytest.warns(DiagnosticWarning, match="threshold: No threshold gives a precision of 0.99"):
        model = problem.fit(threshold={"precision": 0.99}, cv=2)
    # The one cut lies midway between the two probabilities, 0.3 and 0.7.
    assert model.threshold_ == pytest.approx(0.5)
    with pytest.warns(DiagnosticWarning, match="No threshold gives a precision") as caught:
        problem.assess({"threshold": {"precision": 0.99}}, cv=3)
    assert len(caught) == 1


@pytest.mark.parametrize(("name", "label"), [("sensitivity", 1), ("specificity", 0)])
def test_a_model_with_no_predictors_meets_a_target_with_one_label(name, label):
    problem = simulate("binomial")
    with pytest.warns(DiagnosticWarning, match="so the model predicts one label"):
        model = problem.fit(lambdas=10.0, threshold={name: 0.6}, cv=7)
    assert set(model.predict(problem.X)) == {label}


@pytest.mark.parametrize("threshold", [0.5, 0.2, "youden"])
def test_the_file_and_the_pickle_keep_it_with_the_class(threshold, tmp_path):
    problem = in_blocks(simulate("binomial", (160, 9)))
    y = np.array(["ill", "well"])[problem.y]
    model = LogisticNetCV(pos_label="ill", threshold=threshold).fit(problem.X, y)
    model.save(tmp_path / "model.json")
    for copy in (nestnet.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.pos_label, copy.threshold_) == ("ill", model.threshold_)
        assert copy.predict(problem.X).tolist() == model.predict(problem.X).tolist()
        assert copy.score(problem.X, y) == np.mean(model.predict(problem.X) == y)
        words = "interest is 'ill'" if threshold == 0.5 else "predicts class 'ill' where"
        assert words in " ".join(copy.summary().split())


def test_the_report_adds_two_scores_only_if_there_is_a_threshold():
    problem = simulate("binomial")
    plain, result = (problem.assess({"threshold": each}, cv=3) for each in (0.5, RULES[1]))
    assert list(result.scores) == [*plain.scores, "sensitivity", "specificity"]
    assert "chosen for a sensitivity of 0.9" in " ".join(repr(result).split())
    assert "It predicts" not in repr(plain)


def test_thresholds_can_be_compared_by_their_errors():
    problem = simulate("binomial")
    models = {str(t): LogisticNetCV(scoring="error", threshold=t) for t in (0.05, 0.5)}
    assert compare(models, problem.X, problem.y, cv=3).best == "0.5"


@pytest.mark.parametrize(
    "threshold",
    [1.5, np.nan, True, None, "best", [0.3], {}, {"recall": 0.9}, {"sensitivity": 90}, {None: 0.3}],
    ids=repr,
)
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(ValueError, match=r"^threshold must be a probability"):
        simulate("binomial").fit(threshold=threshold)


def test_what_has_no_meaning_is_refused_by_name():
    two, three = simulate("binomial"), simulate("multinomial")
    with pytest.raises(ValueError, match="threshold divides two classes, but y has 3"):
        three.fit(threshold=0.3)
    with pytest.raises(ValueError, match=r"pos_label is 'yes', which is not among .*\[0, 1\]"):
        two.fit(pos_label="yes")
    with pytest.raises(ValueError, match="scoring='sensitivity' cannot tell candidates apart"):
        two.fit(scoring="sensitivity", threshold={"sensitivity": 0.9})
    with pytest.raises(ValueError, match="no pair of rows from two classes"):
        two.fit(scoring="mcc", threshold="youden", cv="loo")
    assert not hasattr(three.fit(), "threshold_")


def test_an_external_cohort_is_scored_at_the_models_threshold():
    problem = simulate("binomial", (400, 6))
    model, new = (
        problem.rows(slice(200)).fit(threshold=RULES[1], pos_label=0),
        problem.rows(slice(200, None)),
    )
    result = nestnet.evaluate(model, new.X, new.y, resamples=100)
    labels = model.predict(new.X)
    assert result.scores["sensitivity"] == pytest.approx(np.mean(labels[new.y == 0] == 0))
    assert result.scores["error"] == pytest.approx(np.mean(labels != new.y))
    low, high = result.intervals["sensitivity"]
    assert 0.5 < low < result.scores["sensitivity"] < high <= 1
    names = ["calibration_slope", "average_precision"]
    more = nestnet.evaluate(model, new.X, new.y, metrics=names, resamples=100)
    probability = model.predict_proba(new.X)[:, 0]
    assert more.scores[names[1]] == pytest.approx(average_precision_score(new.y == 0, probability))
    assert 0.3 < more.intervals[names[0]][0] < more.intervals[names[0]][1] < 3


def test_each_of_many_targets_has_its_own():
    problem, model = simulate("binomial"), LogisticNetCV(threshold=RULES[1], pos_label=0)
    Y = np.column_stack([problem.y, 1 - problem.y])
    for fitted, y in zip(nestnet.fit_many(model, problem.X, Y), Y.T, strict=True):
        assert fitted.threshold_ == model.fit(problem.X, y).threshold_


@pytest.mark.unhealthy
def test_counts_of_trials_are_scored_as_their_rows_would_be():
    problem, rng = simulate("binomial", (80, 4)), np.random.default_rng(0)
    successes = rng.binomial(3, 0.25 + 0.5 * problem.y)
    rows, folds = np.arange(80).repeat(3), np.arange(80) % 4
    long = problem.rows(rows).but(y=1 * (np.arange(240) % 3 < successes[rows]))
    settings = {"threshold": RULES[1], "scoring": "mcc", **EXACT}
    names = ["precision", "average_precision", "calibration_slope", "calibration_intercept"]
    counts = problem.but(y=np.column_stack([3 - successes, successes]))
    result = counts.assess(settings, cv=folds, metrics=names)
    expected = long.assess(settings, cv=folds[rows], metrics=names)
    assert result.scores == pytest.approx(expected.scores, abs=1e-6)
    assert result.model.threshold_ == pytest.approx(expected.model.threshold_)
