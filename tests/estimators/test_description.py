"""A plain fit describes itself, in words and as a table."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nestnet import LassoCV, load, nested_cv
from tests.stored.cases import FRAME, X
from tests.support.comparisons import assert_close
from tests.support.problems import FAMILIES, LAMBDAS, LOG_LINKS, simulate


@pytest.mark.parametrize("family", FAMILIES)
def test_the_table_alone_gives_the_linear_predictor(family):
    problem = simulate(family)
    result = problem.assess({"lambdas": LAMBDAS}, cv=3)
    model = result.model
    expected = getattr(model, "decision_function", model.predict)(problem.X)
    columns = {f"x{j}": values for j, values in enumerate(problem.X.T)} | {"(intercept)": 1.0}
    for table in (model.to_frame(), result.to_frame("coefficients")):
        eta = np.zeros((len(problem), 3))
        for row in table.to_dict("records"):
            eta[:, row.get("class", 0)] += row["coefficient"] * columns[row["column"]]
        eta = eta if family == "multinomial" else eta[:, 0]
        assert_close(np.exp(eta) if family in LOG_LINKS else eta, expected, 1e-12)


def test_the_table_follows_the_columns_and_marks_variables_and_unpenalised_ones():
    model = LassoCV(impute="mean", penalty_factor={"smoker": 0}, lambdas=0.1).fit(
        FRAME, X.sum(axis=1)
    )
    table = model.to_frame()
    assert list(table) == ["column", "coefficient", "standardized", "variable", "unpenalised"]
    assert table["column"].tolist() == [*model.feature_names_, "(intercept)"]
    assert set(table["variable"][table["unpenalised"]]) == {"smoker", "(intercept)"}


def test_a_summary_has_the_chosen_candidate_its_score_and_its_largest_coefficients():
    problem = simulate(shape=(200, 40))
    model = problem.fit(lambdas=LAMBDAS, l1_ratio=[0.0, 0.01], rule=lambda curve: 7)
    summary = model.summary()
    words = " ".join(summary.split())
    assert f"MSE {model.curve_.mean[7]:.4g}, on 10 folds" in words
    assert "Lambda 0.06, l1_ratio 0.01." in words
    assert f"standardized x0 {model.coef_[0]:.4g} " in words
    assert f"largest of {np.count_nonzero(model.coef_)};" in words
    assert f"Intercept {model.intercept_:.4g}." in words
    assert repr(summary) == str(summary)
    assert "<table" in summary._repr_html_()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_loaded_model_describes_what_it_knows(family, tmp_path):
    model = simulate(family).fit(lambdas=LAMBDAS)
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.to_frame().equals(model.to_frame().drop(columns="standardized"))
    assert f"Lambda {model.lambda_}." in loaded.summary()
    assert "Tuning score" in model.summary()
    assert "Tuning score" not in loaded.summary()


def test_a_folds_model_and_an_untuned_one_have_a_summary():
    result = nested_cv(LassoCV(lambdas=0.1), X, X[:, 0] + np.cos(np.arange(60)), cv=3)
    assert "Lambda is fixed at 0.1." in " ".join(result.folds[0].model.summary().split())


@pytest.mark.parametrize("method", ["summary", "to_frame"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(LassoCV(), method)()


def test_a_pipeline_is_told_by_its_steps_and_a_function_by_its_name():
    steps = make_pipeline(StandardScaler(), "passthrough", SelectKBest(f_regression, k=2))
    words = " ".join(simulate().fit(preprocess=[steps, None], lambdas=0.1).summary().split())
    assert "[StandardScaler(), then SelectKBest(k=2, score_func=f_regression)] or no tr" in words
    assert "a given grid of the one lambda 0.1." in words


def test_a_loaded_model_gives_the_parameter_of_its_family(tmp_path):
    model = LassoCV(family="negative_binomial", theta=3, lambdas=0.1).fit(X, np.arange(len(X)) % 4)
    model.save(tmp_path / "model.json")
    assert "Negative binomial lasso with theta 3," in load(tmp_path / "model.json").summary()
