"""Runs that take their samples as they come."""
