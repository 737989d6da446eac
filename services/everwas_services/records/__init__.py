"""The one write path for records, their validity in time, and their erasure."""
