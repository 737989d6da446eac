"""Sessions: their log, and what carries over from one to the next."""
