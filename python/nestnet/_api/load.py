"""Makes an estimator from a model file."""

from typing import Any

from nestnet._common.types import FilePath
from nestnet._estimators.attributes import predicting
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.classification import LogisticNetCV
from nestnet._estimators.regression import ElasticNetCV, LassoCV, MultiTaskNetCV, RidgeCV
from nestnet._estimators.survival import CoxNetCV
from nestnet._model.file import damaged, read_model

_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (CoxNetCV, ElasticNetCV, LassoCV, LogisticNetCV, MultiTaskNetCV, RidgeCV)
}


def load(file: FilePath) -> PenalisedCV:
    """Reads the `file` that `PenalisedCV.save` wrote, running no code from it.

    The estimator predicts the same bits as the one that was saved. It has the coefficients and the
    chosen candidate, but no record of the tuning, such as `curve_`, `path_` or `folds_`.
    """
    name, parameters, model, kinds = read_model(file)
    if not isinstance(name, str) or name not in _ESTIMATORS:
        raise damaged(file, f"{name!r} is no estimator of nestnet")
    if model.classes is not None:
        label = None if model.positive is None else model.classes.tolist()[model.positive]
        parameters |= {"pos_label": label, "threshold": model.threshold}
    try:
        estimator: PenalisedCV = _ESTIMATORS[name](
            lambdas=float(model.path.lambdas[0]), **parameters
        )
        options = estimator._options()
        (setting,) = options.candidates.settings
    except (TypeError, ValueError) as error:
        raise damaged(file, f"its parameters do not suit {name} ({error})") from None
    if options.family.predicts != model.family.predicts:
        raise damaged(file, f"{name} has no {model.family.name} model")
    estimator.__dict__ |= predicting(model, setting) | {"_saved_kinds": kinds}
    return estimator
