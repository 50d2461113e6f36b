"""How groups are given, how they follow their columns, and what results say of them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nestnet
from nestnet import Blocks, LassoCV, nested_cv, nested_cv_many
from tests.assess.test_guarantee import assert_no_leak, spoils_rows
from tests.support.comparisons import assert_close, assert_same_bits, assert_same_model, bits
from tests.support.problems import LAMBDAS, Problem, fold_labels, in_blocks, simulate

PROBLEM = simulate(shape=(120, 9))
X, Y = pd.DataFrame(PROBLEM.X, columns=list("abcdefghi")), PROBLEM.y
LABELS = ["one"] * 3 + ["two"] * 4 + ["h", "i"]
GROUPS = {"one": ["a", "b", "c"], "two": ["d", "e", "f", "g"]}


def with_site():
    """The level "rare" is in one fold only, and "sex" has a reference level."""
    site = np.resize(["north", "east", "south"], len(X)).astype(object)
    site[[1, 5]] = "rare"
    frame = X.assign(site=site, sex=np.resize(["f", "m", "m", "f", "f"], len(X)))
    return frame, Y + 2 * (site == "east")


@pytest.mark.parametrize(
    "given",
    [
        GROUPS,
        {"one": range(3), "two": slice(3, 7)},
        {"two": np.arange(3, 7), "one": np.arange(9) < 3, "last": "i", "none": []},
        {"one": {"a", "b", "c"}, "two": X.columns[3:7]},
        pd.Series(LABELS, index=X.columns)[::-1],
        pd.Series(LABELS, dtype="category"),
        [" one", "one ", "one", *LABELS[3:]],
        (5, 5, 5, -1, -1, -1, -1, 70, 0),
    ],
    ids=range(8),
)
def test_every_way_to_give_the_groups_fits_the_same_model(given):
    model = LassoCV(feature_groups=given, cv=3).fit(X, Y)
    assert_same_bits(model, LassoCV(feature_groups=LABELS, cv=3).fit(X, Y))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feature_groups": "category"}, 'feature_groups must be .* "categories"'),
        ({"feature_groups": 3}, "feature_groups must be"),
        ({"feature_groups": [[0, 1], [2]]}, r"dict\(enumerate"),
        ({"feature_groups": LABELS}, "feature_groups has 9 labels, but X has 11 columns"),
        ({"feature_groups": [*LABELS, None, "z"]}, "no label for column 9"),
        ({"feature_groups": [*LABELS, "One", "z"]}, "'One' and 'one'"),
        ({"feature_groups": {"p": ["a", "b"], "q": ["b"]}}, "'b' in both 'p' and 'q'"),
        ({"feature_groups": {"p": ["a", "sit"]}}, "feature_groups names 'sit'.*'site'"),
        ({"feature_groups": {"p": ["site=east"]}}, "levels share their column's group"),
        ({"feature_groups": {"p": [11]}}, "position 11 in 'p'"),
        ({"feature_groups": {"p": [1.5]}}, "1.5 among the columns of 'p'"),
        ({"feature_groups": GROUPS, "penalty_factor": {"a": 0}}, "0 for 'a' and 1 for 'c'.*'one'"),
        ({"feature_groups": "categories", "penalty_factor": {"site=east": 2}}, "group 'site'"),
        ({"feature_groups": GROUPS, "penalty_factor": lambda X, y: {"d": 3}}, "group 'two'"),
    ],
)
def test_groups_that_have_no_meaning_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        LassoCV(**settings).fit(*with_site())


def test_a_group_has_its_factor_by_name_and_an_infinite_one_leaves_a_column_out():
    by_name = LassoCV(feature_groups=GROUPS, penalty_factor={"two": 0, "one": 2}, lambdas=0.1)
    by_column = LassoCV(
        feature_groups=GROUPS, penalty_factor=[2] * 3 + [0] * 4 + [1, 1], lambdas=0.1
    )
    assert_same_bits(by_name.fit(X, Y), by_column.fit(X, Y))
    assert "the unpenalised" in by_name.summary()
    without = LassoCV(feature_groups=GROUPS, penalty_factor={"c": np.inf}, lambdas=0.1).fit(X, Y)
    dropped = LassoCV(feature_groups=np.delete(LABELS, 2), lambdas=0.1).fit(X.drop(columns="c"), Y)
    assert_close(np.delete(without.coef_, 2), dropped.coef_)


def test_an_unpenalised_group_stays_with_y_in_a_permutation_test():
    by_name, by_column = (
        nestnet.permutation_test(
            LassoCV(feature_groups=GROUPS, penalty_factor=factors, lambdas=0.1),
            *(X, Y),
            permute="penalised",
            n_permutations=3,
            cv=3,
        )
        for factors in ({"one": 0}, dict.fromkeys("abc", 0))
    )
    assert repr(by_name) == repr(by_column)


def test_genotypes_make_the_groups_that_their_dosages_do():
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, 0.3, (150, 200)).astype(np.int8)
    problem = Problem(
        "gaussian", dosages.astype(float), dosages[:, :5].sum(1) + rng.normal(size=150)
    )
    settings = {"feature_groups": np.arange(200) // 5, "lambdas": 0.05}
    packed = problem.but(X=nestnet.Genotypes.from_array(dosages))
    assert_same_model(packed.fit(**settings), problem.fit(**settings))


def test_a_category_enters_whole_with_the_levels_of_each_training_set():
    frame, y = with_site()
    folds = np.arange(len(y)) % 4
    result = nested_cv(LassoCV(feature_groups="categories"), frame, y, cv=folds)
    for fold, count in zip(result.folds, [4, 3, 4, 4], strict=True):
        in_site = fold.model.feature_groups_ == "site"
        used = fold.model.path_.coef[:, in_site] != 0
        assert in_site.sum() == count
        assert used.any()
        assert np.array_equal(used.any(axis=1), used.all(axis=1))
        alone = LassoCV(feature_groups="categories", lambdas=fold.model.lambda_)
        assert_close(alone.fit(frame.iloc[fold.train], y[fold.train]).coef_, fold.model.coef_)
    assert list(result.selection_frequency) == [*frame.columns]


def test_a_category_with_a_reference_level_is_one_column():
    frame, y = with_site()
    frame = frame.drop(columns="site")
    assert_same_bits(LassoCV(feature_groups="categories").fit(frame, y), LassoCV().fit(frame, y))


def test_a_block_can_be_a_group():
    blocks = Blocks(one=PROBLEM.X[:, :3], two=PROBLEM.X[:, 3:7], rest=X[["h", "i"]])
    model = LassoCV(feature_groups={"one": "one", "other": ["two"]}, lambdas=0.1).fit(blocks, Y)
    assert_same_model(model, LassoCV(feature_groups=LABELS, lambdas=0.1).fit(X, Y))


def test_names_follow_their_columns_through_a_selector():
    selector = SelectKBest(f_regression, k=4)
    model = LassoCV(feature_groups=GROUPS, preprocess=selector, cv=3).fit(X, Y)
    labels = dict(zip(X.columns, LABELS, strict=True))
    assert [*model.feature_groups_] == [labels[name] for name in model.feature_names_]


@pytest.mark.parametrize("shape", [(200, 24), (60, 90)], ids=str)
def test_screening_keeps_the_groups_with_the_best_mean_score(shape):
    problem, labels = simulate(shape=shape), np.arange(shape[1]) % 7
    model = problem.fit(feature_groups=labels, screen=3, lambdas=0.05)
    scores = np.corrcoef(problem.X.T, problem.y)[-1, :-1] ** 2
    kept = np.isin(labels, np.argsort(np.bincount(labels, scores) / np.bincount(labels))[-3:])
    assert np.array_equal(model.screened_, kept)
    alone = problem.but(X=problem.X[:, kept]).fit(feature_groups=labels[kept], lambdas=0.05)
    assert_close(model.coef_[kept], alone.coef_)


def test_the_automatic_grid_starts_where_the_first_group_enters():
    path = LassoCV(feature_groups=LABELS).path(X, Y)
    pull = ((X - X.mean()) / X.std(ddof=0)).T @ Y / len(Y)
    entry = np.sqrt((pull**2).groupby(LABELS).mean()).max()
    assert path.lambdas[1] < entry <= path.lambdas[0]
    assert path.coef.any(axis=1).tolist()[:2] == [False, True]


def test_max_features_counts_groups():
    problem, labels = simulate(shape="wide"), np.arange(90) // 3
    model = problem.fit(feature_groups=labels, max_features=4, cv=3)
    counts = (model.path_.coef[:, ::3] != 0).sum(axis=1)
    assert np.array_equal(model.curve_.n_selected, counts)
    assert 2 < counts.max() <= 4


def test_adaptive_weights_are_the_lengths_of_the_groups():
    problem, labels = simulate(shape="wide"), np.arange(90) // 3
    settings = {"feature_groups": labels, "lambdas": LAMBDAS, "cv": 3}
    first, model = problem.fit(**settings), problem.fit(adaptive=True, **settings)
    with np.errstate(divide="ignore"):
        factors = 1 / np.sqrt(np.bincount(labels, (first.coef_ * first.scale_) ** 2))[labels]
    np.testing.assert_allclose(model.penalty_factor_, factors, rtol=1e-6)
    again = problem.fit(feature_groups=labels, lambdas=model.lambda_, penalty_factor=factors)
    assert_close(model.coef_, again.coef_, 1e-5)


def test_relaxing_refits_the_selected_groups():
    model = LassoCV(feature_groups=LABELS, lambdas=0.5, relax=0).fit(X, Y)
    design = np.column_stack([np.ones(len(Y)), PROBLEM.X[:, :3]])
    assert_close(model.coef_, np.r_[np.linalg.lstsq(design, Y, rcond=None)[0][1:], np.zeros(6)])


def test_results_name_the_groups(tmp_path):
    result = nested_cv(LassoCV(feature_groups=GROUPS, rule="1se"), X, Y, cv=4)
    assert result.selection_frequency["one"] == 1
    assert list(result.selection_frequency) == ["one", "two", "h", "i"]
    assert list(result.variable_frequency) == [*X.columns]
    report, model = " ".join(repr(result).split()), result.model
    assert "Gaussian group lasso" in report
    assert "of 4 groups" in report
    assert "group columns norm selected in one 3" in report
    assert "group columns norm one 3" in " ".join(model.summary().split())
    top = result.to_frame("groups").iloc[0]
    assert (top.group, top.n_columns, top.selection_frequency) == ("one", 3, 1)
    assert_close(top.norm, np.linalg.norm((model.coef_ * model.scale_)[:3]))
    assert [*model.to_frame().group] == [*LABELS, "(intercept)"]
    assert result.to_frame("coefficients").selection_frequency[0] == 1
    assert result.plot("selection", Figure().subplots()).get_yticklabels()[0].get_text() == "one"
    assert result.plot("path", Figure().subplots()).get_legend_handles_labels()[1][0] == "one"
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    model.save(tmp_path / "model.json")
    assert bits(nestnet.load(tmp_path / "model.json").predict(X)) == bits(model.predict(X))


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_many_targets_equal_a_loop(l1_ratio):
    model = PROBLEM.model(feature_groups=GROUPS, l1_ratio=l1_ratio)
    targets, folds = np.column_stack([Y, Y + 3 * X.h]), fold_labels(PROBLEM)
    results = nested_cv_many(model, X, targets, cv=folds)
    for k, y in enumerate(targets.T):
        result, alone = results[k], nested_cv(model, X, y, cv=folds)
        assert_close(result.score, alone.score, 1e-9)
        assert result.selection_frequency == alone.selection_frequency


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("shape", ["tall", "sparse", (80, 240)], ids=str)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "efron"])
def test_held_out_rows_cannot_change_a_grouped_model(family, shape):
    problem = simulate(family, shape, weights=True)
    joint = {"joint": True} if family == "multinomial" else {}
    assert_no_leak(problem, {"feature_groups": np.arange(problem.X.shape[1]) // 3} | joint, [1e6])


@spoils_rows
@pytest.mark.unhealthy
def test_held_out_levels_cannot_change_a_screened_grouped_model():
    problem = in_blocks(simulate(shape=(80, 30)))
    groups = {"mixed": ["site", "snps"], "counts": "counts"}
    assert_no_leak(problem, {"feature_groups": groups, "screen": [4, 9]}, [1e6])


@pytest.mark.unhealthy
def test_a_class_that_only_held_out_rows_have_cannot_change_a_joint_model():
    problem = simulate("binomial", "wide")
    folds = fold_labels(problem)
    third = Problem(
        "multinomial", problem.X, np.where((folds == 1) & (problem.y == 1), 2, problem.y)
    )
    two, three = (
        each.assess({"joint": True}, cv=folds).folds[1].model for each in (problem, third)
    )
    assert bits(two.coef_[0]) == bits(three.coef_[1])


@pytest.mark.parametrize(("family", "width"), [("binomial", 240), ("gaussian", 1200)])
def test_the_bits_do_not_depend_on_the_threads(family, width):
    problem = simulate(family, (1100, width))
    settings = {"feature_groups": np.arange(width) // 8, "lambdas": np.geomspace(0.2, 0.05, 16)}
    one, two = (problem.fit(n_threads=k, cv=2, **settings) for k in (1, 2))
    assert_same_bits(one, two)


def test_a_mask_that_is_a_series_goes_by_name():
    mask = pd.Series(X.columns < "c", X.columns)[::-1]
    model = LassoCV(feature_groups={"one": mask}, lambdas=0.1).fit(X, Y)
    assert [*model.feature_groups_] == ["one", "one", *"cdefghi"]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        (X.columns, {"feature_groups": {"one": [0, 0, 1] * 3}}, "only 0s and 1s for 'one'"),
        (range(1, 10), {"feature_groups": {"one": [0, 1, 5]}}, "has 1 and 0 in 'one'"),
        (
            X.columns,
            {"feature_groups": {"a": ["c", "d"]}, "penalty_factor": {"a": 0}},
            "'a', which is both a group",
        ),
        (
            range(9),
            {"feature_groups": [5] + [0] * 8, "penalty_factor": {0: 0}},
            "'0', which is both a group",
        ),
    ],
)
def test_columns_that_could_be_read_in_two_ways_are_refused(columns, settings, message):
    with pytest.raises(ValueError, match=message):
        LassoCV(**settings).fit(X.set_axis(columns, axis=1), Y)


def test_the_summary_says_that_max_features_counts_groups():
    summary = LassoCV(feature_groups=GROUPS, max_features=2, cv=3).fit(X, Y).summary()
    assert "at most 2 penalised groups" in " ".join(summary.split())


@pytest.mark.parametrize("groups", [{"one": [2, 3]}, {"one": slice(2)}, [0, 0, 1, 1]], ids=str)
def test_positions_are_refused_after_a_selector(groups):
    selector = SelectKBest(f_regression, k=4)
    for preprocess in selector, make_pipeline(selector, StandardScaler()):
        with pytest.raises(ValueError, match="feature_groups goes by position"):
            LassoCV(feature_groups=groups, preprocess=preprocess).fit(X, Y)
    components = make_pipeline(selector, PCA())
    model = LassoCV(feature_groups=groups, preprocess=components, lambdas=0.1).fit(X, Y)
    assert len(set(model.feature_groups_)) < 4


@pytest.mark.parametrize("gather", [list, "unique"], ids=str)
def test_a_table_of_memberships_can_be_gathered_by_groupby(gather):
    table = pd.DataFrame({"pathway": LABELS, "gene": X.columns})[::-1]
    groups = table.groupby("pathway")["gene"].agg(gather)
    assert [*LassoCV(feature_groups=groups, lambdas=0.1).fit(X, Y).feature_groups_] == LABELS


@pytest.mark.parametrize("labels", [LABELS, [0, 0, 0, 1, 1, 1, 1, 2, 3]], ids=str)
def test_a_mapping_from_columns_to_groups_is_told_to_be_a_series(labels):
    mapping = dict(zip(X.columns, labels, strict=True))
    with pytest.raises(ValueError, match=r"maps 4 names to .*pandas.Series\(mapping\)"):
        LassoCV(feature_groups=mapping).fit(X, Y)
    model = LassoCV(feature_groups=pd.Series(mapping), lambdas=0.1).fit(X, Y)
    assert [*model.feature_groups_] == [*map(str, labels)]


def test_whole_numbers_name_the_same_groups_as_floats():
    model = LassoCV(feature_groups=np.floor(np.arange(9) / 3), penalty_factor={1: 0}, lambdas=1e3)
    assert np.flatnonzero(model.fit(X, Y).coef_).tolist() == [3, 4, 5]
