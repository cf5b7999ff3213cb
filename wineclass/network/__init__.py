"""Shallow neural networks: four types, twelve trainers and a scikit-learn classifier."""

from wineclass.network.activations import ACTIVATIONS
from wineclass.network.classifier import NetworkClassifier
from wineclass.network.model import NETWORKS
from wineclass.network.targets import TARGETS
from wineclass.network.trainers import TRAINERS

__all__ = ["ACTIVATIONS", "NETWORKS", "TARGETS", "TRAINERS", "NetworkClassifier"]
