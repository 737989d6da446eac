"""Running an instance: exports, backups, erasure, upkeep, schedules, models and status."""
