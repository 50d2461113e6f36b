"""Time `nested_cv_many` against a loop of `nested_cv`, and measure its memory on many targets."""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np

import measure
from many_peers import voxel_data, voxel_model
from memory import cost
from nestnet import fit_many, nested_cv, nested_cv_many
from workloads import WORKLOADS, Spec, generate, make_model

# The data and the number of targets. The last two share no fitting.
CASES = {
    "tall": (Spec(200_000, 100), 50),
    "wide-ridge": (WORKLOADS["wide-ridge"].spec, 50),
    "small": (WORKLOADS["small"].spec, 200),
    "wide": (Spec(200, 5_000), 20),
    "poisson": (Spec(2_000, 50, "poisson"), 20),
    "logistic": (Spec(2_000, 50, "binomial"), 20),
    "cox": (Spec(200, 50, "cox", signal=5), 10),
}
# Run with 10,000 targets.
MEMORY_CASES = {"memory": Spec(100, 20, signal=5), "memory-ridge": Spec(50, 500, l1_ratio=0.0)}


def draw(spec: Spec, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return X and Y. Each target is the workload's y with a fifth of its rows exchanged."""
    X, y, *_ = generate(spec)
    rng, own = np.random.default_rng(0), np.arange(spec.rows)
    sources = np.where(rng.random((count, spec.rows)) < 0.2, rng.permutation(own), own)
    return X, y[sources.T]


def speed(name: str, count: int | None) -> list[str]:
    """Time both ways, on the automatic grid."""
    spec, usual = CASES[name]
    (X, Y), model = draw(spec, count or usual), make_model(spec, progress=False)
    # Neither side is timed on memory that the process has never touched.
    nested_cv(model, X, Y[:, 0])
    nested_cv_many(model, X, Y)

    def loop() -> list[float]:
        return [nested_cv(model, X, y).score for y in Y.swapaxes(0, 1)]

    slow, fast = (
        measure.median(partial(measure.clock, job)).seconds
        for job in (loop, partial(nested_cv_many, model, X, Y))
    )
    return [
        name,
        spec.shape,
        str(Y.shape[1]),
        measure.duration(slow),
        measure.duration(fast),
        f"{slow / fast:.2f}x",
    ]


def memory(name: str, count: int | None) -> list[str]:
    """Measure the peak beyond the input, which includes every result."""
    spec = MEMORY_CASES[name]
    (X, Y), model = draw(spec, count or 10_000), make_model(spec, progress=False)
    seconds, peak, _ = cost(partial(nested_cv_many, model, X, Y))
    return [
        name,
        spec.shape,
        f"{Y.shape[1]:,}",
        measure.duration(seconds),
        measure.megabytes(peak),
        f"{peak / Y.shape[1] / 1e3:,.0f} kB",
    ]


def linear(count: int | None) -> list[list[str]]:
    """Time `fit_many` on ridge targets, and on a quarter and a half of them."""
    X, Y = voxel_data(count or 100_000)
    rows = []
    for some in (Y[:, : Y.shape[1] // share] for share in (4, 2, 1)):
        seconds, peak, _ = cost(partial(fit_many, voxel_model(), X, some))
        sizes = [measure.megabytes(some.nbytes), measure.megabytes(peak)]
        rows.append(
            [f"{some.shape[1]:,}", measure.duration(seconds), *sizes, f"{peak / some.nbytes:.2f}"]
        )
    return rows


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", type=int, help="how many, in place of each case's own number")
    options = measure.parse_names(parser, [*CASES, *MEMORY_CASES, "fit-ridge"])
    measure.require_release_build()
    if rows := [speed(name, options.targets) for name in options.names if name in CASES]:
        header = ["Case", "Shape", "Targets", "Loop", "Many", "Speed-up"]
        print(measure.table(header, rows), end="\n\n")
    if names := [name for name in options.names if name in MEMORY_CASES]:
        rows = [memory(name, options.targets) for name in names]
        header = ["Case", "Shape", "Targets", "Time", "Extra peak", "Per target"]
        print(measure.table(header, rows), end="\n\n")
    if "fit-ridge" in options.names:
        header = ["Targets on 1,200 x 2,000", "Time", "Y", "Extra peak", "Extra peak / Y"]
        print(measure.table(header, linear(options.targets)), end="\n\n")
    print(measure.environment())


if __name__ == "__main__":
    main()
