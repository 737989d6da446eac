"""What can be told about a short English or German statement without a model."""
