"""Measure a nested run's peak memory beyond its input, at two threads. Needs Linux's /proc."""

from __future__ import annotations

import argparse
import pickle
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import measure
from nestnet import nested_cv
from workloads import Spec, generate, make_model


class Cost(NamedTuple):
    """A job's time, how far it lifted resident memory, and its result if that was kept."""

    seconds: float
    extra_bytes: int
    result: Any


def _dosages(X: np.ndarray) -> np.ndarray:
    """Cut each column into 0, 1 and 2, in about the shares 1:2:1."""
    center, step = X.mean(axis=0), 0.67 * X.std(axis=0)
    return (center - step < X).astype(np.int8) + (center + step < X)


# Each X is 100 MB or more, once the function beside it, if any, has changed its storage.
CASES = {
    "tall": (Spec(1_000_000, 200, signal=40), None),
    "tall-logistic": (Spec(200_000, 100, "binomial"), None),
    "wide": (Spec(300, 50_000), None),
    "wide-fortran": (Spec(300, 50_000), np.asfortranarray),
    "wide-int8": (Spec(500, 200_000), _dosages),
    "wide-logistic": (Spec(300, 50_000, "binomial", signal=10), None),
    "sparse-logistic": (Spec(100_000, 3_000, "binomial", signal=100, words=130), None),
}


def cost(job: Callable[[], Any], *, keep_result: bool = False) -> Cost:
    """Run a job once, in a fresh process where no freed memory is waiting to be reused.

    The job is pickled, so its inputs are loaded before anything is measured.
    """
    with (
        tempfile.NamedTemporaryFile() as file,
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        pickle.dump(job, file, protocol=5)
        file.flush()
        return process.submit(_load_and_run, Path(file.name), keep_result).result()


def size_in_bytes(X: Any) -> int:
    """Return the size of an array, a sparse matrix or a pandas frame."""
    if sparse.issparse(X):
        return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return X.nbytes if isinstance(X, np.ndarray) else int(X.memory_usage(deep=True).sum())


def measure_case(name: str) -> list[str]:
    """Return a case's row of the table."""
    spec, store = CASES[name]
    X, y, grid, folds = generate(spec)
    X = store(X) if store else X
    model = make_model(spec, lambdas=grid, n_threads=2)
    # Peak memory is that of the two paths running at once, so the slow sparse case uses 4 folds.
    extra = cost(partial(nested_cv, model, X, y, cv=folds % 4 if spec.words else folds)).extra_bytes
    size = size_in_bytes(X)
    return [name, spec.shape, *map(measure.megabytes, (size, extra)), f"{extra / size:.2f}"]


def _load_and_run(file: Path, keep_result: bool) -> Cost:
    with file.open("rb") as stream:
        job = pickle.load(stream)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before, start = _status_bytes("VmRSS"), time.perf_counter()
    result = job()
    seconds, extra = time.perf_counter() - start, _status_bytes("VmHWM") - before
    return Cost(seconds, extra, result if keep_result else None)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


def main() -> None:
    """Run the command line."""
    names = measure.parse_names(argparse.ArgumentParser(description=__doc__), CASES).names
    measure.require_release_build()
    header = ["Case", "Shape", "X", "Extra peak", "Over X"]
    print(measure.table(header, [measure_case(name) for name in names]))
    print(f"\n{measure.environment()}")


if __name__ == "__main__":
    main()
