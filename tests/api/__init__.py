"""The entry points, and runs on workers."""
