"""The workers, and the steps that they run for a stored record."""
