"""What every stage shares: a table's cells, their content as numbers, and the notes."""
