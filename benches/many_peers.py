"""Time many targets beside the peers: ridge on voxels, and an elastic net for each gene."""

from __future__ import annotations

import argparse
import time
from importlib import metadata

import numpy as np

import measure
import peers
from nestnet import ElasticNetCV, RidgeCV, nested_cv_many
from workloads import N_FOLDS, Problem, Spec, generate

HEADER = ["Job", "Shape", "Targets", "nestnet", "Peer, scaled up", "Ratio", "Score", "Score: peer"]
CAPTION = (
    "Nested runs, with the other outer folds as inner folds, and the final models. voxels has "
    "5 folds and 20 λ; himalaya is timed on the first outer fold and the final model, and that "
    "fold's mean squared error is the score. genes has 10 folds and each side's default grid; "
    "glmnet-rs is timed and scored as in large.py, on 4 genes."
)
VOXEL_FOLDS, PEER_GENES = 5, 4


def voxel_data(count: int, dtype: type = np.float64) -> tuple[np.ndarray, np.ndarray]:
    """Return 1,200 x 2,000 correlated features, and responses whose R² runs from 0 to 0.5."""
    X = generate(Spec(1_200, 2_000, l1_ratio=0.0)).X
    rng, Y = np.random.default_rng(0), np.empty((len(X), count), dtype)
    for first in range(0, count, 1_000):
        signal = X @ rng.normal(size=(X.shape[1], min(1_000, count - first)))
        signal *= rng.random(signal.shape[1]) / signal.std(axis=0)
        Y[:, first : first + 1_000] = signal + rng.normal(size=signal.shape)
    return X.astype(dtype), Y


def voxel_model() -> RidgeCV:
    """Return ridge on 20 λ, in scikit-learn's units."""
    return RidgeCV(lambdas=np.logspace(-2, 4, 20), convention="sklearn", progress=False)


def voxels(count: int, dtype: type, only: str | None) -> list[str]:
    """Time ridge against himalaya's kernel solver, which is its quickest for wide data."""
    (X, Y), model = voxel_data(count, dtype), voxel_model()
    folds = np.arange(len(X)) % VOXEL_FOLDS
    ours = theirs = None
    if only != "peer":
        start = time.perf_counter()
        results = nested_cv_many(model, X, Y, cv=folds)
        seconds = time.perf_counter() - start
        ours = measure.Run(seconds, np.mean((results.predictions - Y)[folds == 0] ** 2))
    if only != "nestnet" and peers.installed(["himalaya"]):
        outer, final = (_himalaya(X, Y, folds, model.lambdas, out) for out in (0, None))
        theirs = measure.Run(VOXEL_FOLDS * outer.seconds + final.seconds, outer.score)
    return _row(f"voxels, {np.dtype(dtype)}", "1,200 x 2,000", count, ours, "himalaya", theirs)


def _himalaya(
    X: np.ndarray, Y: np.ndarray, folds: np.ndarray, lambdas: np.ndarray, held_out: int | None
) -> measure.Run:
    from himalaya.kernel_ridge import KernelRidgeCV
    from sklearn.model_selection import PredefinedSplit
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    start, train = time.perf_counter(), folds != held_out
    ridge = KernelRidgeCV(
        lambdas * train.sum(), cv=PredefinedSplit(folds[train]), fit_intercept=True, warn=False
    )
    fitted = make_pipeline(StandardScaler(), ridge).fit(X[train], Y[train])
    score = None if train.all() else np.mean((fitted.predict(X[~train]) - Y[~train]) ** 2)
    return measure.Run(time.perf_counter() - start, score)


def gene_data(count: int) -> tuple[np.ndarray, np.ndarray, list[slice]]:
    """Return 500 x 20,000 calls in linked blocks of 25, and each gene's response and variants.

    Five of a gene's 4,000 variants explain up to half of its variance.
    """
    rng, (rows, width, window) = np.random.default_rng(0), (500, 20_000, 4_000)
    limits = np.quantile(rng.normal(size=10_000), rng.uniform(0.05, 0.5, width))
    X = np.zeros((rows, width), np.int8)
    for _ in range(2):
        shared = rng.normal(size=(rows, width // 25)).repeat(25, axis=1)
        X += 0.8 * shared + 0.6 * rng.normal(size=X.shape) < limits
    starts, Y = np.linspace(0, width - window, count).astype(int), rng.normal(size=(rows, count))
    for k, first in enumerate(starts):
        signal = X[:, first + rng.choice(window, 5, replace=False)] @ rng.normal(size=5)
        Y[:, k] += signal * rng.random() / signal.std()
    return X, Y, [slice(first, first + window) for first in starts]


def genes(count: int, only: str | None) -> list[str]:
    """Time an elastic net for each gene against a loop of glmnet-rs."""
    X, Y, columns = gene_data(count)
    folds, sample = np.arange(len(X)) % N_FOLDS, np.arange(PEER_GENES) * count // PEER_GENES
    ours = theirs = None
    if only != "peer":
        start = time.perf_counter()
        results = nested_cv_many(ElasticNetCV(progress=False), X, Y, columns=columns, cv=folds)
        seconds = time.perf_counter() - start
        ours = measure.Run(seconds, np.mean((results.predictions - Y)[folds == 0][:, sample] ** 2))
    if only != "nestnet" and peers.installed(["glmnet-rs"]):
        runs, spec = [], Spec(500, 4_000, l1_ratio=0.5)
        for k in sample:
            problem = Problem(X[:, columns[k]], Y[:, k], np.array([1.0, 0.9]), folds)
            with peers.start("glmnet-rs", spec, problem, peers.SAMPLED_PATHS) as pool:
                runs.append(pool.sampled_nested(default_grid=True))
        seconds, score = np.mean(runs, axis=0)
        theirs = measure.Run(count * seconds, score)
    return _row("genes", "500 x 4,000 of 20,000", count, ours, "glmnet-rs", theirs)


def _row(
    job: str,
    shape: str,
    count: int,
    ours: measure.Run | None,
    peer: str,
    theirs: measure.Run | None,
) -> list[str]:
    return [
        job,
        shape,
        f"{count:,}",
        measure.duration(ours.seconds) if ours else "",
        f"{peer} {metadata.version(peer)} {measure.duration(theirs.seconds)}" if theirs else "",
        f"{theirs.seconds / ours.seconds:.1f}x" if ours and theirs else "",
        *(f"{run.score:.4f}" if run else "" for run in (ours, theirs)),
    ]


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["nestnet", "peer"], help="run one side alone")
    parser.add_argument("--targets", type=int, help="how many, in place of each job's own number")
    options = measure.parse_names(parser, ["voxels", "voxels-float32", "genes"])
    measure.require_release_build()
    count, only = options.targets, options.only
    jobs = {
        "voxels": lambda: voxels(count or 5_000, np.float64, only),
        "voxels-float32": lambda: voxels(count or 5_000, np.float32, only),
        "genes": lambda: genes(count or 40, only),
    }
    rows = [jobs[name]() for name in options.names]
    print(CAPTION, measure.table(HEADER, rows), measure.environment(), sep="\n\n")


if __name__ == "__main__":
    main()
