"""The models that the admin can change while the service runs."""
