"""Each family's deviance and gradient in NumPy, and Newton's method on them."""

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax, xlogy
from sklearn.metrics import mean_tweedie_deviance

from .problems import LOG_LINKS, POWER, SURVIVAL, THETA

POWERS = {"poisson": 1, "gamma": 2, "tweedie": POWER}


def with_offset(problem, eta):
    return eta if problem.offset is None else eta + problem.offset


def response(family, eta):
    """The linear predictor on the scale of `Path.predict`."""
    if family == "binomial":
        return expit(eta)
    if family == "multinomial":
        return softmax(eta, axis=-1)
    return np.exp(eta) if family in LOG_LINKS else eta


def deviance(problem, eta):
    """Σ w·deviance at a linear predictor that includes the offset."""
    family, y, w = problem.family, problem.y, problem.weights
    if family == "gaussian":
        return w @ (y - eta) ** 2
    if family == "binomial":
        return -2 * w @ log_expit(np.where(y == 1, eta, -eta))
    if family == "multinomial":
        return -2 * w @ log_softmax(eta, axis=1)[np.arange(len(y)), y]
    if family == "negative_binomial":
        mean = np.exp(eta)
        return 2 * w @ (xlogy(y, y / mean) - (y + THETA) * np.log((y + THETA) / (mean + THETA)))
    if family in POWERS:
        power = POWERS[family]
        return w.sum() * mean_tweedie_deviance(y, np.exp(eta), sample_weight=w, power=power)
    died, counts, at_risk, tied = _risk_sets(problem)
    fitted = (w * eta)[died].sum() - counts @ np.log(at_risk @ (w * np.exp(eta)))
    saturated = -counts @ np.log((at_risk * tied) @ w)
    return 2 * (saturated - fitted)


def residual(problem, eta):
    """Minus the derivative of half the deviance in each row's η, per unit of its weight."""
    family, y = problem.family, problem.y
    if family in SURVIVAL:
        died, counts, at_risk, _ = _risk_sets(problem)
        risk = np.exp(eta - eta.max())
        return died - risk * (counts / (at_risk @ (problem.weights * risk)) @ at_risk)
    mean = response(family, eta)
    if family == "multinomial":
        return np.eye(eta.shape[1])[y] - mean
    if family == "negative_binomial":
        return (y - mean) / (1 + mean / THETA)
    return (y - mean) * mean ** (1 - POWERS.get(family, 1))


def _risk_sets(problem):
    """One row for each death: its weight, each row's share in its risk set, and its ties."""
    time, w = problem.y[:, 0], problem.weights
    died = (problem.y[:, 1] == 1) & (w > 0)
    at_risk = (time >= time[died, None]).astype(float)
    tied = (time == time[died, None]) & died
    if problem.family == "breslow":
        return died, w[died], at_risk, tied
    size = tied.sum(axis=1)
    rank = np.tril(tied[:, died], -1).sum(axis=1)
    return died, tied @ w / size, at_risk - (rank / size)[:, None] * tied, tied


def score(problem, columns, eta):
    """Minus the gradient of Σ w·deviance / (2Σw) in the coefficients of these columns."""
    w = problem.weights
    return (columns.T * w) @ residual(problem, eta) / w.sum()


def _newton_step(problem, columns, eta):
    gradient = score(problem, columns, eta)
    information = []
    for nudge in 1e-5 * np.eye(gradient.size):
        shift = columns @ nudge.reshape(gradient.shape)
        change = score(problem, columns, eta - shift) - score(problem, columns, eta + shift)
        information.append(change.ravel() / 2e-5)
    # Multinomial and Cox models have flat directions, which the ridge keeps the step out of.
    step = np.linalg.solve(information + 1e-7 * np.eye(gradient.size), gradient.ravel())
    return gradient, step.reshape(gradient.shape)


def _design(problem, columns):
    X = problem.dense[:, list(columns)]
    return np.column_stack([np.ones(len(X)), X - X.mean(axis=0)])


def empty_fit(problem):
    """η with no intercept and no columns: the offset alone."""
    classes = (problem.y.max() + 1,) if problem.family == "multinomial" else ()
    return with_offset(problem, np.zeros((len(problem), *classes)))


def unpenalised_fit(problem, columns=()):
    """η at the maximum likelihood over an intercept and these columns, with the offset."""
    design, eta = _design(problem, columns), empty_fit(problem)
    if problem.family == "gaussian":
        root = np.sqrt(problem.weights)
        fit = np.linalg.lstsq(design * root[:, None], (problem.y - eta) * root, rcond=None)
        return eta + design @ fit[0]
    for _ in range(60):
        change = design @ _newton_step(problem, design, eta)[1]
        eta = eta + change / max(1, np.abs(change).max())
        if np.abs(change).max() < 1e-8:
            return eta
    raise AssertionError("The reference fit did not converge.")


def score_statistics(problem, unpenalised=()):
    """Rao's statistic, up to a common factor, for adding each column to the null model."""
    eta = unpenalised_fit(problem, unpenalised)
    designs = (_design(problem, [*unpenalised, j]) for j in range(problem.X.shape[1]))
    return np.array([np.vdot(*_newton_step(problem, design, eta)) for design in designs])
