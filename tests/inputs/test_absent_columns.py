"""New rows need only the columns that the model uses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nestnet
from nestnet import Blocks, CoxNetCV, Genotypes, LassoCV, LogisticNetCV, MultiTaskNetCV, RidgeCV

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 8)), columns=list("abcdefgh"))
X.insert(1, "site", RNG.choice(["x", "y", "z"], 120))
X.insert(4, "arm", RNG.choice(["p", "q", "r"], 120))
SIGNAL = (2 * X["b"] - 2 * X["g"] + 4 * (X["arm"] == "q")).to_numpy()
Y = SIGNAL + RNG.normal(size=120)
X.loc[:5, "g"] = np.nan
PANEL = ["g", "arm", "b"]
ONLY_PANEL = {"impute": "mean", "penalty_factor": {c: np.inf for c in X if c not in PANEL}}
MODELS = {
    "lasso": (LassoCV(impute="mean", max_features=3), Y),
    "ridge": (RidgeCV(**ONLY_PANEL), Y),
    "classes": (LogisticNetCV(**ONLY_PANEL), np.digitize(Y, [-1, 2])),
    "cox": (CoxNetCV(**ONLY_PANEL), (np.exp(-Y / 3), np.arange(120) % 4 > 0)),
    "tasks": (MultiTaskNetCV(**ONLY_PANEL), np.column_stack([Y, -Y])),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_columns_in_use_predict_what_all_of_them_do(name, tmp_path):
    model, y = MODELS[name]
    model.fit(X, y).save(tmp_path / "model.json")
    method = "predict_proba" if name == "classes" else "predict"
    expected = getattr(model, method)(X)
    for each in (model, nestnet.load(tmp_path / "model.json")):
        for part in (X[PANEL], X.drop(columns="a").assign(id=1), pl.from_pandas(X[PANEL])):
            assert getattr(each, method)(part) == pytest.approx(expected, abs=1e-12)
    assert model.path_.predict(X[PANEL]) == pytest.approx(model.path_.predict(X), abs=1e-12)


@pytest.mark.parametrize(
    "model", [LassoCV(**ONLY_PANEL), RidgeCV(**ONLY_PANEL)], ids=["lasso", "ridge"]
)
def test_many_targets_need_the_columns_that_any_of_them_uses(model):
    models = nestnet.fit_many(model, X, {"y": Y, "b": X["b"] + Y[::-1] / 10})
    assert models.predict(X[PANEL]) == pytest.approx(models.predict(X), abs=1e-12)
    with pytest.raises(ValueError, match="Column 'g' is missing"):
        models.predict(X[["arm", "b"]])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_models_that_share_a_wide_frame_each_read_their_own_columns(library):
    genes = pd.DataFrame(np.random.default_rng(2).normal(size=(120, 1500))).add_prefix("gene ")
    wide = pd.concat([genes, X.fillna(0)], axis=1)
    targets = {"y": Y, "other": 3 * genes["gene 7"] - 3 * genes["gene 900"]}
    models = nestnet.fit_many(LassoCV(lambdas=0.5), wide, targets)
    encoded = pd.get_dummies(wide, prefix_sep="=")[models[0].feature_names_].to_numpy(float)
    for model in [models[0], models[1]] * 2:
        found = model.predict(library(wide))
        assert found == pytest.approx(encoded @ model.coef_ + model.intercept_)
        assert model.predict(library(wide[:1])) == found[0]
    expected = encoded @ models.coef_.T + models.intercept_
    assert models.predict(library(wide)) == pytest.approx(expected)


def test_a_cohort_with_only_the_panel_is_validated():
    model = LassoCV(**ONLY_PANEL).fit(X, Y)
    whole, panel = (nestnet.evaluate(model, each, Y, interval=None) for each in (X, X[PANEL]))
    assert panel.scores == pytest.approx(whole.scores)


@pytest.mark.parametrize("column", PANEL)
def test_the_error_names_a_column_that_is_in_use(column):
    model = LassoCV(**ONLY_PANEL).fit(X, Y)
    with pytest.raises(ValueError, match=f"Column '{column}' is missing from X\\."):
        model.predict(X[PANEL].drop(columns=column))


def test_unused_variants_and_blocks_may_be_absent_and_alleles_are_still_matched():
    calls = np.random.default_rng(1).binomial(2, 0.4, (120, 30))
    names = [f"rs{j}" for j in range(30)]
    snps = Genotypes.from_array(calls, variants=names, alleles=[("A", "G")] * 30)
    whole = Blocks(noise=X[["a", "c"]].to_numpy(), snps=snps, clinic=X[["site", "arm"]])
    y = 3 * calls[:, 7] - 3 * calls[:, 20] + 6 * (X["arm"] == "q")
    model = LassoCV(lambdas=0.5).fit(whole, y)

    swapped = Genotypes.from_array(
        2 - calls[:, [20, 7]], variants=["rs20", "rs7"], alleles=[("G", "A")] * 2
    )
    predicted = model.predict(Blocks(clinic=X[["arm"]], snps=swapped))
    assert predicted == pytest.approx(model.predict(whole), abs=1e-12)
    with pytest.raises(ValueError, match="Block 'snps' is missing"):
        model.predict(Blocks(clinic=X[["arm"]]))


def test_an_unnamed_block_that_is_partly_in_use_is_missed_by_name():
    numbers = X[["a", "b"]].to_numpy()
    model = LassoCV(lambdas=0.5).fit(Blocks(numbers=numbers, clinic=X[["arm"]]), Y)
    with pytest.raises(ValueError, match="Block 'numbers' is missing"):
        model.predict(Blocks(clinic=X[["arm"]]))


def test_columns_that_go_by_position_are_all_needed():
    numbers = X[["b", "a", "c"]].to_numpy()
    model = LassoCV(lambdas=1.0).fit(pd.DataFrame(numbers), Y)
    assert np.flatnonzero(model.coef_).tolist() == [0]
    with pytest.raises(ValueError, match="Column '2' is missing"):
        model.predict(pd.DataFrame(numbers[:, 1:]))


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("value", [np.nan, np.inf, None, "n/a"])
def test_a_column_that_may_be_absent_may_hold_anything(value, rows):
    whole, y = X[6:], Y[6:]
    model = LassoCV(lambdas=0.5).fit(whole, y)
    assert set(model.feature_names_[model.coef_ != 0]) == {"b", "g", "arm=q"}
    new, expected = whole[:rows].assign(a=value), model.predict(whole[:rows])
    assert model.predict(new) == pytest.approx(expected, abs=1e-12)
    many = nestnet.fit_many(LassoCV(lambdas=0.5), whole, {"y": y})
    assert many.predict(new)[:, 0] == pytest.approx(expected)
    cohort = nestnet.evaluate(model, whole.assign(a=value), y, interval=None)
    assert cohort.predictions == pytest.approx(model.predict(whole))
    with pytest.raises(ValueError, match="'b'"):
        model.predict(new.assign(b=value))


def test_unused_variants_and_blocks_may_have_gaps_and_other_alleles():
    calls, noise = np.random.default_rng(1).binomial(2, 0.4, (120, 3)), X[["a", "c"]].to_numpy()
    names, pairs = ["rs0", "rs1", "rs2"], [("A", "G")] * 3
    whole = Blocks(noise=noise, snps=Genotypes.from_array(calls, variants=names, alleles=pairs))
    model = LassoCV(lambdas=0.5).fit(whole, 3 * calls[:, 1] + Y / 10)
    calls[0, 0], pairs[2] = -1, ("T", "C")
    snps = Genotypes.from_array(calls, variants=names, alleles=pairs)
    predicted = model.predict(Blocks(noise=noise * np.nan, snps=snps))
    assert predicted == pytest.approx(model.predict(whole), abs=1e-12)


def test_a_model_that_uses_no_column_only_counts_the_rows():
    model = LassoCV(lambdas=100.0).fit(X[6:], Y[6:])
    assert model.predict(X[:3]) == pytest.approx([Y[6:].mean()] * 3)
    with pytest.raises(ValueError, match="Give it rows"):
        model.predict(X[:0])


def test_gaps_in_new_rows_are_blamed_on_the_fit_that_had_no_impute():
    model = LassoCV(lambdas=0.5).fit(X[6:], Y[6:])
    with pytest.raises(ValueError, match=r"'g'\. Fill them, or fit the model again with impute"):
        model.predict(X)
