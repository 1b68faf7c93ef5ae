"""Simulation and inference for models whose parameters switch. Each drives one ordinary run for each regime."""
