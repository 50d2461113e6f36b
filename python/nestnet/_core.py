"""Stands for the compiled core, which Python prefers to it. import-linter sees only this file."""

raise ImportError("nestnet's Rust core is not built. Run: pip install . (or make build)")
