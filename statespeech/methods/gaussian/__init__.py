"""Filters and smoothers whose law is one Gaussian: extended, unscented and ensemble Kalman."""
