"""Stage 3: deciding what each column holds."""
