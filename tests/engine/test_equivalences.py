"""The same data, held or weighted in another way, gives the same answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.support.comparisons import assert_close, assert_same_assessment, assert_same_model
from tests.support.problems import CONVENTIONS, EXACT, FAMILIES, fold_labels, simulate, with_holes


def assert_weights_equal_repeats(problem, counts, settings):
    labels, repeated = fold_labels(problem), np.repeat(np.arange(len(problem)), counts)
    weighted = problem.but(sample_weight=counts).assess(settings, cv=labels)
    assert_same_assessment(weighted, problem.rows(repeated).assess(settings, cv=labels[repeated]))


def counts_for(problem):
    return np.random.default_rng(0).integers(0, 4, len(problem))


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "efron"])
def test_integer_weights_equal_repeated_rows(family, shape):
    problem = simulate(family, shape, offset=True)
    assert_weights_equal_repeats(problem, counts_for(problem), EXACT | {"l1_ratio": 0.5})


@pytest.mark.parametrize(
    "settings",
    [
        *({"convention": convention, "l1_ratio": 0.5} for convention in CONVENTIONS),
        {"l1_ratio": 0.0},
        {"impute": "mean", "screen": 3},
        {"impute": "median", "screen": 4, "screen_by": "variance"},
        {"relax": [0.0, 1.0], "lambdas": [0.9, 0.4]},
    ],
    ids=str,
)
def test_weights_equal_repeats_in_every_learned_step(settings):
    problem = with_holes(simulate()) if "impute" in settings else simulate()
    assert_weights_equal_repeats(problem, counts_for(problem), settings | {"tol": 1e-9})


@pytest.mark.parametrize("family", FAMILIES)
def test_a_zero_weight_equals_a_dropped_row_however_wild_the_row(family):
    problem = simulate(family)
    kept = np.arange(len(problem)) % 5 > 0
    wild = problem.but(X=np.where(kept[:, None], problem.X, 30.0))
    assert_weights_equal_repeats(wild, kept.astype(int), EXACT)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_units_of_the_weights_do_not_matter(family):
    problem = simulate(family, weights=True)
    model, other = (
        problem.but(sample_weight=problem.weights * unit).fit(lambdas=[0.05], l1_ratio=0.5)
        for unit in (1e-9, 1e9)
    )
    assert_same_model(model, other)


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_a_gaussian_offset_is_a_shift_of_the_response(shape):
    problem, settings = simulate(shape=shape, offset=True), EXACT | {"l1_ratio": 0.5}
    shifted = problem.but(y=problem.y - problem.offset, offset=None)
    assert_same_assessment(problem.assess(settings, cv=4), shifted.assess(settings, cv=4))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [0.9, 0.0])
def test_sparse_input_gives_the_dense_answer(family, l1_ratio):
    problem = simulate(family, "sparse", weights=True, offset=True)
    settings = EXACT | {"l1_ratio": l1_ratio}
    result, dense = (p.assess(settings, cv=4) for p in (problem, problem.but(X=problem.dense)))
    assert_same_assessment(result, dense)
    assert_close(result.predictions, dense.predictions, 1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"standardize": False},
        {"fit_intercept": False},
        {"screen": 10},
        {"screen": 10, "screen_by": "variance"},
        {"impute": "mean"},
        {"impute": "median"},
        {"lambdas": None},
    ],
    ids=str,
)
def test_sparse_input_gives_the_dense_answer_under_each_option(settings):
    dense = with_holes(simulate(shape="sparse"), 0.05 if "impute" in settings else 0)
    problem = dense.but(X=sparse.csc_array(dense.X))
    assert_same_assessment(*(p.assess(EXACT | settings, cv=4) for p in (problem, dense)))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def wide_indices(X):
    X = sparse.csc_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_duplicates(X):
    """Each entry stored as two halves, in descending order of row."""
    flipped = sparse.csc_array(X[::-1])
    rows = np.repeat(len(X) - 1 - flipped.indices, 2)
    return sparse.csc_array((np.repeat(flipped.data / 2, 2), rows, 2 * flipped.indptr), X.shape)


CONTAINERS = {
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: X.astype(np.int64),
    "int8": lambda X: X.astype(np.int8),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    **{name: getattr(sparse, name) for name in ("csr_matrix", "csc_matrix", "csc_array")},
    **{name: getattr(sparse, name) for name in ("coo_array", "lil_array", "dok_array")},
    "sparse-float32": lambda X: sparse.csr_array(X.astype(np.float32)),
    "sparse-integers": lambda X: sparse.csr_array(X.astype(np.int32)),
    "wide-indices": wide_indices,
    "unsorted-duplicates": unsorted_duplicates,
}


@pytest.fixture(scope="module", params=[("gaussian", "tall"), ("binomial", "wide")], ids="-".join)
def whole_numbers(request):
    """A problem whose X every type holds exactly, and its assessment."""
    problem = simulate(*request.param)
    problem = problem.but(X=problem.X.round())
    return problem, problem.assess(EXACT, cv=4)


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_of_the_same_numbers_gives_the_same_answer(whole_numbers, container):
    problem, expected = whole_numbers
    converted = problem.but(X=CONTAINERS[container](problem.X))
    result = converted.assess(EXACT, cv=4)
    assert_same_assessment(result, expected)
    assert_close(converted.predictions(result.model), problem.predictions(expected.model), 1e-5)


def test_a_memory_mapped_array_gives_the_same_answer(whole_numbers, tmp_path):
    problem, expected = whole_numbers
    np.save(tmp_path / "X.npy", problem.X)
    mapped = problem.but(X=np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert_same_assessment(mapped.assess(EXACT, cv=4), expected)


@pytest.mark.parametrize("container", ["list", "read-only", "reversed"])
def test_the_other_arguments_may_be_held_in_any_way_too(container):
    problem = simulate(weights=True, offset=True)
    convert = CONTAINERS[container] if container != "reversed" else lambda v: v[::-1].copy()[::-1]
    vectors = {name: convert(getattr(problem, name)) for name in ("y", "sample_weight", "offset")}
    assert_same_model(problem.but(**vectors).fit(**EXACT), problem.fit(**EXACT))


def test_the_callers_data_is_left_untouched():
    dense = with_holes(simulate("binomial", weights=True, offset=True))
    messy = unsorted_duplicates(dense.X)
    arrays = [dense.X, dense.y, dense.sample_weight, dense.offset, messy.data, messy.indices]
    before = [array.tobytes() for array in arrays]
    for problem in (dense, dense.but(X=messy)):
        problem.assess(EXACT | {"impute": "median", "class_weight": "balanced"}, cv=4)
    assert [array.tobytes() for array in arrays] == before
