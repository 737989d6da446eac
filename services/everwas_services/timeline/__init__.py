"""What retires what, and when."""
