"""Everything that a command does, as one call in Python."""
