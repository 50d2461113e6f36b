"""Lists of `preprocess` and of `penalty_factor` are tuned, and a function may give the factors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import nestnet
from nestnet import LassoCV
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.support.comparisons import assert_close, assert_same_bits, assert_same_model, bits
from tests.support.problems import EXACT, FAMILIES, LAMBDAS, fold_labels, in_blocks, simulate


def by_spread(X, y):
    """It reads both arguments, and leaves the first column unpenalised and the last one out."""
    response = np.reshape(y, (len(y), -1))[:, 0]
    factors = 1 + np.abs(np.sin(np.asarray(X.sum(axis=0)) + response.sum()))
    return np.r_[0, factors[1:-1], np.inf]


GRID = (3, 1, 0.3, 0.1)
LISTS = {
    "preprocess": [PCA(2), None, PCA(5)],
    "penalty_factor": [{"x0": 0}, None, [3, 3, 3, 1, 1, np.inf], by_spread],
}


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize("family", ["gaussian", "multinomial", "efron"])
@pytest.mark.parametrize("settings", [{"l1_ratio": [0.3, 1]}, {"lambdas": 0.05}], ids=str)
def test_a_list_has_the_curve_of_each_candidate_and_the_model_of_the_best(name, family, settings):
    problem = simulate(family, weights=True)
    model = problem.fit(cv=4, **settings, **{name: LISTS[name]})
    index = getattr(model.curve_, f"{name}_index")
    # A second lambda makes a lone candidate tune.
    settings = settings | ({"lambdas": [9, 0.05]} if "lambdas" in settings else {})
    for k, candidate in enumerate(LISTS[name]):
        alone = problem.fit(cv=4, **settings, **{name: candidate})
        shared = alone.curve_.lambdas != 9
        assert_close(model.curve_.mean[index == k], alone.curve_.mean[shared], 1e-3)
        if k == getattr(model, f"{name}_index_"):
            assert k == index[model.curve_.mean.argmin()]
            assert_close(problem.predictions(model), problem.predictions(alone))


def test_two_lists_are_crossed_and_a_rule_sees_them_all():
    lists = {"preprocess": [PCA(2), PCA(3)], "penalty_factor": [None, {"pca0": np.inf}]}
    model = simulate().fit(lambdas=LAMBDAS, rule=lambda curve: 9, **lists)
    assert model.curve_.preprocess_index.tolist() == [0] * 10 + [1] * 10
    assert model.curve_.penalty_factor_index.tolist() == ([0] * 5 + [1] * 5) * 2
    assert (model.preprocess_.n_components, model.lambda_) == (2, LAMBDAS[-1])
    assert model.penalty_factor_.tolist() == [np.inf, 1]
    assert model.coef_[0] == 0 != model.coef_[1]


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("shape", ["tall", (80, 300)])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(
    "settings",
    [
        {"preprocess": [PCA(3), None]},
        {"penalty_factor": [{"x0": 0}, {"x1": 0.2}]},
        {"penalty_factor": by_spread},
        {"penalty_factor": by_spread, "adaptive": True, "preprocess": PCA(6)},
    ],
    ids=["preprocess", "factors", "function", "all"],
)
def test_held_out_rows_cannot_change_the_choice(family, shape, settings):
    assert_no_leak(simulate(family, shape), settings, [1e6])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
def test_a_function_that_ignores_the_data_equals_its_result(family, shape):
    problem = simulate(family, shape)
    factors = by_spread(problem.X, problem.y)
    settings = EXACT | {"cv": 3, "screen": [4, 30], "l1_ratio": [0, 1]}
    model = problem.fit(penalty_factor=lambda X, y: factors, **settings)
    assert_same_model(model, problem.fit(penalty_factor=factors, **settings))


def test_a_function_is_called_once_with_each_training_set():
    problem, seen = simulate(), []
    weights, labels = 1.0 * (np.arange(160) % 7 > 0), fold_labels(problem)

    def recording(X, y):
        seen.append((bits(X), bits(y)))
        X[:], y[:] = 0, 0
        return 1

    problem.but(sample_weight=weights).assess({"penalty_factor": recording}, cv=labels)
    sets = {(a, b): ~np.isin(labels, [a, b]) for a in range(-1, 4) for b in range(-1, 4) if a < b}
    rows = [mask & (weights > 0) for mask in (*sets.values(), labels >= 0)]
    assert sorted(seen) == sorted((bits(simulate().X[m]), bits(simulate().y[m])) for m in rows)


@pytest.mark.parametrize("factors", [{"site": 0}, {"sex=f": 0.5}, {"site=b": np.inf}], ids=str)
def test_a_function_s_names_settle_the_reference_levels_as_a_mapping_does(factors):
    problem = simulate()
    X = pd.DataFrame(problem.X).add_prefix("x")
    X = X.assign(site=np.where(np.arange(160) % 40, np.resize(["a", "b"], 160), "c"))
    X = X.assign(sex=np.resize(list("fmm"), 160))
    problem = problem.but(X=X, y=problem.y + (X.sex == "f") + (X.site == "c"))
    model = problem.fit(penalty_factor=lambda X, y: factors, **EXACT)
    stated = problem.fit(penalty_factor=factors, **EXACT)
    assert_same_model(model, stated)
    assert_close(model.scale_, stated.scale_)
    assert model.path_.encoding.references == stated.path_.encoding.references
    assert_close(problem.path(penalty_factor=lambda X, y: factors, **EXACT).coef, stated.path_.coef)


def test_a_function_sees_the_output_of_preprocess():
    model = simulate().fit(preprocess=PCA(3), penalty_factor=lambda X, y: X.std(axis=0, ddof=1))
    assert_close(model.penalty_factor_**2, model.preprocess_.explained_variance_)


@pytest.mark.parametrize("factors", [by_spread, LISTS["penalty_factor"]], ids=["function", "list"])
def test_each_of_many_targets_has_its_own_factors(factors):
    problem, model = simulate(), LassoCV(penalty_factor=factors)
    Y = np.column_stack([problem.y, problem.X[:, 3] + problem.y / 5])
    results = nestnet.nested_cv_many(model, problem.X, Y, cv=4)
    for k, y in enumerate(Y.T):
        result, alone = results[k], nestnet.nested_cv(model, problem.X, y, cv=4)
        assert result.score == pytest.approx(alone.score, rel=1e-9)
        assert_close(result.model.coef_, alone.model.coef_)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"penalty_factor": [{"clinical": 0}, {"rna": 0.1}]}, "one of 2 sets of penalty factors"),
        ({"penalty_factor": lambda X, y: {"clinical": 0}}, "penalty factors from <lambda>"),
        ({"adaptive": True, "max_features": 4}, "at most 4 penalised columns"),
    ],
)
def test_the_report_the_plots_and_the_model_file_follow(settings, words, tmp_path):
    problem = in_blocks(simulate(shape=(120, 20))).but(groups=np.arange(120) // 3)
    result = problem.assess(settings | {"lambdas": GRID}, cv=5, interval=0.9)
    assert words in " ".join(str(result).split())
    assert words in " ".join(result.model.summary().split())
    assert result.interval[0] < result.score < result.interval[1]
    assert len(result.plot("curve", Figure().subplots()).lines) > 1
    assert len(result.to_frame()) == 5
    result.model.save(tmp_path / "model.json")
    loaded = nestnet.load(tmp_path / "model.json")
    assert bits(loaded.predict(problem.X)) == bits(result.model.predict(problem.X))


def test_many_targets_may_each_choose_no_transformer():
    problem, model = simulate(), LassoCV(preprocess=[PCA(1), None])
    Y = np.column_stack([problem.y, PCA(1).fit_transform(problem.X)])
    alone = [model.fit(problem.X, y).predict(problem.X) for y in Y.T]
    assert_close(nestnet.fit_many(model, problem.X, Y).predict(problem.X).T, alone)


def test_a_list_of_transformers_is_reported_compared_and_pickled():
    problem, steps = simulate(), [PCA(1), StandardScaler()]
    models = {"list": LassoCV(preprocess=steps), "plain": LassoCV()}
    results = nestnet.compare(models, problem.X, problem.y, cv=4)
    result = results["list"]
    assert result.score == pytest.approx(results["plain"].score)
    assert "PCA(n_components=1) or StandardScaler()" in " ".join(str(result).split())
    assert list(result.to_frame()["preprocess_index"]) == [1] * 4
    assert_same_bits(pickle.loads(pickle.dumps(result.model)), result.model)
    assert not hasattr(steps[0], "components_")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"penalty_factor": [1, 1, {"x0": 0}]}, "mixes numbers"),
        ({"penalty_factor": [None, 1, 1, 1, 1, 1]}, "mixes numbers"),
        ({"penalty_factor": np.ones((6, 6))}, "either axis"),
        ({"penalty_factor": [[1]] * 6}, "has 1 values, but X has 6"),
        ({"penalty_factor": [None, {"age": 0}]}, "names 'age'"),
        ({"penalty_factor": lambda X, y: {"age": 0}}, "names 'age'"),
        ({"penalty_factor": lambda X, y: [1, 2]}, "result of penalty_factor has 2 values"),
        ({"penalty_factor": lambda X, y: [np.nan] * 6}, "result of penalty_factor must be"),
        ({"penalty_factor": lambda X, y: None}, "result of penalty_factor is None"),
        ({"preprocess": []}, "empty list"),
        ({"preprocess": [("pca", PCA())]}, "make_pipeline"),
        ({"adaptive": "yes"}, "adaptive must be"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(settings, words):
    with pytest.raises((TypeError, ValueError), match=words):
        simulate().fit(**settings)


def test_a_function_may_return_the_column_sums_of_a_sparse_matrix():
    problem = simulate()
    X = sparse.csr_matrix(problem.X.clip(0))
    ours = LassoCV(penalty_factor=lambda X, y: (X > 0).mean(axis=0), lambdas=0.1).fit(X, problem.y)
    assert_close(ours.penalty_factor_, (problem.X > 0).mean(axis=0), 1e-12)
