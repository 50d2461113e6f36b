"""The outer loop: its scores, its interval and its guarantee."""
