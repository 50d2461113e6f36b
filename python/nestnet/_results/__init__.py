"""What a nested run returns, and its reports, tables and plots."""
