"""How often the intervals contain what they are for.

    python benches/coverage_study.py [--runs 300] [--first-seed 0] [SCENARIO ...]

Each run draws a data set, asks for 95% intervals, and scores the final models on many new rows.
The naive interval is the score ± t standard errors of the mean of the 10 fold scores. For 90%
prediction intervals, a run's coverage is the share of some new responses that fall in theirs.
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import nestnet
from nestnet._assess.scoring import FoldPredictions, Scorer
from nestnet._families.horizon_scores import HORIZON_SCORES, Fates
from nestnet._families.metrics import metric_named
from nestnet._inputs.data import Data, PerRow

LEVEL = 0.95
NEW_ROWS, PREDICTED_ROWS = 20_000, 100
#: The first columns carry the signal, with equal coefficients.
ACTIVE = 4
HORIZON = 0.7
LABEL_SCORES = ("log_loss", "error", "brier", "auc")
MORE_SCORES = ("average_precision", "balanced_accuracy", "mcc", "sensitivity", "precision")
CALIBRATION = ("calibration_slope", "calibration_intercept")


class Outcome(NamedTuple):
    """The shares of the truths that were below and above an interval, and its width."""

    below: float
    above: float
    width: float

    @classmethod
    def of(cls, truth: Any, low: Any, high: Any) -> "Outcome":
        # A gain that is exactly 0 may be so only up to rounding.
        return cls(np.mean(truth < low - 1e-9), np.mean(truth > high + 1e-9), np.mean(high - low))


@dataclass(frozen=True)
class Scenario:
    """`signal` is the SD of what the penalised columns add to the true linear predictor."""

    family: str
    units: int
    columns: int
    signal: float
    #: The first is the model's `scoring`.
    metrics: tuple[str, ...]
    #: Groups have 2 to 8 rows. Half the variance of X and of the noise is shared within a group.
    grouped: bool = False
    #: Whether the last two columns are unpenalised, with coefficients of 0.6.
    clinical: bool = False
    errors: str = "normal"
    intercept: float = 0.0
    #: The `l1_ratio` of a model to compare the lasso with.
    rival: float | None = None

    @cached_property
    def coef(self) -> Any:
        coef = np.zeros(self.columns)
        coef[:ACTIVE], coef[-2:] = self.signal / np.sqrt(ACTIVE), 0.6 * self.clinical
        return coef

    def draw(self, rng: np.random.Generator) -> tuple[Any, Any, Any]:
        """X, y and groups. Errors have a variance of 1."""
        units, groups = self.units, None
        if self.grouped:
            groups = np.repeat(np.arange(units), rng.integers(2, 9, units))
        values = rng.standard_normal((units, self.columns + 1))
        if groups is not None:
            values = (values[groups] + rng.standard_normal(values[groups].shape)) / np.sqrt(2)
        X, noise = values[:, 1:].copy(), values[:, 0]
        eta = self.intercept + X @ self.coef
        if self.family == "binomial":
            return X, eta + stats.logistic.ppf(stats.norm.cdf(noise)) > 0, groups
        if self.family == "poisson":
            return X, rng.poisson(np.exp(eta)), groups
        if self.family == "cox":
            event, end = -stats.norm.logcdf(noise) / np.exp(eta), rng.exponential(2, len(X))
            return X, np.c_[np.minimum(event, end), event < end], groups
        if self.errors == "t":
            noise = rng.standard_t(3, len(X)) / np.sqrt(3)
        elif self.errors == "lognormal":
            noise = (np.exp(noise) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
        return X, eta + noise, groups

    def model(self, l1_ratio: float = 1.0, **settings: Any) -> Any:
        settings |= {"scoring": self.metrics[0], "n_threads": 1, "progress": False}
        if self.clinical:
            settings["penalty_factor"] = np.r_[np.ones(self.columns - 2), 0, 0]
        kinds = {"binomial": nestnet.LogisticNetCV, "cox": nestnet.CoxNetCV}
        if self.family in kinds:
            return kinds[self.family](l1_ratio=l1_ratio, **settings)
        return nestnet.ElasticNetCV(l1_ratio=l1_ratio, family=self.family, **settings)

    @cached_property
    def new(self) -> tuple[Any, Any, Data]:
        """The new rows, for nestnet's own scores, which the tests compare with other libraries."""
        X, y, _ = replace(self, units=NEW_ROWS, grouped=False).draw(np.random.default_rng(2))
        return X, y, Data.read(self.model()._options(), X, y, PerRow())

    def truth(self, model: Any) -> dict[str, float]:
        """The model's scores on new data. A Gaussian model's squared error is exact."""
        (X, y, data), metrics = self.new, [*map(metric_named, self.metrics)]
        scorer = Scorer(data, model._options(), metrics, 0)
        coef, intercept = model.coef_.ravel(), np.ravel(model.intercept_)[0]
        eta, rows = (X @ coef + intercept)[None, None], np.arange(NEW_ROWS)
        scores = scorer.all_scores(FoldPredictions(rows, eta, [0.5], False))
        found = dict(zip(self.metrics, scores[0], strict=True))
        if self.family == "gaussian":
            found["mse"] = 1 + intercept**2 + np.sum((coef - self.coef) ** 2)
            found["r2"] = 1 - found["mse"] / (1 + np.sum(self.coef**2))
        if self.family == "cox":
            # The deviance is that of a fold among as many rows as the data had.
            held_out = self.units // 5
            sets = [rows[at : at + self.units] for at in rows[: -self.units : held_out]]
            deviances = [scorer.scores(each, held_out, eta[..., each])[0, 0] for each in sets]
            found["deviance"], weights = np.mean(deviances), np.ones(NEW_ROWS)
            fates = Fates.of(y, weights, HORIZON)
            survival = model.predict_survival(X, [HORIZON])[:, 0]
            for kind, score in HORIZON_SCORES.items():
                found[f"{kind}@{HORIZON}"] = score(fates, weights, survival)
        return found


SCENARIOS = {
    "tall": Scenario("gaussian", 400, 10, 1.0, ("mse", "mae", "r2", "correlation")),
    "tall-r2": Scenario("gaussian", 200, 10, 3.0, ("r2", "mse")),
    "wide-gaussian": Scenario("gaussian", 60, 120, 1.5, ("mse", "mae", "r2", "correlation")),
    "grouped": Scenario("gaussian", 30, 20, 1.0, ("mse", "mae", "r2"), grouped=True, rival=0.0),
    "t-errors": Scenario("gaussian", 200, 10, 1.0, ("mse", "mae", "r2"), errors="t"),
    "lognormal-errors": Scenario(
        "gaussian", 200, 10, 1.0, ("mse", "mae", "r2"), errors="lognormal"
    ),
    "genes": Scenario("gaussian", 100, 60, 0.6, ("mse",), clinical=True, rival=0.5),
    "idle-genes": Scenario("gaussian", 100, 60, 0.0, ("mse",), clinical=True),
    "poisson": Scenario("poisson", 150, 20, 0.6, ("deviance", "mse", "mae"), intercept=0.5),
    "tall-logistic": Scenario("binomial", 150, 10, 2.5, LABEL_SCORES + MORE_SCORES + CALIBRATION),
    "rare-class": Scenario("binomial", 200, 15, 1.5, LABEL_SCORES + MORE_SCORES, intercept=-3.0),
    "grouped-auc": Scenario("binomial", 40, 20, 1.5, ("auc", "log_loss", "error"), grouped=True),
    "wide-logistic": Scenario("binomial", 80, 120, 2.5, LABEL_SCORES, rival=0.0),
    "cox-genes": Scenario("cox", 120, 60, 0.6, ("deviance", "concordance"), clinical=True),
}


def run(scenario: Scenario, seed: int) -> Iterator[tuple[str, Outcome]]:
    """The outcome of each interval, by name."""
    rng = np.random.default_rng([seed, scenario.units, scenario.columns])
    (X, y, groups), scoring = scenario.draw(rng), scenario.metrics[0]
    if scenario.family == "binomial" and y.sum() < 10:
        # Too few of a class are refused.
        return
    given = {"groups": groups, "metrics": scenario.metrics, "interval": LEVEL, "random_state": seed}
    given["horizons"] = [HORIZON] if scenario.family == "cox" else None
    if scenario.rival is None:
        result = nestnet.nested_cv(scenario.model(), X, y, **given)
    else:
        models = {"lasso": scenario.model(), "rival": scenario.model(scenario.rival)}
        results = nestnet.compare(models, X, y, **given)
        result, (best, other) = results["lasso"], results.ranking
        first, second = (scenario.truth(results[name].model)[scoring] for name in (other, best))
        yield "difference", Outcome.of(first - second, *results.difference_intervals[other])
    truth = scenario.truth(result.model)
    for name, ends in result.intervals.items():
        yield name, Outcome.of(truth[name], *ends)
    before, after = scenario.truth(scenario.model(lambdas=1e6).fit(X, y))[scoring], truth[scoring]
    gain = 1 - ((1 - after) / (1 - before) if result.greater_is_better else after / before)
    yield "gain", Outcome.of(gain, *result.gain_interval)
    scores = [fold.score for fold in result.folds if not np.isnan(fold.score)]
    naive = stats.t.interval(LEVEL, len(scores) - 1, result.score, stats.sem(scores))
    yield "naive", Outcome.of(after, *naive)
    if scenario.family in ("gaussian", "poisson"):
        rows, (X, y, _) = rng.choice(NEW_ROWS, PREDICTED_ROWS), scenario.new
        yield "prediction", Outcome.of(y[rows], *result.predict_interval(X[rows], 0.9).T)


def report(name: str, runs: list[dict[str, Outcome]]) -> None:
    """Coverage with its Monte Carlo standard error, the misses on each side, and the mean width."""
    for interval in runs[0]:
        below, above, width = np.transpose([each[interval] for each in runs])
        covered = 100 * (1 - below - above)
        print(
            f"| {name} | {len(runs)} | {interval} | {covered.mean():.1f}% ± "
            f"{stats.sem(covered):.1f} | {below.mean():.1%} / {above.mean():.1%} | "
            f"{width.mean():.3f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenario {unknown.pop()!r}; choose from {', '.join(SCENARIOS)}")
    warnings.simplefilter("ignore", nestnet.DiagnosticWarning)
    print("| Scenario | Runs | Interval | Coverage | Truth below / above | Mean width |")
    print("| --- " * 6 + "|")
    for name in args.scenarios or SCENARIOS:
        seeds = range(args.first_seed, args.first_seed + args.runs)
        runs = [dict(run(SCENARIOS[name], seed)) for seed in seeds]
        report(name, [each for each in runs if each])


if __name__ == "__main__":
    main()
