"""Tests of the public API against independent references."""
