"""The forward and Zakai equations on a lattice that follows the law."""
