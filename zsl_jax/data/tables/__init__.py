"""From bytes to cells, numerals, columns and traits."""
