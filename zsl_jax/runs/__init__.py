"""A finished run: its results, its models, and what lets it grow."""
