"""Running the estimators on a Dataset: scores, comparisons, sweeps and the wine study."""
