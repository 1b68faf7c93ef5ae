"""Stochastic state-space filtering, with speech as its flagship use."""
