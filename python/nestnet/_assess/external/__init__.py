"""The scores of a fitted model on an external cohort, with bootstrap intervals."""
