"""The optimality (KKT) conditions of glmnet's objective, in plain NumPy."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse, special

Family = Literal["gaussian", "binomial", "multinomial", "poisson", "cox"]
Matrix = np.ndarray | sparse.csr_array

# A level is scaled by no less than the SD of one that has 5% of the rows.
LEAST_LEVEL_SCALE = np.sqrt(0.05 * 0.95)


class Solutions(NamedTuple):
    """A path in the data's units: `intercept` is λ x outputs, `coef` is λ x outputs x columns."""

    intercept: np.ndarray
    coef: np.ndarray


def encoded(X: Any) -> Matrix:
    """Return X as numbers: a frame becomes sparse, with its numbers and then a column a level."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X
    blocks = [sparse.csr_array(X.select_dtypes("number").to_numpy())]
    for _, column in X.select_dtypes("category").items():
        identity = sparse.eye_array(len(column.cat.categories), format="csr")
        blocks.append(identity[column.cat.codes.to_numpy()])
    return sparse.hstack(blocks, format="csr")


def center_and_scale(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and SD, with an SD of 1 for a constant column."""
    center = X.mean(axis=0)
    variance = X.power(2).mean(axis=0) - center**2 if sparse.issparse(X) else X.var(axis=0)
    return center, np.sqrt(np.where(variance > 0, variance, 1))


def largest_null_score(family: Family, X: Matrix, y: np.ndarray) -> float:
    """Return the lasso's λ_max."""
    outputs = y.max() + 1 if family == "multinomial" else 1
    # The intercept only shifts the residual, which centred columns do not see.
    residual = _residual(family, y, np.zeros((len(y), outputs)))
    return float(np.abs(_score(X, *center_and_scale(X), residual)).max())


def worst_violation(
    family: Family, l1_ratio: float, X: Any, y: np.ndarray, grid: np.ndarray, path: Solutions
) -> float:
    """Return the largest violation over columns, intercepts and the penalties that were solved.

    It is relative to the L1 strength plus the L2 strength times the largest standardized |b|.
    """
    given, X = X, encoded(X)
    center, scale = center_and_scale(X)
    if X is not given:
        levels = slice(given.select_dtypes("number").shape[1], None)
        scale[levels] = np.maximum(scale[levels], LEAST_LEVEL_SCALE)
    spread = y.std() if family == "gaussian" else 1.0
    violations = []
    for penalty, intercept, coef in zip(grid, *path, strict=False):
        l1, l2 = penalty * l1_ratio, penalty * (1 - l1_ratio) / spread
        residual = _residual(family, y, X @ coef.T + intercept)
        b = coef * scale
        pull = _score(X, center, scale, residual) - l2 * b
        columns = np.where(b == 0, np.abs(pull) - l1, np.abs(pull - l1 * np.sign(b)))
        worst = max(columns.max(), np.abs(residual.mean(axis=0)).max())
        violations.append(worst / (l1 + l2 * np.abs(b).max()))
    return float(np.max(violations))


def _score(X: Matrix, center: np.ndarray, scale: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return minus the loss's gradient in the standardized coefficients, outputs x columns."""
    return ((X.T @ residual).T / len(residual) - np.outer(residual.mean(axis=0), center)) / scale


def _residual(family: Family, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Return the log-likelihood's gradient in the linear predictor, rows x outputs."""
    if family == "gaussian":
        return y[:, None] - eta
    if family == "binomial":
        return y[:, None] - special.expit(eta)
    if family == "poisson":
        return y[:, None] - np.exp(eta)
    if family == "multinomial":
        return np.eye(eta.shape[1])[y] - special.softmax(eta, axis=1)
    if y.shape[1] == 4 and len(strata := np.unique(y[:, 3])) > 1:
        # Sums that ran over several strata would lose the digits of those with small risks.
        residual = np.empty_like(eta)
        for rows in (y[:, 3] == stratum for stratum in strata):
            residual[rows] = _residual(family, y[rows], eta[rows])
        return residual
    (start, stop), risk = _clock(y), np.exp(eta - eta.max())
    hazard = _sum_up_to(stop, y[:, 1:2] / _at_risk(y, risk), np.r_[stop, start])
    return y[:, 1:2] - risk * (hazard[: len(y)] - hazard[len(y) :])


def cox_deviance(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Return the deviance of each column of `eta`, for untied times."""
    eta = eta - eta.max(axis=0)
    return 2 * y[:, 1] @ (np.log(_at_risk(y, np.exp(eta))) - eta)


def _clock(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and stops, with each stratum's after the last one's.

    A Cox y has the columns (time, event), or (time, event, start, stratum).
    """
    if y.shape[1] == 2:
        return np.zeros(len(y)), y[:, 0]
    shift = y[:, 3] * (y[:, 0].max() + 1)
    return y[:, 2] + shift, y[:, 0] + shift


def _at_risk(y: np.ndarray, risk: np.ndarray) -> np.ndarray:
    start, stop = _clock(y)
    later = _sum_up_to(-stop, risk, -stop)
    if y.shape[1] == 2:
        return later
    # Cancellation must not leave less than the row's own risk.
    return np.maximum(later - _sum_up_to(-start, risk, -stop), risk)


def _sum_up_to(keys: np.ndarray, values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return, for each limit, the sum of the rows of `values` whose key is at most that."""
    order = np.argsort(keys)
    sums = np.vstack([np.zeros(values.shape[1]), np.cumsum(values[order], axis=0)])
    return sums[np.searchsorted(keys[order], limits, "right")]
