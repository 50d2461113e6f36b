"""The objective's optimality (KKT) conditions, recomputed in NumPy from public results."""

import numpy as np

from .likelihoods import empty_fit, residual, score, unpenalised_fit, with_offset
from .problems import SURVIVAL


def moments(values, weights):
    """The weighted mean and variance, with divisor Σw."""
    mean = np.average(values, axis=0, weights=weights)
    return mean, np.average((values - mean) ** 2, axis=0, weights=weights)


class Objective:
    """What a model with these settings minimises on a problem, as Σ w·deviance / (2Σw) + penalty.

    `penalty_factor` and each side of `bounds` are scalars or arrays.
    """

    def __init__(self, problem, **settings):
        self.problem = problem
        self.l1_ratio = settings.get("l1_ratio", 1.0)
        self.convention = settings.get("convention", "glmnet")
        self.has_intercept = settings.get("fit_intercept", True)
        X, total = problem.dense, problem.weights.sum()
        self.factors = np.broadcast_to(settings.get("penalty_factor", 1.0), X.shape[1])
        self.bounds = [np.reshape(b, (-1, 1)) for b in settings.get("bounds", (-np.inf, np.inf))]

        mean, variance = moments(X, problem.weights)
        if self.convention == "textbook":
            variance = variance * total / (total - 1)
        varies = np.ptp(X[problem.weights > 0], axis=0) > 0
        self.scale = np.where(varies & settings.get("standardize", True), np.sqrt(variance), 1)
        self.columns = varies * (X - mean * self.has_intercept) / self.scale

        null = unpenalised_fit(problem) if self.has_intercept else empty_fit(problem)
        squares = (residual(problem, null) ** 2).reshape(len(X), -1).sum(axis=1)
        self.null_rms = np.sqrt(np.average(squares, weights=problem.weights))

    def strengths(self, penalty):
        """The multipliers of |b| and of b²/2."""
        l1, l2 = penalty * self.l1_ratio, penalty * (1 - self.l1_ratio)
        if self.convention == "textbook":
            total = self.problem.weights.sum()
            return l1 / (2 * total), l2 / total
        if self.convention == "glmnet" and self.problem.family == "gaussian":
            return l1, l2 / self.null_rms
        return l1, l2

    def lambda_max(self):
        """The smallest λ at which every penalised coefficient is 0."""
        null = unpenalised_fit(self.problem, np.flatnonzero(self.factors == 0))
        pull = np.abs(score(self.problem, self.columns, null)).reshape(len(self.factors), -1)
        penalised = self.factors > 0
        return (pull.max(axis=1)[penalised] / self.factors[penalised]).max() / self.strengths(1)[0]

    def violation(self, penalty, coef, intercept, tol):
        """The worst violation at one λ, in units where at most `tol` meets the promise."""
        problem, factors = self.problem, self.factors[:, None]
        coef = np.atleast_2d(coef).T
        eta = (problem.dense @ coef + intercept).reshape(empty_fit(problem).shape)
        eta = with_offset(problem, eta)
        lower, upper = self.bounds
        assert np.all((coef >= lower) & (coef <= upper))

        l1, l2 = (factors * strength for strength in self.strengths(penalty))
        b = coef * self.scale[:, None]
        pull = score(problem, self.columns, eta).reshape(b.shape) - l2 * b
        can_rise = ~np.isclose(coef, upper, rtol=1e-12, atol=0)
        can_fall = ~np.isclose(coef, lower, rtol=1e-12, atol=0)
        rise = can_rise * (pull - np.where(b < 0, -l1, l1))
        fall = can_fall * (-pull - np.where(b > 0, -l1, l1))

        penalised = self.factors > 0
        limits = l1 + l2 * np.abs(b[penalised]).max()
        limits[~penalised] = limits[penalised].min()
        limits = np.maximum(limits, 1e-10 * self.null_rms / tol)
        worst = max(0, (np.maximum(rise, fall) / limits).max())
        if not self.has_intercept:
            assert not np.any(intercept)
        elif problem.family not in SURVIVAL:
            drift = score(problem, np.ones((len(problem), 1)), eta)
            worst = max(worst, np.abs(drift).max() / limits.min())
        return worst


# Room for the rounding in this recomputation.
SLACK = 1.01


def assert_path_is_optimal(problem, path, **settings):
    objective, tol = Objective(problem, **settings), settings.get("tol", 1e-3)
    for penalty, coef, intercept in zip(path.lambdas, path.coef, path.intercept, strict=True):
        assert objective.violation(penalty, coef, intercept, tol) <= SLACK * tol, penalty
    assert np.all(path.violation <= tol)


def assert_model_is_optimal(problem, model, **settings):
    objective = Objective(problem, **settings | {"l1_ratio": model.l1_ratio_})
    intercept = 0 if problem.family in SURVIVAL else model.intercept_
    assert objective.violation(model.lambda_, model.coef_, intercept, 1e-8) <= SLACK * 1e-8
