"""`permute="penalised"` tests what the penalised columns add, in every storage."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

from nestnet import Blocks, CoxNetCV, Genotypes, LassoCV, RidgeCV, nested_cv, permutation_test
from nestnet._many.shuffles import Shuffle

ROWS = 60
RNG = np.random.default_rng(0)
CALLS = RNG.integers(3, size=(ROWS, 6)).astype(np.int8)
Y = CALLS[:, 1] + 2.0 * CALLS[:, 2] + RNG.normal(size=ROWS)
FACTORS = np.array([1, 0, 1, 1, 0, 1.0])
QUICK = {"lambdas": [0.3, 0.03], "n_threads": 1, "tol": 1e-10}


@pytest.fixture
def sources(monkeypatch):
    """For each permutation that is run, the row that each row gets its values from."""
    seen, draw = [], Shuffle.source
    monkeypatch.setattr(Shuffle, "source", lambda *given: seen.append(draw(*given)) or seen[-1])
    return seen


def run(X, y=Y, settings=None, kind=LassoCV, **keywords):
    model = kind(**{"penalty_factor": FACTORS} | QUICK | (settings or {}))
    keywords = {"n_permutations": 3, "cv": 4, "permute": "penalised"} | keywords
    return permutation_test(model, X, y, **keywords)


def with_categories(values):
    words = np.array(["a", "b", "c"])[values.astype(int)]
    return {f"v{j}": (words if j in (1, 3) else values)[:, j] for j in range(6)}


STORAGES = {
    "floats": lambda values: np.asfortranarray(values, float),
    "bytes": lambda values: values,
    "csr": sp.csr_array,
    "coo": sp.coo_matrix,
    "pandas": lambda values: pd.DataFrame(with_categories(values)),
    "polars": lambda values: pl.DataFrame(with_categories(values)),
    "genotypes": Genotypes.from_array,
    "blocks": lambda values: Blocks(
        a=values[:, :1],
        b=pd.DataFrame(with_categories(values))[["v1"]],
        c=sp.csc_array(values[:, 2:3]),
        d=Genotypes.from_array(values[:, 3:]),
    ),
}


@pytest.mark.parametrize("storage", STORAGES)
def test_each_null_score_is_a_nested_run_with_the_penalised_columns_moved(storage, sources):
    store, given = STORAGES[storage], {"sample_weight": np.arange(ROWS) % 4, "offset": Y / 9}
    X = store(CALLS.copy())
    result = run(X, **given)
    model = LassoCV(penalty_factor=FACTORS, **QUICK)
    for score, source in zip(result.null_scores, sources, strict=True):
        assert sorted(source) == list(range(ROWS)) != source.tolist()
        moved = store(np.where(FACTORS > 0, CALLS[source], CALLS))
        assert score == pytest.approx(nested_cv(model, moved, Y, cv=4, **given).score, rel=1e-8)
    assert result.score == nested_cv(model, X, Y, cv=4, **given).score
    assert result.p_value == 1 / 4
    assert "Null hypothesis: The penalised columns are independent of y and" in str(result)


def test_signal_in_the_unpenalised_columns_alone_gives_uniform_p_values():
    rng, p_values = np.random.default_rng(1), []
    for _ in range(40):
        X = rng.normal(size=(40, 6))
        y = 2 * X[:, 1] + rng.normal(size=40)
        p_values.append(run(X, y, {"lambdas": 1.0}, RidgeCV, n_permutations=4).p_value)
    assert np.mean(p_values) == pytest.approx(0.6, abs=0.12)
    assert run(X, y, permute="y", n_permutations=19).p_value == 1 / 20


UNEVEN = RNG.permutation(np.repeat(np.arange(8), np.arange(4, 12)))
EVEN = RNG.permutation(np.arange(ROWS) % 15)
VALUES = RNG.normal(size=(ROWS, 6))


@pytest.mark.parametrize(
    ("groups", "constant", "y_constant", "permuted"),
    [
        (UNEVEN, FACTORS < 0, False, "rows within groups"),
        (UNEVEN, FACTORS > 0, False, "whole groups"),
        (UNEVEN, FACTORS == 0, True, "whole groups"),
        (EVEN, FACTORS < 0, True, "whole groups of equal size"),
    ],
)
def test_groups_exchange_whatever_is_constant_within_them(
    groups, constant, y_constant, permuted, sources
):
    X, y = np.where(constant, VALUES[groups], VALUES), Y[groups] if y_constant else Y
    result = run(X, y, groups=groups)
    assert result.permuted == permuted
    assert ("within groups" in result.null_hypothesis) == (permuted == "rows within groups")
    model = LassoCV(penalty_factor=FACTORS, **QUICK)
    for score, source in zip(result.null_scores, sources, strict=True):
        pairs = set(zip(groups, groups[source], strict=True))
        assert sorted(giver for _, giver in pairs) == sorted(set(groups))
        assert (groups[source] == groups).all() == (permuted == "rows within groups")
        if constant[1]:
            moved = np.where(constant, X[source], X), y[source]
        else:
            moved = np.where(FACTORS > 0, X[source], X), y
        assert score == nested_cv(model, *moved, cv=4, groups=groups).score


def test_subjects_with_several_intervals_exchange_their_genes_within_strata(sources):
    subjects, later = np.divmod(np.arange(ROWS), 2)
    y = np.c_[later, np.where(later, 2 + np.abs(Y), 1), later]
    X = np.where(FACTORS > 0, VALUES[subjects], VALUES)
    result = run(X, y, kind=CoxNetCV, groups=subjects, strata=subjects % 2)
    assert result.permuted == "whole groups within strata"
    assert all((subjects[source] % 2 == subjects % 2).all() for source in sources)
    with pytest.raises(ValueError, match="intervals are not exchangeable"):
        run(VALUES, y, kind=CoxNetCV, groups=subjects)


def test_workers_give_the_same_scores():
    X = STORAGES["blocks"](CALLS)
    assert run(X, n_jobs=2).null_scores.tolist() == run(X).null_scores.tolist()


@pytest.mark.parametrize(
    ("settings", "keywords", "message"),
    [
        ({"penalty_factor": None}, {}, "0 for no column"),
        ({"penalty_factor": np.zeros(6)}, {}, "0 for every column"),
        ({"penalty_factor": {"v1=a": 0}}, {}, "'v1' in only some"),
        ({"penalty_factor": [{"v0": 0}, {"v2": 0}]}, {}, "'v0' in only some"),
        ({"preprocess": StandardScaler()}, {}, "with preprocess"),
        ({"penalty_factor": lambda X, y: FACTORS}, {}, "a function as penalty_factor"),
        ({}, {"permute": "genes"}, "permute must be one of"),
        ({}, {"groups": UNEVEN, "y": Y[UNEVEN]}, "no other of their size"),
    ],
)
def test_what_cannot_be_permuted_is_refused(settings, keywords, message):
    with pytest.raises(ValueError, match=message):
        run(STORAGES["pandas"](CALLS), settings=settings, **keywords)
