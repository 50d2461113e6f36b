"""Reference levels, unseen levels, and names that match nothing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from nestnet import LassoCV, RidgeCV, nested_cv
from tests.support.comparisons import assert_close, assert_same_bits, codes
from tests.support.problems import FAMILIES, simulate

RNG = np.random.default_rng(0)
SITE, SEX = np.resize(["west", "east", "north"], 160), RNG.choice(["f", "m"], 160)
FRAME = pd.DataFrame({"site": SITE, "sex": SEX, "dose": RNG.normal(size=160)})
Y = 2.0 * (SITE == "west") + (SEX == "f") + FRAME["dose"].to_numpy() + RNG.normal(size=160)
FOLDS, ORDER = np.arange(160) % 4, ["south", "north", "west", "east"]


def coefficients(X=FRAME, **settings):
    model = LassoCV(**{"lambdas": 0.01} | settings).fit(X, Y)
    return dict(zip(model.feature_names_, model.coef_, strict=True))


def zeros(X=FRAME, **settings):
    return [name for name, value in coefficients(X, **settings).items() if value == 0]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("screen", [None, 1])
def test_a_model_with_reference_levels_is_the_model_without_their_columns(family, l1_ratio, screen):
    problem, settings = simulate(family), {"lambdas": 0.01, "l1_ratio": l1_ratio, "screen": screen}
    model = problem.but(X=FRAME).fit(penalty_factor={"site": 0}, **settings)
    dropped = np.c_[SITE == "north", SITE == "west", SEX == "m", FRAME["dose"]]
    expected = problem.but(X=dropped).fit(penalty_factor=[0, 0, 1, 1], **settings)
    assert model.path_.encoding.references == (0, 3)
    assert not model.coef_[..., [0, 3]].any()
    assert_close(model.coef_[..., [1, 2, 4, 5]], expected.coef_, 1e-5)


def test_without_a_penalty_the_coefficients_are_least_squares_contrasts():
    design = np.c_[np.ones(160), SITE == "north", SITE == "west", SEX == "m", FRAME["dose"]]
    found = np.array(list(coefficients(lambdas=0).values()))
    assert_close(found, np.insert(np.linalg.lstsq(design, Y, rcond=None)[0][1:], [0, 2], 0))


def arrow(ordered):
    indices = pa.array([ORDER.index(site) for site in SITE])
    return pa.table({"site": pa.DictionaryArray.from_arrays(indices, ORDER, ordered=ordered)})


@pytest.mark.parametrize(
    ("X", "reference"),
    [
        (pd.DataFrame({"site": SITE}), "east"),
        (pd.DataFrame({"site": pd.Categorical(SITE, ORDER)}), "north"),
        (pl.DataFrame({"site": SITE}).cast(pl.Enum(ORDER)), "north"),
        (pl.DataFrame({"site": SITE}).cast(pl.Categorical), "east"),
        (arrow(ordered=True), "north"),
        (arrow(ordered=False), "east"),
        (pd.DataFrame({"site": pd.Categorical(np.resize([10, 2, 9], 160))}), "2"),
    ],
)
@pytest.mark.parametrize("preprocess", [None, FunctionTransformer()])
def test_the_reference_is_the_first_level_present_in_an_order_that_the_dtype_fixes(
    X, reference, preprocess
):
    assert zeros(X, penalty_factor={"site": 0}, preprocess=preprocess) == [f"site={reference}"]


def test_without_an_intercept_there_is_no_reference():
    model = RidgeCV(fit_intercept=False, penalty_factor=[0], lambdas=1).fit(FRAME[["sex"]], Y)
    assert_close(model.coef_, [Y[SEX == "f"].mean(), Y[SEX == "m"].mean()])


def test_what_is_set_for_one_of_two_levels_takes_effect():
    gap = Y[SEX == "f"].mean() - Y[SEX == "m"].mean()
    X = FRAME[["sex"]]
    for level, sign in (("sex=f", 1), ("sex=m", -1)):
        found = coefficients(X, lambdas=99, penalty_factor={level: 0})
        assert found[level] == pytest.approx(sign * gap)
        assert coefficients(X, bounds={level: (-0.1, 0.1)})[level] == pytest.approx(sign * 0.1)
        assert zeros(X, penalty_factor={level: np.inf}) == [level]
    assert zeros(X, penalty_factor={"sex=f": 0, "sex=m": 0}) == ["sex=f"]
    assert zeros(X, penalty_factor={"sex=f": 0, "sex=m": 1}) == ["sex=m"]


@pytest.mark.parametrize("bounds", [(0, np.inf), (-np.inf, 0), (-0.1, 5)])
@pytest.mark.parametrize("factor", [0, 1])
def test_a_one_sided_bound_does_not_depend_on_how_levels_are_spelled(bounds, factor):
    model = LassoCV(lambdas=1e-6, bounds=bounds, penalty_factor=[factor])
    means = np.where(SEX == "f", Y[SEX == "f"].mean(), Y[SEX == "m"].mean())
    for name in ("f", "w"):
        X = pd.DataFrame({"sex": np.where(SEX == "f", name, "m")})
        assert model.fit(X, Y).predict(X) == pytest.approx(means, abs=1e-4)


def test_a_declared_order_or_a_named_level_gives_a_one_sided_bound_its_direction():
    for order, held in ((["f", "m"], ["sex=f", "sex=m"]), (["m", "f"], ["sex=m"])):
        assert zeros(pd.DataFrame({"sex": pd.Categorical(SEX, order)}), bounds=(0, np.inf)) == held
    assert zeros(FRAME[["sex"]], bounds={"sex=m": (0, np.inf)}) == ["sex=f", "sex=m"]


def test_an_infinite_factor_chooses_the_reference():
    assert zeros(FRAME[["site"]], penalty_factor={"site": 0, "site=west": np.inf}) == ["site=west"]


@pytest.mark.parametrize("impute", [None, "median"])
@pytest.mark.parametrize("levels", [3, 600], ids=["dense", "sparse"])
def test_an_unseen_level_gets_the_weighted_average_effect_and_is_named(impute, levels):
    X = pd.DataFrame({"site": [f"s{k % levels}" for k in range(1800)]})
    y, weights = np.arange(1800) % 3 + np.sin(np.arange(1800)), 1 + np.arange(1800) % 2
    model = RidgeCV(lambdas=1.0, impute=impute).fit(X, y, weights)
    new = pd.DataFrame({"site": ["s1", "island", None]})
    for predict in (model.predict, model.path_.predict):
        with pytest.warns(UserWarning, match="'island', a missing value in 'site'") as seen:
            predictions = predict(new).ravel()
        assert [warning.filename for warning in seen] == [__file__]
        assert predictions[1:] == pytest.approx(np.average(y, weights=weights))


def test_an_unseen_level_does_not_excuse_a_missing_number():
    with pytest.raises(ValueError, match=r"1 missing .*'dose'"):
        LassoCV().fit(FRAME, Y).predict(FRAME[:1].assign(site="island", dose=np.nan))


def with_island():
    return FRAME.assign(site=np.where(np.arange(160) == 0, "island", SITE))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "efron"])
@pytest.mark.parametrize("preprocess", [None, FunctionTransformer()])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_held_out_levels_and_spellings_change_no_bit(family, preprocess, l1_ratio):
    changed = FRAME.copy()
    changed.loc[[0, 4, 8, 12], ["site", "sex"]] = [
        ["a", "a"],
        [" west", "m "],
        ["", "f"],
        ["b", "x"],
    ]
    settings = {"preprocess": preprocess, "l1_ratio": l1_ratio}
    first, second = (simulate(family).but(X=X).assess(settings, cv=FOLDS) for X in (FRAME, changed))
    assert_same_bits(first.folds[0].model, second.folds[0].model)


@pytest.mark.parametrize(
    "preprocess",
    [
        FunctionTransformer(),
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["site"])),
    ],
)
def test_unseen_levels_are_reported_under_preprocess(preprocess):
    model = LassoCV(preprocess=preprocess, lambdas=0.1)
    found = {d.code: d.message for d in nested_cv(model, with_island(), Y, cv=FOLDS).diagnostics}
    assert "'island' in 'site'" in found["unseen_level"]
    assert "unseen_level" not in codes(nested_cv(model, FRAME, Y, cv=FOLDS))


@pytest.mark.parametrize("preprocess", [None, FunctionTransformer()])
@pytest.mark.parametrize(("argument", "value"), [("penalty_factor", 0), ("bounds", (0, 1))])
def test_a_level_must_be_in_the_data_but_not_in_every_training_set(preprocess, argument, value):
    def assess(name, X):
        model = LassoCV(
            preprocess=preprocess, lambdas=0.1, **{argument: {"dose": value, name: value}}
        )
        return nested_cv(model, X, Y, cv=FOLDS)

    assert "site=island" not in assess("site=island", with_island()).folds[0].model.feature_names_
    assert assess("site=south", FRAME.assign(site=pd.Categorical(SITE, ORDER))).score < Y.var()
    with pytest.raises(ValueError, match=rf"{argument} names 'site=nrth'.* such as 'site=north'"):
        assess("site=nrth", FRAME)


def test_a_level_may_be_named_as_it_was_typed():
    X = FRAME.assign(site=np.char.add(" ", SITE))
    assert coefficients(X, lambdas=99, penalty_factor={"site= west": 0})["site=west"] > 1


def test_a_word_must_be_in_the_data_but_not_in_every_training_set():
    texts = ["rare west", *SITE[1:]]
    model = LassoCV(preprocess=CountVectorizer(), penalty_factor={"rare": 0}, lambdas=99)
    result = nested_cv(model, texts, Y, cv=FOLDS)
    assert [np.count_nonzero(fold.model.coef_) for fold in result.folds] == [0, 1, 1, 1]
    with pytest.raises(ValueError, match="'rear'"):
        model.set_params(penalty_factor={"west": 0, "rear": 0}).fit(texts, Y)


def test_a_column_that_a_selector_drops_may_be_named_but_not_one_that_is_never_made():
    problem, best = simulate(), SelectKBest(f_regression, k=1)
    settings = {"penalty_factor": {"x4": 0, "x5": 0}, "lambdas": 0.1}
    for steps in (best, make_pipeline(StandardScaler(), best)):
        assert len(problem.fit(preprocess=steps, **settings).coef_) == 1
    with pytest.raises(ValueError, match=r"'x4'.*preprocess.*'pca0'"):
        problem.fit(preprocess=PCA(2), **settings)
