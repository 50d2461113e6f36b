"""Prepares training sets, and has the core fit them."""
