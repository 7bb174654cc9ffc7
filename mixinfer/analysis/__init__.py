"""The whole job: from events to curves, limits and an output folder."""
