"""Class probabilities for samples that carry measurement errors."""

from wineclass.uncertainty.classifier import UncertaintyClassifier
from wineclass.uncertainty.explanation import Explanation

__all__ = ["Explanation", "UncertaintyClassifier"]
