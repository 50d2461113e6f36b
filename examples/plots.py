"""Draws the README's picture: an assessment of the lasso on scikit-learn's diabetes data.

Usage: python examples/plots.py [docs/images/assessment.png]
"""

import sys

from sklearn.datasets import load_diabetes

from nestnet import LassoCV, nested_cv

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
result = nested_cv(LassoCV(rule="1se"), X, y)
result.plot().savefig(sys.argv[1] if sys.argv[1:] else "assessment.png", dpi=100)
