"""Compares two results. Not named `diff`, which would hide the function `traceutil.diff`."""
