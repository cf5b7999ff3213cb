"""The neural network as a scikit-learn classifier."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from wineclass.core.estimators import Seed, make_generator, restore_on_failure
from wineclass.core.probabilities import fit_logit_scale
from wineclass.core.state import State, read_array, read_floats, read_indices, read_number
from wineclass.core.threads import limit_blas_threads
from wineclass.core.validation import FloatArray, IndexArray, check_rows, encode_classes
from wineclass.network import checks
from wineclass.network.activations import ACTIVATIONS, Linear, Softmax, ZeroSumLinear
from wineclass.network.gauss_newton import build_system
from wineclass.network.inputs import InputLayer
from wineclass.network.model import NETWORKS, Network
from wineclass.network.objective import CROSS_ENTROPY, SQUARED_ERROR, Objective
from wineclass.network.targets import TARGETS, compute_class_scores
from wineclass.network.trainers import TRAINERS
from wineclass.network.training import Curves, TrainingResult, train_weights

MAX_CALIBRATION_ROWS = 1000  # enough to fit one number
MAX_LOGIT_SCALE = 50  # makes an output that hits its target certain to within e^-50


class Layer(NamedTuple):
    """One sample's weighted sums and activations; in the input layer, its raw and scaled values."""

    z: FloatArray
    a: FloatArray


class TrainingProgress(dict[str, list[float]]):
    """The argument of a training callback: a dict of the loss curves so far.

    Its `build_model()` returns a separate, fitted `NetworkClassifier` with this epoch's weights.

    Examples
    --------
    >>> import wineclass as wc
    >>> data, accuracies = wc.load_moons(), []
    >>> def record_accuracy(progress):
    ...     accuracies.append(progress.build_model().score(data.X, data.y))
    >>> model = wc.NetworkClassifier(random_state=0).fit(data.X, data.y, callback=record_accuracy)
    >>> accuracies[0] < 0.9 < accuracies[-1]
    True
    """

    def __init__(self, curves: Curves, build_model: Callable[[], NetworkClassifier]) -> None:
        super().__init__(curves)
        self.build_model = build_model


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """A multilayer perceptron with full-batch training. It standardizes the features itself.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(10,)
        The number of neurons in each hidden layer.
    network : {"pattern", "fit", "feedforward", "cascade"}, default="pattern"
        The network type, named as in MATLAB.
    trainer : str, default="bfg"
        A key of `wineclass.network.TRAINERS`.
    activation : {"tanh", "logistic", "relu"}, default="tanh"
        The activation function of the hidden layers.
    target : {"one_hot", "class_number"}, default="one_hot"
        One output per class, or a single output that is rounded to the class's number.
    max_epochs : int, default=1000
        The maximum number of epochs.
    random_state : int, Generator or RandomState, default=None
        Seeds the initial weights.
    alpha : float or "auto", default="auto"
        The weight decay. "auto" is min(n_samples / 400, 0.6). The "br" trainer sets its own.
    patience : int, default=None
        The number of epochs over which improvement is measured. None uses the trainer's.
    tol : float, default=0.001
        Training stops when that improvement is at most this fraction of the total improvement.
    trainer_options : dict, default=None
        Options of the trainer, such as ``{"momentum": 0.5}`` for "gdm".
    learning_rate : float, default=None
        The learning rate of "gd", "gdm" and "gdx", unless `trainer_options` has a "rate". Other
        trainers ignore it. None estimates a stable rate from the initial curvature.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    thetas_ : list of ndarray of shape (n_units, 1 + n_inputs)
        The weight matrix of each layer after the input, with the biases in column 0.
    sources_ : list of list of int
        For each matrix, the layers that are its inputs; 0 is the input layer.
    curves_ : dict of list of float
        The "train" loss and any "validation" loss, initially and after each epoch.
    loss_name_ : str
        The name of that loss.
    stop_reason_ : str
        A phrase that completes "Stopped because".
    n_epochs_, best_epoch_ : int
        The number of epochs run, and the epoch whose weights were kept.
    alpha_ : float
        The weight decay at the end of training.
    effective_parameters_ : float or None
        For "br", the effective number of parameters.

    Examples
    --------
    >>> import wineclass as wc
    >>> train, _, test = wc.random_split(wc.load_wine(), random_state=1)
    >>> model = wc.NetworkClassifier((5,), random_state=0).fit(train.X, train.y)
    >>> model.score(test.X, test.y) > 0.9
    True
    >>> model.outputs(test.X).shape, model.predict_proba(test.X).shape
    ((40, 3), (40, 3))
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (10,),
        network: str = "pattern",
        trainer: str = "bfg",
        activation: str = "tanh",
        target: str = "one_hot",
        max_epochs: int = 1000,
        random_state: Seed = None,
        *,
        alpha: float | str = "auto",
        patience: int | None = None,
        tol: float = 0.001,
        trainer_options: Mapping[str, float] | None = None,
        learning_rate: float | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.network = network
        self.trainer = trainer
        self.activation = activation
        self.target = target
        self.max_epochs = max_epochs
        self.random_state = random_state
        self.alpha = alpha
        self.patience = patience
        self.tol = tol
        self.trainer_options = trainer_options
        self.learning_rate = learning_rate

    @restore_on_failure
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        callback: Callable[[TrainingProgress], bool | None] | None = None,
        *,
        state: State | None = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples, all finite.
        y : array-like of shape (n_samples,)
            Their class labels.
        X_val, y_val : array-like, default=None
            A validation set, which selects the epoch to keep. "br" trains on it instead.
        callback : callable, default=None
            Receives a `TrainingProgress` after each epoch, and returns True to stop training.
        state : dict of str to array-like, default=None
            The result of `export_state` after a fit on the same rows. It replaces the training.
        """
        checks.check_parameters(self)
        trainer, options = TRAINERS[self.trainer], checks.check_trainer_options(self)
        X = check_rows(self, X, fitting=True)
        self.classes_, class_indices = encode_classes(y, len(X))
        validation = checks.check_validation_set(self, X_val, y_val)
        if validation and trainer.regularizes:
            X, class_indices = (
                np.vstack([X, validation[0]]),
                np.append(class_indices, validation[1]),
            )
            validation = None
        network, class_targets = self._build_network(X.shape[1])
        self._network, self._class_targets = network, class_targets
        checks.check_memory(self.trainer, network, len(X))

        is_softmax = isinstance(network.output, Softmax)
        loss = CROSS_ENTROPY if is_softmax and not trainer.least_squares else SQUARED_ERROR
        mean_target = class_targets @ np.bincount(class_indices) / len(class_indices)
        # Linear outputs are trained on centered targets, so that the decay shrinks to the mean.
        self._offset = offset = mean_target * isinstance(network.output, Linear)
        self._input_layer = InputLayer(X)
        self.sources_, self.loss_name_ = network.sources, loss.name
        self.effective_parameters_: float | None = None
        if state is not None:
            return self._restore_state(state)

        def build_objective(
            X: FloatArray, class_indices: IndexArray, alpha: float = 0.0
        ) -> Objective:
            targets = (class_targets - offset[:, None]).take(class_indices, axis=1)
            return Objective(network, loss, self._input_layer(X), targets, alpha)

        is_default = self.alpha == "auto" or trainer.regularizes
        # The default decay is lower where it would outweigh few samples.
        alpha = min(len(X) / 400, 0.6) if is_default else float(self.alpha)
        objective, calibration = (
            build_objective(X, class_indices, alpha),
            validation or (X, class_indices),
        )

        def report_progress(result: TrainingResult) -> bool | None:
            assert callback is not None
            build = partial(copy.copy(self)._store_result, result, objective.alpha, *calibration)
            return callback(TrainingProgress(result.curves, build))

        with limit_blas_threads():
            result = train_weights(
                trainer,
                objective,
                network.initialize_weights(mean_target - offset, make_generator(self.random_state)),
                max_epochs=self.max_epochs,
                patience=self.patience,
                tol=self.tol,
                validation=build_objective(*validation).compute_loss if validation else None,
                callback=report_progress if callback else None,
                options=options,
            )
            if trainer.regularizes:
                system = build_system(objective, result.weights)
                self.effective_parameters_ = system.count_effective_parameters(objective.alpha)
            return self._store_result(result, objective.alpha, *calibration)

    def export_state(self) -> State:
        """Return the weights, their calibration and the history of training, for a model file.

        Returns
        -------
        dict of str to array-like
            What `fit` takes as `state`.
        """
        check_is_fitted(self, "thetas_")
        state = {
            "weights": np.concatenate([theta.ravel() for theta in self.thetas_]),
            "logit_scale": self._logit_scale,
            "weight_decay": self.alpha_,
            "effective_parameters": self.effective_parameters_,
            "best_epoch": self.best_epoch_,
            "stop_reason": self.stop_reason_,
            **{f"losses/{name}": losses for name, losses in self.curves_.items()},
        }
        return {name: np.asarray(value) for name, value in state.items() if value is not None}

    def outputs(self, X: ArrayLike) -> FloatArray:
        """Return the activations of the output layer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, 1)
            One column per class, or the unrounded class number, which counts `classes_` from 1.
        """
        check_is_fitted(self, "thetas_")
        with limit_blas_threads():
            return self._compute_outputs(check_rows(self, X, fitting=False)).T

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the class probabilities: softmax outputs, or others after calibration.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        outputs = self.outputs(X)
        if self._logit_scale is None:
            return outputs
        scores = compute_class_scores(outputs.T, self._class_targets)
        return Softmax()(self._logit_scale * scores).T

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def trace(self, x: ArrayLike) -> list[Layer]:
        """Return one sample's values in each layer.

        Parameters
        ----------
        x : array-like of shape (n_features,) or (1, n_features)
            The sample.

        Returns
        -------
        list of Layer
            Named tuples of `z` and `a`, each of shape (n_units,), from the input to the output.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.NetworkClassifier((4,), random_state=0).fit([[0], [1]], ["a", "b"])
        >>> [len(layer.a) for layer in model.trace([0.2])]
        [1, 4, 2]
        """
        check_is_fitted(self, "thetas_")
        row = checks.check_single_sample(self, x)
        layer_inputs, sums, outputs = self._network.forward(self.thetas_, self._input_layer(row))
        pairs = zip([row.T, *sums], [*layer_inputs, outputs], strict=True)
        return [Layer(z[:, 0].copy(), a[-len(z) :, 0].copy()) for z, a in pairs]

    def compute_activations(self, X: ArrayLike) -> list[FloatArray]:
        """Return the activations of the hidden neurons.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        list of ndarray of shape (n_samples, n_units)
            One array per hidden layer.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.NetworkClassifier((4, 3), random_state=0).fit([[0], [1]], ["a", "b"])
        >>> [layer.shape for layer in model.compute_activations([[0.2], [0.7]])]
        [(2, 4), (2, 3)]
        """
        check_is_fitted(self, "thetas_")
        inputs = self._input_layer(check_rows(self, X, fitting=False))
        *hidden_sums, _ = self._network.forward(self.thetas_, inputs).sums
        return [self._network.hidden(sums).T for sums in hidden_sums]

    def _build_network(self, feature_count: int) -> tuple[Network, FloatArray]:
        """Return the architecture, and the target outputs of each class."""
        kind, target, class_count = NETWORKS[self.network], TARGETS[self.target], len(self.classes_)
        class_targets = target.make_targets(class_count)
        # Not for br, whose estimate of the noise depends on the number of errors.
        linear = ZeroSumLinear() if (self.trainer, self.target) == ("lm", "one_hot") else Linear()
        output = target.make_activation(class_count) if kind.bounded_outputs else linear
        sizes = [
            feature_count,
            *checks.check_hidden_sizes(self.hidden_layer_sizes),
            len(class_targets),
        ]
        return Network(sizes, ACTIVATIONS[self.activation], output, kind.cascade), class_targets

    def _store_result(
        self, result: TrainingResult, alpha: float, X: FloatArray, class_indices: IndexArray
    ) -> Self:
        """Store the weights and the history, and calibrate the probabilities on `X`."""
        weights, self.curves_, self.best_epoch_, self.stop_reason_ = result
        self.n_epochs_, self.alpha_ = len(self.curves_["train"]) - 1, float(alpha)
        self.thetas_ = self._network.unpack_weights(weights.copy())
        self.thetas_[-1][:, 0] += self._offset
        self._logit_scale: float | None = None
        if not isinstance(self._network.output, Softmax):
            rows = slice(None, None, 1 + len(X) // MAX_CALIBRATION_ROWS)
            scores = compute_class_scores(self._compute_outputs(X[rows]), self._class_targets)
            self._logit_scale, _ = fit_logit_scale(scores.T, class_indices[rows], MAX_LOGIT_SCALE)
        return self

    def _restore_state(self, state: State) -> Self:
        weights = read_floats(state, "weights", (self._network.weight_count,))
        self.thetas_ = self._network.unpack_weights(weights)
        is_softmax = isinstance(self._network.output, Softmax)
        self._logit_scale = None if is_softmax else read_number(state, "logit_scale", low=0)
        self.alpha_ = read_number(state, "weight_decay")
        if "effective_parameters" in state:
            self.effective_parameters_ = read_number(state, "effective_parameters")
        names = ["train", "validation"] if "losses/validation" in state else ["train"]
        self.curves_ = {
            name: read_array(state, f"losses/{name}", (None,), "f").tolist() for name in names
        }
        self.n_epochs_ = len(self.curves_["train"]) - 1
        self.best_epoch_ = int(read_indices(state, "best_epoch", (), self.n_epochs_ + 1))
        self.stop_reason_ = read_array(state, "stop_reason", (), "U").item()
        return self

    def _compute_outputs(self, X: FloatArray) -> FloatArray:
        blocks = (self._input_layer(X[rows]) for rows in self._network.split_samples(len(X)))
        return np.hstack([self._network.forward(self.thetas_, block).outputs for block in blocks])
