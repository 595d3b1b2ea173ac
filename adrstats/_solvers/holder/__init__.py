"""Least squares over a Hölder ball."""
