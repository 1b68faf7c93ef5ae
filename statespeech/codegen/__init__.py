"""Turn a plain NumPy function of one state into a compiled function over a block of states, with derivatives."""
