"""A neural network, shown while it trains and replayed by epoch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wineclass.core.cancellation import Cancelled, cancel_on
from wineclass.core.text import format_count
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.network import ACTIVATIONS, NETWORKS, TRAINERS, NetworkClassifier
from wineclass.network.classifier import TrainingProgress
from wineclass.preprocessing.encoding import CategoryEncoder
from wineclass.ui import figures, scripts
from wineclass.ui.form import Form
from wineclass.ui.formatting import format_accuracy
from wineclass.ui.pages.classifier import (
    ClassifierView,
    SplitResult,
    add_registry_choice,
    evaluate_model,
    format_imputation_note,
    format_test_sample_labels,
    get_test_stride,
)
from wineclass.ui.pages.regions import RegionsView
from wineclass.ui.scripts import (
    Recorded,
    format_script,
    omit_argument,
    record_equivalent,
    record_import,
    wc,
)
from wineclass.ui.state import AppState, Store, cache_by
from wineclass.ui.state.application import Settings
from wineclass.ui.view import JobView
from wineclass.ui.widgets.component import Channel
from wineclass.ui.widgets.player import Player

LEARNING_RATES = {
    value: value for value in ["auto", "0.001", "0.01", "0.03", "0.1", "0.3", "1", "3", "10"]
}
WEIGHT_DECAYS = {
    value: value for value in ["auto", "0", "0.001", "0.01", "0.1", "1", "3", "10", "100"]
}
MAX_HISTORY_WEIGHTS = 10_000_000  # 80 MB; a visitor's kernel has about 200 MB without them
MAP_SIZE = 32  # points along each side of a neuron's map

type CurveValues = Mapping[str, Sequence[float]]

make_pipeline = record_import("sklearn.pipeline", "make_pipeline")


class History:
    """The progress of each epoch, or of every `stride`-th one if all would take too much memory.

    It is indexed as the list that a script appends to: by the epoch minus 1.
    """

    def __init__(self) -> None:
        self.stride = 1
        self._snapshots: list[TrainingProgress] = []
        self._max_length = 0

    def append(self, progress: TrainingProgress) -> None:
        if not self._snapshots:
            weight_count = sum(theta.size for theta in progress.build_model().thetas_)
            self._max_length = max(MAX_HISTORY_WEIGHTS // weight_count, 2)
        index = len(progress["train"]) - 2  # the curve starts before the first epoch
        if index % self.stride == 0:
            self._snapshots.append(progress)
        if len(self._snapshots) > self._max_length:
            self._snapshots, self.stride = self._snapshots[::2], 2 * self.stride

    def __getitem__(self, index: int) -> TrainingProgress:
        return self._snapshots[index // self.stride]


class Training(NamedTuple):
    """A finished or stopped training."""

    evaluation: SplitResult  # of the weights that it kept
    history: History
    is_stopped: bool

    @property
    def network(self) -> NetworkClassifier:
        return self.evaluation.model.value.classifier

    def find_stored_epoch(self, epoch: int) -> int:
        """Return the last epoch up to this one that the history holds. 0 stays 0."""
        epoch = min(epoch, self.network.n_epochs_)
        return epoch and epoch - (epoch - 1) % self.history.stride


class NetworkView(JobView, ClassifierView):
    page = "Network"
    grid = "confusion curves 6fr \n diagram diagram 7fr / 2fr 3fr"

    def __init__(self, store: Store, channel: Channel) -> None:
        super().__init__(store, channel)
        self.player = Player(channel, value=0)
        self.player.on_change = lambda epoch: self.update_settings(epoch=epoch)
        self.player.show_epochs(0, 0, 0)
        summary, *others = self.results.children
        self.results.set_children([summary, self.player, *others])

    def add_controls(self, form: Form, state: AppState) -> None:
        self.add_method_controls(form, state)
        rows = format_test_sample_labels(state)
        form.add_choice("row", "Test row", rows, "The sample that the diagram shows.")
        self.add_pin_button(form, state)

    def update_settings(self, **changes: Any) -> None:
        """Store the values. Another network starts at its best epoch."""
        state, settings = self.store.state, self.form.values
        if self.build_method(state, settings | changes) != self.build_method(state, settings):
            changes["epoch"] = 0
        super().update_settings(**changes)

    def add_method_controls(self, form: Form, state: AppState) -> None:
        default = NetworkClassifier()
        epoch = form.add_setting("epoch", 0, lambda epoch: type(epoch) is int and epoch >= 0)
        self.player.set_properties(value=epoch)
        help = "In each layer."
        form.add_number("neurons", "Hidden neurons", (1, 350), help, 10)
        form.add_number("layers", "Hidden layers", (1, 3), "", 1)
        add_registry_choice(form, "network", "Type", NETWORKS, default.network)
        labels = {key: f"{key}: {trainer.name}" for key, trainer in TRAINERS.items()}
        trainer = TRAINERS[
            add_registry_choice(form, "trainer", "Trainer", TRAINERS, default.trainer, labels)
        ]
        if "rate" in trainer.options:
            helps = {"auto": "Estimated from the initial curvature."}
            form.add_choice("learning_rate", "Learning rate", LEARNING_RATES, helps)
        if not trainer.regularizes:
            form.add_choice(
                "alpha", "Weight decay", WEIGHT_DECAYS, "More gives smoother boundaries."
            )
        form.add_number(
            "max_epochs", "Maximum epochs", (1, default.max_epochs), "", default.max_epochs
        )
        add_registry_choice(form, "activation", "Activation", ACTIVATIONS, default.activation)
        form.add_choice(
            "target",
            "Outputs",
            {"one_hot": "one-hot", "class_number": "the class number"},
            {
                "one_hot": "One output per class; the largest decides.",
                "class_number": "One output, rounded, as in the wine study.",
            },
        )

    def build_method(self, state: AppState, settings: Settings) -> Method:
        options = {name: settings[name] for name in ("network", "trainer", "activation", "target")}
        for name in "learning_rate", "alpha":
            if settings.get(name, "auto") != "auto":
                options[name] = float(settings[name])
        if settings["max_epochs"] != NetworkClassifier().max_epochs:
            options["max_epochs"] = settings["max_epochs"]
        sizes = (settings["neurons"],) * settings["layers"]
        return Method("network", hidden_layer_sizes=sizes, **options)

    def get_job(self, state: AppState, settings: Settings) -> tuple[Any, ...]:
        return self.build_method(state, settings), state.training, state.split_settings, state.seed

    @cancel_on(None)  # Stop ends the training through its callback, which keeps the weights
    def run_job(
        self, job: tuple[Any, ...], state: AppState, publish: Callable[..., None]
    ) -> Training:
        method, history, is_stopped = job[0], History(), False

        def report_epoch(progress: TrainingProgress) -> bool:
            nonlocal is_stopped
            if self.worker.is_replaced:
                raise Cancelled
            history.append(progress)
            publish(progress)
            return (is_stopped := self.worker.is_cancelled)

        train, options = state.recorded_split.train, _get_fit_options(state)
        model = wc.fit_model(method, train, **options, callback=report_epoch)
        if is_stopped:  # training for the same number of epochs gives the same weights
            method = method.replace(max_epochs=model.value.classifier.n_epochs_)
            model = record_equivalent(model.value, wc.fit_model, method, train, **options)
        return Training(evaluate_model(state, model), history, is_stopped)

    def draw_result(
        self, state: AppState, settings: Settings, result: TrainingProgress | Training
    ) -> None:
        if not isinstance(result, Training):
            self.player.show_epochs(0, 0, 0)
            self._show_curves(result)
            self.summary.show_text(f"Training: epoch {len(result['train']) - 1}…")
            self.draw_progress(state, settings, result)
            return
        network, epoch = result.network, result.find_stored_epoch(settings["epoch"])
        method = self.build_method(state, settings)
        evaluation = _evaluate_epoch(state, result, method, epoch) if epoch else result.evaluation
        note = _describe_training(result, epoch) + format_imputation_note(state)
        self._show_curves(network.curves_, network.best_epoch_, network.loss_name_, epoch or None)
        self.draw_network(state, settings, evaluation, note)
        self.player.show_epochs(network.n_epochs_, network.best_epoch_, settings["epoch"])

    def draw_progress(
        self, state: AppState, settings: Settings, progress: TrainingProgress
    ) -> None:
        """Fill any cards besides the curves that follow a running training."""

    def draw_network(
        self, state: AppState, settings: Settings, evaluation: SplitResult, note: str
    ) -> None:
        """Fill the summary and the cards besides the curves, from the weights of one epoch."""
        counts = evaluation.confusion.value
        self.show_confusion(counts)
        self._show_diagram(state, evaluation, settings["row"] * get_test_stride(state))
        self.summary.show_text(format_accuracy(counts), note, format_script(evaluation.confusion))

    def _show_error(self, message: str) -> None:
        self.player.show_epochs(0, 0, 0)
        super()._show_error(message)

    def _show_curves(self, curves: CurveValues, *figure_arguments: Any) -> None:
        self.cards["curves"].show_chart(
            "Learning curves",
            figures.learning_curves.spec(curves, *figure_arguments),
            pd.DataFrame(curves).rename_axis("epoch"),
            help="The loss after each epoch, without the weight decay term.",
        )

    def _show_diagram(self, state: AppState, evaluation: SplitResult, row: int) -> None:
        test, model, predicted = (
            state.split.test,
            evaluation.model.value,
            evaluation.predicted.value,
        )
        x = np.asarray(model.transform(test.take([row])).X)[0]
        inputs = model.data.categories.get_expanded_names(test.X)
        units = [
            (layer_index, unit_index + 1, z, a)
            for layer_index, layer in enumerate(model.classifier.trace(x))
            for unit_index, (z, a) in enumerate(zip(layer.z, layer.a, strict=True))
        ]
        self.cards["diagram"].show_chart(
            f"Sample {test.X.index[row]} (class {test.labels[row]}, predicted {predicted[row]}) "
            "at each layer. Lines are the largest weights: red positive, blue negative.",
            figures.network_diagram.spec(model.classifier, x, inputs),
            pd.DataFrame(units, columns=["layer", "unit", "z", "a"]),
        )


class NetworkRegionsView(RegionsView, NetworkView):
    grid = "regions neurons 8fr \n regions curves 7fr \n regions probabilities 5fr / 4fr 3fr"

    def draw_progress(
        self, state: AppState, settings: Settings, progress: TrainingProgress
    ) -> None:
        network, train = progress.build_model(), state.split.train
        if train.categorical_features:
            network = make_pipeline(CategoryEncoder().fit(train.X), network).value
        model = Model(network, train, self.build_method(state, settings))
        self._show_neurons(state, settings, model)
        self.show_regions(state, settings, omit_argument(model), lambda _: None)

    def draw_network(
        self, state: AppState, settings: Settings, evaluation: SplitResult, note: str
    ) -> None:
        self._show_neurons(state, settings, evaluation.model.value)
        # There are no checkpoints, because the regions of a stopped training must be drawn too.
        self.show_result(state, settings, evaluation, lambda _: None, note)

    def _show_neurons(self, state: AppState, settings: Settings, model: Model) -> None:
        index, rows = self.get_plane(state, settings).build_grid(MAP_SIZE)
        layers = model.classifier.compute_activations(model.transform(rows.value).X)
        figure = figures.plot_neuron_maps.spec(layers)
        names = [
            f"layer {layer_number}, neuron {unit_index + 1}"
            for layer_number, layer in enumerate(layers, start=1)
            for unit_index in range(layer.shape[1])
        ]
        map_count = len(figure["data"][0]["text"])
        subset = f" ({map_count} of {len(names):,})" if map_count < len(names) else ""
        self.cards["neurons"].show_chart(
            f"Hidden neurons{subset}: red +, blue −",
            figure,
            pd.DataFrame(np.hstack(layers), index.value, names).swaplevel().reset_index(),
            help="Each neuron's activation over the plane of the decision regions.",
        )


def _get_fit_options(state: AppState) -> dict[str, Any]:
    return {"random_state": state.seed, "validation": state.recorded_split.validation}


@cache_by("split_settings", "seed")
def _evaluate_epoch(state: AppState, training: Training, method: Method, epoch: int) -> SplitResult:
    """Return the results of this epoch's weights, recorded as a fit that keeps its history."""
    history = Recorded(training.history, ("[]",)).assign_to("history")
    options = _get_fit_options(state) | {"callback": history.append}
    fitted, train = training.evaluation.model.value, state.recorded_split.train
    model = record_equivalent(fitted, wc.fit_model, method, train, **options).assign_to("model")
    network = history[epoch - 1].build_model()
    pipeline = make_pipeline(model.estimator[:-1], network).assign_to("pipeline")
    return evaluate_model(state, scripts.replace(model, estimator=pipeline))


def _describe_training(training: Training, epoch: int) -> str:
    network = training.network
    if epoch:
        return (
            f"These are the weights after epoch {epoch}; the training kept those of epoch "
            f"{network.best_epoch_}."
        )
    epochs = format_count(network.n_epochs_, "epoch")
    ending = f"stopped after {epochs} because {network.stop_reason_}"
    if training.is_stopped:
        ending = f"was stopped by the user after {epochs}"
    weight_count = sum(theta.size for theta in network.thetas_)
    text = f"Training {ending}; the {weight_count:,} weights are those of epoch "
    text += f"{network.best_epoch_}."
    if network.effective_parameters_ is not None:
        text += f" {network.effective_parameters_:.0f} of them are effective."
    return text
