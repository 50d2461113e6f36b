"""Ridge, lasso and elastic net, tuned and assessed by nested cross-validation."""

from importlib.metadata import version

from ._assessment import Assessment, Fold
from ._base import PenalisedCV
from ._classification import LogisticNetCV
from ._compare import Comparison, compare
from ._curve import Curve
from ._diagnostics import Diagnostic, DiagnosticWarning
from ._encoding import Encoding
from ._many import Assessments, nested_cv_many
from ._nested import nested_cv
from ._path import Path
from ._permutation import PermutationTest, permutation_test
from ._regression import ElasticNetCV, LassoCV, RidgeCV
from ._splits import Splits
from ._survival import CoxNetCV
from ._time_folds import TimeFolds

__version__ = version("nestnet")
__all__ = [
    "Assessment",
    "Assessments",
    "Comparison",
    "CoxNetCV",
    "Curve",
    "Diagnostic",
    "DiagnosticWarning",
    "ElasticNetCV",
    "Encoding",
    "Fold",
    "LassoCV",
    "LogisticNetCV",
    "Path",
    "PenalisedCV",
    "PermutationTest",
    "RidgeCV",
    "Splits",
    "TimeFolds",
    "compare",
    "nested_cv",
    "nested_cv_many",
    "permutation_test",
]

# Pickles name the public classes, so they do not depend on how the package is divided into files.
for _name in __all__:
    globals()[_name].__module__ = __name__
