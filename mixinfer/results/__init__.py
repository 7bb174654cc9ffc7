"""The marginal likelihood curve, and the numerics that tabulate and integrate it."""
