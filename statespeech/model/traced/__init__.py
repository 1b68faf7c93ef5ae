"""A model's functions as expressions, and what those show of its structure."""
