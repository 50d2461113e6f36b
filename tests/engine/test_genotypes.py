"""Packed genotypes give the dense answer, and keep the guarantee."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer

from nestnet import Blocks, Genotypes, LassoCV, compare, nested_cv, permutation_test
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.support.comparisons import (
    assert_close,
    assert_same_assessment,
    assert_same_bits,
    assert_same_model,
    codes,
)
from tests.support.genotypes import dosages, genetic
from tests.support.optimality import assert_path_is_optimal
from tests.support.problems import FAMILIES

LAMBDAS = (0.3, 0.15, 0.08, 0.04)
EXACT = {"lambdas": LAMBDAS, "tol": 1e-9, "cv": 3, "impute": "mean"}


def assert_as_dense(problem, **settings):
    packed, dense = (
        problem.fit(**EXACT | settings),
        problem.but(X=problem.dense).fit(**EXACT | settings),
    )
    assert_same_model(packed, dense)
    assert_close(packed.fill_, dense.fill_, 1e-12)
    assert_close(packed.scale_, dense.scale_, 1e-12)
    assert_close(problem.predictions(packed), problem.but(X=problem.dense).predictions(dense), 1e-5)


@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("shape", [(151, 300), (402, 12)], ids=["wide", "tall"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_dense_answer(family, shape, weights):
    assert_as_dense(genetic(family, shape, weights=weights))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
@pytest.mark.parametrize(
    "settings",
    [
        {"impute": "median"},
        {"l1_ratio": 0.0},
        {"l1_ratio": 0.0, "bounds": (0, None)},
        {"l1_ratio": 0.3, "standardize": False},
        {"screen": 20},
        {"feature_groups": [j // 5 for j in range(300)], "lambdas": [0.1, 0.05]},
        {"adaptive": True},
        {"screen": 100, "screen_by": "variance"},
        {"screen": 20, "penalty_factor": {"x1": 0}},
        {"relax": [0.5, 1], "lambdas": LAMBDAS[:2]},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_every_setting_gives_the_dense_answer(family, settings):
    assert_as_dense(genetic(family, weights=True), **settings)


def test_joint_classes_give_the_dense_answer():
    assert_as_dense(genetic("multinomial"), joint=True)


def test_a_model_with_no_intercept_gives_the_dense_answer():
    assert_as_dense(genetic(), fit_intercept=False, impute="median")


@pytest.mark.parametrize("rows", [29, 31, 32, 33, 63, 64, 65, 225, 255, 256, 257])
def test_any_number_of_rows_meets_the_optimality_conditions(rows):
    problem = genetic(shape=(rows, 400), missing=0)
    assert_path_is_optimal(problem, problem.path(lambdas=LAMBDAS))


@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_a_path_with_hundreds_of_variants_on_several_tiles_is_optimal(family, weights):
    problem = genetic(family, (4200, 1010), missing=0, weights=weights)
    path = problem.path(lambdas=np.geomspace(0.05, 0.008, 4))
    assert np.count_nonzero(path.coef[-1]) > 100
    assert_path_is_optimal(problem, path)


VIEWS = {
    "shuffled": np.random.default_rng(0).permutation(900)[:400],
    "few": np.arange(5, 900, 9),
    "repeated": np.random.default_rng(0).integers(900, size=400),
    "last": np.arange(601, 900),
}


@pytest.mark.parametrize("rows", VIEWS.values(), ids=VIEWS)
@pytest.mark.unhealthy
def test_a_view_gives_the_bits_of_a_copy(rows):
    problem = genetic(shape=(900, 700)).rows(rows)
    view = problem.but(X=problem.X[:, ::-1][:, 200:])
    copy = view.but(X=Genotypes.from_array(view.dense))
    assert_same_bits(view.fit(impute="mean", cv=3), copy.fit(impute="mean", cv=3))


def test_constant_and_uncalled_variants_get_no_coefficient():
    problem = genetic()
    calls = problem.dense
    calls[:, 5], calls[:, 6], calls[:, 7], calls[1:, 8] = 2, np.nan, 0, np.nan
    problem = problem.but(X=Genotypes.from_array(calls))
    assert_as_dense(problem)
    assert not problem.fit(**EXACT).coef_[5:9].any()


def with_covariates(problem, form=lambda G: G):
    rng, rows = np.random.default_rng(3), len(problem)
    clinical = pd.DataFrame(
        {"age": rng.normal(50, 9, rows), "site": rng.choice(list("abcdefghi"), rows)}
    )
    words = sparse.random_array((rows, 20), density=0.1, random_state=rng, format="csr")
    X = Blocks(
        one=form(problem.X[:, :100]), clinical=clinical, words=words, two=form(problem.X[:, 100:])
    )
    return problem.but(X=X)


@pytest.mark.parametrize("rows", [300, 3300])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
def test_genotypes_beside_covariates_give_the_dense_answer(family, rows):
    problem = genetic(family, (rows, 320))
    settings = EXACT | {"penalty_factor": {"age": 0}, "lambdas": np.divide(LAMBDAS, rows // 300)}
    packed, dense = (with_covariates(problem, form) for form in (lambda G: G, np.asarray))
    assert_same_model(packed.fit(**settings), dense.fit(**settings))


def test_a_nested_run_on_the_automatic_grid_gives_the_dense_answer():
    problem, settings = genetic(), {"impute": "mean", "tol": 1e-9}
    packed, dense = (p.assess(settings, cv=4) for p in (problem, problem.but(X=problem.dense)))
    assert_close(packed.score, dense.score, 1e-6)
    assert_close(packed.model.coef_, dense.model.coef_, 1e-6)
    assert "x0" in str(packed)


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize(
    "settings",
    [
        {"impute": "mean"},
        {"impute": "median", "screen": 150, "cv": 3},
        {"impute": "mean", "l1_ratio": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("missing", [0, 0.03])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
def test_held_out_calls_cannot_change_the_fold_model(family, missing, settings):
    assert_no_leak(genetic(family, missing=missing, weights=missing > 0), settings, [3.0])


def test_the_number_of_threads_changes_no_bit():
    problem = genetic("binomial", (4500, 1100))
    one, four = (
        problem.fit(impute="mean", lambdas=[0.03, 0.01], cv=2, n_threads=n) for n in (1, 4)
    )
    assert_same_bits(one, four)


def first_variants(G):
    return G[:, :50]


@pytest.mark.parametrize(
    "step", [SimpleImputer(), FunctionTransformer(first_variants)], ids=["array", "view"]
)
def test_preprocess_is_handed_views(step):
    problem, settings = genetic(), EXACT | {"preprocess": step}
    packed, dense = (p.assess(settings, cv=3) for p in (problem, problem.but(X=problem.dense)))
    assert_same_assessment(packed, dense)


def test_comparisons_and_permutation_tests_take_genotypes():
    problem, model = genetic(), LassoCV(**EXACT)
    for X in (problem.X, problem.dense):
        scores = compare({"all": model, "few": LassoCV(screen=3, **EXACT)}, X, problem.y, cv=3)
        assert scores["all"].score == pytest.approx(
            nested_cv(model, problem.X, problem.y, cv=3).score
        )
        assert permutation_test(model, X, problem.y, cv=3, n_permutations=3).p_value == 0.25


@pytest.mark.unhealthy
@pytest.mark.parametrize("preprocess", [None, SimpleImputer()])
def test_diagnostics_find_duplicate_samples_and_a_variant_that_is_y(preprocess):
    problem = genetic().rows(np.r_[:150, :40])
    assert "duplicate_rows" in codes(problem.assess(EXACT | {"preprocess": preprocess}, cv=3))
    calls = dosages(150, 300, 0)
    G = Genotypes.from_array(calls, variants=[f"rs{j}" for j in range(300)])
    model = LassoCV(preprocess=preprocess, **EXACT).fit(G, calls[:, 2])
    assert any(d.code == "suspect_column" and "'rs2'" in d.message for d in model.diagnostics_)
