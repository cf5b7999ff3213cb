"""What the pages of the four classifiers share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from wineclass.metrics import METRICS
from wineclass.models.methods import Method
from wineclass.preprocessing.scaling import SCALINGS
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.scripts import Recorded, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import Settings
from wineclass.ui.view import View

MAX_TEST_SAMPLES = 200
MAX_FAST_TRAINING_ROWS = 30_000  # with more, half as many test samples keep a slider quick
CONFUSION_TITLE = "Confusion matrix of the test rows"
SCALING_LABELS = {"auto": "the metric's default"} | {
    name: label[0].lower() + label[1:] for name, label in SCALINGS.items()
}


class SplitResult(NamedTuple):
    """A model fitted on the training rows, with its results on the test rows."""

    model: Recorded
    predicted: Recorded
    confusion: Recorded

    @property
    def accuracy(self) -> float:
        counts = self.confusion.value.to_numpy()
        return float(counts.trace() / counts.sum())


class ClassifierView(View):
    """A view of one method, which the user can pin to the Compare page."""

    shares_settings = True

    def add_method_controls(self, form: Form, state: AppState) -> None:
        """Add the controls that `build_method` reads, which all views of the page have."""
        raise NotImplementedError

    def build_method(self, state: AppState, settings: Settings) -> Method:
        """Return the method that the controls describe."""
        raise NotImplementedError

    def add_pin_button(self, form: Form, state: AppState) -> None:
        method, pins = self.build_method(state, form.values), state.table.pins
        if method in pins:
            label, help = "Unpin from Compare", "These settings are on the Compare page."
            pins = tuple(pin for pin in pins if pin != method)
        else:
            label, help = "Pin to Compare", "Cross-validates these settings on that page."
            pins = (*pins, method)
        form.add_button("pin", label, help, lambda: self.store.update_table(pins=pins))

    def show_confusion(self, counts: pd.DataFrame, title: str = CONFUSION_TITLE) -> None:
        self.cards["confusion"].show_chart(title, figures.confusion_matrix.spec(counts), counts)


def fit_and_evaluate(state: AppState, method: Method, **fit_params: Any) -> SplitResult:
    split = state.recorded_split
    model = wc.fit_model(method, split.train, **{"random_state": state.seed, **fit_params})
    return evaluate_model(state, model)


def evaluate_model(state: AppState, model: Recorded) -> SplitResult:
    model, test = model.assign_to("model"), state.recorded_split.test
    predicted = model.predict(test).assign_to("predicted")
    return SplitResult(model, predicted, count_predictions(state, test, predicted))


evaluate_method = cache_by("split_settings", "seed", max_size=16)(fit_and_evaluate)


def count_predictions(state: AppState, test: Recorded, predicted: Recorded) -> Recorded:
    """Return the confusion matrix, with every class of the table."""
    return wc.confusion(test.labels, predicted, state.recorded_data.classes)


def subsample_rows(rows: Recorded, stride: int) -> Recorded:
    return rows.take(slice(None, None, stride)) if stride > 1 else rows


def get_test_stride(state: AppState) -> int:
    is_large = len(state.split.train) > MAX_FAST_TRAINING_ROWS
    return -(-len(state.split.test) // (MAX_TEST_SAMPLES // 2 if is_large else MAX_TEST_SAMPLES))


@cache_by("split_settings", "seed")
def select_test_samples(state: AppState) -> Recorded:
    """Return evenly spaced test rows, few enough for a menu and for a quick slider."""
    return subsample_rows(state.recorded_split.test, get_test_stride(state)).assign_to("test")


@cache_by("split_settings", "seed")
def format_test_sample_labels(state: AppState) -> dict[int, str]:
    test = select_test_samples(state).value
    rows = enumerate(zip(test.X.index, test.labels, strict=True))
    return {index: f"{name} (class {label})" for index, (name, label) in rows}


def format_imputation_note(state: AppState) -> str:
    if not (count := state.training.missing_value_count):
        return ""
    fills = "medians or level frequencies" if state.data.categorical_features else "medians"
    return f" The {count:,} missing values are imputed with the training rows' {fills}."


def get_class_options(state: AppState) -> dict[str, Any]:
    """Return the label of each class, by the name that a menu stores for it."""
    return {f"class {label}": label for label in state.training.classes}


def add_registry_choice(
    form: Form,
    name: str,
    label: str,
    registry: Mapping[str, Any],
    default: str,
    labels: Mapping[str, str] | None = None,
) -> str:
    """Add a menu of a registry's entries, with the selected entry's help."""
    helps = {key: entry.help for key, entry in registry.items()}
    return form.add_choice(name, label, labels or {key: key for key in registry}, helps, default)


def add_scaling_choice(form: Form, metric: str) -> None:
    options = dict(SCALING_LABELS)
    helps = dict.fromkeys(options, "Fitted on the training rows only.")
    helps["auto"] = f"For {metric}: {options[METRICS[metric].scaling]}."
    if METRICS[metric].nonnegative:
        del options["standard"]
        reason = f"Standardizing is unavailable: {metric} needs values of 0 or more."
        helps = {name: f"{text} {reason}" for name, text in helps.items()}
    form.add_choice("scaling", "Scaling", options, helps)
