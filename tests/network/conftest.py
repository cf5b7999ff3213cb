import numpy as np
import pytest

import wineclass as wc
from wineclass.network import ACTIVATIONS, NETWORKS, TARGETS
from wineclass.network.activations import Linear
from wineclass.network.model import Network
from wineclass.network.objective import SQUARED_ERROR, Objective


@pytest.fixture(scope="session")
def wines():
    """Return (X, y) of the training, validation and test sets."""
    return [(part.X.to_numpy(), part.labels) for part in wc.random_split(wc.load_wine(), 1)]


@pytest.fixture
def make_problem():
    """Return a factory of an objective on random rows of three classes, and random weights."""

    def make_objective(
        kind="fit",
        hidden=(4, 3),
        target="one_hot",
        activation="tanh",
        loss=SQUARED_ERROR,
        n_rows=9,
        alpha=0.2,
    ):
        rng = np.random.default_rng(0)
        class_targets = TARGETS[target].make_targets(3)
        output = TARGETS[target].make_activation(3) if NETWORKS[kind].bounded_outputs else Linear()
        sizes = [2, *hidden, len(class_targets)]
        network = Network(sizes, ACTIVATIONS[activation], output, NETWORKS[kind].cascade)
        inputs = np.vstack([np.ones(n_rows), rng.normal(size=(2, n_rows))])
        objective = Objective(network, loss, inputs, class_targets[:, np.arange(n_rows) % 3], alpha)
        return objective, rng.normal(size=network.weight_count)

    return make_objective


@pytest.fixture
def differentiate():
    """Return a function that computes central differences, with the weights as last axis."""

    def compute_differences(function, weights):
        steps = 1e-6 * np.eye(len(weights))
        return np.stack([function(weights + h) - function(weights - h) for h in steps], -1) / 2e-6

    return compute_differences
