"""Interpreting text about columns: their names, units and descriptions."""
