"""Finding the claims of a text."""
