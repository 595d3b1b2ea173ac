"""Covariances, tests, intervals and effects, on arrays in standard units."""
