"""Time the lasso on genotypes. Needs Linux's /proc.

`nested` is a nested run on 8,000 x 20,000 calls, beside adelie's SNP matrix, which is found as in
`run.py`. `biobank` tunes a model on a PLINK file of 50,000 x 200,000 calls, which takes 2.5 GB.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special

import measure
import memory
import peers
from nestnet import Genotypes, LassoCV, nested_cv
from optimality import Solutions, largest_null_score, worst_violation
from workloads import N_FOLDS, Problem, Spec

SHAPES = {"nested": (8_000, 20_000), "biobank": (50_000, 200_000)}
#: Variants are linked in blocks, in each of which a sample has two of so many haplotypes.
BLOCK, HAPLOTYPES, CORRELATION = 25, 64, 0.8
CAUSAL, HERITABILITY = 300, 0.4
#: The share of missing calls in the file.
MISSING = 0.005


def linked_calls(rows: int, blocks: int, missing: float, rng: np.random.Generator) -> Iterator:
    """Yield each block as variants x samples of int8, with -1 for a missing call."""
    lags = np.abs(np.subtract.outer(np.arange(BLOCK), np.arange(BLOCK)))
    root = np.linalg.cholesky(CORRELATION**lags)
    for _ in range(blocks):
        latent = root @ rng.standard_normal((BLOCK, HAPLOTYPES))
        haplotypes = (latent < special.ndtri(rng.uniform(0.05, 0.5, (BLOCK, 1)))).astype(np.int8)
        haplotypes[:, :2] = 0, 1  # No variant is constant.
        pairs = (haplotypes[:, :, None] + haplotypes[:, None]).reshape(BLOCK, -1)
        pairs.flat[rng.integers(pairs.size, size=round(missing * pairs.size))] = -1
        yield pairs.take(rng.integers(HAPLOTYPES**2, size=rows), axis=1)


def trait(G: Genotypes, rng: np.random.Generator) -> np.ndarray:
    """Return a response with variance 1, of which the causal variants explain `HERITABILITY`."""
    causal = np.asarray(G[:, rng.choice(G.shape[1], min(CAUSAL, G.shape[1]), replace=False)])
    causal = np.nan_to_num((causal - np.nanmean(causal, axis=0)) / np.nanstd(causal, axis=0))
    genetic = causal @ rng.standard_normal(causal.shape[1])
    noise = np.sqrt(1 - HERITABILITY) * rng.standard_normal(len(G))
    return np.sqrt(HERITABILITY) * genetic / genetic.std() + noise


def write_bed(prefix: Path, rows: int, blocks: int, rng: np.random.Generator) -> None:
    """Write a PLINK file, a block at a time. `rows` is a multiple of 4."""
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for calls in linked_calls(rows, blocks, MISSING, rng):
            # -1, 0, 1 and 2 have the codes 1, 3, 2 and 0.
            codes = (3 - calls - (calls == 2) - 3 * (calls < 0).view(np.int8)).view("<u4")
            bed.write((codes | codes >> 6 | codes >> 12 | codes >> 18).astype(np.uint8))
    variants = (f"1 rs{j} 0 {j + 1} A G\n" for j in range(BLOCK * blocks))
    prefix.with_suffix(".bim").write_text("".join(variants))
    prefix.with_suffix(".fam").write_text("".join(f"{i} {i} 0 0 0 -9\n" for i in range(rows)))


def nested_problem(rows: int, blocks: int) -> Problem:
    """Return int8 calls, and 40 values of λ down to a twelfth of λ_max."""
    rng = np.random.default_rng(0)
    X = np.vstack(list(linked_calls(rows, blocks, 0, rng))).T
    y = trait(Genotypes.from_array(X), rng)
    parts = np.array_split(X, -(-X.shape[1] // 500), axis=1)
    lambda_max = max(largest_null_score("gaussian", part, y) for part in parts)
    return Problem(X, y, lambda_max * np.geomspace(1, 1 / 12, 40), rng.permutation(rows) % N_FOLDS)


def nested(rows: int, blocks: int, options: argparse.Namespace) -> dict[str, str]:
    """Time a nested run, and estimate adelie's from a sample of its paths."""
    X, y, grid, folds = problem = nested_problem(rows, blocks)
    found, seconds = {}, None
    if options.only != "peer":
        job = partial(nested_cv, LassoCV(lambdas=grid), Genotypes.from_array(X), y, cv=folds)
        seconds, extra, result = memory.cost(job, keep_result=True)
        model = result.model
        final = Solutions(np.reshape(model.intercept_, (1, 1)), model.coef_.reshape(1, 1, -1))
        violation = worst_violation("gaussian", 1, X, y, np.array([model.lambda_]), final)
        first = next(fold for fold in result.folds if folds[fold.test[0]] == 0)
        found |= {"nestnet": measure.duration(seconds), "Score: nestnet": f"{first.score:.4f}"}
        found |= {"KKT": f"{violation:.1e}", "Extra peak": measure.megabytes(extra)}
    if options.only != "nestnet" and peers.installed(["adelie"]):
        with peers.start("adelie", Spec(*X.shape), problem, peers.SAMPLED_PATHS) as pool:
            theirs = pool.sampled_nested(default_grid=False)
        found[f"adelie {pool.version}, scaled up"] = measure.duration(theirs.seconds)
        found["Score: adelie"] = f"{theirs.score:.4f}"
        found |= {"Ratio": f"{theirs.seconds / seconds:.1f}x"} if seconds else {}
    return found


def tune(bed: Path, y: np.ndarray) -> tuple[int, float]:
    """Open the file and tune a lasso on it. Return its number of variants and its tuning score."""
    model = LassoCV(impute="mean").fit(Genotypes.from_bed(bed), y)
    return int(np.count_nonzero(model.coef_)), float(model.curve_.mean.min())


def biobank(rows: int, blocks: int, options: argparse.Namespace) -> dict[str, str]:
    """Time `fit` with its default folds and grid. The file is in the page cache."""
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bed = Path(folder) / "biobank.bed"
        write_bed(bed, rows, blocks, rng := np.random.default_rng(0))
        job = partial(tune, bed, trait(Genotypes.from_bed(bed), rng))
        seconds, extra, (selected, score) = memory.cost(job, keep_result=True)
        size = bed.stat().st_size
    return {
        "nestnet": measure.duration(seconds),
        "Selected": f"{selected:,}",
        "Tuning score": f"{score:.4f}",
        "File": measure.megabytes(size),
        # Every page of the file has been read, and counts as resident.
        "Peak beyond the file": measure.megabytes(extra - size),
    }


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["nestnet", "peer"], help="run one side alone")
    parser.add_argument("--shrink", type=float, default=1, help="divide both sizes, for a trial")
    parser.add_argument("--folder", type=Path, help="where to write the file for a while")
    options = measure.parse_names(parser, SHAPES)
    measure.require_release_build()
    for name in options.names:
        rows, columns = (size / options.shrink for size in SHAPES[name])
        rows, blocks = 4 * round(rows / 4), round(columns / BLOCK)
        found = {"nested": nested, "biobank": biobank}[name](rows, blocks, options)
        row = [name, f"{rows:,} x {BLOCK * blocks:,}", *found.values()]
        print(measure.table(["Job", "Shape", *found], [row]), end="\n\n")
    print(measure.environment())


if __name__ == "__main__":
    main()
