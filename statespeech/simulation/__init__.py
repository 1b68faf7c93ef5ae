"""Sample paths of the state and of its observations: Ramsay's eqs. 3 and 4."""
