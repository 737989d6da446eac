"""The embedders that need no PyTorch, one a module, so that each loads only its own libraries."""
