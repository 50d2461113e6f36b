"""One procedure on many responses, targets or permutations, in batches."""
