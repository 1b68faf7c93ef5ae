"""The experiments of Richards, Bridle, Hunt and Mason (1997)."""
