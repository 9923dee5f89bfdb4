"""Executed FLOPs and bytes of PyTorch operators, from the arguments that a trace recorded."""
