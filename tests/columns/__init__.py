"""Data frames, and labels as people type them."""
