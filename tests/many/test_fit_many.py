"""`fit_many`, and the columns and the rows that each target has to itself."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import PredefinedSplit

import nestnet
from nestnet import (
    Blocks,
    CoxNetCV,
    LassoCV,
    LogisticNetCV,
    RidgeCV,
    fit_many,
    nested_cv,
    nested_cv_many,
)
from tests.many.test_many import assert_same_result, targets
from tests.support.problems import LAMBDAS, simulate, with_holes

ROWS = np.arange(160)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "efron"])
def test_every_family_equals_a_loop(family, l1_ratio):
    problem = with_holes(simulate(family, weights=True, offset=True))
    X, Y, offset = problem.X, targets(problem), problem.offset
    given = {"sample_weight": problem.sample_weight, "offset": offset, "groups": ROWS // 8}
    model = problem.model(l1_ratio=l1_ratio, lambdas=LAMBDAS, impute="median")
    fitted = fit_many(model, X, Y, **given)
    assert sparse.issparse(fitted.coef_) == (l1_ratio > 0)
    for models in (fitted, pickle.loads(pickle.dumps(fitted))):
        for k in range(3):
            alone = clone(model).fit(X, Y[:, k], **given)
            assert (models.lambda_[k], models[k].lambda_) == (alone.lambda_, alone.lambda_)
            assert np.array_equal(dense(models.coef_)[k], alone.coef_.ravel())
            assert np.array_equal(models[k].coef_, alone.coef_)
            assert_close(models.intercept_[k], alone.intercept_)
            assert_close(models.predict(X, offset)[:, k], alone.predict(X, offset))
            assert np.array_equal(models.predict(X, offset)[:, k], models[k].predict(X, offset))
    if family == "binomial":
        assert_close(models.predict_proba(X, offset)[:, 2], alone.predict_proba(X, offset)[:, 1])
    if family == "efron":
        assert_close(*(each.predict_survival(X, [0.5], offset) for each in (models[2], alone)))


def test_an_estimator_describes_itself_and_is_saved(tmp_path):
    problem = simulate()
    X = pd.DataFrame(problem.X).add_prefix("v").assign(site=np.resize([*"abc"], 160))
    model = problem.model(l1_ratio=[0.2, 1.0], relax=[0.0, 1.0], lambdas=LAMBDAS)
    models = fit_many(model, X, dict(zip("pq", targets(problem, 2).T, strict=True)))
    alone, table = clone(model).fit(X, problem.y), models.to_frame().set_index("target")
    assert (models["p"].l1_ratio_, table.loc["p", "relax"]) == (alone.l1_ratio_, alone.relax_)
    assert table.loc["p", "tuning_score"] == alone.curve_.mean.min()
    assert models.feature_names_.tolist() == alone.feature_names_.tolist()
    assert "site=" in models["p"].to_frame()["column"].iloc[-2]
    assert "Lambda" in models["p"].summary()
    assert "file" not in models["p"].summary()
    models["p"].save(tmp_path / "p.json")
    assert np.array_equal(nestnet.load(tmp_path / "p.json").predict(X), models.predict(X)[:, 0])
    assert repr(models) == "<Models: ElasticNetCV for 2 targets, 0 failed>"
    with pytest.raises(ValueError, match="read-only"):
        models.coef_.data[0] = 1


def test_models_with_no_common_columns_still_predict():
    problem = simulate("multinomial")
    Y = {"three": problem.y, "two": np.where(problem.y > 0, "yes", "no")}
    classes = fit_many(LogisticNetCV(lambdas=0.05), problem.X, Y)
    model = LassoCV(lambdas=0.05, preprocess=PCA(2))
    reduced = fit_many(model, problem.X, targets(problem))
    assert np.array_equal(
        reduced.predict(problem.X)[:, 0], model.fit(problem.X, problem.y).predict(problem.X)
    )
    for k, y in enumerate(Y.values()):
        expected = LogisticNetCV(lambdas=0.05).fit(problem.X, y).predict(problem.X)
        assert classes.predict(problem.X)[:, k].tolist() == expected.tolist()
    for models in (classes, reduced):
        with pytest.raises(ValueError, match=r"models\[k\]"):
            models.coef_  # noqa: B018


def test_a_two_dimensional_y_points_to_fit_many():
    with pytest.raises(ValueError, match="fit_many"):
        LassoCV().fit(simulate().X, targets(simulate()))


def wide():
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.3, size=(160, 40)).astype(float)
    return X, X[:, [3, 15, 30]] + X[:, [39]] + rng.normal(size=(160, 3))


CHOSEN = [np.arange(10), np.array([12, 15, 20, 38]), np.arange(25, 40)]


@pytest.mark.parametrize("model", [LassoCV, RidgeCV])
@pytest.mark.parametrize(
    ("form", "last"),
    [
        (np.asarray, "x39"),
        (lambda X: X.astype(np.int8), "x39"),
        (sparse.coo_matrix, "x39"),
        (nestnet.Genotypes.from_array, "x39"),
        (lambda X: pd.DataFrame(X).add_prefix("v"), "v39"),
        (lambda X: pl.DataFrame(X), "column_39"),
        (lambda X: Blocks(a=X[:, :14], b=sparse.csr_array(X[:, 14:39]), age=X[:, 39]), "age"),
    ],
)
def test_each_target_uses_its_own_columns_and_the_unpenalised_ones(model, form, last):
    X, Y = wide()
    columns = [slice(10), [20, -2, 12, 15, 12], np.arange(40) >= 25]
    settings = {"lambdas": LAMBDAS, "tol": 1e-10}
    lower = np.where(np.arange(40) == 15, 0, -np.inf)
    asked = model(penalty_factor={last: 0}, bounds=(lower, None), **settings)
    models = fit_many(asked, form(X), Y, columns=columns)
    for k, chosen in enumerate(CHOSEN):
        used, expected = np.union1d(chosen, 39), np.zeros(40)
        alone = model(penalty_factor=1.0 * (used < 39), bounds=(lower[used], None), **settings)
        expected[used] = alone.fit(X[:, used], Y[:, k]).coef_
        np.testing.assert_allclose(models.coef_[[k]].toarray()[0], expected, atol=1e-7)
        np.testing.assert_allclose(
            models.predict(form(X))[:, k], alone.predict(X[:, used]), atol=1e-7
        )


def test_groups_and_their_factors_are_cut_to_the_columns():
    X, Y = wide()
    labels, factors = np.array([*"abcdefgh"]).repeat(5), {"h": 0, "c": 3}
    model = LassoCV(feature_groups=labels, penalty_factor=factors, lambdas=LAMBDAS)
    models = fit_many(model, X, Y, columns=CHOSEN)
    for k, chosen in enumerate(CHOSEN):
        used = np.union1d(chosen, np.arange(35, 40))
        own = {name: value for name, value in factors.items() if name in labels[used]}
        alone = clone(model).set_params(feature_groups=labels[used], penalty_factor=own)
        assert_close(models[k].coef_[used], alone.fit(X[:, used], Y[:, k]).coef_)
        assert models[k].feature_groups_.tolist() == labels.tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"penalty_factor": [{"x3": 0.1}, None, np.arange(1.0, 41)]},
        {"penalty_factor": lambda X, y: 1 + np.abs(X.T @ y) % 1},
        {"adaptive": True, "max_features": 3},
    ],
)
def test_learned_factors_work_on_each_targets_columns(settings):
    X, Y = wide()
    models = fit_many(LassoCV(cv=3, **settings), X, Y, columns=CHOSEN)
    if isinstance(settings.get("penalty_factor"), list):
        settings = {"penalty_factor": [{}, None, np.arange(26.0, 41)]}
    alone = LassoCV(cv=3, **settings).fit(X[:, 25:], Y[:, 2])
    assert np.array_equal(models[2].coef_[25:], alone.coef_)
    assert "x30" in models[2].summary()


def test_columns_go_by_name_in_a_nested_run():
    X, Y = wide()
    X = pd.DataFrame(X).add_prefix("v").assign(site=np.resize([*"abc"], 160))
    Y = pd.DataFrame(Y, columns=[*"pqr"])
    columns = {"r": ["site", "v30"], "q": X.columns[10:20], "p": "v3", "unused": []}
    model = LassoCV(penalty_factor={"site=b": 2, "v15": 0.5})
    results = nested_cv_many(model, X, Y, columns=columns, cv=4)
    for name, own, factors in [
        ("p", ["v3"], {}),
        ("q", X.columns[10:20], {"v15": 0.5}),
        ("r", ["v30", "site"], {"site=b": 2}),
    ]:
        alone = nested_cv(LassoCV(penalty_factor=factors), X[own], Y[name], cv=4)
        assert_same_result(results[name], alone)
        assert_close(results.model[name].predict(X), alone.model.predict(X[own]))


@pytest.mark.parametrize(
    ("columns", "error", "message"),
    [
        ([slice(3)], ValueError, "1 entries, but Y has 3"),
        ({"y0": [1]}, ValueError, "no entry for the target 'y1'"),
        (slice(3), TypeError, "a list with an entry for each target"),
        ([1, 2, 3], TypeError, r"columns\['y0'\] must be a slice"),
        ([[1], [1.5], [3]], TypeError, r"columns\['y1'\] must be a slice"),
        ([[1], [2], [40]], ValueError, "position 40, but X has 40 columns"),
        ([["x1"], ["x2"], ["x44"]], ValueError, r"columns\['y2'\] names 'x44'"),
    ],
)
def test_bad_columns_are_refused_by_name(columns, error, message):
    with pytest.raises(error, match=message):
        fit_many(LassoCV(), *wide(), columns=columns)


def test_a_target_with_no_columns_or_rows_fails_alone():
    X, Y = wide()
    Y[:, 2] = np.nan
    with pytest.warns(FitFailedWarning, match="2 of 3"):
        models = fit_many(LassoCV(), X, Y, columns=[slice(10), [], slice(10)])
    assert "no column" in models.failures["y1"]
    assert "missing in all but 0 rows" in models.failures["y2"]
    assert models["y1"] is None
    assert np.isnan(models.predict(X)).all(axis=0).tolist() == [False, True, True]
    assert models.to_frame()["n_selected"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize("model", [LassoCV(lambdas=LAMBDAS), RidgeCV()])
@pytest.mark.parametrize("cv", [4, ROWS % 4, PredefinedSplit(ROWS % 4), [(ROWS[:100], ROWS[100:])]])
@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, lambda Y: pl.DataFrame(Y).fill_nan(None)]
)
def test_a_row_with_nan_is_left_out_for_that_target(model, cv, form):
    problem = simulate(weights=True, offset=True)
    X, Y = problem.X, targets(problem, 4)
    Y[::7, 1:3], Y[5:30, 3] = np.nan, np.nan
    given = {"sample_weight": problem.sample_weight, "offset": problem.offset}
    results = nested_cv_many(model, X, form(Y), cv=cv, **given)
    for k, y in enumerate(Y.T):
        kept, own = ~np.isnan(y), cv
        if isinstance(cv, list):
            own = [np.split(np.arange(kept.sum()), [kept[:100].sum()])]
        elif not isinstance(cv, int):
            own = (ROWS % 4)[kept]
        alone = nested_cv(model, X[kept], y[kept], cv=own, **{n: v[kept] for n, v in given.items()})
        assert_same_result(results[k], alone)
        np.testing.assert_equal(results.predictions[kept, k], alone.predictions)
        assert np.isnan(results.predictions[~kept, k]).all()


@pytest.mark.filterwarnings("ignore:X has levels")
@pytest.mark.parametrize("model", [LassoCV(lambdas=[0.1, 0.01]), RidgeCV()])
def test_a_level_that_a_target_never_met_gets_the_average_effect(model):
    problem = simulate()
    X = pd.DataFrame(problem.X).add_prefix("v").assign(site=np.resize([*"abcd"], 160))
    y = np.where(X["site"] == "b", np.nan, problem.y + 3 * (X["site"] == "c"))
    models, kept = fit_many(model, X, np.c_[problem.y, y]), ~np.isnan(y)
    assert_close(models.predict(X)[:, 1], clone(model).fit(X[kept], y[kept]).predict(X))


def test_missing_labels_and_times_are_left_out():
    X, kept = simulate("binomial").X, ROWS % 5 > 0
    labels = pd.Series(np.where(simulate("binomial").y, "yes", "no")).where(kept)
    models = fit_many(LogisticNetCV(lambdas=0.02), X, {"a": labels, "b": labels.astype("category")})
    alone = LogisticNetCV(lambdas=0.02).fit(X[kept], labels[kept])
    assert np.array_equal(dense(models.coef_), alone.coef_.repeat(2, axis=0))
    y = simulate("efron").y
    holes = np.where(kept[:, None], y, [np.nan, 1])
    models = fit_many(CoxNetCV(lambdas=0.02), X, {"a": holes, "b": tuple(holes.T)}, strata=ROWS % 2)
    alone = CoxNetCV(lambdas=0.02).fit(X[kept], y[kept], strata=ROWS[kept] % 2)
    assert np.array_equal(dense(models.coef_), [alone.coef_] * 2)


def test_threads_change_no_bit():
    X, Y = wide()
    Y, columns = np.tile(Y, 4), [slice(k, k + 25) for k in range(12)]
    one, two = (fit_many(LassoCV(n_threads=n), X, Y, columns=columns) for n in (1, 2))
    assert np.array_equal(dense(one.coef_), dense(two.coef_))


def test_an_estimator_with_groups_describes_itself():
    problem = simulate("gaussian")
    model = problem.model(lambdas=LAMBDAS, feature_groups=np.arange(problem.X.shape[1]) // 2)
    fitted = fit_many(model, problem.X, targets(problem))[0]
    norms = np.sqrt(np.bincount(model.feature_groups, fitted.coef_**2))
    assert f"{norms.max():.4g}" in str(fitted.summary())


@pytest.mark.parametrize("length", [159, 161])
@pytest.mark.parametrize(("family", "name"), [("efron", "strata"), ("binomial", "offset")])
def test_an_argument_of_another_length_is_refused_though_rows_are_missing(family, name, length):
    problem = simulate(family)
    Y = targets(problem).astype(float)
    Y[0] = np.nan
    with pytest.raises(ValueError, match=f"^{name} has {length} values, but X has 160 rows"):
        fit_many(problem.model(), problem.X, Y, **{name: np.arange(length) % 2})


def test_a_blank_label_leaves_its_row_out():
    problem = simulate("binomial")
    y, model = np.where(ROWS < 9, " ", problem.y.astype(str)), problem.model(lambdas=LAMBDAS)
    models = fit_many(model, problem.X, {"y": y}, sample_weight=2.0)
    assert_close(models[0].coef_, model.fit(problem.X[9:], y[9:], sample_weight=2.0).coef_)


def test_a_mask_of_integers_is_not_taken_for_positions():
    problem = simulate("gaussian")
    masks = np.eye(3, problem.X.shape[1], dtype=int)
    with pytest.raises(TypeError, match="Pass a mask as booleans"):
        fit_many(problem.model(), problem.X, targets(problem), columns=masks)


@pytest.mark.parametrize("factors", [None, {"x0": 0}])
@pytest.mark.parametrize("lambdas", [None, LAMBDAS])
@pytest.mark.parametrize("shape", [(160, 70), "wide"])
def test_a_ridge_target_has_the_same_bits_whether_or_not_others_share_its_rows(
    shape, lambdas, factors
):
    problem = simulate(shape=shape)
    model, Y = RidgeCV(lambdas=lambdas, penalty_factor=factors, cv=3), targets(problem, 33)
    Y[:5, 0] = np.nan
    shared = Y.copy()
    shared[:5, 1] = np.nan
    alone, beside = (nested_cv_many(model, problem.X, each, cv=3) for each in (Y, shared))
    assert np.array_equal(alone.predictions[5:, 0], beside.predictions[5:, 0])
    assert all(alone.scores[name][0] == beside.scores[name][0] for name in alone.scores)
    for name in ("coef_", "intercept_", "lambda_", "tuning_score", "n_selected"):
        assert np.array_equal(getattr(alone.model, name)[0], getattr(beside.model, name)[0])
    assert np.array_equal(*(each.model.predict(problem.X)[:, 0] for each in (alone, beside)))


def test_a_mask_that_is_a_series_picks_columns_by_name():
    problem = simulate(shape=(60, 6))
    frame = pd.DataFrame(problem.X, columns=[*"abcdef"])
    mask = pd.Series(frame.columns < "c", frame.columns)[::-1]
    models = fit_many(LassoCV(lambdas=1e-3), frame, {"y": problem.y}, columns=[mask])
    assert models.coef_.indices.tolist() == [0, 1]


def test_many_targets_count_groups_as_a_curve_does():
    problem = simulate(shape=(60, 12))
    model = LassoCV(feature_groups=np.arange(12) // 3, max_features=2, cv=3)
    models = fit_many(model, problem.X, {"y": problem.y})
    assert models.n_selected[0] == len(set(models.coef_.indices // 3)) > 0
