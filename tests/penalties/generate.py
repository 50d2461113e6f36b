"""Stores adelie's group elastic nets on the data of `generate.R`. It needs adelie and NumPy 1."""

import json
from importlib import metadata
from pathlib import Path

import adelie as ad
import numpy as np

HERE = Path(__file__).parent
DATA = json.loads((HERE / "glmnet.json").read_text())
X, Y, WEIGHTS = (np.array(DATA[name]) for name in ("X", "Y", "weights"))
SIZES, FACTORS = np.array([2, 1, 5, 4]), np.array([1, 0.5, 1, 2])
LAMBDAS = np.array([0.2, 0.06, 0.02])
TIME = np.exp(-Y[:, 0] / 2 + np.arange(len(X)) / 1000)
RESPONSES = {
    "gaussian": Y[:, 0],
    "binomial": (Y[:, 0] > np.median(Y[:, 0])).astype(float),
    "poisson": np.round(np.abs(Y[:, 2])),
    "cox": np.column_stack([TIME, np.arange(len(X)) % 4 > 0]),
    "multigaussian": Y,
    "multinomial": np.eye(3)[DATA["classes"]],
}


def fit(family, l1_ratio):
    y, weights = RESPONSES[family], WEIGHTS / WEIGHTS.sum()
    center = weights @ X
    scale = np.sqrt(weights @ (X - center) ** 2)
    if family == "cox":
        glm = ad.glm.cox(np.zeros(len(y)), y[:, 0].copy(), y[:, 1].copy(), weights=weights)
    else:
        glm = getattr(ad.glm, family)(np.ascontiguousarray(y), weights=weights)
    # adelie divides the loss by the number of outputs.
    outputs = 3 if family.startswith("multi") else 1
    state = ad.grpnet(
        np.asfortranarray((X - center) / scale),
        glm,
        groups=np.cumsum(SIZES) - SIZES,
        penalty=FACTORS * np.sqrt(SIZES),
        alpha=l1_ratio,
        lmda_path=LAMBDAS / outputs,
        intercept=family != "cox",
        early_exit=False,
        progress_bar=False,
        tol=1e-20,
        irls_tol=1e-18,
    )
    coef = state.betas.toarray().reshape(len(LAMBDAS), X.shape[1], outputs) / scale[:, None]
    coef = coef.transpose(0, 2, 1).squeeze().round(9)
    return {"family": family, "l1_ratio": l1_ratio, "y": y.tolist(), "coef": coef.tolist()}


stored = {"sizes": SIZES.tolist(), "factors": FACTORS.tolist(), "lambdas": LAMBDAS.tolist()}
stored["version"] = metadata.version("adelie")
stored["cases"] = [fit(family, l1_ratio) for family in RESPONSES for l1_ratio in (1.0, 0.4)]
(HERE / "adelie.json").write_text(json.dumps(stored) + "\n")
