"""Checks traceutil against tools and figures that this project did not write."""
