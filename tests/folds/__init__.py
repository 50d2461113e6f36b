"""Folds at both levels."""
