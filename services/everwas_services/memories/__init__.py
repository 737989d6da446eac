"""Adding, reading, changing and sorting memories."""
