"""Seeded synthetic problems: `load` and `load_large` give named ones, `generate` any other."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from optimality import Family, Matrix, center_and_scale, encoded, largest_null_score

N_FOLDS = 10
N_LAMBDAS = 100
N_FACTORS = 5
# The SD of the true linear predictor. With unit noise, the Gaussian one gives R² = 0.7.
STRENGTH = {"gaussian": 1.53, "binomial": 2.5, "multinomial": 2.0, "poisson": 0.6, "cox": 1.2}


@dataclass(frozen=True)
class Spec:
    """A problem's shape and difficulty.

    `signal` columns have a true coefficient. Dense columns are AR(1) with `correlation`, plus
    shared factors; with `words`, X is instead sparse, with that many Zipf draws a row. With
    `levels`, X is a pandas frame, and its last columns are categories with that many levels each.
    With `strata` or `late_entry`, a Cox y has the columns (time, event, start, stratum).
    """

    rows: int
    columns: int
    family: Family = "gaussian"
    l1_ratio: float = 1.0
    signal: int = 20
    correlation: float = 0.5
    words: int | None = None
    seed: int = 0
    classes: int = 4
    levels: tuple[int, ...] = ()
    #: Runs of this many columns are penalised together. With `joint`, so are the outputs, and a
    #: Gaussian y has `classes` responses.
    group_size: int = 1
    joint: bool = False
    strata: int = 1
    late_entry: bool = False

    @property
    def shape(self) -> str:
        """The size of X, for a table."""
        return f"{self.rows:,} x {self.columns:,}"

    @property
    def outputs(self) -> int:
        """The number of linear predictors."""
        return self.classes if self.family == "multinomial" or self.joint else 1


@dataclass(frozen=True)
class Workload:
    """A problem and the peers worth timing, the quickest first."""

    spec: Spec
    peers: tuple[str, ...]
    headline: bool = True


# Peers are shortlisted by their single-path times. glmnet is shown everywhere but on cox, where
# it needs ten seconds a path. adelie's multinomial penalty is grouped, so it fits another model.
PORT_FIRST = ("glmnet-rs", "glmnet")
WORKLOADS = {
    "small": Workload(Spec(442, 10, signal=5), (*PORT_FIRST, "scikit-learn", "adelie")),
    "tall": Workload(Spec(100_000, 200, signal=40), ("scikit-learn", "glmnet")),
    "square": Workload(Spec(2_000, 1_000, signal=100), ("adelie", *PORT_FIRST)),
    "wide": Workload(Spec(200, 20_000), PORT_FIRST),
    "wide-enet": Workload(Spec(500, 10_000, l1_ratio=0.5, signal=50), (*PORT_FIRST, "adelie")),
    "wide-ridge": Workload(Spec(300, 10_000, l1_ratio=0.0, signal=500), ("numpy", "glmnet")),
    "tall-logistic": Workload(Spec(20_000, 100, "binomial"), ("adelie", *PORT_FIRST)),
    "wide-logistic": Workload(Spec(200, 20_000, "binomial", signal=10), PORT_FIRST),
    "sparse-logistic": Workload(Spec(5_000, 30_000, "binomial", signal=100, words=80), ("glmnet",)),
    "poisson": Workload(Spec(20_000, 100, "poisson"), PORT_FIRST),
    "multinomial": Workload(Spec(200, 5_000, "multinomial", signal=10), ("glmnet",)),
    "cox": Workload(Spec(300, 5_000, "cox", signal=10), ("adelie",)),
    "cox-strata": Workload(
        Spec(300, 5_000, "cox", signal=10, strata=5), ("adelie", "glmnet"), headline=False
    ),
    "cox-start-stop": Workload(
        Spec(300, 5_000, "cox", signal=10, late_entry=True), ("adelie", "glmnet"), headline=False
    ),
    "sparse-gaussian": Workload(
        Spec(5_000, 30_000, signal=100, words=80), PORT_FIRST, headline=False
    ),
    "wide-ridge-logistic": Workload(
        Spec(300, 10_000, "binomial", l1_ratio=0.0, signal=500), PORT_FIRST, headline=False
    ),
}


# Shapes that the engine was not tuned on, to find slow corners.
UNTUNED = {
    name: Workload(spec, peers, headline=False)
    for name, spec, peers in [
        ("few-rows", Spec(60, 4_000, seed=1), PORT_FIRST),
        ("large-wide", Spec(1_500, 6_000, seed=2), PORT_FIRST),
        (
            "correlated-tall",
            Spec(8_000, 300, correlation=0.95, seed=3),
            ("scikit-learn", *PORT_FIRST),
        ),
        ("correlated-wide", Spec(300, 3_000, correlation=0.95, seed=4), PORT_FIRST),
        ("nearly-ridge", Spec(200, 4_000, l1_ratio=0.05, seed=5), PORT_FIRST),
        ("sparse-tall", Spec(30_000, 600, words=20, seed=6), PORT_FIRST),
        ("sparse-tall-logistic", Spec(50_000, 2_000, "binomial", words=100, seed=19), ("glmnet",)),
        ("sparse-ridge", Spec(3_000, 8_000, l1_ratio=0.0, words=40, seed=7), PORT_FIRST),
        ("thin-logistic", Spec(150_000, 20, "binomial", signal=10, seed=8), PORT_FIRST),
        ("square-logistic", Spec(1_000, 1_200, "binomial", seed=9), PORT_FIRST),
        (
            "correlated-logistic",
            Spec(4_000, 200, "binomial", correlation=0.95, seed=10),
            PORT_FIRST,
        ),
        ("tall-ridge-logistic", Spec(3_000, 300, "binomial", 0.0, seed=11), PORT_FIRST),
        ("wide-poisson", Spec(300, 5_000, "poisson", 0.5, seed=12), PORT_FIRST),
        (
            "sparse-ridge-poisson",
            Spec(2_000, 5_000, "poisson", 0.0, words=40, seed=13),
            ("glmnet",),
        ),
        ("tall-multinomial", Spec(4_000, 100, "multinomial", seed=14), ("glmnet",)),
        ("tall-cox", Spec(10_000, 60, "cox", seed=15), ("adelie",)),
        ("tall-cox-strata", Spec(10_000, 60, "cox", seed=16, strata=20), ("adelie", "glmnet")),
        (
            "tall-cox-start-stop",
            Spec(10_000, 60, "cox", seed=17, late_entry=True),
            ("adelie", "glmnet"),
        ),
        ("small-strata", Spec(1_000, 200, "cox", seed=18, strata=250), ("adelie", "glmnet")),
    ]
}


# Jobs that take a peer minutes, each with that peer. Both sides lay their own grid.
LARGE = {
    "cohort": (Spec(2_000, 20_000, signal=200), "glmnet-rs"),
    "registry": (Spec(3_000, 5_000, "cox", signal=50), "adelie"),
    "topics": (Spec(6_000, 30_000, "multinomial", signal=100, words=80, classes=10), "glmnet"),
    "claims": (Spec(100_000, 12, "poisson", signal=6, levels=(5, 8, 12, 22, 50, 200)), "glum"),
}


class Problem(NamedTuple):
    """What every side is given. `grid` descends, and `folds` labels each row from 0 to 9."""

    X: Matrix
    y: np.ndarray
    grid: np.ndarray
    folds: np.ndarray


def load(name: str) -> tuple[Matrix, np.ndarray, np.ndarray, np.ndarray, Any]:
    """Return a workload's X, y, grid, fold labels and unfitted nestnet model."""
    spec = WORKLOADS[name].spec
    problem = generate(spec)
    return (*problem, make_model(spec, lambdas=problem.grid))


def load_large(name: str, shrink: float = 1) -> tuple[Any, np.ndarray, Any, np.ndarray]:
    """Return a large job's X, y, unfitted default nestnet model and fold labels."""
    spec = resized(LARGE[name][0], 1 / shrink, 1 / shrink)
    X, y, _, folds = generate(spec)
    return X, y, make_model(spec), folds


def resized(spec: Spec, rows: float, columns: float) -> Spec:
    """Multiply the rows and the columns. A frame keeps its columns."""
    width = spec.columns if spec.levels else max(10, round(spec.columns * columns))
    height = max(100, round(spec.rows * rows)) if rows != 1 else spec.rows
    return replace(spec, rows=height, columns=width, signal=min(spec.signal, width))


def generate(spec: Spec) -> Problem:
    """Draw the data and folds, and lay the grid down from λ_max."""
    rng = np.random.default_rng(spec.seed)
    if spec.levels:
        X, eta = _frame_and_predictor(spec, rng)
    else:
        X = _word_counts(spec, rng) if spec.words else _correlated_columns(spec, rng)
        eta = _true_predictor(spec, X, rng)
    y = response(spec.family, eta, rng)
    if spec.strata > 1 or spec.late_entry:
        stratum = rng.permutation(spec.rows) % spec.strata
        start = rng.uniform(0, 3, spec.rows) * spec.late_entry
        # Each stratum has a clock of its own, and each row's hazard is constant from its start.
        duration = y[:, 0] * rng.lognormal(0, 0.5, spec.strata)[stratum]
        y = np.column_stack([start + duration, y[:, 1], start, stratum])
    lambda_max = largest_null_score(spec.family, encoded(X), y) / max(spec.l1_ratio, 1e-3)
    depth = 1e-4 if spec.rows > spec.columns or spec.l1_ratio == 0 else 1e-2
    grid = lambda_max * np.geomspace(1, depth, N_LAMBDAS)
    # Strata of a few rows are held out whole.
    units = y[:, 3].astype(np.intp) if spec.rows < 10 * spec.strata else rng.permutation(spec.rows)
    return Problem(X, y, grid, units % N_FOLDS)


def for_nestnet(spec: Spec, y: np.ndarray) -> dict[str, Any]:
    """Return the arguments that give nestnet a problem's y."""
    if spec.strata == 1 and not spec.late_entry:
        return {"y": y}
    strata = y[:, 3] if spec.strata > 1 else None
    return {"y": y[:, [2, 0, 1] if spec.late_entry else [0, 1]], "strata": strata}


def make_model(spec: Spec, **settings: Any) -> Any:
    """Return the nestnet model for `spec`; with no `lambdas` it uses the automatic grid."""
    import nestnet  # Here, so that data and peers need no build.

    if spec.family == "cox":
        return nestnet.CoxNetCV(l1_ratio=spec.l1_ratio, **settings)
    if spec.family in ("binomial", "multinomial"):
        return nestnet.LogisticNetCV(l1_ratio=spec.l1_ratio, **settings)
    return nestnet.ElasticNetCV(l1_ratio=spec.l1_ratio, family=spec.family, **settings)


def _correlated_columns(spec: Spec, rng: np.random.Generator) -> np.ndarray:
    X = rng.standard_normal((spec.rows, spec.columns))
    loadings = 0.3 * rng.standard_normal((N_FACTORS, spec.columns))
    innovation = np.sqrt(1 - spec.correlation**2)
    # Blocks of rows keep the column recursion in cache and the temporaries small.
    for block in np.array_split(X, -(-spec.rows // 2_000)):
        for j in range(1, spec.columns):
            block[:, j] = spec.correlation * block[:, j - 1] + innovation * block[:, j]
        block += rng.standard_normal((len(block), N_FACTORS)) @ loadings
    X *= rng.lognormal(0, 1, spec.columns)
    X += rng.normal(0, 3, spec.columns)
    return X


def _word_counts(spec: Spec, rng: np.random.Generator) -> sparse.csr_array:
    frequency = 1 / np.arange(1, spec.columns + 1)
    words = rng.choice(spec.columns, (spec.rows, spec.words), p=frequency / frequency.sum())
    rows = np.repeat(np.arange(spec.rows, dtype=np.int32), spec.words)
    entries = np.ones(words.size), (rows, words.ravel().astype(np.int32))
    return sparse.csr_array(entries, shape=(spec.rows, spec.columns))


def _frame_and_predictor(spec: Spec, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Levels follow a Zipf law, and half have an effect. They weigh as much as the numbers."""
    import pandas as pd

    numbers = _correlated_columns(replace(spec, columns=spec.columns - len(spec.levels)), rng)
    frame, effect = pd.DataFrame(numbers).add_prefix("number"), np.zeros((spec.rows, spec.outputs))
    for k, count in enumerate(spec.levels):
        frequency = 1 / np.arange(1, count + 1)
        codes = rng.choice(count, spec.rows, p=frequency / frequency.sum())
        column = pd.Categorical.from_codes(codes, [f"level{j:03}" for j in range(count)])
        frame[f"category{k}"] = column.remove_unused_categories()
        effect += (rng.standard_normal((count, spec.outputs)) * rng.integers(0, 2, (count, 1)))[
            codes
        ]
    effect = STRENGTH[spec.family] * (effect - effect.mean(axis=0)) / effect.std(axis=0)
    return frame, (_true_predictor(spec, numbers, rng) + effect) / np.sqrt(2)


def _true_predictor(spec: Spec, X: Matrix, rng: np.random.Generator) -> np.ndarray:
    if spec.signal == 0:
        return np.zeros((spec.rows, spec.outputs))
    # Only common words carry signal: a rare one could not be learned.
    candidates = min(X.shape[1], 10 * spec.signal) if spec.words else X.shape[1]
    chosen = X[:, rng.choice(candidates, spec.signal, replace=False)]
    _, scale = center_and_scale(chosen)
    eta = chosen @ (rng.standard_normal((spec.signal, spec.outputs)) / scale[:, None])
    return STRENGTH[spec.family] * (eta - eta.mean(axis=0)) / eta.std(axis=0)


def response(family: Family, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if family == "multinomial":
        return np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
    eta = eta[:, 0]
    if family == "gaussian":
        return eta + rng.standard_normal(len(eta))
    if family == "binomial":
        return rng.binomial(1, special.expit(eta))
    if family == "poisson":
        return rng.poisson(np.exp(0.5 + eta)).astype(float)
    # Continuous times have no ties, so Efron's and Breslow's likelihoods are the same.
    death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta))
    return np.column_stack([np.minimum(death, censoring), death <= censoring])
