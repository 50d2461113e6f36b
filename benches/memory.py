"""Measure a nested run's peak memory beyond its input, at two threads. Needs Linux's /proc."""

from __future__ import annotations

import argparse
import pickle
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from scipy import sparse

import measure
from workloads import Spec, generate, make_model

# Each X is over 100 MB. The limit is a multiple of its size.
CASES = {
    "tall": (Spec(1_000_000, 200, signal=40), 0.5),
    "tall-logistic": (Spec(200_000, 100, "binomial"), 2.0),
    "wide": (Spec(300, 50_000), 2.0),
    "wide-logistic": (Spec(300, 50_000, "binomial", signal=10), 2.0),
    "sparse-logistic": (Spec(100_000, 3_000, "binomial", signal=100, words=130), 2.0),
}


def extra_peak_bytes(spec: Spec, file: Path) -> int:
    """Return how far a nested run lifts resident memory above the loaded input and imports."""
    from nestnet import nested_cv

    with file.open("rb") as stream:
        X, y, grid, folds = pickle.load(stream)
    model = make_model(spec, lambdas=grid, n_threads=2)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _status_bytes("VmRSS")
    # Peak memory is that of the two paths running at once, so the slow sparse case uses 4 folds.
    nested_cv(model, X, y, cv=folds % 4 if spec.words else folds)
    return _status_bytes("VmHWM") - before


def measure_case(name: str) -> list[str]:
    """Run a case in a fresh process, where no freed memory is waiting to be reused."""
    spec, limit = CASES[name]
    problem = generate(spec)
    X = problem.X
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes
    with (
        tempfile.NamedTemporaryFile() as file,
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        pickle.dump(problem, file, protocol=5)
        file.flush()
        extra = process.submit(extra_peak_bytes, spec, Path(file.name)).result()
    return [
        name,
        f"{spec.rows:,} x {spec.columns:,}",
        f"{size / 1e6:.0f} MB",
        f"{extra / 1e6:.0f} MB",
        f"{extra / size:.2f}",
        measure.verdict(f"{limit:g}", met=extra < limit * size),
    ]


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


def main() -> None:
    """Run the command line."""
    names = measure.parse_names(argparse.ArgumentParser(description=__doc__), CASES).names
    measure.require_release_build()
    header = ["Case", "Shape", "X", "Extra peak", "Over X", "Limit"]
    print(measure.table(header, [measure_case(name) for name in names]))
    print(f"\n{measure.environment()}")


if __name__ == "__main__":
    main()
