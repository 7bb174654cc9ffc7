"""Hamiltonian Monte Carlo on the compiled kernel, for models that importance sampling cannot cover."""
