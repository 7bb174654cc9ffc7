"""From a rate model, or any PyMC model, to log L as a table."""
