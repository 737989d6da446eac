"""Background work: the workers that lease jobs, and the steps that they run for a stored record."""
