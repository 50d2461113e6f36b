"""Strata and (start, stop] times, through every entry point."""

import json
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold

from nestnet import (
    CoxNetCV,
    LassoCV,
    compare,
    fit_many,
    load,
    nested_cv,
    nested_cv_many,
    permutation_test,
)
from nestnet._engine import settings as engine_settings
from nestnet._inputs.data import Data, PerRow
from nestnet._many.shuffles import Shuffle
from tests.assess.test_guarantee import spoils_rows
from tests.model.test_saving import signed
from tests.support.comparisons import assert_same_bits, bits
from tests.survival.cohort import LAMBDAS, cohort, intervals

C = cohort()
LATE = C.start, C.time, C.event
MODEL = CoxNetCV(lambdas=LAMBDAS)


def fixed(**settings):
    return CoxNetCV(lambdas=0.03, **settings)


def at_risk(start, time, strata):
    """Whether each column's row is at risk at each row's time."""
    return (start < time[:, None]) & (time[:, None] <= time) & (strata[:, None] == strata)


@pytest.mark.parametrize(
    ("method", "shape"), [("descent", (400, 500)), ("newton", (400, 500)), ("blocks", (800, 180))]
)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_path_is_optimal_for_the_likelihood_written_out(method, shape, storage, monkeypatch):
    monkeypatch.setattr(engine_settings, "FORCED_METHOD", method)
    c = cohort(*shape)
    X = c.X * (np.abs(c.X) > 1.2)
    model = CoxNetCV(lambdas=np.geomspace(0.1, 0.01, 8), standardize=False, ties="breslow")
    path = model.path(storage(X), (c.start, c.time, c.event), c.weight, strata=c.site)
    sets, observed = at_risk(c.start, c.time, c.site), c.weight * c.event
    for penalty, b in zip(path.lambdas, path.coef, strict=True):
        shares = sets * c.weight * np.exp(X @ b)
        residuals = observed - observed @ (shares / shares.sum(axis=1, keepdims=True))
        slope = X.T @ residuals / c.weight.sum() / penalty
        assert np.where(b == 0, np.abs(slope) - 1, np.abs(slope - np.sign(b))).max() <= 1.001e-3
    assert np.count_nonzero(b) > 50


def test_held_out_scores_are_those_of_a_plain_loop():
    result = nested_cv(MODEL, C.X, LATE, strata=C.site, cv=C.folds)
    sets, deviance, shares = at_risk(C.start, C.time, C.site), 0.0, []
    for fold in result.folds:
        eta, train, test = fold.model.predict(C.X), fold.train, fold.test
        for rows, sign in ((np.arange(len(eta)), 2), (train, -2)):
            totals = sets[np.ix_(rows, rows)] @ np.exp(eta[rows])
            deviance += sign * C.event[rows] @ (np.log(totals) - eta[rows])
        pairs = (sets & C.event[:, None] & ~np.eye(len(eta), dtype=bool))[np.ix_(test, test)]
        shares.append((eta[test, None] > eta[test])[pairs].mean())
    assert result.score == pytest.approx(deviance / len(C.X))
    sizes = np.bincount(C.folds)
    assert result.scores["concordance"] == pytest.approx(np.average(shares, weights=sizes))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cutting_subjects_into_intervals_changes_nothing(ties):
    time = np.ceil(10 * C.time) / 10
    subject, y = intervals(time, C.event, [(0.3, 0.75, 2.0)] * len(time))
    model = CoxNetCV(lambdas=0, ties=ties)
    cut = model.fit(C.X[subject], y, strata=C.site[subject])
    curves = cut.predict_survival(C.X, [0.3, 1], strata=C.site)
    score = cut.score(C.X[subject], y, strata=C.site[subject])
    whole = model.fit(C.X, (time, C.event), strata=C.site)
    assert_allclose(curves, whole.predict_survival(C.X, [0.3, 1], strata=C.site), atol=1e-7)
    assert score == pytest.approx(whole.score(C.X, (time, C.event), strata=C.site))


@pytest.mark.unhealthy
@pytest.mark.parametrize("size", [60, 1e4])
def test_a_huge_risk_that_enters_late_does_not_cancel_the_others(size):
    # It enters after every event, but for its own.
    end = C.time.max()
    y = np.vstack([np.column_stack(LATE), [end, end + 1, 1], [end, end + 2, 0]])
    offset = np.r_[np.zeros(len(C.X)), size, 0]
    model = CoxNetCV(lambdas=0).fit(np.vstack([C.X, C.X[:2]]), y, offset=offset)
    assert_allclose(model.coef_, CoxNetCV(lambdas=0).fit(C.X, LATE).coef_, atol=1e-7)


@spoils_rows
@pytest.mark.unhealthy
@pytest.mark.parametrize("method", ["descent", "newton", "blocks"])
@pytest.mark.parametrize("columns", [6, 200])
def test_held_out_strata_and_starts_cannot_change_the_fold_model(method, columns, monkeypatch):
    monkeypatch.setattr(engine_settings, "FORCED_METHOD", method)
    c, models = cohort(100, columns), []
    out = c.folds == 1
    # Only held-out rows enter late in the first, and they add strata that sort first and between.
    for start in (np.zeros(100), c.start):
        moved = np.where(out, np.roll(c.time, 1) * (1 + 3e-10), c.time)
        spoiled = np.where(out, moved / 2, start), moved, c.event ^ out
        sites = np.where(out, np.resize(["A", "Oak", "north"], 100), c.site)
        for y, strata in (((start, c.time, c.event), c.site), (spoiled, sites)):
            result = nested_cv(CoxNetCV(), c.X, y, strata=strata, cv=c.folds)
            models.append(result.folds[1].model)
        assert np.any(models[-1].coef_)
        assert_same_bits(*models[-2:])
        assert joblib.hash(models[-1]) == joblib.hash(models[-2])


def test_a_stratum_with_no_events_adds_nothing_and_survives_its_follow_up():
    event, others = C.event & (C.site != "South"), C.site != "South"
    model = CoxNetCV(lambdas=0).fit(C.X, (C.time, event), strata=C.site)
    without = CoxNetCV(lambdas=0).fit(C.X[others], C.y[others], strata=C.site[others])
    assert_allclose(model.coef_, without.coef_, atol=1e-7)
    last = C.time[~others].max()
    curve = model.predict_survival(C.X[:1], [0, last, last * 1.01], strata=["South"])
    assert_allclose(curve, [[1, 1, np.nan]])
    assert model.strata_.tolist() == ["North", "South", "West"]
    assert sorted(zip(model.event_strata_, model.event_times_, strict=True)) == sorted(
        zip(C.site[event], C.time[event], strict=True)
    )


def test_rows_of_no_weight_add_no_stratum_and_no_follow_up():
    weights = 1.0 * ((C.site != "South") & (C.time < 2))
    model = fixed().fit(C.X, C.y, weights, strata=C.site)
    assert model.strata_.tolist() == ["North", "West"]
    assert np.isnan(model.predict_survival(C.X[:1], 2, strata=["West"])).all()


@pytest.mark.parametrize("settings", [{"lambdas": 0}, {"penalty_factor": [1] * 6 + [0, 0]}])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_a_column_that_no_risk_set_varies_in_has_no_effect(settings, storage):
    subject, y = intervals(C.time, C.event, [(0.5,)] * 150)
    X, given = C.X[subject], {"strata": C.site[subject], "groups": subject}
    # One marks a stratum, and the other a period.
    padded = np.column_stack([X, C.site[subject] == "West", 3.7 * y[:, 0]])
    model = CoxNetCV(**{"lambdas": LAMBDAS, **settings}).fit(storage(padded), y, **given)
    without = CoxNetCV(lambdas=model.lambda_).fit(X, y, **given)
    assert_allclose(model.coef_[:6], without.coef_, atol=1e-6)
    assert model.coef_[6:].tolist() == [0, 0]


def test_columns_whose_sum_no_risk_set_varies_in_do_not_run_away():
    X = np.column_stack([C.X, (C.site == "West") - C.X[:, 2]])
    model = CoxNetCV(penalty_factor=[1, 1, 0, 1, 1, 1, 0]).fit(X, C.y, strata=C.site)
    assert np.abs(model.coef_[[2, 6]]).max() < 0.5
    assert model.diagnostics_ == []


def test_times_that_differ_by_rounding_are_tied():
    tenths, entry = np.ceil(10 * C.time), np.floor(10 * C.start)
    year = 2000 + np.arange(len(tenths)) / 1.7
    exact, computed = tenths / 10, (year + tenths * 0.1) - year
    assert len(set(computed)) > len(set(exact))
    one = fixed().fit(C.X, (entry / 10, exact, C.event))
    other = fixed().fit(C.X, (entry * 0.1, computed, C.event))
    assert bits(other.predict_survival(C.X, 0.3)) == bits(one.predict_survival(C.X, 0.1 + 0.2))
    seconds = 1.7e9 + np.arange(len(tenths))
    assert len(fixed().fit(C.X[::-1], (seconds, C.event)).event_times_) == C.event.sum()


def test_every_form_of_y_and_strata_gives_one_model():
    expected = fixed().fit(C.X, LATE, strata=C.site).coef_
    columns = {"start": C.start, "stop": C.time, "event": C.event}
    frame, codes = pd.DataFrame(columns), np.unique(C.site, return_inverse=True)[1]
    days = [pd.to_timedelta(part, "D") for part in (C.start, C.time)]
    for y, strata in [
        (frame, pd.Series(C.site, dtype="category")),
        (frame[["event", "start", "stop"]].to_records(index=False), codes),
        (pl.DataFrame(columns), pl.Series(C.site)),
        (
            np.column_stack(LATE).tolist(),
            [f" {s}".upper() if k % 2 else s for k, s in enumerate(C.site)],
        ),
        ((*days, frame.event), codes.astype("M8[D]")),
    ]:
        model = fixed().fit(C.X, y, strata=strata)
        assert_allclose(model.coef_, expected, atol=1e-9)
        assert np.isfinite(model.predict_survival(C.X, 1, strata=strata)).all()


@pytest.mark.parametrize("strata", [C.site, C.site.astype(object), C.folds * 1.5, C.site == "West"])
def test_a_file_and_a_pickle_keep_the_hazard_of_each_stratum(strata, tmp_path):
    model, times = fixed().fit(C.X, LATE, strata=strata), [0.5, 6, 99]
    model.save(tmp_path / "model.json")
    expected = bits(model.predict_survival(C.X, times, strata=strata))
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert bits(copy.predict_survival(C.X, times, strata=strata)) == expected
        assert "each with its own baseline hazard" in copy.summary()


def test_a_file_whose_strata_do_not_fit_its_hazard_is_refused(tmp_path):
    fixed().fit(C.X, C.y, strata=C.site).save(file := tmp_path / "model.json")
    document = json.loads(file.read_text())
    codes = document["event_strata"]
    for change in (
        *({"event_strata": wrong} for wrong in (None, codes[1:], codes[::-1], [*codes[1:], 3])),
        *({"follow_up": wrong} for wrong in (None, [1.0], ["NaN"] * 3)),
        *({"strata": wrong} for wrong in (None, {"type": "str", "values": ["a", "a", "b"]})),
    ):
        file.write_text(signed(document | change))
        with pytest.raises(ValueError, match="damaged or was edited"):
            load(file)


def test_bad_times_and_strata_are_refused_by_name():
    model, plain = fixed().fit(C.X, C.y, strata=C.site), fixed().fit(C.X, C.y)
    empty = np.where(np.arange(150) == 7, C.time * (1 - 1e-15), C.start)
    shuffled = pd.Series(C.site).sample(frac=1, random_state=0)
    for call, message in [
        (lambda: fixed().fit(C.X, (empty, C.time, C.event)), "not before its stop.*row 7"),
        (lambda: fixed().fit(C.X, (C.time, C.event, C.folds)), "third column.*start, stop"),
        (lambda: fixed().fit(C.X, C.y, strata=C.site[1:]), "strata has 149 values"),
        (lambda: fixed().fit(C.X, C.y, strata=[None, *C.site[1:]]), "strata has 1 missing"),
        (lambda: fixed().fit(C.X, C.y, strata="site"), "the column itself"),
        (lambda: fixed().fit(pd.DataFrame(C.X), C.y, strata=shuffled), "index of strata"),
        (lambda: LassoCV().fit(C.X, C.time, strata=C.site), "only CoxNetCV"),
        (lambda: model.predict_survival(C.X, 1), "Pass strata="),
        (lambda: model.score(C.X, C.y), "Pass strata="),
        (lambda: model.predict_survival(C.X[:2], 1, strata=["west", "East"]), "'East' in row 1"),
        (lambda: plain.predict_survival(C.X, 1, strata=C.site), "fitted without strata"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("clock", ["visits", "years", "years with late entry"])
def test_folds_refuse_to_split_a_subject(clock):
    rng = np.random.default_rng(0)
    time = C.time if clock == "visits" else np.ceil(2 * C.time)
    cuts = rng.exponential(1, (150, 1)) if clock == "visits" else [(1, 2, 3, 4)] * 150
    subject, y = intervals(time, C.event, cuts)
    if clock == "years with late entry":
        y[:, :2] += rng.integers(40, 50, 150)[subject, None]
    else:
        order = rng.permutation(len(y))
        subject, y = subject[order], y[order]
    X = C.X[subject]
    for call in (
        lambda: nested_cv(MODEL, X, y),
        lambda: nested_cv(fixed(), X, y, cv=KFold(4, shuffle=True, random_state=0)),
        lambda: CoxNetCV().fit(X, y),
    ):
        with pytest.raises(ValueError, match=r"several rows a subject.*groups="):
            call()
    for given in ({"groups": subject, "cv": 4}, {"cv": subject % 4}):
        for fold in nested_cv(MODEL, X, y, **given).folds:
            assert not set(subject[fold.train]) & set(subject[fold.test])


@pytest.mark.parametrize("rows", [30, 300, 5000])
@pytest.mark.parametrize("ticks", [1, 12, 365])
def test_late_entry_on_a_coarse_clock_is_not_taken_for_intervals(rows, ticks):
    c, rng = cohort(rows), np.random.default_rng(1)
    age = np.sort(np.floor(ticks * rng.normal(60, 5, rows)))
    model = CoxNetCV(lambdas=LAMBDAS, cv=3).fit(
        c.X, (age, age + np.ceil(3 * ticks * c.time), c.event)
    )
    assert len(model.folds_) == 3


def test_the_other_entry_points_give_the_nested_run():
    given = {"strata": C.site, "cv": C.folds, "horizons": [1], "offset": C.offset}
    expected = nested_cv(MODEL, C.X, C.y, **given).scores
    both = compare({"lasso": MODEL, "ridge": fixed(l1_ratio=0)}, C.X, C.y, **given)
    test = permutation_test(MODEL, C.X, C.y, n_permutations=4, **given)
    assert both["lasso"].scores == test.assessment.scores == expected
    assert test.p_value == 0.2
    many = nested_cv_many(MODEL, C.X, {"other": C.y[::-1], "one": C.y}, **given)["one"]
    assert many.scores == pytest.approx(expected)
    assert_allclose(many.survival(1), both["lasso"].survival(1))


def test_many_targets_take_starts_and_strata_and_leave_out_missing_rows():
    y, known = np.column_stack(LATE), np.arange(150) % 9 > 0
    Y = np.stack([y, np.where(known[:, None], y, np.nan)], axis=1)
    models = fit_many(fixed(), C.X, Y, strata=C.site)
    for k, rows in enumerate([slice(None), known]):
        alone = fixed().fit(C.X[rows], y[rows], strata=C.site[rows])
        curves = [each.predict_survival(C.X, 1, strata=C.site) for each in (models[k], alone)]
        assert_allclose(*curves, atol=1e-7)


@pytest.mark.parametrize("groups", [None, np.arange(150) // 2, np.arange(150) % 7])
def test_permutations_stay_within_strata(groups):
    pairs = np.arange(150) // 2 * 2
    y, site = C.y[pairs], C.site[pairs]
    data = Data.read(MODEL._options(), C.X, y, PerRow(groups=groups, strata=site))
    moved = Shuffle(data, data.groups, 0, None, 1)(0).response
    assert (moved.strata == site).all()
    assert (moved.time != y[:, 0]).mean() > 0.5
    assert sorted(zip(site, moved.time, strict=True)) == sorted(zip(site, y[:, 0], strict=True))


def test_a_subjects_intervals_are_not_permuted():
    subject, y = intervals(C.time, C.event, [(0.5,)] * 150)
    with pytest.raises(ValueError, match="intervals are not exchangeable"):
        permutation_test(MODEL, C.X[subject], y, groups=subject)


def test_the_report_tables_and_plots_show_starts_and_strata():
    result = nested_cv(MODEL, C.X, LATE, strata=C.site, cv=C.folds)
    assert f"{C.event.sum()} events" in repr(result)
    assert "3 strata" in repr(result)
    table = result.to_frame("predictions")
    assert_allclose(table[["start", "stop", "event"]].to_numpy(float), np.column_stack(LATE))
    assert table["stratum"].tolist() == C.site.tolist()
    assert result.plot("survival", Figure().subplots()).lines
