"""Quadrature and importance sampling in NumPy, for small models."""
