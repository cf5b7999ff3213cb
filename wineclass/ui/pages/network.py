"""A neural network, shown while it trains."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.cancellation import Cancelled, cancel_on
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.network import ACTIVATIONS, NETWORKS, TRAINERS, NetworkClassifier
from wineclass.network.classifier import TrainingProgress
from wineclass.ui import figures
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
from wineclass.ui.scripts import format_script, omit_argument, record_equivalent, wc
from wineclass.ui.state import AppState
from wineclass.ui.state.application import Settings
from wineclass.ui.view import JobView

LEARNING_RATES = {
    value: value for value in ["auto", "0.001", "0.01", "0.03", "0.1", "0.3", "1", "3", "10"]
}
WEIGHT_DECAYS = {
    value: value for value in ["auto", "0", "0.001", "0.01", "0.1", "1", "3", "10", "100"]
}
SLOW_EPOCH_SECONDS = 0.15

type CurveValues = Mapping[str, Sequence[float]]


class NetworkView(JobView, ClassifierView):
    page = "Network"
    grid = "confusion curves 6fr \n diagram diagram 7fr / 2fr 3fr"

    def add_controls(self, form: Form, state: AppState) -> None:
        self.add_method_controls(form, state)
        rows = format_test_sample_labels(state)
        form.add_choice("row", "Test row", rows, "The sample that the diagram shows.")
        self.add_pin_button(form, state)

    def add_method_controls(self, form: Form, state: AppState) -> None:
        default = NetworkClassifier()
        help = "In each layer."
        form.add_number("neurons", "Hidden neurons", (1, 350), help, 10)
        form.add_number("layers", "Hidden layers", (1, 3), "", 1)
        add_registry_choice(form, "network", "Type", NETWORKS, default.network)
        labels = {key: f"{trainer.name} ({key})" for key, trainer in TRAINERS.items()}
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
        method, is_slow = self.build_method(state, settings), settings.get("slow_motion", False)
        return method, is_slow, state.training, state.split_settings, state.seed

    @cancel_on(None)  # Stop ends the training through its callback, which keeps the weights
    def run_job(
        self, job: tuple[Any, ...], state: AppState, publish: Callable[..., None]
    ) -> SplitResult:
        (method, is_slow, *_), is_stopped = job, False

        def report_epoch(progress: TrainingProgress) -> bool:
            nonlocal is_stopped
            if self.worker.is_replaced:
                raise Cancelled
            publish(progress, force_redraw=is_slow)
            if is_slow:
                time.sleep(SLOW_EPOCH_SECONDS)
            return (is_stopped := self.worker.is_cancelled)

        split = state.recorded_split
        options = {"random_state": state.seed, "validation": split.validation}
        model = wc.fit_model(method, split.train, **options, callback=report_epoch)
        if is_stopped:  # training for the same number of epochs gives the same weights
            method = method.replace(max_epochs=model.value.classifier.n_epochs_)
            model = record_equivalent(model.value, wc.fit_model, method, split.train, **options)
        return evaluate_model(state, model)

    def draw_result(
        self, state: AppState, settings: Settings, result: TrainingProgress | SplitResult
    ) -> None:
        if not isinstance(result, SplitResult):
            self._show_curves(result)
            self.summary.show_text(f"Training: epoch {len(result['train']) - 1}…")
            return
        network, counts = result.model.value.classifier, result.confusion.value
        self.show_confusion(counts)
        self._show_curves(network.curves_, network.best_epoch_, network.loss_name_)
        self._show_diagram(state, result, settings["row"] * get_test_stride(state))

        weight_count = sum(theta.size for theta in network.thetas_)
        effective_count = network.effective_parameters_
        self.summary.show_text(
            format_accuracy(counts),
            f"Training stopped after {network.n_epochs_} epochs because {network.stop_reason_}; "
            f"the {weight_count:,} weights are those of epoch {network.best_epoch_}."
            + ("" if effective_count is None else f" {effective_count:.0f} of them are effective.")
            + format_imputation_note(state),
            format_script(result.confusion),
        )

    def _show_curves(self, curves: CurveValues, *best_epoch_and_loss: Any) -> None:
        self.cards["curves"].show_chart(
            "Learning curves, without the weight decay term",
            figures.learning_curves.spec(curves, *best_epoch_and_loss),
            pd.DataFrame(curves).rename_axis("epoch"),
        )

    def _show_diagram(self, state: AppState, evaluation: SplitResult, row: int) -> None:
        test, model, predicted = (
            state.split.test,
            evaluation.model.value,
            evaluation.predicted.value,
        )
        x = np.asarray(model.transform(test.take([row])).X)[0]
        units = [
            (layer_index, unit_index + 1, z, a)
            for layer_index, layer in enumerate(model.classifier.trace(x))
            for unit_index, (z, a) in enumerate(zip(layer.z, layer.a, strict=True))
        ]
        self.cards["diagram"].show_chart(
            f"Sample {test.X.index[row]} (class {test.labels[row]}, predicted {predicted[row]}) "
            "at each layer. Lines are the largest weights: red positive, blue negative.",
            figures.network_diagram.spec(model.classifier, x, test.features),
            pd.DataFrame(units, columns=["layer", "unit", "z", "a"]),
        )


class NetworkRegionsView(RegionsView, NetworkView):
    grid = "regions probabilities 2fr \n regions curves 3fr / 2fr 1fr"

    def add_controls(self, form: Form, state: AppState) -> None:
        form.add_checkbox("slow_motion", "Train in slow motion", "Draws every epoch.")
        super().add_controls(form, state)

    def draw_result(
        self, state: AppState, settings: Settings, result: TrainingProgress | SplitResult
    ) -> None:
        # There are no checkpoints, because the regions of a stopped training must be drawn too.
        if isinstance(result, SplitResult):
            network = result.model.value.classifier
            self._show_curves(network.curves_, network.best_epoch_, network.loss_name_)
            self.show_result(state, settings, result, lambda _: None)
        else:
            super().draw_result(state, settings, result)
            model = Model(
                result.build_model(), state.split.train, self.build_method(state, settings)
            )
            self.show_regions(state, settings, omit_argument(model), lambda _: None)
