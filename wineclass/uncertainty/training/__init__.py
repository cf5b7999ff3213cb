"""The training table: scaled, imputed, and split into folds."""
