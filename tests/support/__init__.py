"""Seeded problems, and references that share no code with the library."""
