"""Posteriors of parameters, by Markov chain Monte Carlo."""
