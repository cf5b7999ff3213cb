"""A sample as the classifier sees it: scaled values with errors, levels, and (C + S)⁻¹."""
