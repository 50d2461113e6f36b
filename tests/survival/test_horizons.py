"""Scores at a horizon, and held-out survival."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nestnet import CoxNetCV, LassoCV, evaluate, nested_cv
from nestnet._families import horizon_scores
from nestnet._families.horizon_scores import HORIZON_SCORES, Fates, brier, training_censoring
from tests.support.comparisons import bits, codes
from tests.survival.cohort import LAMBDAS, cohort

C = cohort(240)
MODEL = CoxNetCV(lambdas=LAMBDAS)


# Strata of under 50 training rows share one curve of censoring, as scikit-survival has it.
@pytest.mark.parametrize("strata", [None, np.arange(240) % 7], ids=["plain", "strata"])
def test_scores_are_scikit_survivals_with_censoring_from_the_training_rows(strata):
    metrics = pytest.importorskip("sksurv.metrics")
    model = CoxNetCV(lambdas=LAMBDAS, penalty_factor=[1, 0, 1, 1, 1, 1])
    result = nested_cv(model, C.X, C.y, strata=strata, cv=C.folds, horizons=[1.5, 0.5])
    # Nothing after the horizons matters, and scikit-survival refuses test times beyond training.
    y = np.rec.fromarrays([C.event & (C.time < 2), np.minimum(C.time, 2)])
    # At a λ of 100, only the unpenalised column is left, and the nested run fits that to `tol`.
    for scores, penalty, error in (
        (result.scores, None, 1e-7),
        (result.unpenalised_scores, 100, 1e-4),
    ):
        for t in (0.5, 1.5):
            found = []
            for fold in result.folds:
                train, test = fold.train, fold.test
                of = (lambda rows: None) if strata is None else strata.take
                refit = CoxNetCV(
                    lambdas=penalty or fold.model.lambda_, penalty_factor=model.penalty_factor
                )
                refit.fit(C.X[train], C.y[train], strata=of(train))
                survival = refit.predict_survival(C.X[test], t, strata=of(test))[:, 0]
                given = y[train], y[test]
                found.append(
                    [
                        metrics.cumulative_dynamic_auc(*given, -survival, t)[0][0],
                        metrics.brier_score(*given, survival, t)[1][0],
                        metrics.concordance_index_ipcw(*given, -survival, t, 0)[0],
                    ]
                )
            ours = [scores[f"{kind}@{t}"] for kind in ("auc", "brier", "uno")]
            assert_allclose(ours, np.mean(found, axis=0), atol=error)


def test_censoring_weights_come_from_the_training_rows_alone():
    train, test = np.arange(160), np.arange(160, 240)
    # With no censoring in training every weight is 1, however the test rows are censored.
    event = C.event | (np.arange(240) < 160)
    result = nested_cv(MODEL, C.X, (C.time, event), cv=[(train, test)], horizons=1)
    survival, time = result.survival(1)[test, 0], C.time[test]
    errors = np.where(time > 1, 1 - survival, survival * event[test]) ** 2
    assert result.scores["brier@1"] == pytest.approx(errors.mean())
    assert np.isnan(result.survival(1)[train]).all()


def test_held_out_times_cannot_change_a_held_out_curve():
    out = C.folds == 2
    spoiled = np.where(out[:, None], np.column_stack([C.time * 7, ~C.event]), C.y)
    curves = [
        nested_cv(MODEL, C.X, y, strata=C.site, cv=C.folds).survival([1, 5, 20])[out]
        for y in (C.y, spoiled)
    ]
    assert bits(curves[0]) == bits(curves[1])


def test_weights_on_a_coarse_clock_restore_the_uncensored_brier_score():
    # Every pair of a time of death and a time of loss, so that they are exactly independent.
    death, lost = (part.ravel() for part in np.meshgrid([1.0, 2, 3, 4, 5], [1.0, 2, 3]))
    y, ones = np.column_stack([np.minimum(death, lost), death <= lost]), np.ones(15)
    for t in (2, 2.5, 3):
        expected = np.mean(((death > t) - death / 6) ** 2)
        assert brier(Fates.of(y, ones, t), ones, death / 6) == pytest.approx(expected)


@pytest.mark.parametrize("kind", HORIZON_SCORES)
def test_integer_weights_equal_repeated_rows(kind):
    y, counts = np.column_stack([np.ceil(4 * C.time), C.event]), C.folds * 1.0
    rows, survival = np.repeat(np.arange(240), C.folds), 1 / (1 + np.exp(C.X[:, 0].round(1)))
    ones, score = np.ones(len(rows)), HORIZON_SCORES[kind]
    expected = score(Fates.of(y[rows], ones, 4), ones, survival[rows])
    fates = Fates.of(y, counts, 4)
    assert score(fates, counts, survival) == pytest.approx(expected)


def test_held_out_survival_is_each_folds_averaged_over_repeats():
    given = {"strata": C.site, "offset": C.offset, "sample_weight": C.weight}
    result = nested_cv(MODEL, C.X, C.y, cv=4, repeats=2, horizons=pd.Timedelta("36h"), **given)
    expected = np.zeros((240, 2))
    for fold in result.folds:
        rows = fold.test
        expected[rows] += fold.model.predict_survival(
            C.X[rows], [1.5, 99], C.offset[rows], strata=C.site[rows]
        )
    assert_allclose(result.survival([1.5, 99]), expected / 2)
    assert_allclose(result.to_frame("predictions")["survival@1.5"], expected[:, 0] / 2)
    assert result.scores["brier@1.5"] < result.baseline["brier@1.5"]
    assert result.scored_folds["uno@1.5"] == 8
    assert "Uno's C at 1.5" in repr(result)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize("cells", [0, 1000], ids=["ranked", "tabulated"])
def test_each_large_stratum_is_weighted_by_its_own_censoring(monkeypatch, cells, scale):
    monkeypatch.setattr(horizon_scores, "_CELLS_A_ROW", cells)
    rng, t = np.random.default_rng(0), 6
    strata = rng.permutation(np.repeat(range(4), [70, 60, 25, 25]))
    time, event = np.ceil(rng.exponential(9 - 2 * strata)), rng.random(180) < 0.4 + strata / 8
    weights, survival = rng.uniform(0.5, 2, 180), rng.integers(20, size=180) / 20

    def followed(i, until):
        mass, chance = weights * (np.minimum(strata, 2) == min(strata[i], 2)), 1.0
        for day in range(1, int(until)):
            lost = mass[(time == day) & ~event].sum()
            chance *= 1 - lost / (lost + mass[time > day].sum())
        return chance

    sums = {"auc": np.zeros(2), "uno": np.zeros(2)}
    case = event & (time <= t)
    for i, j in np.ndindex(180, 180):
        agrees = np.array([(1 + np.sign(survival[j] - survival[i])) / 2, 1])
        if case[i] and (time[j] > time[i] or (time[j] == time[i] and not event[j])):
            pair = weights[i] * weights[j] / followed(i, time[i]) * agrees
            sums["uno"] += pair / followed(j, time[i])
            sums["auc"] += pair / followed(j, t) if time[j] >= t and not case[j] else 0
    weights *= scale
    fates = Fates.of(np.column_stack([time, event]), weights, t, strata)
    for name, (agreed, total) in sums.items():
        assert HORIZON_SCORES[name](fates, weights, survival) == pytest.approx(agreed / total)


def test_held_out_rows_change_no_bit_of_a_stratums_own_censoring(monkeypatch):
    found, held_out = [], C.folds == C.folds[0]

    def recorded(response, train, *rest):
        censorings = training_censoring(response, train, *rest)
        if not held_out[train].any():
            found.append(censorings[0])
        return censorings

    monkeypatch.setattr("nestnet._assess.horizons.training_censoring", recorded)
    strata, y = np.arange(240) % 2, np.column_stack([C.time, C.event])
    spoiled = np.where(held_out[:, None], np.column_stack([C.time / 2, ~C.event]), y)
    for each, labels in (y, strata), (spoiled, np.where(held_out, 1 - strata, strata)):
        nested_cv(MODEL, C.X, each, strata=labels, cv=C.folds, horizons=1)
    before, after = ([bits(part) for curve in of.curves for part in curve] for of in found)
    assert len(found[0].own) == 2
    assert sorted(before) == sorted(after)


def test_a_sicker_stratum_that_is_censored_sooner_does_not_flatter_the_model():
    rng, n = np.random.default_rng(0), 20_000
    X, sick = rng.normal(size=(n, 2)), rng.integers(2, size=n)
    time = rng.exponential(np.exp(2.5 - X[:, 0] - 1.5 * sick))
    end = rng.exponential(np.where(sick, 3, 50))
    whole, seen = np.c_[time, np.ones(n)], np.c_[np.minimum(time, end), time <= end]
    truth = nested_cv(MODEL, X, whole, strata=sick, cv=3, horizons=5)
    nested = nested_cv(MODEL, X, seen, strata=sick, cv=3, horizons=5)
    external = evaluate(truth.model, X, seen, strata=sick, horizons=5, interval=None)
    for name in ("auc@5", "brier@5", "uno@5"):
        found = nested.scores[name], external.scores[name]
        assert_allclose(found, truth.scores[name], atol=0.007)


def test_a_stratum_absent_from_training_is_left_out_and_counted():
    site = np.where(np.isin(np.arange(240), [1, 5, 9]), "Isle", C.site)
    result = nested_cv(MODEL, C.X, C.y, strata=site, cv=C.folds, horizons=[1])
    assert (np.isnan(result.survival(1)[:, 0]) == (site == "Isle")).all()
    assert np.isfinite(list(result.scores.values())).all()
    assert codes(result) >= {"no_hazard"}
    assert "3 rows at 1" in repr(result)


def test_a_stratum_that_closed_before_the_horizon_does_not_inflate_the_others_brier_score():
    # One site is followed to the end, so that its Brier score is a plain mean.
    early = C.site == C.site[0]
    time, event = np.where(early, np.minimum(C.time, 0.3), C.time), ~early | (C.time < 0.3)
    given = {"strata": early, "cv": 4, "horizons": 1, "interval": 0.95}
    result = nested_cv(MODEL, C.X, (time, event), **given)
    losses = ((time > 1) - result.survival(1)[:, 0])[~early] ** 2
    assert result.scores["brier@1"] == pytest.approx(losses.mean())
    assert result.intervals["brier@1"][1] < losses.mean() + 6 * losses.std() / len(losses) ** 0.5


def test_a_horizon_at_the_last_follow_up_leaves_the_page_with_the_others_curves(tmp_path):
    result = nested_cv(MODEL, C.X, C.y, cv=C.folds, horizons=[1, C.time.max()])
    result.to_html(tmp_path / "report.html")
    assert "ROC" in (tmp_path / "report.html").read_text("utf-8")


def test_horizons_that_cannot_be_scored_are_refused_by_name():
    sets = {"strata": np.arange(240) // 4, "groups": np.arange(240) // 4}
    for model, y, given, message in [
        (MODEL, C.y, {"horizons": [1, 365]}, "365, which is beyond the last follow-up"),
        (MODEL, C.y, {"horizons": 0}, "before the first event"),
        (MODEL, C.y, {"horizons": [np.nan]}, "horizons has 1 missing"),
        (MODEL, C.y, {"horizons": ["5y"]}, "horizons must hold numbers"),
        (MODEL, (C.start, C.time, C.event), {"horizons": 1}, "landmark"),
        (MODEL, C.y, {"horizons": 1, **sets}, "holds out whole strata"),
        (LassoCV(), C.time, {"horizons": 1}, "use CoxNetCV"),
    ]:
        with pytest.raises(ValueError, match=message):
            nested_cv(model, C.X, y, **given)
    with pytest.raises(ValueError, match="survival needs a CoxNetCV"):
        nested_cv(LassoCV(), C.X, C.time, cv=3).survival(1)
