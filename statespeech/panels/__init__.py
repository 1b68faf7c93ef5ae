"""Many subjects that share parameters, and have random effects or known values of their own."""
