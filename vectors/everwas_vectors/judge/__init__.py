"""The built-in judge: a small NLI model with a trained adapter."""
