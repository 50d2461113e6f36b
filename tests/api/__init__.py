"""The entry points, with their batches and clusters."""
