"""Confidence intervals for a nested run: reruns, the influence of each unit, and the margins."""
