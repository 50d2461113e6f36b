"""Confidence intervals of nested runs."""
