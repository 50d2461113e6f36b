"""The estimators, as scikit-learn and their users see them."""
