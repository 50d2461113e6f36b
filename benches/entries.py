"""Time every public entry for each family, storage and option, to show what is out of proportion.

Each cell is the processor time of one call on one thread, in milliseconds. Compare it with its
neighbours, and with the same cell at another shape. Levels, groups and strata grow with the rows.
"""

from __future__ import annotations

import argparse
import gc
import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

import measure
import nestnet as nn

TARGETS, PERMUTATIONS = 8, 7
#: The keywords that only nested runs take.
NESTED = ("cv", "repeats", "horizons")


class Draw:
    """Correlated columns, a linear predictor on a few of them, and what the cases make of those."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rng = rng = np.random.default_rng(7)
        self.rows, self.X = rows, rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) / 2
        self.eta = self.X[:, :6] @ [0.5, -0.4, 0.3, -0.3, 0.2, 0.2]
        self.y, self.weights = self.eta + rng.normal(size=rows), rng.uniform(0.5, 2, rows)
        self.counts = rng.poisson(np.exp(self.eta))
        self.times = rng.exponential(np.exp(-self.eta)).round(3) + 0.001, rng.random(rows) < 0.7
        self.calls = np.digitize(self.X, [0.3, 1.4]).astype(np.int8)
        self.gappy = np.where(rng.random(self.X.shape) < 0.04, np.nan, self.X)

    def labels(self, size: int) -> np.ndarray:
        """Return labels that about `size` rows share."""
        return self.rng.permutation(self.rows) // size

    def classes(self, count: int) -> np.ndarray:
        """Cut y into classes of one size."""
        return self.y.argsort().argsort() * count // self.rows

    def frame(self, library: Any) -> Any:
        """Return X as a frame, with three columns of text."""
        text = {f"c{k}": [f"v{v}" for v in self.labels(k)] for k in (40, 90, self.rows // 3 + 1)}
        return library.DataFrame({f"x{j}": x for j, x in enumerate(self.X.T)} | text)


@dataclass
class Case:
    """A model and its data. What several entries start from is made once, and is not timed."""

    model: Any
    X: Any
    y: Any
    nested: dict[str, Any]
    file: Path = field(init=False)

    def only(self, *names: str) -> dict[str, Any]:
        """Return those of these keywords that the case has."""
        return {name: self.nested[name] for name in names if name in self.nested}

    @property
    def given(self) -> dict[str, Any]:
        """The keywords of `fit`."""
        return self.only(*self.nested.keys() - NESTED)

    @cached_property
    def Y(self) -> dict[int, Any]:
        """Targets for the entries that take many."""
        return dict.fromkeys(range(TARGETS), self.y)

    @cached_property
    def fitted(self) -> Any:
        """The fitted model."""
        return self.model.fit(self.X, self.y, **self.given)

    @cached_property
    def result(self) -> Any:
        """The assessment."""
        return nn.nested_cv(self.model, self.X, self.y, **self.nested)


def case(
    d: Draw, model: Any = nn.LassoCV, X: Any = None, y: Any = None, /, **settings: Any
) -> Case:
    """Make a case, by default a dense lasso. Each setting goes to the model, or else the call."""
    own = {name: settings.pop(name) for name in model().get_params().keys() & {*settings} - {"cv"}}
    X, y = d.X if X is None else X, d.y if y is None else y
    return Case(model(**own, n_threads=1, progress=False), X, y, settings)


Lasso, Logistic, Cox = nn.LassoCV, nn.LogisticNetCV, nn.CoxNetCV
CASES: dict[str, Callable[[Draw], Case]] = {
    "lasso": case,
    "ridge": lambda d: case(d, nn.RidgeCV),
    "poisson": lambda d: case(d, Lasso, d.X, d.counts, family="poisson", offset=np.log(d.weights)),
    "negative-binomial": lambda d: case(
        d, Lasso, d.X, d.counts, family="negative_binomial", theta=2
    ),
    "gamma": lambda d: case(d, Lasso, d.X, d.times[0], family="gamma"),
    "tweedie": lambda d: case(d, Lasso, d.X, d.counts, family="tweedie", power=1.4),
    "binomial": lambda d: case(d, Logistic, d.X, d.classes(2)),
    "trials": lambda d: case(d, Logistic, d.X, np.c_[np.ones(d.rows), d.counts]),
    "multinomial": lambda d: case(d, Logistic, d.X, d.classes(4)),
    "multi-task": lambda d: case(d, nn.MultiTaskNetCV, d.X, np.c_[d.y, d.counts, d.weights]),
    "cox": lambda d: case(d, Cox, d.X, d.times, horizons=[0.4, 0.9]),
    "cox-strata": lambda d: case(d, Cox, d.X, d.times, strata=d.labels(30), horizons=[0.4]),
    "fortran": lambda d: case(d, Lasso, np.asfortranarray(d.X)),
    "float32": lambda d: case(d, Lasso, d.X.astype(np.float32)),
    "int8": lambda d: case(d, Lasso, d.calls),
    "sparse": lambda d: case(d, Lasso, sp.csr_array(d.X * (d.X > 1.5))),
    "pandas": lambda d: case(d, Lasso, d.frame(pd)),
    "polars": lambda d: case(d, Lasso, d.frame(pl)),
    "genotypes": lambda d: case(d, Lasso, nn.Genotypes.from_array(d.calls)),
    "blocks": lambda d: case(
        d, Lasso, nn.Blocks(a=d.X[:, :3], b=d.calls[:, 3:]), penalty_factor={"a": 0}
    ),
    "relax": lambda d: case(d, relax=[0, 0.5, 1]),
    "adaptive": lambda d: case(d, adaptive=True),
    "screen": lambda d: case(d, screen=12),
    "max-features": lambda d: case(d, max_features=5),
    "bounds": lambda d: case(d, bounds=(0, None)),
    "mean": lambda d: case(d, Lasso, d.gappy, impute="mean"),
    "median": lambda d: case(d, Lasso, d.gappy, impute="median"),
    "preprocess": lambda d: case(d, preprocess=StandardScaler()),
    "l1-ratios": lambda d: case(d, nn.ElasticNetCV, l1_ratio=[0.2, 0.6, 1]),
    "auc": lambda d: case(d, Logistic, d.X, d.classes(2), scoring="auc"),
    "threshold": lambda d: case(d, Logistic, d.X, d.classes(2), threshold="youden"),
    "weights": lambda d: case(d, sample_weight=d.weights),
    "groups": lambda d: case(d, groups=d.labels(3)),
    "time": lambda d: case(d, time=d.labels(2)),
    "repeats": lambda d: case(d, repeats=3),
    "loo": lambda d: case(d, Lasso, d.X[:150], d.y[:150], cv="loo"),
}
Entry = Callable[[Case], Any]
#: By what they start from, which is made before the clock starts.
ENTRIES: dict[str, dict[str, Entry]] = {
    "model": {
        "fit": lambda c: c.fitted,
        "path": lambda c: c.model.path(c.X, c.y, **c.only("sample_weight", "offset", "strata")),
        "nested": lambda c: c.result,
        "interval": lambda c: nn.nested_cv(c.model, c.X, c.y, interval=0.9, **c.nested),
        "compare": lambda c: str(nn.compare({"a": c.model, "b": c.model}, c.X, c.y, **c.nested)),
        "permute": lambda c: nn.permutation_test(
            c.model, c.X, c.y, n_permutations=PERMUTATIONS, **c.nested
        ),
        "fit_many": lambda c: nn.fit_many(c.model, c.X, c.Y, **c.given).to_frame(),
        "nested_many": lambda c: nn.nested_cv_many(c.model, c.X, c.Y, **c.nested).to_frame(),
    },
    "fitted": {
        "predict": lambda c: c.fitted.predict(c.X, **c.only("offset")),
        "proba": lambda c: c.fitted.predict_proba(c.X),
        "survival": lambda c: c.fitted.predict_survival(c.X, [0.3, 1], **c.only("strata")),
        "score": lambda c: c.fitted.score(c.X, c.y, **c.only("offset", "strata")),
        "summary": lambda c: (c.fitted.summary(), c.fitted.to_frame()),
        "save": lambda c: (c.fitted.save(c.file), nn.load(c.file)),
        "evaluate": lambda c: str(
            nn.evaluate(c.fitted, c.X, c.y, **c.only(*c.nested.keys() - {"cv", "repeats", "time"}))
        ),
    },
    "result": {
        "report": lambda c: (str(c.result), c.result.gain),
        "pickle": lambda c: pickle.loads(pickle.dumps(c.result)),
        "tables": lambda c: list(map(c.result.to_frame, ["folds", "coefficients", "predictions"])),
        "cv+": lambda c: c.result.predict_interval(c.X, **c.only("offset")),
        "plot": lambda c: plt.close(c.result.plot()),
        "html": lambda c: c.result.to_html(c.file),
    },
}


def milliseconds(subject: Case, source: str, entry: Entry) -> str:
    """Time one entry. It is blank if the case has no such method, or refuses it."""
    getattr(subject, source)
    start = time.process_time()
    try:
        entry(subject)
    except (AttributeError, ValueError):
        return ""
    return f"{float(f'{(time.process_time() - start) * 1e3:.2g}'):,g}"


def import_seconds(module: str) -> float:
    """Time a new interpreter that imports `module`."""
    start = sum(os.times()[2:4])
    subprocess.run([sys.executable, "-c", f"import {module}"], check=True)
    return sum(os.times()[2:4]) - start


def main() -> None:
    """Print a table for each shape."""
    entries = {name: (source, f) for source, each in ENTRIES.items() for name, f in each.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["310x23", "6200x23", "310x1700"])
    parser.add_argument("--entries", nargs="+", default=[*entries], choices=[*entries])
    options = measure.parse_names(parser, [*CASES, "import"])
    measure.require_release_build()
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    gc.freeze()  # Or else some cell would pay for a sweep of all the imported modules.
    for shape in options.shapes:
        draw, rows = Draw(*map(int, shape.split("x"))), []
        for name in filter(CASES.__contains__, options.names):
            with tempfile.TemporaryDirectory() as folder:
                subject = CASES[name](draw)
                subject.file = Path(folder, "file")
                rows.append([name, *(milliseconds(subject, *entries[e]) for e in options.entries)])
        print(measure.table([shape, *options.entries], rows), end="\n\n", flush=True)
    for module in ("nestnet", "sklearn.linear_model") if "import" in options.names else ():
        print(f"import {module}: {measure.duration(import_seconds(module))}")
    print(measure.environment())


if __name__ == "__main__":
    main()
