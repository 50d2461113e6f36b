"""What the core fits, and the steps learned in each training set."""
