"""The model of the New samples page, with its validation scores, as a file to hand over."""

from functools import partial
from pathlib import PurePath

from wineclass.inference.model_file import encode_model
from wineclass.models.description import list_model_facts
from wineclass.models.storage import MODEL_SUFFIX, TRAINING_ROWS_NOTICE
from wineclass.ui.form import Form
from wineclass.ui.pages.decision_controls import add_alpha_box, add_error_box
from wineclass.ui.pages.method_choice import add_method_choice
from wineclass.ui.pages.priors import add_prior_controls
from wineclass.ui.scripts import Recorded, format_script, record_equivalent, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import MODEL_KEY, Progress, Settings
from wineclass.ui.view import NextStep, View


class ModelFileView(View):
    page = "New samples"
    title = "Model file"
    grid = "facts 1fr / 1fr"
    min_classes = 1

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("To use a model file later, upload it in place of a table.", "Your table")

    def add_controls(self, form: Form, state: AppState) -> None:
        if len(state.training.classes) > 1:
            add_method_choice(form, self.store)
            if state.uses_uncertainty:
                add_prior_controls(form, self.store)
        add_alpha_box(form, self.store)
        add_error_box(form, self.store)
        self.add_download("model", "Download the model", "It contains the training rows.")

    def draw(self, state: AppState, settings: Settings) -> None:
        recorded = _score_model(state, progress=self.checkpoint)
        alpha, error = state.table.alpha, state.assumed_error
        if (alpha, error) != (recorded.value.alpha, recorded.value.error):
            recorded = recorded.with_defaults(alpha=alpha, error=error).assign_to("model")
        model = recorded.value
        facts = list_model_facts(model)
        self.cards["facts"].show_text("The model", *map(": ".join, facts.items()))
        name = f"{PurePath(state.training.source.name).stem}{MODEL_SUFFIX}"
        self.downloads["model"].offer_file(name, partial(encode_model, model))
        sentence = "This model has no validation scores."
        if "Accuracy" in facts:
            sentence = f"{facts['Method']} has an accuracy of {facts['Accuracy']}."
        elif len(model.classes) == 1:
            sentence = "This model of one class verifies claims, and cannot classify."
        path = f"new_{name}" if state.loaded_model else name
        saved = record_equivalent(None, wc.save_model, recorded, path)  # the download does this
        script = format_script(recorded.scores, statements=[saved])
        self.summary.show_text(sentence, TRAINING_ROWS_NOTICE, script)


@cache_by(*MODEL_KEY)
def _score_model(state: AppState, *, progress: Progress) -> Recorded:
    model = state.recorded_model
    if model.value.scores:
        return model
    return wc.score_model(model, progress=progress).assign_to("model")
