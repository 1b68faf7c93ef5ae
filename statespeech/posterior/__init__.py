"""What is read from a law: expectations, marginals and diagnostics."""
