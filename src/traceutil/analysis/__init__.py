"""Runs the SQL in order, and makes the decisions that need the user's settings."""
