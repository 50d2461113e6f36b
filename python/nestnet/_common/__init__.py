"""Types, checks of arguments and pickling, which every other package may use."""
