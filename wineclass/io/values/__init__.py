"""Stage 4: converting columns with roles to values, errors, limits and labels."""
