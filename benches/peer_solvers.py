"""One path from each Python peer, at its default tolerance, on glmnet's objective.

A solver may overwrite its X, a copy of the training rows. Each imports its own library,
since they do not all install into one environment. Given no grid, glmnet-rs, adelie and glum
lay their own, and may leave it early.
"""

from __future__ import annotations

import tempfile
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from optimality import Family, Matrix, center_and_scale, encoded

Grid = np.ndarray | None


class Fit(NamedTuple):
    """A path whose coefficients (columns x λ) are the product of `factors`.

    Ridge predicts faster from its dual form than by multiplying it out.
    """

    intercept: np.ndarray
    factors: list[np.ndarray]
    lambdas: np.ndarray

    def predict(self, X: Matrix) -> np.ndarray:
        """Return the linear predictor, rows x λ."""
        return reduce(lambda left, right: left @ right, self.factors, encoded(X)) + self.intercept


def glmnet_rs(X: Matrix, y: np.ndarray, family: Family, l1_ratio: float, grid: Grid) -> Fit:
    """Fit with glmnet-rs, which standardizes by itself."""
    import glmnetrs

    path = glmnetrs.glmnet(X, y, family=family, alpha=l1_ratio, lambda_=grid)
    return Fit(path.a0, [path.beta], path.lambda_)


def scikit_learn(
    X: Matrix, y: np.ndarray, family: Family, l1_ratio: float, grid: np.ndarray
) -> Fit:
    """Fit with `enet_path`, on the Gram matrix when X is tall."""
    from sklearn.linear_model import enet_path

    center, scale = _standardize(X)
    spread = y.std()
    target = (y - y.mean()) / spread
    gram = {"precompute": X.T @ X, "Xy": target @ X} if len(X) > X.shape[1] else {}
    _, coef, _ = enet_path(
        X, target, l1_ratio=l1_ratio, alphas=grid / spread, copy_X=False, check_input=False, **gram
    )
    return _in_data_units(Fit(y.mean(), [coef], grid), center, scale / spread)


def adelie(X: Matrix, y: np.ndarray, family: Family, l1_ratio: float, grid: Grid) -> Fit:
    """Fit with `grpnet`, one column a group."""
    import adelie as ad

    if X.dtype == np.int8:
        X, center, scale = _snp_matrix(X)
    elif sparse.issparse(X):
        center, scale = center_and_scale(X)
        X = ad.matrix.standardize(ad.matrix.sparse(sparse.csc_matrix(X)), center, scale)
    else:
        center, scale = _standardize(X)
    spread = y.std() if family == "gaussian" else 1.0
    if family == "cox" and y.shape[1] == 4:
        stop, event, start, strata = y.T.copy()
        glm = ad.glm.cox(start, stop, event, strata=strata.astype(int))
    elif family == "cox":
        glm = ad.glm.cox(np.zeros(len(y)), y[:, 0].copy(), y[:, 1].copy())
    else:
        glm = getattr(ad.glm, family)(y / spread)
    state = ad.grpnet(
        X,
        glm,
        alpha=l1_ratio,
        lmda_path=None if grid is None else grid / spread,
        intercept=family != "cox",
        early_exit=grid is None,
        progress_bar=False,
    )
    fit = Fit(state.intercepts * spread, [state.betas.T.toarray()], state.lmdas * spread)
    return _in_data_units(fit, center, scale / spread)


def _snp_matrix(calls: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return adelie's standardized SNP matrix, which is read from a file, and its scaling."""
    import adelie as ad

    # adelie takes a SNP matrix to have mean 0 and variance 1, unless it is told otherwise.
    center, square = (x.sum(axis=0, dtype=np.int32) / len(calls) for x in (calls, calls * calls))
    scale = np.sqrt(square - center**2)
    with tempfile.NamedTemporaryFile() as file:
        stored = ad.io.snp_unphased(file.name)
        stored.write(calls)
        return ad.matrix.standardize(ad.matrix.snp_unphased(stored), center, scale), center, scale


def glum(X: Any, y: np.ndarray, family: Family, l1_ratio: float, grid: Grid) -> Fit:
    """Fit with glum's search along a path, which holds a frame's categories as codes."""
    from glum import GeneralizedLinearRegressor

    alphas = None if grid is None else list(grid)
    model = GeneralizedLinearRegressor(
        family=family, l1_ratio=l1_ratio, alpha_search=True, alpha=alphas, scale_predictors=True
    ).fit(X, y)
    return Fit(model.intercept_path_, [model.coef_path_.T], model._alphas)


def numpy_ridge(X: Matrix, y: np.ndarray, family: Family, l1_ratio: float, grid: np.ndarray) -> Fit:
    """Solve wide ridge at every λ from one eigendecomposition of XXᵀ."""
    center, scale = _standardize(X)
    values, vectors = np.linalg.eigh(X @ X.T)
    rotated = (y - y.mean()) @ vectors
    dual = vectors @ (rotated[:, None] / (values[:, None] + len(y) * grid / y.std()))
    return _in_data_units(Fit(y.mean(), [X.T, dual], grid), center, scale)


SOLVERS = {
    "glmnet-rs": glmnet_rs,
    "scikit-learn": scikit_learn,
    "adelie": adelie,
    "glum": glum,
    "numpy": numpy_ridge,
}


def best_order(peer: str, rows: int, columns: int) -> Literal["C", "F"]:
    """Return the memory order a peer is quickest with: rows, unless it descends on X in place."""
    return (
        "F" if peer in ("adelie", "skglm") or (peer == "scikit-learn" and rows <= columns) else "C"
    )


def _standardize(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardize in place, with no temporary the size of X."""
    center = X.mean(axis=0)
    X -= center
    scale = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    X *= 1 / scale
    return center, scale


def _in_data_units(fit: Fit, center: np.ndarray, scale: np.ndarray) -> Fit:
    fit.factors[0] *= 1 / scale[:, None]
    return fit._replace(intercept=fit.predict(-center))
