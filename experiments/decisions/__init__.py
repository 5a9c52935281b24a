"""Whether --precision, count, export and serve keep their word."""
