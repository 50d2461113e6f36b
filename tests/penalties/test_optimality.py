"""Every block meets its optimality conditions, and the fits agree with other programs'."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import MultiTaskElasticNet, MultiTaskElasticNetCV

from nestnet import MultiTaskNetCV
from nestnet._engine import settings as engine_settings
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.penalties.blocks import MultiTaskProblem, assert_optimal, problem_of
from tests.support.comparisons import assert_close, assert_same_bits, assert_same_model
from tests.support.problems import FAMILIES, LAMBDAS, SHAPES, Problem, in_blocks, simulate

GLMNET, ADELIE = (
    json.loads((Path(__file__).parent / f"{name}.json").read_text())
    for name in ("glmnet", "adelie")
)
KINDS = [
    *((family, {}) for family in (*FAMILIES, "multi_task")),
    ("multinomial", {"joint": True}),
]
MAIN_KINDS = [kind for kind in KINDS if kind[0] not in ("gamma", "tweedie", "breslow")]


def kinds(cases):
    names = [family + "-joint" * bool(settings) for family, settings in cases]
    return pytest.mark.parametrize(("family", "kind"), cases, ids=names)


def scattered(width):
    """Groups of uneven sizes whose columns lie apart, and two groups of one."""
    return np.r_[np.arange(width - 2) ** 2 % (width // 3 + 1), -1, -2]


@kinds(KINDS)
@pytest.mark.parametrize("shape", [*SHAPES, (60, 300)], ids=str)
def test_groups_are_optimal_along_the_automatic_grid(family, kind, shape):
    problem = problem_of(family, shape, weights=True, offset=True)
    assert_optimal(problem, feature_groups=scattered(problem.X.shape[1]), **kind)


@kinds(MAIN_KINDS)
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize(
    "settings",
    [
        {"l1_ratio": 0.3},
        {"l1_ratio": 0.5, "convention": "textbook"},
        {"standardize": False},
        {"fit_intercept": False},
        {"bounds": (0, np.inf)},
        {"bounds": (-0.05, 0.1), "l1_ratio": 0.8},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_groups_are_optimal_under_every_option(family, kind, shape, settings):
    problem = problem_of(family, shape)
    labels = np.arange(problem.X.shape[1]) // 2
    factors = np.where(labels == 2, 0, 1 + labels % 3)
    lambdas = np.multiply(LAMBDAS, len(problem) if "convention" in settings else 1)
    assert_optimal(
        problem, feature_groups=labels, penalty_factor=factors, lambdas=lambdas, **settings, **kind
    )


@pytest.mark.parametrize("shape", [*SHAPES, (60, 300)], ids=str)
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
@kinds([("multi_task", {}), ("multinomial", {"joint": True})])
def test_columns_enter_for_all_outputs_or_none(family, kind, shape, l1_ratio):
    problem = problem_of(family, shape, weights=True)
    assert_optimal(problem, l1_ratio=l1_ratio, **kind)
    used = problem.path(l1_ratio=l1_ratio, **kind).coef != 0
    assert np.array_equal(used.any(axis=1), used.all(axis=1))


def awkward(name, X):
    """Columns and groups on which descent crawls, or that reach another of its routes."""
    (n, p), rng = X.shape, np.random.default_rng(2)
    labels = np.arange(p) // 5
    if name == "collinear":
        X = X.copy()
        X[:, 1], X[:, 3], X[:, 4] = X[:, 0], X[:, 0] - 2 * X[:, 2], 7
        X[:, 5:10] = X[:, :5]
    elif name == "spectra":
        # Each column is nearly its neighbour, within groups and between them.
        X = np.exp(-((np.arange(p)[:, None] - np.arange(0, p, 4)) ** 2) / 50) @ X[:, ::4].T
        X = X.T + 1e-3 * rng.normal(size=(n, p))
        labels = np.where(np.arange(p) % 10 < 3, p + np.arange(p), labels)
    elif name == "wider than the rows":
        X = np.hstack([X, rng.normal(size=(n, 2 * n)) + X[:, :1]])
        labels = np.r_[labels, np.full(2 * n, -1)]
    elif name == "outliers":
        # The other values of these columns would be lost in 16 bits.
        X = X.copy()
        X[:2, 1::7] = [[1e5], [-1e5]]
    elif name == "very sparse":
        X = sparse.csr_array(np.where(rng.random((n, p)) < 0.02, X, 0))
        labels = np.arange(p) // 2
    return X, labels


@pytest.mark.filterwarnings("ignore:outlier")
@kinds(MAIN_KINDS)
@pytest.mark.parametrize("shape", [(40, 60), (200, 20)], ids=str)
@pytest.mark.parametrize(
    "name", ["collinear", "spectra", "wider than the rows", "outliers", "very sparse"]
)
def test_awkward_groups_are_optimal(family, kind, shape, name):
    problem = problem_of(family, shape)
    X, labels = awkward(name, problem.X)
    lambdas = np.geomspace(0.5, 5e-4, 12)
    assert_optimal(problem.but(X=X), feature_groups=labels, lambdas=lambdas, **kind)


@pytest.mark.filterwarnings("ignore:outlier")
@pytest.mark.parametrize("responses", [2, 11, 19])
@pytest.mark.parametrize("name", ["plain", "spectra", "outliers"])
def test_any_number_of_responses_is_optimal_on_a_fine_grid(responses, name):
    base, rng = simulate("gaussian", (50, 150), weights=True), np.random.default_rng(3)
    X = awkward(name, base.X)[0]
    y = X[:, 2:8] @ rng.normal(size=(6, responses)) + rng.normal(size=(50, responses))
    problem = MultiTaskProblem("multi_task", X, y, base.sample_weight)
    assert_optimal(problem, lambdas=np.geomspace(3, 0.01, 70))


@pytest.mark.parametrize("noise", [1, 1e-6])
@pytest.mark.parametrize("name", ["plain", "collinear", "spectra"])
@pytest.mark.parametrize("grouped", [False, True])
def test_tall_responses_are_optimal_however_close_the_fit(noise, name, grouped):
    base, rng = simulate("gaussian", (1100, 70), weights=True), np.random.default_rng(4)
    X, labels = awkward(name, base.X)
    y = X[:, 2:20] @ rng.normal(size=(18, 5)) + noise * rng.normal(size=(1100, 5))
    problem = MultiTaskProblem("multi_task", X, y, base.sample_weight)
    assert_optimal(problem, **({"feature_groups": labels} if grouped else {}))


@pytest.mark.parametrize("shape", [(60, 300), (1100, 1200)], ids=str)
def test_drafts_are_optimal_on_an_uneven_grid(shape):
    lambdas = 0.5 * np.cumprod(np.resize([0.95, 0.999, 0.9, 0.97, 0.97, 0.97, 0.7], 25))
    problem = simulate("gaussian", shape, weights=True)
    assert_optimal(problem, feature_groups=np.arange(shape[1]) // 4, lambdas=lambdas, l1_ratio=0.9)


@kinds([kind for kind in KINDS if kind[0] in ("binomial", "poisson", "efron", "multinomial")])
@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 0.5, "bounds": (-0.1, np.inf)}], ids=len)
def test_groups_are_optimal_in_blocks_of_lambda(family, kind, settings, monkeypatch):
    monkeypatch.setattr(engine_settings, "FORCED_METHOD", "blocks")
    problem = problem_of(family, "tall", weights=True, offset=True)
    assert_optimal(problem, feature_groups=scattered(problem.X.shape[1]), **settings, **kind)


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize(
    ("family", "method"), [("gaussian", None), ("multi_task", None), ("binomial", "blocks")]
)
def test_held_out_rows_cannot_change_a_model_of_spectra(family, method, monkeypatch):
    monkeypatch.setattr(engine_settings, "FORCED_METHOD", method)
    problem = problem_of(family, (200, 20) if method else (40, 60))
    X, labels = awkward("spectra", problem.X)
    settings = {"feature_groups": labels, "lambdas": np.geomspace(0.02, 5e-4, 30)}
    assert_no_leak(problem.but(X=X), settings, [1e6])


@spoils_rows
@pytest.mark.unhealthy
@kinds([kind for kind in KINDS if kind[0] in ("binomial", "poisson", "efron", "multinomial")])
def test_held_out_rows_cannot_change_groups_in_blocks_of_lambda(family, kind, monkeypatch):
    monkeypatch.setattr(engine_settings, "FORCED_METHOD", "blocks")
    problem = problem_of(family, (1500, 12), weights=True, offset=True)
    assert_no_leak(problem, {"feature_groups": scattered(12)} | kind, [2.0])


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("settings", [{}, {"feature_groups": scattered(40)}], ids=len)
def test_held_out_rows_cannot_change_tall_responses(settings):
    problem = problem_of("multi_task", (1100, 40), weights=True, offset=True)
    assert_no_leak(problem, settings, [1e6])


@kinds(MAIN_KINDS)
def test_newton_steps_reach_the_model_that_sweeps_do(family, kind, monkeypatch):
    problem = problem_of(family, "wide")
    settings = {"feature_groups": np.arange(90) // 3, "lambdas": 0.05} | kind
    swept = problem.fit(**settings)
    monkeypatch.setattr(engine_settings, "FORCED_METHOD", "newton")
    assert_same_model(problem.fit(**settings), swept)


@kinds(MAIN_KINDS)
def test_a_group_may_span_storages(family, kind):
    problem = in_blocks(problem_of(family, (90, 30)))
    X = problem.X
    frame = X["clinical"].assign(
        **{
            f"{name}{j}": column
            for name in X.names[1:]
            for j, column in enumerate(sparse.csr_array(X[name]).toarray().T)
        }
    )
    settings = {"feature_groups": np.arange(frame.shape[1]) % 7, "lambdas": 0.04} | kind
    assert_same_model(problem.fit(**settings), problem.but(X=frame).fit(**settings))


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "efron"])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_groups_of_one_are_the_plain_penalty(family, shape):
    problem = simulate(family, shape)
    labels = np.arange(problem.X.shape[1])[::-1]
    assert_same_bits(problem.fit(feature_groups=labels, cv=3), problem.fit(cv=3))


def test_two_classes_have_nothing_to_join():
    problem = simulate("binomial", "wide")
    assert_same_bits(problem.fit(joint=True, cv=3), problem.fit(cv=3))


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_multi_task_ridge_is_a_ridge_for_each_response(shape):
    problem = problem_of("multi_task", shape, weights=True, offset=True)
    settings = {"l1_ratio": 0.0, "lambdas": LAMBDAS, "convention": "sklearn", "tol": 1e-8}
    path, singles = problem.path(**settings), [problem.single(k).path(**settings) for k in range(3)]
    assert_close(path.coef, np.stack([each.coef for each in singles], axis=1))
    assert_close(path.intercept, np.stack([each.intercept for each in singles], axis=1))


@pytest.mark.parametrize(
    "case", GLMNET["cases"], ids=lambda c: f"{c['family']}-{c['l1_ratio']}-{c['full']}"
)
def test_paths_match_glmnet(case):
    X, weights, offset = (np.array(GLMNET[name]) for name in ("X", "weights", "offset"))
    settings = {"l1_ratio": case["l1_ratio"], "lambdas": case["lambdas"], "tol": 1e-9}
    if case["family"] == "mgaussian":
        problem = MultiTaskProblem("multi_task", X, np.array(GLMNET["Y"]))
    else:
        problem, settings["joint"] = Problem("multinomial", X, np.array(GLMNET["classes"])), True
    if case["full"]:
        problem = problem.but(sample_weight=weights, offset=offset)
        settings["penalty_factor"] = GLMNET["factors"]
    path = problem.path(**settings)
    assert_close(path.coef, np.array(case["coef"]))
    assert_close(path.intercept, np.array(case["intercept"]))


@pytest.mark.parametrize("case", ADELIE["cases"], ids=lambda c: f"{c['family']}-{c['l1_ratio']}")
def test_paths_match_adelie(case):
    family, y, sizes = case["family"], np.array(case["y"]), ADELIE["sizes"]
    kind = MultiTaskProblem if family == "multigaussian" else Problem
    y = y.argmax(axis=1) if family == "multinomial" else y
    family = "efron" if family == "cox" else family
    path = kind(family, np.array(GLMNET["X"]), y, np.array(GLMNET["weights"])).path(
        feature_groups=np.repeat(range(len(sizes)), sizes),
        penalty_factor=np.repeat(ADELIE["factors"], sizes),
        l1_ratio=case["l1_ratio"],
        lambdas=ADELIE["lambdas"],
        convention="sklearn",
        tol=1e-9,
        **({"joint": True} if family == "multinomial" else {}),
    )
    assert_close(path.coef, np.array(case["coef"]), 1e-5)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_multi_task_fits_match_scikit_learn(shape, l1_ratio):
    problem = problem_of("multi_task", shape)
    X, y, shared = problem.X, problem.y, {"l1_ratio": l1_ratio, "tol": 1e-10, "max_iter": 100_000}
    folds = [
        (np.flatnonzero(np.arange(len(y)) % 3 != k), np.arange(k, len(y), 3)) for k in range(3)
    ]
    lambdas = np.multiply(LAMBDAS[:4], 4)
    ours = MultiTaskNetCV(lambdas=lambdas, cv=folds, standardize=False, weighting="fold", **shared)
    ours.fit(X, y)
    theirs = MultiTaskElasticNetCV(alphas=lambdas, cv=folds, **shared).fit(X, y)
    assert ours.lambda_ == theirs.alpha_
    assert_close(ours.curve_.mean, theirs.mse_path_.mean(axis=1))
    single = MultiTaskElasticNet(alpha=ours.lambda_, **shared).fit(X, y)
    assert_close(ours.coef_, single.coef_)
    assert_close(ours.predict(X), single.predict(X))
    assert_close(ours.score(X, y), single.score(X, y))


@pytest.mark.parametrize("shape", [(400, 20), (60, 100)], ids=["tall", "wide"])
@pytest.mark.parametrize("noise", [0, 1e-6, 1e-4])
@pytest.mark.unhealthy
def test_groups_converge_where_a_close_fit_leaves_the_loss_to_rounding(shape, noise):
    problem, rng = simulate(shape=shape), np.random.default_rng(1)
    X = problem.X.copy()
    X[:, 5] = 3 * X[:, 4] + 1e-3 * rng.normal(size=len(X))
    problem = problem.but(X=X, y=4 * X[:, 0] + X[:, 9] + noise * rng.normal(size=len(X)))
    model = problem.fit(feature_groups=np.arange(shape[1]) // 4, cv=3)
    assert model.path_.violation.max() <= 1e-3
    np.testing.assert_allclose(model.coef_[[0, 9]], [4, 1], atol=0.01)
