"""Embedders, one a module, so that each loads only the libraries it needs."""
