"""The linear predictors of tuned models on rows of the call's data."""

from collections.abc import Sequence

import numpy as np

from nestnet._bridge.calls import Prediction, run_predictions
from nestnet._bridge.coefficients import join_models, same_columns
from nestnet._common.types import Floats, Positions
from nestnet._engine.dispatch import Engine
from nestnet._model.path import Path, core_form


def predict_rows(
    engine: Engine,
    jobs: Sequence[tuple[Sequence[Path], Positions]],
    unseen: dict[str, str | None] | None = None,
) -> list[Floats]:
    """For some models of one training set and some rows: models × outputs × rows, without offsets.

    By column of the output of `preprocess`, it notes in `unseen` a level that some model lacked.
    """
    data, options = engine.data, engine.options
    calls, counts = [], []
    for models, rows in jobs:
        encoding = models[0].encoding
        if data.table is not None:
            matrix = data.table.matrix(encoding.levels)
        else:
            table = encoding.read(data.raw(rows), options.name)
            matrix = encoding.encode(table, options.threads)
            if unseen is not None:
                for name, levels in table.unseen(encoding.levels).items():
                    unseen.setdefault(name, levels[0])
        positions = (np.arange(len(rows)) if data.table is None else rows).astype(np.uint32)
        forms = [core_form(model) for model in models]
        if len(forms) > 1 and same_columns(forms):
            # They share one pass over the rows.
            forms = [join_models(forms)]
        calls += [Prediction(matrix, positions, form) for form in forms]
        counts.append(len(forms))
    etas = iter(run_predictions(calls, options.threads))
    return [
        next(etas) if n == 1 else np.concatenate([next(etas) for _ in range(n)]) for n in counts
    ]
