"""Tables of samples: reading, splitting and summarizing them."""
