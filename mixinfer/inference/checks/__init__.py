"""Whether a model describes the data, and what its nuisance parameters do."""
