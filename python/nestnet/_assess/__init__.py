"""The outer loop: held-out scores, their checks and their interval."""
