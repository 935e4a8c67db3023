"""Training, exploration, weight correction and diagnostics."""
