"""The routes through PyMC, which check the faster ones."""
