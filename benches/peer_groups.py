"""One group lasso path from each Python peer, as in `peer_solvers.py`.

Groups are runs of `size` columns, and span all outputs. A fit has the outputs of each λ in turn.
"""

from __future__ import annotations

import numpy as np

from optimality import Family
from peer_solvers import Fit, _in_data_units, _standardize


def adelie(
    X: np.ndarray, y: np.ndarray, family: Family, _: float, grid: np.ndarray, size: int
) -> Fit:
    """Fit with `grpnet`, which divides the loss by the number of outputs."""
    import adelie as ad

    scaling, groups = _standardize(X), np.arange(0, X.shape[1], size)
    y = np.eye(int(y.max()) + 1)[y.astype(int)] if family == "multinomial" else y
    outputs = y.size // len(y)
    glm = getattr(ad.glm, "multigaussian" if family == "gaussian" and outputs > 1 else family)
    state = ad.grpnet(
        X,
        glm(np.ascontiguousarray(y)),
        groups=groups,
        penalty=np.full(len(groups), np.sqrt(size)),
        lmda_path=grid / outputs,
        early_exit=False,
        progress_bar=False,
    )
    coef = state.betas.toarray().reshape(len(grid), X.shape[1], outputs).transpose(1, 0, 2)
    fit = Fit(state.intercepts.ravel(), [coef.reshape(X.shape[1], -1)], grid)
    return _in_data_units(fit, *scaling)


def skglm(
    X: np.ndarray, y: np.ndarray, family: Family, _: float, grid: np.ndarray, size: int
) -> Fit:
    """Fit each λ from the one before."""
    import skglm

    scaling, coefs, intercepts = _standardize(X), [], []
    weights = np.full(X.shape[1] // size, np.sqrt(size))
    if family == "binomial":
        pointers, indices = np.arange(0, X.shape[1] + 1, size), np.arange(X.shape[1])
        layout = pointers.astype(np.int32), indices.astype(np.int32)
        solver = skglm.solvers.GroupProxNewton(fit_intercept=True)
        w, eta = np.zeros(X.shape[1] + 1), np.zeros(len(X))
        for penalty in grid:
            parts = (
                skglm.datafits.LogisticGroup(*layout),
                skglm.penalties.WeightedGroupL2(penalty, weights, *layout),
            )
            w = solver.solve(X, 2 * y - 1, *parts, w, eta)[0]
            coefs.append(w[:-1].copy())
            intercepts.append(w[-1])
    else:
        model = skglm.MultiTaskLasso() if y.ndim > 1 else skglm.GroupLasso(size, weights=weights)
        for penalty in grid:
            model.set_params(alpha=penalty, warm_start=True).fit(X, y)
            coefs.append(model.coef_.copy())
            intercepts.append(np.copy(model.intercept_))
    return _in_data_units(Fit(np.ravel(intercepts), [np.vstack(coefs).T], grid), *scaling)


def scikit_learn(
    X: np.ndarray, y: np.ndarray, family: Family, _: float, grid: np.ndarray, size: int
) -> Fit:
    """Fit several responses with `lasso_path`."""
    from sklearn.linear_model import lasso_path

    scaling, means = _standardize(X), y.mean(axis=0)
    coef = lasso_path(X, np.asfortranarray(y - means), alphas=grid, copy_X=False)[1]
    fit = Fit(np.tile(means, len(grid)), [coef.transpose(1, 2, 0).reshape(X.shape[1], -1)], grid)
    return _in_data_units(fit, *scaling)


GROUP_SOLVERS = {"adelie": adelie, "skglm": skglm, "scikit-learn": scikit_learn}
