"""Compiled building blocks that know only arrays: random numbers, vector maths, linear algebra."""
