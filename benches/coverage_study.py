"""How often `interval=0.95` contains the final model's score on new data.

    python benches/coverage_study.py [--runs 200] [--first-seed 0] [SCENARIO ...]

Each run draws a data set, calls `nested_cv`, and scores `result.model` on many new rows. The naive
interval is the score ± t standard errors of the mean of the 10 fold scores.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn import metrics

from nestnet import LassoCV, LogisticNetCV, nested_cv

LEVEL = 0.95
NEW_ROWS = 20_000
#: The first columns carry the signal, with equal coefficients.
ACTIVE = 4


@dataclass(frozen=True)
class Scenario:
    """`signal` is the SD of the true linear predictor. Groups have 2 to 8 rows."""

    units: int
    columns: int
    scoring: str
    signal: float
    grouped: bool = False

    @property
    def classifies(self) -> bool:
        return self.scoring in ("log_loss", "auc", "error")

    def draw(self, units: int, columns: int, rng: np.random.Generator) -> tuple[Any, Any, Any]:
        """X, y and groups. Half the variance of X and of the noise is shared within a group."""
        groups = np.repeat(np.arange(units), rng.integers(2, 9, units)) if self.grouped else None
        values = rng.standard_normal((units, columns + 1))
        if groups is not None:
            values = (values[groups] + rng.standard_normal((len(groups), columns + 1))) / np.sqrt(2)
        X, noise = values[:, 1:], values[:, 0]
        eta = X[:, :ACTIVE].sum(axis=1) * self.signal / np.sqrt(ACTIVE)
        y = eta + rng.logistic(size=len(eta)) > 0 if self.classifies else eta + noise
        return X, y, groups

    def truth(self, model: Any, rng: np.random.Generator) -> float:
        """The model's score on new data: exact for regression, else on `NEW_ROWS` rows."""
        coef, intercept = model.coef_.ravel(), np.ravel(model.intercept_)[0]
        idle = np.sum(coef[ACTIVE:] ** 2)
        if not self.classifies:
            missed = coef[:ACTIVE] - self.signal / np.sqrt(ACTIVE)
            mse = 1 + intercept**2 + np.sum(missed**2) + idle
            return float(mse if self.scoring == "mse" else 1 - mse / (1 + self.signal**2))
        # The columns without signal add up to one normal variable.
        X, y, _ = self.draw(NEW_ROWS, ACTIVE + 1, rng)
        eta = intercept + X @ np.r_[coef[:ACTIVE], np.sqrt(idle)]
        if self.scoring == "auc":
            return float(metrics.roc_auc_score(y, eta))
        losses = (eta > 0) != y if self.scoring == "error" else np.logaddexp(0, eta) - y * eta
        return float(losses.mean())


SCENARIOS = {
    "wide-gaussian": Scenario(60, 120, "mse", 1.5),
    "wide-logistic": Scenario(80, 120, "log_loss", 2.5),
    "tall": Scenario(400, 10, "mse", 1.0),
    "grouped": Scenario(30, 20, "mse", 1.0, grouped=True),
    "wide-auc": Scenario(80, 120, "auc", 2.5),
    "tall-r2": Scenario(200, 10, "r2", 3.0),
    "tall-error": Scenario(150, 10, "error", 2.5),
}


def run(scenario: Scenario, seed: int) -> list[float]:
    """The truth, then the ends of our interval and of the naive one."""
    rng = np.random.default_rng([seed, scenario.units, scenario.columns])
    X, y, groups = scenario.draw(scenario.units, scenario.columns, rng)
    kind = LogisticNetCV if scenario.classifies else LassoCV
    model = kind(scoring=scenario.scoring, n_threads=1, progress=False)
    result = nested_cv(model, X, y, groups=groups, interval=LEVEL, random_state=seed)
    scores = [fold.score for fold in result.folds]
    margin = stats.t.ppf((1 + LEVEL) / 2, len(scores) - 1) * stats.sem(scores)
    naive = result.score - margin, result.score + margin
    return [scenario.truth(result.model, rng), *result.interval, *naive]


def summary(truth: Any, low: Any, high: Any) -> str:
    """Coverage with its Monte Carlo standard error, the misses on each side, and the mean width."""
    covered = np.mean((low <= truth) & (truth <= high))
    error = np.sqrt(covered * (1 - covered) / len(truth))
    misses = f"{np.sum(truth < low)} / {np.sum(truth > high)}"
    return f"{100 * covered:.1f}% ± {100 * error:.1f} | {misses} | {np.mean(high - low):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenario {unknown.pop()!r}; choose from {', '.join(SCENARIOS)}")
    sides = "Truth below / above | Width"
    print(f"| Scenario | Mean truth | Coverage | {sides} | Naive coverage | {sides} |")
    print("| --- " * 8 + "|")
    for name in args.scenarios or SCENARIOS:
        seeds = range(args.first_seed, args.first_seed + args.runs)
        truth, *ends = np.transpose([run(SCENARIOS[name], seed) for seed in seeds])
        ours, naive = summary(truth, *ends[:2]), summary(truth, *ends[2:])
        print(f"| {name} | {truth.mean():.3f} | {ours} | {naive} |", flush=True)


if __name__ == "__main__":
    main()
