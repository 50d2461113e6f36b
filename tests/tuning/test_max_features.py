"""`max_features` ends each run's grid where its own fit would use more columns."""

import numpy as np
import pytest

from nestnet import Curve, ElasticNetCV, RidgeCV
from nestnet._tuning import runs
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.support.comparisons import assert_close, assert_same_bits, codes
from tests.support.problems import FAMILIES, fold_labels, simulate

GRID = np.geomspace(3, 0.003, 64)


def used(path):
    return np.count_nonzero(path.values.any(axis=1), axis=1)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("lambdas", [None, GRID], ids=["automatic", "given"])
def test_the_curve_is_the_plain_one_down_to_the_limit(family, lambdas):
    problem, settings = simulate(family, (90, 40), weights=True), {"lambdas": lambdas, "tol": 1e-8}
    plain = problem.fit(cv=3, **settings)
    model = problem.fit(cv=3, max_features=5, **settings)
    kept = (used(plain.path_) > 5).argmax()
    assert model.curve_.lambdas.tolist() == plain.curve_.lambdas[:kept].tolist()
    assert_close(model.curve_.mean, plain.curve_.mean[:kept])
    assert model.curve_.n_selected.tolist() == used(plain.path_)[:kept].tolist()
    assert_close(model.path_.coef, plain.path_.coef[:kept], 1e-5)
    assert 0 < np.atleast_2d(model.coef_).any(axis=0).sum() <= 5
    assert "grid_edge" not in codes(model)
    assert len(problem.path(max_features=5, **settings).lambdas) == kept


def test_a_curve_counts_penalised_columns_under_each_setting():
    problem, factors = simulate(shape="wide"), np.r_[0, np.ones(89)]
    settings = {"lambdas": GRID[::8], "penalty_factor": factors, "tol": 1e-8}
    curve = problem.fit(l1_ratio=[0, 1], relax=[0, 1], cv=3, **settings).curve_
    lasso = used(problem.path(**settings)) - 1
    assert curve.n_selected.tolist() == [89] * 16 + lasso.tolist() * 2
    assert Curve.from_predictions([1, 2, 3], [1, 2, 2], [1], [0, 1, 2]).n_selected is None


@pytest.mark.parametrize("shape", [(60, 400), (900, 60)])
@pytest.mark.parametrize("lambdas", [None, GRID], ids=["automatic", "given"])
def test_no_more_than_a_leg_is_solved_beyond_the_limit(monkeypatch, shape, lambdas):
    solved, solve = [], runs.solve

    def counting(engine, jobs):
        for job, answer in zip(jobs, solve(engine, jobs), strict=True):
            if job.left_out == (0,):
                solved.extend(len(leg.violation) for fit in answer[0].fits for leg in fit.legs)
            yield answer

    monkeypatch.setattr(runs, "solve", counting)
    model = simulate("binomial", shape).fit(max_features=3, lambdas=lambdas, cv=3)
    # The automatic grid also begins five steps above lambda max.
    assert 0 < sum(solved) - len(model.curve_) <= (20 if lambdas is None else 10)


@pytest.mark.parametrize("lambdas", [None, GRID], ids=["automatic", "given"])
def test_an_outer_fold_ends_where_a_fit_on_its_rows_does(lambdas):
    problem, settings = simulate(shape=(100, 300)), {"max_features": 12, "lambdas": lambdas}
    labels = fold_labels(problem, 5)
    folds = problem.assess(settings, cv=labels).folds
    assert len({fold.model.curve_.lambdas[-1] for fold in folds}) > 1
    for k, fold in enumerate(folds):
        assert_same_bits(
            fold.model, problem.rows(labels != k).fit(cv=labels[labels != k], **settings)
        )


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("shape", [(80, 300), (600, 40), "sparse"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("lambdas", [None, [1e15, *GRID]], ids=["automatic", "given"])
def test_held_out_rows_cannot_move_the_limit(family, shape, lambdas):
    assert_no_leak(simulate(family, shape), {"max_features": 6, "lambdas": lambdas})


def test_a_column_that_enters_only_at_full_accuracy_cannot_pass_the_limit():
    problem = simulate()
    fine = problem.path(lambdas=np.geomspace(2, 0.2, 400), tol=1e-10)
    verge = fine.lambdas[(used(fine) > 2).argmax()]
    settings = {"lambdas": [1.2 * verge, verge], "tol": 0.05}
    assert used(problem.path(**settings)).tolist() == [2, 2]
    model = problem.fit(max_features=2, **settings)
    assert np.count_nonzero(model.coef_) == 2
    assert model.curve_.lambdas.tolist() == [1.2 * verge]


def test_a_setting_with_no_candidate_within_the_limit_is_left_out():
    model = simulate(shape="wide").fit(max_features=4, l1_ratio=[0.01, 1], lambdas=GRID[5:])
    assert set(model.curve_.l1_ratios) == {1}


@pytest.mark.parametrize("lambdas", [0.01, [0.01, 0.001]])
@pytest.mark.parametrize("method", ["fit", "path"])
def test_a_grid_that_is_all_beyond_the_limit_is_refused(lambdas, method):
    with pytest.raises(ValueError, match=r"max_features is 2.*larger values in lambdas"):
        getattr(simulate(), method)(max_features=2, lambdas=lambdas)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (RidgeCV(max_features=3), "max_features needs a penalty that selects"),
        (ElasticNetCV(l1_ratio=[0, 1], max_features=3), "l1_ratio 0 is ridge"),
        *[(ElasticNetCV(max_features=k), "max_features must be a whole") for k in (0, 2.5, [2])],
    ],
)
def test_a_limit_with_no_meaning_is_refused(model, words):
    with pytest.raises(ValueError, match=words):
        model.fit(simulate().X, simulate().y)
