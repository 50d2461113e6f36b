"""`python -m tests.stored.models` writes model files of today's version, with their predictions.

A folder that exists stands for files that users have saved, and is never written again.
"""

import json

from nestnet._model.file import VERSION
from tests.stored.cases import INPUTS, X, predicted, samples
from tests.stored.make import FOLDER

NAMES = (
    *("categories", "offset", "cox_offset_weights", "two_classes", "absent_class"),
    *("multi_task_groups", "threshold", "genotypes", "cox_strata_nested"),
)

if __name__ == "__main__":
    folder = FOLDER / f"models-{VERSION}"
    models = {name: getattr(sample, "model", sample) for name, sample in samples().items()}
    folder.mkdir()
    for name in NAMES:
        models[name].save(folder / f"{name}.model.json")
    found = {name: predicted(models[name], INPUTS.get(name, (X, None))) for name in NAMES}
    (folder / "predictions.json").write_text(json.dumps(found) + "\n")
