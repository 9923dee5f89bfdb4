"""The documented views, and the ways to get at them: queries and exports."""
