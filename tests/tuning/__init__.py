"""The grid, and the choice from it."""
