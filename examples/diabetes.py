"""A nested assessment of the lasso on scikit-learn's bundled diabetes data."""

from sklearn.datasets import load_diabetes

from nestnet import LassoCV, nested_cv

X, y = load_diabetes(return_X_y=True)
print(nested_cv(LassoCV(), X, y))
