"""Seeded data for every family, with the calls that fit and assess it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier

from nestnet import Blocks, CoxNetCV, ElasticNetCV, LogisticNetCV, nested_cv

CLASSIFIERS = ("binomial", "multinomial")
LOG_LINKS = ("poisson", "negative_binomial", "gamma", "tweedie")
SURVIVAL = ("efron", "breslow")
FAMILIES = ("gaussian", *CLASSIFIERS, *LOG_LINKS, *SURVIVAL)
CONVENTIONS = ("glmnet", "sklearn", "textbook")
SHAPES = {"tall": (160, 6), "wide": (48, 90), "sparse": (96, 40)}
POWER, THETA = 1.5, 2.0

# From a nearly empty model to a nearly unpenalised one, on any simulated problem.
LAMBDAS = (0.4, 0.15, 0.06, 0.02, 0.008)

# Solved far enough for a curve to be compared with another solver's.
EXACT = {"lambdas": LAMBDAS, "tol": 1e-9}


@dataclass(frozen=True, eq=False)
class Problem:
    """A family and its data. Classes are coded 0, 1, ...; survival is (time, event) columns."""

    family: str
    X: object
    y: object
    sample_weight: object = None
    offset: object = None
    groups: object = None
    time: object = None

    def __len__(self):
        return len(self.y)

    @property
    def weights(self):
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    @property
    def dense(self):
        return self.X.toarray() if sparse.issparse(self.X) else np.asarray(self.X, dtype=float)

    def but(self, **changes):
        return replace(self, **changes)

    def rows(self, index):
        given = self._given("X", "y", "sample_weight", "offset", "groups", "time")
        return self.but(**{name: getattr(v, "iloc", v)[index] for name, v in given.items()})

    def model(self, **settings):
        """The family's estimator: a lasso, unless the settings say otherwise."""
        settings = {"l1_ratio": 1.0} | settings
        if self.family in CLASSIFIERS:
            return LogisticNetCV(**settings)
        if self.family in SURVIVAL:
            return CoxNetCV(**{"ties": self.family} | settings)
        own = {"tweedie": {"power": POWER}, "negative_binomial": {"theta": THETA}}
        return ElasticNetCV(**{"family": self.family} | own.get(self.family, {}) | settings)

    def fit(self, **settings):
        given = self._given("sample_weight", "offset", "groups", "time")
        return self.model(**settings).fit(self.X, self.y, **given)

    def path(self, **settings):
        return self.model(**settings).path(self.X, self.y, **self._given("sample_weight", "offset"))

    def assess(self, settings=None, **keywords):
        """Run `nested_cv` with these keywords, on the model with these settings."""
        given = self._given("sample_weight", "offset", "groups", "time")
        return nested_cv(self.model(**settings or {}), self.X, self.y, **given, **keywords)

    def predictions(self, model):
        """A fitted model's predictions for these rows, shaped as `Assessment.predictions`."""
        predict = model.predict_proba if is_classifier(model) else model.predict
        return predict(self.X, **self._given("offset"))

    def _given(self, *names):
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def simulate(family="gaussian", shape="tall", *, seed=0, weights=False, offset=False):
    """Correlated columns with uneven means and scales, the first three carrying signal.

    `shape` is a key of `SHAPES` or (rows, columns).
    """
    rng = np.random.default_rng(seed)
    n, p = SHAPES.get(shape, shape)
    latent = 0.9 * rng.normal(size=(n, p)) + 0.45 * rng.normal(size=(n, 1))
    scales = rng.uniform(0.5, 3, p)
    if shape == "sparse":
        latent *= 2 * (rng.random((n, p)) < 0.25)
        X = sparse.csr_array(latent * scales)
    else:
        X = latent * scales + rng.normal(scale=2, size=p)
    signal = latent[:, :3] @ np.array([1.0, -0.8, 0.6])[:p]
    shifts = rng.normal(scale=0.3, size=(n, 3) if family == "multinomial" else n)
    row_weights = rng.uniform(0.5, 2.5, n)
    return Problem(
        family,
        X,
        _response(family, signal, rng),
        sample_weight=row_weights if weights else None,
        offset=shifts if offset else None,
    )


def _response(family, signal, rng):
    n = len(signal)
    if family == "gaussian":
        return 3 + 1.5 * signal + rng.normal(size=n)
    if family in CLASSIFIERS:
        ranks = (2 * signal + rng.logistic(size=n)).argsort().argsort()
        return ranks * (2 if family == "binomial" else 3) // n
    if family in SURVIVAL:
        time = np.ceil(8 * rng.exponential(np.exp(-signal)))  # whole numbers, so some are tied
        return np.column_stack([time, rng.permutation(n) % 4 > 0])
    mean = np.exp(0.5 + 0.6 * signal)
    if family == "gamma":
        return rng.gamma(3, mean / 3)
    if family == "negative_binomial":
        return rng.negative_binomial(THETA, THETA / (THETA + mean)).astype(float)
    counts = rng.poisson(mean).astype(float)
    return counts if family == "poisson" else rng.gamma(2 * counts, 0.5)


def with_column(problem, column, values):
    """The problem with one column of X replaced."""
    X = problem.dense.copy()
    X[:, column] = values
    return problem.but(X=X)


def with_holes(problem, share=0.1):
    """The problem with a share of its cells missing."""
    missing = np.random.default_rng(1).random(problem.X.shape) < share
    return problem.but(X=np.where(missing, np.nan, problem.dense))


def in_blocks(problem):
    """The problem with its columns dealt to four storages, and a category among them."""
    X = problem.dense
    counts, snps = X[:, 1::3], X[:, 5::3]
    counts = np.where(np.abs(counts - np.nanmedian(counts, axis=0)) < 1, 0, counts)
    site = np.resize(["north", "east", "south", "east", "north"], len(X))
    blocks = Blocks(
        clinical=pd.DataFrame({"site": site, "age": X[:, 2]}),
        rna=X[:, ::3],
        counts=sparse.csr_array(counts),
        snps=np.nan_to_num(snps).astype(np.int8),
    )
    return problem.but(X=blocks)


def fold_labels(problem, count=4):
    return np.arange(len(problem)) % count


def pairs_of(labels):
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]
