"""Strata and (start, stop] times, against stored output of R's survival and glmnet."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nestnet import CoxNetCV
from nestnet._engine import settings as engine_settings
from nestnet._families import horizon_scores

STORED = json.loads((Path(__file__).parent / "results.json").read_text())
R = {name: np.array(value) for name, value in STORED.items() if name != "cases"}
FLAGS = ("late", "stratified", "weighted")
every_case = pytest.mark.parametrize(
    "case", STORED["cases"], ids=lambda c: "-".join([c["ties"], *filter(c.get, FLAGS)])
)


def arguments(case):
    return {
        "y": (R["start"], R["stop"], R["event"])[not case["late"] :],
        "strata": R["stratum"] if case["stratified"] else None,
        "sample_weight": R["weight"] if case["weighted"] else None,
        "offset": R["offset"] * case["weighted"],
    }


@every_case
def test_an_unpenalised_fit_is_that_of_coxph_survfit_and_concordance(case):
    given = arguments(case)
    model = CoxNetCV(lambdas=0, ties=case["ties"]).fit(R["X"], **given)
    assert_allclose(model.coef_, case["coef"], atol=1e-7)
    assert model.score(R["X"], **given) == pytest.approx(case["concordance"], abs=1e-10)
    curves = model.predict_survival(R["X"], R["times"], given["offset"], strata=given["strata"])
    assert_allclose(curves[:6], case["survival"], atol=1e-7)


@every_case
@pytest.mark.parametrize("method", ["descent", "newton"])
def test_both_solvers_find_glmnets_path(case, method, monkeypatch):
    monkeypatch.setattr(engine_settings, "FORCED_METHOD", method)
    model = CoxNetCV(l1_ratio=0.7, lambdas=R["lambdas"], ties=case["ties"], tol=1e-8)
    assert_allclose(model.path(R["X"], **arguments(case)).coef, case["glmnet"], atol=1e-5)


def test_matched_sets_give_conditional_logistic_regression():
    y = np.ones(len(R["case"])), R["case"]
    model = CoxNetCV(lambdas=0).fit(R["X"], y, strata=R["set"], groups=R["set"])
    assert_allclose(model.coef_, R["clogit"], atol=1e-7)


def test_unos_concordance_is_that_of_r_on_tied_times():
    y, weights = np.column_stack([R["stop"], R["event"]]), np.ones(len(R["stop"]))
    fates = horizon_scores.Fates.of(y, weights, 2)
    assert horizon_scores.uno(fates, weights, -R["X"][:, 0]) == pytest.approx(R["uno"])
