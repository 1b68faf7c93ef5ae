"""Exact gradients of a Kalman filter's log-likelihood, by reverse-mode differentiation of its traced steps."""
