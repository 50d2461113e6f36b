"""Parameters, and X in every form."""
