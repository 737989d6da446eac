"""The `everwas` command."""
