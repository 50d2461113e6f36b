"""`python -m tests.stored.models` writes model files of today's version, with their predictions.

A folder that exists stands for files that users have saved, and is never written again.
"""

import json

from nestnet._model.file import VERSION
from tests.stored.cases import INPUTS, X, predicted, samples
from tests.stored.make import FOLDER

NAMES = ("categories", "offset", "cox_offset_weights", "two_classes", "absent_class")

if __name__ == "__main__":
    folder, models = FOLDER / f"models-{VERSION}", samples()
    folder.mkdir()
    for name in NAMES:
        models[name].save(folder / f"{name}.model.json")
    found = {name: predicted(models[name], INPUTS.get(name, (X, None))) for name in NAMES}
    (folder / "predictions.json").write_text(json.dumps(found) + "\n")
