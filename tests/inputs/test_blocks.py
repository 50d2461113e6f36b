"""`Blocks` gives what the same columns give as one frame, each block staying as it is stored."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import nestnet
from nestnet import Blocks, DiagnosticWarning, LassoCV, nested_cv
from tests.support.comparisons import assert_close, assert_same_assessment, assert_same_model, bits
from tests.support.problems import FAMILIES, fold_labels, in_blocks, simulate, with_holes

SHAPES = {"tall": (200, 12), "wide": (60, 160)}
EXACT = {"lambdas": (0.3, 0.1, 0.04), "tol": 1e-9}


def as_frame(X):
    """The same columns under the same names, in float64."""
    parts = []
    for name in X.names:
        block = X[name].toarray() if sparse.issparse(X[name]) else X[name]
        if not isinstance(block, pd.DataFrame):
            block = pd.DataFrame(block.astype(float)).add_prefix(f"{name}[").add_suffix("]")
        parts.append(block.reset_index(drop=True))
    return pd.concat(parts, axis=1)


def assert_like_one_frame(problem, settings):
    single, cv = problem.but(X=as_frame(problem.X)), fold_labels(problem, 3)
    result, expected = problem.assess(settings, cv=cv), single.assess(settings, cv=cv)
    assert_same_assessment(result, expected)
    assert_close(result.predictions, expected.predictions, 1e-5)
    assert_close(problem.predictions(result.model), single.predictions(expected.model), 1e-5)
    assert result.model.feature_names_.tolist() == expected.model.feature_names_.tolist()
    assert [d.code for d in result.diagnostics] == [d.code for d in expected.diagnostics]


PROBLEM = in_blocks(simulate(shape=SHAPES["tall"]))
X, y, FRAME = PROBLEM.X, PROBLEM.y, as_frame(PROBLEM.X)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_every_family_fits_blocks_as_it_fits_one_frame(family, shape, l1_ratio):
    problem = in_blocks(simulate(family, SHAPES[shape], weights=True, offset=True))
    assert_like_one_frame(problem, EXACT | {"l1_ratio": l1_ratio})


OPTIONS = {
    "plain": {},
    "automatic": {"lambdas": None},
    "mean": {"impute": "mean"},
    "median-ridge": {"impute": "median", "l1_ratio": 0.0},
    "screen": {"screen": [4, 9], "impute": "mean"},
    "variance": {"screen": 8, "screen_by": "variance", "lambdas": (0.04, 0.02)},
    "relax": {"relax": [0.5, 1.0], "screen": 5},
    "raw": {"standardize": False, "fit_intercept": False, "l1_ratio": 0.5, "bounds": (-0.2, 0.3)},
}


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("option", OPTIONS)
def test_every_step_treats_blocks_as_one_frame(family, shape, option):
    problem = simulate(family, SHAPES[shape])
    problem = with_holes(problem) if "impute" in OPTIONS[option] else problem
    assert_like_one_frame(in_blocks(problem), EXACT | OPTIONS[option])


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial", "efron"])
@pytest.mark.parametrize("levels", [12, 520])
def test_a_large_category_can_stand_between_dense_and_sparse_blocks(family, levels):
    problem = in_blocks(simulate(family, (1300, 12)))
    code = pd.Categorical(np.random.default_rng(0).permutation(1300) % levels)
    parts = {name: problem.X[name] for name in ("counts", "rna", "clinical")}
    blocks = Blocks(snps=problem.X["snps"], area=pd.Series(code, name="code"), **parts)
    assert_like_one_frame(problem.but(X=blocks), {"lambdas": (0.05, 0.01), "tol": 1e-9})


@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
@pytest.mark.parametrize("shape", [(700, 12), (60, 160)], ids=["tall", "wide"])
@pytest.mark.parametrize("option", ["plain", "mean", "median-ridge"])
@pytest.mark.parametrize("dense", [2, 9], ids=["few-dense", "more-dense"])
def test_any_share_of_the_columns_may_be_sparse(family, shape, option, dense):
    problem = simulate(family, shape)
    values = (with_holes(problem) if "impute" in OPTIONS[option] else problem).X
    values = np.where(values < 0, 0, values)
    blocks = Blocks(words=sparse.csc_array(values[:, dense:]), rna=values[:, :dense])
    assert_like_one_frame(problem.but(X=blocks), EXACT | OPTIONS[option] | {"lambdas": (0.1, 0.05)})


def test_a_name_applies_to_its_block_unless_a_column_or_level_is_named():
    settings = {
        "penalty_factor": {"age": 2, "site=east": 3, "clinical": 0.5, "snps": 0, "snps[1]": 1},
        "bounds": (-np.inf, {"rna": 0.1, "rna[1]": 0.2}),
    }
    by_column = {
        "penalty_factor": {"age": 2, "site": 0.5, "site=east": 3, "snps[0]": 0, "snps[2]": 0},
        "bounds": (-np.inf, {f"rna[{j}]": 0.2 if j == 1 else 0.1 for j in range(4)}),
    }
    model = LassoCV(**EXACT, **settings).fit(X, y)
    assert_same_model(model, LassoCV(**EXACT, **by_column).fit(FRAME, y))
    with pytest.raises(ValueError, match=r"names 'clinicl'.*'clinical'"):
        LassoCV(penalty_factor={"clinicl": 0}).fit(X, y)


def test_names_that_clash_are_qualified_by_their_block():
    values = X["rna"]
    rna = pd.DataFrame(values[:, :3], columns=["TP53", "MYC", "dna"])
    dna, unnamed = pl.DataFrame({"TP53": values[:, 3]}), pd.DataFrame(X["snps"][:, :1])
    blocks = Blocks(rna=rna, dna=dna, snp=unnamed, age=X["clinical"]["age"], dose=values[::-1, 0])
    model = LassoCV().fit(blocks, y)
    names = ["rna[TP53]", "MYC", "rna[dna]", "dna[TP53]", "snp[0]", "age", "dose[0]"]
    assert model.feature_names_.tolist() == names
    with pytest.raises(ValueError, match=r"Two columns of X would be named 'a\[0\]'"):
        LassoCV().fit(Blocks(a=values, b=pd.DataFrame({"a[0]": y})), y)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    "rows",
    [slice(5, 20), slice(None, None, -7), [3, -1, 3], np.arange(200) % 3 == 0, 7, pd.Series([9])],
)
def test_rows_are_taken_from_every_block(convert, rows):
    blocks = Blocks(clinical=convert(X["clinical"]), rna=X["rna"], counts=X["counts"].tocoo())
    model, positions = LassoCV(lambdas=0.01).fit(blocks, y), np.atleast_1d(np.arange(200)[rows])
    for part in (blocks[rows], blocks[rows, ...], blocks[rows, :]):
        assert part.shape == (len(part), 10) == (len(positions), 10)
        assert model.predict(part) == pytest.approx(model.predict(blocks)[positions])


def test_blocks_hold_what_they_were_given_and_say_so():
    assert Blocks(rna=X["rna"])["rna"] is X["rna"]
    assert ("rna" in X, "dna" in X) == (True, False)
    assert repr(pickle.loads(pickle.dumps(X))) == (
        "Blocks(clinical: 200 × 2 frame, rna: 200 × 4 float64, counts: 200 × 4 sparse, "
        "snps: 200 × 3 int8)"
    )


def test_blocks_and_their_columns_are_matched_by_name_also_after_saving(tmp_path):
    model = LassoCV(lambdas=0.01, penalty_factor={"clinical": 0}).fit(X, y)
    model.save(tmp_path / "model.json")
    parts = {name: X[name] for name in reversed(X.names)}
    clinical = X["clinical"].assign(more=1).iloc[:, ::-1]
    shuffled = Blocks(extra=y, **parts | {"clinical": clinical})
    for copy in (model, nestnet.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert bits(copy.predict(shuffled)) == bits(model.predict(X))
        assert "rna[0]" in copy.summary()
        assert copy.to_frame()["column"].tolist()[:-1] == model.feature_names_.tolist()


def changed(**parts):
    parts = {name: X[name] for name in X.names} | parts
    return Blocks(**{name: part for name, part in parts.items() if part is not None})


def predict(blocks):
    return LassoCV(lambdas=0.1).fit(X, y).predict(blocks)


BACKWARDS = pd.Series(y)[::-1]
REFUSED = {
    "at least one block": Blocks,
    "'rna' has 199 rows, but block 'clinical' has 200": lambda: changed(rna=X["rna"][1:]),
    r"or pass rna\.T": lambda: changed(rna=X["rna"].T),
    "index of dose differs from that of clinical": lambda: changed(dose=BACKWARDS),
    "index of y differs from that of X": lambda: LassoCV().fit(X, BACKWARDS),
    "Block 'rna' is a dict": lambda: changed(rna={}),
    r"Block 'rna' has shape \(200, 0\)": lambda: changed(rna=X["rna"][:, :0]),
    "In block 'rna': X holds text": lambda: LassoCV().fit(changed(rna=["a"] * 200), y),
    r"NaN.*'rna\[0\]'": lambda: LassoCV().fit(changed(rna=X["rna"] * np.nan), y),
    "Block 'rna' is missing from X": lambda: predict(changed(rna=None)),
    "In block 'rna': X has 3 features.*expecting 4": lambda: predict(changed(rna=X["snps"])),
    "In block 'clinical': Column 'age' is missing": lambda: predict(changed(clinical=FRAME.site)),
    r"Pass X as Blocks\(clinical=\.\.\., rna": lambda: predict(FRAME),
    "was not fitted on Blocks": lambda: LassoCV().fit(FRAME, y).predict(X),
    "no block 'dna'": lambda: X["dna"],
    "by rows or by name": lambda: X[:, 0],
    "'counts' is sparse": lambda: LassoCV(preprocess=StandardScaler()).fit(X, y),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_fault_is_named_with_its_block(message):
    with pytest.raises((ValueError, TypeError, LookupError), match=message):
        REFUSED[message]()


def test_every_entry_point_takes_blocks():
    model, Y = LassoCV(**EXACT), np.column_stack([y, y[::-1]])

    def numbers(X):
        compared = nestnet.compare({"a": model, "b": LassoCV(lambdas=1)}, X, y, cv=3)
        with joblib.parallel_config("loky"):
            many = nestnet.nested_cv_many(model, X, Y, cv=3, n_jobs=2)
        train, test, y_train, y_test = train_test_split(X, y, random_state=0)
        return np.r_[
            model.path(X, y).predict(X).ravel(),
            compared["a"].score,
            [many[k].score for k in range(2)],
            nestnet.permutation_test(model, X, y, cv=3, n_permutations=3).null_scores,
            make_pipeline(model).fit(train, y_train).score(test, y_test),
            cross_val_score(model, X, y, cv=KFold(3, shuffle=True, random_state=0)),
            cross_val_predict(model, X, y, cv=2),
            nested_cv(model, X, y, cv=KFold(3)).score,
        ]

    assert_close(numbers(X), numbers(FRAME))


def squash(X):
    return Blocks(clinical=X["clinical"], rna=np.tanh(X["rna"]), counts=X["counts"].tocoo())


def test_preprocess_may_take_blocks_and_return_them():
    settings = EXACT | {"penalty_factor": {"clinical": 0}}
    inside = nested_cv(LassoCV(preprocess=FunctionTransformer(squash), **settings), X, y, cv=3)
    assert_same_assessment(inside, nested_cv(LassoCV(**settings), squash(X), y, cv=3))
    model = LassoCV(preprocess=StandardScaler(), **EXACT)
    dense, array = Blocks(rna=X["rna"], snps=X["snps"]), np.hstack([X["rna"], X["snps"]])
    assert_same_assessment(nested_cv(model, dense, y, cv=3), nested_cv(model, array, y, cv=3))


@pytest.mark.unhealthy
@pytest.mark.parametrize("preprocess", [None, FunctionTransformer()], ids=["plain", "preprocess"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_diagnostics_name_the_cell_or_column_in_its_block(store, preprocess):
    def report(blocks, y=y):
        with pytest.warns(DiagnosticWarning) as caught:
            nested_cv(LassoCV(preprocess=preprocess), blocks, y, cv=4)
        return str(caught[0].message)

    far = X["rna"].copy()
    far[17, 0] = 1e5
    assert "Row 17 of column 'last[0]'" in report(changed(rna=None, last=store(far)))
    assert "Column 'last[1]' is" in report(changed(last=store(np.c_[y[::-1], 2 * y])))
    twice = np.arange(200) % 150
    assert "exact copy" in report(changed(rna=store(X["rna"]))[twice], y[twice])
