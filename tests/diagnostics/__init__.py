"""Diagnostics and their warnings."""
