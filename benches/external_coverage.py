"""How often the 95% intervals of `evaluate` contain the model's score in the population.

    python benches/external_coverage.py [--runs 400] [--resamples 100] [SCENARIO ...]

One model is fitted on 300 rows. Each run draws a cohort from a population in which the model is
somewhat miscalibrated. The truth is the model's score on 200,000 rows of that population; for the
Cox deviance and its gain, which depend on a cohort's size, it is their mean over the runs.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

from nestnet import CoxNetCV, Evaluation, LassoCV, LogisticNetCV, evaluate
from nestnet._results.curves import bin_edges, calibration
from nestnet._results.predicted import external

COLUMNS = 4
MODELS = {
    "gaussian": LassoCV(),
    "poisson": LassoCV(family="poisson"),
    "binomial": LogisticNetCV(),
    "multinomial": LogisticNetCV(),
    "cox": CoxNetCV(),
}


@dataclass(frozen=True)
class Scenario:
    """`signal` is the SD of the true linear predictor. Groups have 2 to 8 rows."""

    family: str
    units: int
    signal: float = 1.0
    intercept: float = 0.0
    grouped: bool = False
    weighted: bool = False
    #: The degrees of freedom of Gaussian models' noise, which has Student's distribution.
    tails: float = 1e9

    def draw(self, units: int, rng: np.random.Generator, shift: float) -> dict[str, Any]:
        """Groups share half the variance of X, and an effect of their own."""
        groups = np.arange(units).repeat(rng.integers(2, 9, units) if self.grouped else 1)
        n, shared = len(groups), rng.normal(size=(units, COLUMNS + 1))[groups]
        X = (rng.normal(size=(n, COLUMNS)) + shared[:, 1:]) / np.sqrt(2)
        eta = self.intercept + shift + self.signal * X.sum(axis=1) / 2 + 0.5 * shared[:, 0]
        y: Any
        if self.family == "gaussian":
            y = eta + rng.standard_t(self.tails, n)
        elif self.family == "poisson":
            y = rng.poisson(np.exp(eta))
        elif self.family == "cox":
            time, lost = rng.exponential(np.exp(-eta)), rng.exponential(2, n)
            y = np.minimum(time, lost), time <= lost
        else:
            y = np.digitize(eta + rng.logistic(size=n), [0, 1.5][: 1 + (self.family != "binomial")])
        weights = rng.uniform(0.2, 3, n) if self.weighted else None
        return {
            "X": X,
            "y": y,
            "groups": groups if self.grouped else None,
            "sample_weight": weights,
        }


SCENARIOS = {
    "gaussian": Scenario("gaussian", 100),
    "gaussian-t5": Scenario("gaussian", 200, tails=5),
    "gaussian-groups": Scenario("gaussian", 20, grouped=True),
    "poisson": Scenario("poisson", 200, signal=0.5),
    "binomial-strong": Scenario("binomial", 100, signal=4),
    "binomial-rare": Scenario("binomial", 300, intercept=-3),
    "binomial-weights": Scenario("binomial", 150, weighted=True),
    "binomial-groups": Scenario("binomial", 12, grouped=True),
    "multinomial": Scenario("multinomial", 150),
    "cox": Scenario("cox", 150),
    "cox-groups": Scenario("cox", 30, grouped=True),
}


def coverage(scenario: Scenario, runs: int, resamples: int) -> dict[str, float]:
    rng, is_cox = np.random.default_rng(0), scenario.family == "cox"
    model = MODELS[scenario.family].fit(**scenario.draw(60 if scenario.grouped else 300, rng, 0))
    asked: dict[str, Any] = {"horizons": [0.5] if is_cox else None}
    rows = scenario.draw(40_000 if scenario.grouped else 200_000, rng, 0.3)
    population = evaluate(model, **rows, **asked, interval=None)
    results = [
        evaluate(
            model,
            **scenario.draw(scenario.units, rng, 0.3),
            **asked,
            resamples=resamples,
            random_state=run,
        )
        for run in range(runs)
    ]
    truth = population.scores | {"gain": population.gain}
    if is_cox:
        truth["deviance"], truth["gain"] = np.mean([(r.score, r.gain) for r in results], axis=0)
    every = [result.intervals | {"gain": result.gain_interval} for result in results]
    shares = {
        name: float(np.mean([e[0] <= value <= e[1] for found in every if (e := found.get(name))]))
        for name, value in truth.items()
    }
    if scenario.family in ("binomial", "cox"):
        shares["calibration bars"] = bar_coverage(population, results)
    return shares


def bar_coverage(population: Evaluation, results: list[Evaluation]) -> float:
    """How often a calibration plot's bar holds the population's rate between the bin's edges."""
    whole, *cohorts = (external(r).forecasts(r.horizons)[0] for r in (population, *results[:100]))
    order, covered = np.argsort(whole.probability), []
    for cohort in cohorts:
        bins = np.split(order, np.searchsorted(whole.probability[order], bin_edges(cohort)))
        for rows, (_, _, low, high) in zip(bins, calibration(cohort).T, strict=True):
            covered += [] if np.isnan(low) else [low <= whole.rate(rows) <= high]
    return float(np.mean(covered))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--resamples", type=int, default=100)
    arguments = parser.parse_args()
    for name in arguments.scenarios:
        shares = coverage(SCENARIOS[name], arguments.runs, arguments.resamples)
        print(
            f"{name:17}", ", ".join(f"{k} {share:.1%}" for k, share in shares.items()), flush=True
        )


if __name__ == "__main__":
    main()
