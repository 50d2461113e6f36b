"""Turns `cv`, `groups` and `time` into splits, at both levels."""
