"""Stage 2: locating the header and the rows of samples in a grid of cells."""
