"""Studies that run a whole analysis many times."""
