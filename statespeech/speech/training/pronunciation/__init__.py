"""Train the joint-sequence model that pronounces unknown words, from the CMU dictionary, with NumPy alone."""
