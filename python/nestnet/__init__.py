"""Ridge, lasso and elastic net, tuned and assessed by nested cross-validation."""

from importlib.metadata import version

from nestnet import _migration  # noqa: F401
from nestnet._api.compare import compare
from nestnet._api.evaluate import evaluate
from nestnet._api.load import load
from nestnet._api.many import fit_many, nested_cv_many
from nestnet._api.nested import nested_cv
from nestnet._api.permutation import permutation_test
from nestnet._common.stored import _blank  # noqa: F401
from nestnet._diagnostics.diagnostic import Diagnostic, DiagnosticWarning
from nestnet._estimators.base import PenalisedCV
from nestnet._estimators.classification import LogisticNetCV
from nestnet._estimators.regression import ElasticNetCV, LassoCV, MultiTaskNetCV, RidgeCV
from nestnet._estimators.survival import CoxNetCV
from nestnet._families.score import Score
from nestnet._folds.splits import Splits
from nestnet._folds.time_folds import TimeFolds
from nestnet._inputs.blocks import Blocks
from nestnet._inputs.encoding import Encoding
from nestnet._inputs.genotypes import Genotypes
from nestnet._many.assessments import Assessments
from nestnet._many.models import Models
from nestnet._model.curve import Curve
from nestnet._model.path import Path
from nestnet._results.assessment import Assessment
from nestnet._results.comparison import Comparison
from nestnet._results.evaluation import Evaluation
from nestnet._results.permutation import PermutationTest
from nestnet._results.record import Fold

__version__ = version("nestnet")
__all__ = [
    "Assessment",
    "Assessments",
    "Blocks",
    "Comparison",
    "CoxNetCV",
    "Curve",
    "Diagnostic",
    "DiagnosticWarning",
    "ElasticNetCV",
    "Encoding",
    "Evaluation",
    "Fold",
    "Genotypes",
    "LassoCV",
    "LogisticNetCV",
    "Models",
    "MultiTaskNetCV",
    "Path",
    "PenalisedCV",
    "PermutationTest",
    "RidgeCV",
    "Score",
    "Splits",
    "TimeFolds",
    "compare",
    "evaluate",
    "fit_many",
    "load",
    "nested_cv",
    "nested_cv_many",
    "permutation_test",
]
