"""Whole-process time and memory of traceutil and its peers. Run as `python -m benchmarks.run`."""
