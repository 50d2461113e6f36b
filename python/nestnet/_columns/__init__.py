"""Reads single columns and data frames, from any library."""
