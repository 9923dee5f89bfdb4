"""FLOP counts, from a description of the model or from traced operators."""
