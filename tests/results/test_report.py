"""The printed report, its HTML twin and its tables."""

import io
import re
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from tests.support.problems import FAMILIES, LAMBDAS, simulate

PROBLEM = simulate(shape=(120, 6))
GRID = {"lambdas": LAMBDAS}
RESULT = PROBLEM.assess(GRID, cv=4)
ROWS = np.arange(120)
TABLES = ("folds", "scores", "coefficients", "predictions", "diagnostics", "summary")


def section(result, heading):
    """The printed words under one heading."""
    found = re.search(rf"^{heading}  (.*(?:\n .*)*)", str(result), re.MULTILINE)
    return found and " ".join(found[1].split())


def numbers(words):
    return [float(own.replace(",", "")) for own in re.findall(r"-?\d[\d,]*\.?\d*", words)]


def named(*names):
    frame = pd.DataFrame(PROBLEM.X[:, : len(names)], columns=names)
    return PROBLEM.but(X=frame).assess(GRID, cv=4)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.words = set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.words += data.split()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_fits_on_a_screen_and_reads_the_same_as_html(family):
    result = simulate(family).assess(cv=4, repeats=2)
    lines = str(result).splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100
    assert Page(result._repr_html_()).words == str(result).split()
    for table in TABLES:
        assert isinstance(result.to_frame(table), pd.DataFrame)


def test_the_score_stands_beside_the_baseline_and_the_tuning_score_is_marked():
    means = np.empty(120)
    for fold in RESULT.folds:
        means[fold.test] = PROBLEM.y[fold.train].mean()
    expected = [np.mean((PROBLEM.y - own) ** 2) for own in (RESULT.predictions, means)]
    assert numbers(section(RESULT, "Score"))[:2] == pytest.approx(expected, rel=1e-3)
    tuning = section(RESULT, "Tuning score")
    assert numbers(tuning) == pytest.approx([RESULT.model.curve_.mean.min()], rel=1e-3)
    assert "optimistic" in tuning


def test_the_procedure_names_its_family_steps_grid_rule_and_convention():
    steps = {"preprocess": PCA(5), "impute": "median", "screen": [2, 4]}
    settings = GRID | steps | {"l1_ratio": [0.5, 1], "rule": "1se", "convention": "sklearn"}
    words = section(simulate("poisson", offset=True).assess(settings, cv=4), "Procedure")
    order = "Poisson elastic net.*0.5 or 1.*offset.*sklearn.*PCA.*median.*top 2 or 4.*standardize"
    assert re.search(order + ".*1se.*5 lambdas from 0.4 to 0.008", words)


def test_both_levels_of_folds_are_given_with_their_training_sizes():
    assert section(RESULT, "Outer folds") == "4 folds (shuffled), training on 90 rows."
    assert section(RESULT, "Inner folds") == "3 folds (the other outer folds), training on 60 rows."
    grouped = PROBLEM.but(groups=ROWS // 6).assess(GRID | {"cv": 2}, cv=5)
    assert "120 rows in 20 groups" in str(grouped)
    assert section(grouped, "Inner folds").endswith("whole groups), training on 48 rows.")
    timed = PROBLEM.but(time=ROWS).assess(GRID, cv=3)
    assert "in time), training on 60 to 100 rows and testing 60" in section(timed, "Outer folds")


def test_the_loss_has_its_units_weighting_and_direction():
    assert re.search("MSE in squared units of y, pooled.*Lower", section(RESULT, "Loss"))
    result = PROBLEM.assess(GRID | {"scoring": "r2", "weighting": "fold"}, cv=4)
    weighted = replace(result, sample_weight=np.ones(120))
    assert re.search("R.*folds weighed equally.*sample_weight.*Higher", section(weighted, "Loss"))


def test_a_users_own_loss_and_rule_are_named():
    def pinball(y, predictions):
        return np.abs(y - predictions) / 2

    def second(curve):
        return 1

    result = PROBLEM.assess(GRID | {"scoring": pinball, "rule": second}, cv=4)
    assert section(result, "Loss").startswith("pinball")
    assert "the rule second" in section(result, "Procedure")


def test_spread_is_a_range_and_only_a_real_interval_is_called_one():
    result = PROBLEM.assess(GRID, cv=4, repeats=3)
    ends = [
        f(own)
        for own in ([f.score for f in result.folds], result.repeat_scores)
        for f in (min, max)
    ]
    assert numbers(section(result, "Spread")) == pytest.approx(ends, rel=1e-3)
    assert "Not a confidence interval" in section(result, "Spread")
    assert section(result, "Interval") is None
    result = replace(result, interval=(0.5, 1.5), interval_level=0.9, interval_method="a method")
    assert re.match("0.5 to 1.5: a 90% confidence interval.*a method", section(result, "Interval"))
    assert result.to_frame("scores").loc[0, ["low", "high"]].tolist() == [0.5, 1.5]


def test_one_untuned_split_claims_no_tuning_no_spread_and_no_refit():
    result = PROBLEM.assess({"lambdas": [0.1]}, cv=[(ROWS[:80], ROWS[80:])])
    assert section(result, "Tuning score") is None
    assert section(result, "Spread").startswith("Unknown")
    assert "the 80 training rows" in section(result, "Final model")


def test_leading_coefficients_are_ranked_by_effect_and_not_by_units():
    X = pd.DataFrame(PROBLEM.X * [1e4, 1, 1, 1, 1, 1e-4], columns=list("abcdef"))
    result = PROBLEM.but(X=X).assess(GRID, cv=4)
    effects = (result.model.coef_ * X.std(ddof=0)).sort_values(key=abs, ascending=False)
    table = result.to_frame("coefficients").set_index("column")
    assert table["standardized"][effects.index].tolist() == pytest.approx(effects.tolist())
    assert list(table.index[:3]) == list(effects.index[:3])
    used = np.mean([fold.model.coef_ != 0 for fold in result.folds], axis=0)
    assert table["selection_frequency"][X.columns].tolist() == used.tolist()
    assert re.search(
        r"selected in a \S+ \S+ 4/4 folds.*not a finding", section(result, "Final model")
    )


def test_an_empty_model_lists_its_diagnostic_and_no_coefficients():
    result = PROBLEM.assess({"lambdas": [100, 50]}, cv=4)
    assert section(result, "Final model").endswith("0 of 6 columns.")
    assert section(result, "Diagnostics") == str(result.diagnostics[0])
    assert result.to_frame("diagnostics")["code"].tolist() == ["no_signal"]


def test_names_are_escaped_in_html():
    page = Page(named("<script>x</script>", "a&amp;b", "<img>")._repr_html_())
    assert {"<script>x</script>", "a&amp;b", "<img>"} <= set(page.words)
    assert not page.tags & {"script", "img"}


@pytest.mark.parametrize(
    ("encoding", "shown"), [("utf-8", "年齢"), ("cp1252", "é"), ("ascii", "R^2")]
)
def test_printing_survives_any_encoding_and_any_name(encoding, shown, monkeypatch):
    result, stream = named("年齢", "é\n", "long" * 50), io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", stream)
    print(result, flush=True)
    printed = stream.buffer.getvalue().decode(encoding)
    assert shown in printed
    assert len(printed.splitlines()) <= len(str(RESULT).splitlines())
    assert max(map(len, printed.splitlines())) <= 100


def test_tables_hold_each_fold_and_each_row():
    folds = RESULT.to_frame()
    errors = (PROBLEM.y - RESULT.predictions) ** 2
    assert folds["score"].tolist() == pytest.approx([errors[f.test].mean() for f in RESULT.folds])
    assert folds[["n_train", "n_test"]].to_numpy().tolist() == [[90, 30]] * 4
    problem = simulate("multinomial")
    labels = np.array(["c", "a", "b"])[problem.y]
    result = problem.but(y=labels).assess(GRID, cv=4)
    rows = result.to_frame("predictions")
    assert rows["observed"].tolist() == labels.tolist()
    assert rows["probability_c"].tolist() == result.predictions[:, 2].tolist()
    coefficients = result.to_frame("coefficients").pivot(index="class", columns="column")
    expected = np.column_stack([result.model.intercept_, result.model.coef_])
    assert np.array_equal(coefficients["coefficient"], expected)


def test_tables_are_polars_without_pandas_and_an_error_without_either(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    for table in TABLES:
        assert isinstance(RESULT.to_frame(table), pl.DataFrame)
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        RESULT.to_frame()


def test_an_unknown_table_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"table must be one of 'folds'.*not 'fold'"):
        RESULT.to_frame("fold")


def test_the_response_has_its_modelled_class_and_its_counts():
    problem = simulate("binomial").rows(slice(101))
    result = problem.but(y=np.where(problem.y, "case", "control")).assess(GRID, cv=4)
    cases = problem.y.sum()
    expected = f"of class 'control' ({101 - cases} rows), against 'case' ({cases} rows)."
    assert section(result, "Response").endswith(expected)
    result = simulate("multinomial").assess(GRID, cv=4)
    assert section(result, "Response") == "3 classes: 0 (54 rows), 1 (53 rows), 2 (53 rows)."
    assert section(simulate("efron").assess(GRID), "Response") == "120 events and 40 censored rows."


@pytest.mark.parametrize("scoring", ["mse", "r2"])
def test_the_gain_is_the_share_of_the_baselines_loss_that_is_removed(scoring):
    result = PROBLEM.assess(GRID | {"scoring": scoring}, cv=4)
    assert result.gain == pytest.approx(1 - result.scores["mse"] / result.baseline["mse"])
    assert f"by {result.gain:.0%}." in section(result, "Score")
    assert result.unpenalised_scores is None


@pytest.mark.parametrize("family", FAMILIES)
def test_unpenalised_scores_are_those_of_a_plain_fit_on_those_columns(family):
    problem = simulate(family, weights=True, offset=True)
    result = problem.assess(GRID | {"penalty_factor": {"x0": 0, "x4": 0}}, cv=4, repeats=2)
    alone = problem.but(X=problem.X[:, [0, 4]]).assess({"lambdas": 0}, cv=4, repeats=2)
    assert result.unpenalised_scores == pytest.approx(alone.scores, rel=1e-3)
    by_fold = [fold.score for fold in alone.folds]
    assert result.to_frame()["unpenalised"].tolist() == pytest.approx(by_fold, rel=1e-3)
    assert result.gain == pytest.approx(1 - result.score / alone.score, abs=1e-3)


def test_unpenalised_columns_are_named_and_not_counted_as_selected():
    frame = pd.DataFrame(PROBLEM.X, columns=list("abcdef")).assign(site=np.resize([*"nse"], 120))
    result = PROBLEM.but(X=frame).assess(GRID | {"penalty_factor": {"a": 0, "site": 0}}, cv=4)
    count, words = np.count_nonzero(result.model.coef_[1:6]), section(result, "Final model")
    assert f"the unpenalised 'a' and 'site', and {count} of 5 penalised columns" in words
    assert re.search(r" a \S+ \S+ unpenalised", words)
    counts = [np.count_nonzero(fold.model.coef_[1:6]) for fold in result.folds]
    assert result.to_frame()["n_selected"].tolist() == counts
    table = result.to_frame("coefficients")
    assert set(table["variable"][table["unpenalised"]]) == {"a", "site", "(intercept)"}


def test_a_category_counts_once_in_a_fold_that_uses_any_of_its_levels():
    frame = pd.DataFrame({"a": PROBLEM.X[:, 0], "site": np.resize([*"abcdefg"], 120)})
    result = PROBLEM.but(X=frame).assess({"lambdas": 0.22})
    used = np.array([fold.model.coef_[1:] != 0 for fold in result.folds])
    share = used.any(axis=1).mean()
    assert used.mean(axis=0).max() < share
    assert result.variable_frequency == {"a": 1.0, "site": share}
    assert f"any level: site {10 * share:.0f}/10." in section(result, "Final model")


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_an_auc_says_which_folds_it_skipped_and_stands_beside_the_pooled_one(family):
    problem = simulate(family, weights=True)
    sites = np.where(np.arange(160) < 50, np.minimum(problem.y, 2), 3 + np.arange(160) % 3)
    result = problem.but(groups=sites).assess(GRID, cv="loo")
    truth = problem.y[:, None] == np.unique(problem.y)
    expected = roc_auc_score(truth, result.predictions, sample_weight=problem.sample_weight)
    assert result.pooled_auc == pytest.approx(expected)
    words = section(result, "Score")
    assert f"AUC is from 3 of {len(set(sites))} folds" in words
    assert f"all held-out rows is {expected:.4g}, beside" in words
    assert "all held-out" not in section(problem.assess(GRID), "Score")


def test_a_concordance_says_which_folds_it_skipped():
    problem = simulate("efron")
    labels = np.where(problem.y[:, 1] == 0, np.arange(160) % 4, np.arange(160) % 3)
    assert "concordance is from 3 of 4 folds" in section(problem.assess(GRID, cv=labels), "Score")


@pytest.mark.parametrize(
    ("family", "settings", "cv", "comparable"),
    [
        ("binomial", {}, 4, True),
        ("binomial", {"class_weight": "balanced"}, 4, False),
        ("gaussian", {"scoring": "r2"}, 4, True),
        ("gaussian", {"scoring": "r2"}, [(ROWS[:80], ROWS[80:])], False),
        ("efron", {}, 4, True),
        ("efron", {"cv": 10}, 2, False),
    ],
)
def test_the_tuning_score_is_called_optimistic_only_on_one_scale(family, settings, cv, comparable):
    words = section(simulate(family, (120, 6)).assess(GRID | settings, cv=cv), "Tuning score")
    assert ("optimistic" in words) == comparable
    assert ("cannot be compared" in words) != comparable
