"""Time one nested run on threads, on local processes and on a local Dask cluster.

On one machine this shows what workers cost beside threads, and where they gain.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import joblib
import numpy as np
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

import measure
from nestnet import LassoCV, LogisticNetCV, nested_cv


def wide() -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5_000))
    return LassoCV(), X, X[:, :50] @ rng.normal(size=50) + 4 * rng.normal(size=len(X))


def documents() -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    words = rng.zipf(1.3, (len(y), 80)) % 2_000
    words[:, :2] += 3 * y[:, None]
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return LogisticNetCV(preprocess=TfidfVectorizer(), lambdas=[0.1, 0.05, 0.03]), texts, y


def seconds(job: Callable[[], Any]) -> str:
    """The better of two runs, since the first may start the workers."""
    return measure.duration(min(measure.clock(job).seconds for _ in range(2)))


def main() -> None:
    measure.require_release_build()
    cores, rows = measure.CORES, []
    local: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=cores, threads_per_worker=1, **local) as cluster, Client(cluster):
        for make in (wide, documents):
            model, X, y = make()
            job = partial(nested_cv, model, X, y)
            # Starting a cluster sets OMP_NUM_THREADS here too, so the counts are explicit.
            threaded = (clone(model).set_params(n_threads=count) for count in (1, cores))
            times = [seconds(partial(nested_cv, each, X, y)) for each in threaded]
            times.append(seconds(partial(job, n_jobs=cores)))
            with joblib.parallel_config(backend="dask"):
                rows.append([make.__name__, *times, seconds(job)])
    ways = [f"{cores} {way}" for way in ("threads", "processes", "Dask workers")]
    print(measure.environment(), measure.table(["Job", "1 thread", *ways], rows), sep="\n\n")


if __name__ == "__main__":
    main()
