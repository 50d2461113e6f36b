"""Paths and fitted models."""
