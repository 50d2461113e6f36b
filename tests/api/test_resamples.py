"""The scores of a cohort's resamples, which are found a batch at a time."""

import numpy as np
import pytest
from scipy import optimize, special
from sklearn import metrics
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv

from nestnet import CoxNetCV, LogisticNetCV, evaluate
from nestnet._assess.external import bootstrap

LABELS = ["error", "auc", "mcc", "balanced_accuracy", "average_precision"]
LABELS += ["sensitivity", "specificity", "precision"]
LINES = ["calibration_slope", "calibration_intercept"]


@pytest.fixture
def resampled(monkeypatch):
    """Evaluates, and returns the rows of each resample, and its scores by name."""
    monkeypatch.setattr(bootstrap, "_BATCH_ROWS", 2000)
    found, resample = [], bootstrap._resample

    def record(cohort, drawn, wanted, gain):
        values = resample(cohort, drawn, wanted, gain)
        counts = np.vstack([*drawn.draws()]).astype(int)[:, drawn.units]
        scores = {metric.name: each for metric, each in zip(wanted, values, strict=False)}
        scores["the baseline's"] = values[-1]
        found.append(([cohort.rows.repeat(each) for each in counts], scores))
        return values

    def run(*arguments, **keywords):
        evaluate(*arguments, resamples=100, **keywords)
        return found.pop()

    monkeypatch.setattr(bootstrap, "_resample", record)
    return run


def draw(rows, signal=1.0):
    """Columns with few values, so that predictions tie; and a linear predictor."""
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, 2)).round(1)
    return rng, X, signal * X @ [1, -0.5]


def logistic_fit(columns, y, weights, offset):
    def gradient(beta):
        return columns.T @ (weights * (y - special.expit(columns @ beta + offset)))

    return optimize.root(gradient, np.zeros(columns.shape[1]), tol=1e-12).x[-1]


def efron_slope(x, time, event):
    def gradient(slope):
        risk, total = np.exp(slope * x), x[event].sum()
        for t in np.unique(time[event]):
            tied = event & (time == t)
            shares = (time >= t) - np.outer(np.arange(tied.sum()) / tied.sum(), tied)
            total -= np.sum(shares @ (risk * x) / (shares @ risk))
        return total

    return optimize.brentq(gradient, -2, 5)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_score_as_in_scikit_learn(resampled, classes):
    rng, X, eta = draw(150)
    y = np.digitize(eta + rng.logistic(size=150), [-0.5, 1][: classes - 1])
    weights, offset = rng.uniform(0.5, 2, 150), rng.normal(size=150) if classes == 2 else None
    model = LogisticNetCV(lambdas=[0.05]).fit(X, y, offset=offset)
    names = [*LABELS[:5], *LINES * (classes == 2)]
    given = {"sample_weight": weights, "offset": offset, "groups": np.arange(150) // 2}
    draws, scores = resampled(model, X, y, metrics=names, **given)
    p, labels = model.predict_proba(X, offset=offset), model.predict(X, offset=offset)
    for k, rows in list(enumerate(draws))[::9]:
        truth, w = y[rows], {"sample_weight": weights[rows]}
        areas = [metrics.roc_auc_score(truth == c, p[rows, c], **w) for c in range(classes)]
        means = [
            metrics.average_precision_score(truth == c, p[rows, c], **w) for c in range(classes)
        ]
        expected = [
            1 - metrics.accuracy_score(truth, labels[rows], **w),
            np.mean(areas),
            metrics.matthews_corrcoef(truth, labels[rows], **w),
            metrics.balanced_accuracy_score(truth, labels[rows], **w),
            means[1] if classes == 2 else np.mean(means),
        ]
        if classes == 2:
            whole = model.decision_function(X, offset=offset)[rows]
            line = np.c_[np.ones(len(rows)), whole - offset[rows]]
            expected.append(logistic_fit(line, truth, weights[rows], offset[rows]))
            expected.append(logistic_fit(line[:, :1], truth, weights[rows], whole))
        assert [scores[name][k] for name in names] == pytest.approx(expected, abs=1e-7)


def test_survival_scores_as_in_scikit_survival(resampled):
    rng, X, eta = draw(150)
    time, event = rng.exponential(np.exp(-eta)), rng.random(150) < 0.7
    model = CoxNetCV(lambdas=[0.05]).fit(X, (time, event))
    draws, scores = resampled(model, X, (time, event), horizons=0.8)
    risk, survival = model.predict(X), model.predict_survival(X, [0.8])
    y, capped = Surv.from_arrays(event, time), Surv.from_arrays(event & (time < 1), time.clip(0, 1))
    for k, rows in list(enumerate(draws))[::9]:
        expected = {
            "concordance": concordance_index_censored(event[rows], time[rows], risk[rows])[0],
            "calibration_slope": efron_slope(risk[rows], time[rows], event[rows]),
            "auc@0.8": cumulative_dynamic_auc(y[rows], capped[rows], risk[rows], [0.8])[1],
            "brier@0.8": brier_score(y[rows], capped[rows], survival[rows], [0.8])[1][0],
        }
        assert {name: scores[name][k] for name in expected} == pytest.approx(expected, abs=1e-7)


def awkward(case, rows, signal):
    """A model, its X and y, and the keywords of `evaluate`."""
    rng, X, eta = draw(rows, signal)
    given = {"sample_weight": rng.integers(4, size=rows) * 1e-9, "offset": rng.normal(size=rows)}
    time, event = np.ceil(4 * rng.exponential(np.exp(-eta))).clip(1, 30), rng.random(rows) < 0.7
    noisy, cox = eta + rng.logistic(size=rows), CoxNetCV(lambdas=[0.02])
    timed = {"horizons": np.unique(np.r_[np.median(time), time.max()])}
    two, three = {"metrics": LABELS + LINES}, {"metrics": LABELS}
    first = LogisticNetCV(lambdas=[0.02], pos_label=0)
    model, y, keywords = {
        "rare": (first, noisy > np.sort(noisy)[-4], two),
        "threshold": (
            LogisticNetCV(lambdas=[0.02], threshold=0.3, scoring="mcc"),
            noisy > 0,
            two | given,
        ),
        "trials": (first, np.c_[rng.poisson(1, rows), rng.poisson(np.exp(eta / signal))], two),
        "classes": (
            LogisticNetCV(lambdas=[0.02], pos_label=0, scoring="auc"),
            np.digitize(noisy, np.sort(noisy)[[3, rows // 2]]),
            three,
        ),
        "ties": (cox, (time, event), timed),
        "offset": (
            CoxNetCV(lambdas=[0.02], scoring="concordance"),
            (time, event),
            given | {"horizons": np.median(time)},
        ),
        "breslow": (CoxNetCV(lambdas=[0.02], ties="breslow"), (0 * time, time, event), timed),
        "entry": (cox, (time / 3, time, event), {"strata": np.arange(rows) % 2}),
    }[case]
    fitting = {name: keywords[name] for name in ("offset", "strata") if name in keywords}
    return model.fit(X, y, **fitting, groups=np.arange(rows)), X, y, keywords


@pytest.mark.parametrize(("rows", "signal"), [(25, 1), (60, 4), (400, 1)])
@pytest.mark.parametrize(
    "case", ["rare", "threshold", "trials", "classes", "ties", "offset", "breslow", "entry"]
)
def test_a_batch_scores_as_its_resamples_do_alone(resampled, monkeypatch, case, rows, signal):
    """In small cohorts some resamples lack a class, are separated, or end before the horizon."""
    model, X, y, keywords = awkward(case, rows, signal)
    together = resampled(model, X, y, groups=np.arange(rows), **keywords)[1]
    monkeypatch.setattr(bootstrap, "reweighted", lambda *_: None)
    for name, alone in resampled(model, X, y, groups=np.arange(rows), **keywords)[1].items():
        assert together[name] == pytest.approx(alone, rel=1e-6, abs=1e-6, nan_ok=True), name
