"""Takes tuning runs from their splits to finished models."""
