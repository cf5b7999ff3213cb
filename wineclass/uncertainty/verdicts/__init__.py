"""Typicality, the verdict and the plausible classes, calibrated on held-out rows."""
