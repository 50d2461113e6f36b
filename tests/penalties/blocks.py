"""Problems with several responses, and the optimality conditions of blocks in NumPy."""

import numpy as np

from nestnet import MultiTaskNetCV
from tests.support.likelihoods import empty_fit, score, with_offset
from tests.support.optimality import SLACK, Objective
from tests.support.problems import SURVIVAL, Problem, simulate


class MultiTaskProblem(Problem):
    def model(self, **settings):
        return MultiTaskNetCV(**settings)

    def single(self, k):
        offset = None if self.offset is None else self.offset[:, k]
        return Problem("gaussian", self.X, self.y[:, k], self.sample_weight, offset)


def problem_of(family, shape="tall", *, weights=False, offset=False):
    """As `simulate`, with the family "multi_task" too."""
    if family != "multi_task":
        return simulate(family, shape, weights=weights, offset=offset)
    base, rng = simulate("gaussian", shape, weights=weights), np.random.default_rng(1)
    y = np.outer(base.y, [1, -0.5, 0.2]) + rng.normal(size=(len(base), 3))
    shifts = rng.normal(scale=0.3, size=y.shape) if offset else None
    return MultiTaskProblem(family, base.X, y, base.sample_weight, shifts)


def gradients(problem, objective, coef, intercept):
    """Minus the gradient in the standardized coefficients, and in the intercepts."""
    eta, ones = problem.dense @ coef + intercept, np.ones((len(problem), 1))
    columns = np.hstack([objective.columns, ones])
    if problem.family == "multi_task":
        residual = problem.y - with_offset(problem, eta)
        pull = (columns.T * problem.weights) @ residual / problem.weights.sum()
    else:
        pull = score(problem, columns, with_offset(problem, eta.reshape(empty_fit(problem).shape)))
    return np.split(pull.reshape(len(coef) + 1, -1), [-1])


def violation(problem, penalty, coef, intercept, **settings):
    """The worst violation by any block at one λ, as a share of its penalty."""
    tasks, coef = problem.family == "multi_task", np.atleast_2d(coef).T
    if tasks and settings.get("convention", "glmnet") == "glmnet":
        settings = settings | {"convention": "sklearn"}
    objective = Objective(problem.single(0) if tasks else problem, **settings)
    labels = np.asarray(settings.get("feature_groups", range(len(coef))))
    intercept = 0 if problem.family in SURVIVAL else intercept
    pull, drift = gradients(problem, objective, coef, intercept)
    b, (l1, l2), (lower, upper) = (
        coef * objective.scale[:, None],
        objective.strengths(penalty),
        objective.bounds,
    )
    assert np.all((coef >= lower) & (coef <= upper))
    at_lower, at_upper = (np.isclose(coef, side, rtol=1e-12, atol=0) for side in (lower, upper))
    limit = l1 + l2 * np.abs(b[objective.factors > 0]).max()
    least = objective.factors[objective.factors > 0].min()
    worst = np.abs(drift).max() / (least * limit) if objective.has_intercept else 0
    together = [slice(None)] if tasks or settings.get("joint") else range(coef.shape[1])
    for label in np.unique(labels):
        members = labels == label
        factor = objective.factors[members][0] * np.sqrt(members.sum())
        for outputs in together:
            at = (members, outputs)
            norm = np.linalg.norm(b[at])
            descent = pull[at] - (factor * (l2 + l1 / norm) * b[at] if norm else 0)
            length = np.linalg.norm(descent[~np.where(descent > 0, at_upper[at], at_lower[at])])
            scale = (factor or least * np.sqrt(descent.size)) * limit
            worst = max(worst, (length - (0 if norm else factor * l1)) / scale)
    return worst


def assert_optimal(problem, **settings):
    """Checks a path, and the model at its middle λ, which is solved further."""
    path = problem.path(**settings)
    assert np.any(path.coef)
    assert np.all(path.violation <= 1e-3)
    for each in zip(path.lambdas, path.coef, path.intercept, strict=True):
        assert violation(problem, *each, **settings) <= SLACK * 1e-3, each[0]
    model = problem.fit(**settings | {"lambdas": path.lambdas[len(path) // 2]})
    assert violation(problem, model.lambda_, model.coef_, model.intercept_, **settings) <= 1e-7
