"""Dagster jobs, the schedule, the sensor and their definitions."""
