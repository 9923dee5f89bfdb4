"""Draws finished results. Nothing here analyses a trace."""
