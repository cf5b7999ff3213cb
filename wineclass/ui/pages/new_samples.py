"""The controls that every view of the New samples page has."""

from contextlib import suppress
from copy import replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.inference.batch import BatchRecord
from wineclass.inference.batch_check import BatchCheck, check_batch
from wineclass.inference.classify import ESTIMATE_PRIORS
from wineclass.inference.verify import TRUTH_NAMES
from wineclass.io import SampleChunks
from wineclass.io.values.extras import MISSING_VALUES_COLUMN
from wineclass.io.writing import encode_frame
from wineclass.models.screening import describe_shifted_features
from wineclass.ui.form import Form
from wineclass.ui.formatting import mark_limits
from wineclass.ui.pages.decision_controls import add_error_box
from wineclass.ui.pages.examples import add_example_batch_controls
from wineclass.ui.pages.read_options import add_error_unit_menus, add_read_options, reject_file
from wineclass.ui.report import build_report
from wineclass.ui.result_tables import COLUMN_MEANINGS, format_results
from wineclass.ui.scripts import Recorded, omit_argument, wc
from wineclass.ui.state import AppState, DataSource, SampleDraft, cache_by
from wineclass.ui.state.application import (
    CONTROLS_KEY,
    MODEL_KEY,
    SAMPLES_KEY,
    Progress,
    Settings,
    ignore_progress,
)
from wineclass.ui.view import View
from wineclass.ui.widgets.card import MAX_ROWS

READ_OPTIONS = "decimal", "transpose", "coverage_factor", "sheet", "encoding"
OUTPUT_FORMATS = {
    ".csv": "CSV",
    ".tsv": "TSV",
    ".xlsx": "Excel",
    ".parquet": "Parquet",
    ".fits": "FITS",
    ".vot": "VOTable",
    ".ecsv": "ECSV",
}
MAX_MENU_COLUMNS = 200
CLAIM_WORDS = "claim", "declared"  # in the name of a column of claims


class SamplesView(View):
    """A subclass overrides `add_view_controls` and `draw_samples`, and has at least two cards.

    Attributes
    ----------
    purpose : str
        What the view does with samples, in the sentence that asks for them.
    table_card : str
        The card of the view's table, which shows an example until there are samples.
    """

    page = "New samples"
    shares_settings = True
    purpose: str
    table_card: str
    _shows_invitation = False

    def add_view_controls(self, form: Form, state: AppState) -> None:
        """Add the controls that only this view has."""

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        """Draw from `state.samples` and `state.model`, and call `show_summary`."""
        raise NotImplementedError

    def add_controls(self, form: Form, state: AppState) -> None:
        table = state.table
        rejected = table.rejected_samples
        source = rejected.source if rejected else table.samples_source
        help = "" if source else "Columns are matched to the table's by name, in any order."
        form.add_upload("upload", "Upload samples…", help, self._open_new_samples)
        if source:
            add_error_unit_menus(form, source, rejected, self._open_samples)
        add_example_batch_controls(form, self.store)
        self._add_controls_upload(form, state)
        add_error_box(form, self.store)
        self.add_view_controls(form, state)
        if rejected:
            discard = partial(self.store.update_table, rejected_samples=None)
            form.add_button("discard", f"Discard {rejected.source.name}", "", discard)
        elif source:
            remove = partial(self._remove_source, "samples_source")
            form.add_button("remove", f"Remove {source.name}", "", remove)
        for field, removed in table.removed_sources.items():
            if not getattr(table, field):
                restore = partial(self._set_source, field, removed)
                form.add_button(f"undo_{field}", f"Undo removing {removed.name}", "", restore)
        if source and source.is_file:
            is_changed = bool(source.options.keys() & READ_OPTIONS)
            if rejected or form.add_checkbox("options", "Reading options", "", is_changed):
                add_read_options(form, source, READ_OPTIONS, self._open_samples)

    def add_replicates_checkbox(self, form: Form, state: AppState) -> None:
        """Add the setting "per_sample", if the samples have replicates."""
        with suppress(InputError):  # the draw reports it
            if state.has_samples and state.samples.groups is not None:
                form.add_checkbox("per_sample", "One result per sample", "", True)

    def add_output_controls(self, form: Form, state: AppState, name: str, label: str) -> None:
        """Add the controls of the file that `offer_results` offers."""
        if (source := state.table.samples_source) and source.is_file:
            kept = source.options.get("keep", [])

            def toggle_column(column: str) -> None:
                others = [other for other in kept if other != column]
                keep = others if column in kept else [*others, column]
                self._open_samples(source.with_options(keep=keep))

            options = {"": ", ".join(kept) or "none"}
            for column in dict.fromkeys([*kept, *list_other_columns(state, with_features=True)]):
                options[column] = f"{'remove' if column in kept else 'add'} {column}"
            if len(options) > 1:
                form.add_choice("keep", "Kept columns", options, "", on_change=toggle_column)
        form.add_choice("format", "File format", OUTPUT_FORMATS, "")
        self.add_download(name, label, "")

    def offer_results(
        self, name: str, results: pd.DataFrame, state: AppState, settings: Settings
    ) -> None:
        suffix = settings["format"]
        create_content = partial(encode_frame, results, suffix, state.samples.units)
        self.downloads[name].offer_file(f"{name}{suffix}", create_content)

    def draw(self, state: AppState, settings: Settings) -> None:
        had_invitation, self._shows_invitation = self._shows_invitation, not state.has_samples
        if state.has_samples:
            if had_invitation:  # or it would outlast the upload
                self.summary.show_text(f"Working on {state.samples.name}…")
            self.draw_samples(state, settings)
            return
        rejected = state.table.rejected_samples
        kind = "model file" if state.training.source.model else "training table"
        name = state.training.source.name
        invitation = f"Upload samples to {self.purpose}. The {kind} is {name}."
        self.summary.show_text(rejected.message if rejected else invitation, problem=bool(rejected))
        example_card = self.cards[self.table_card]
        first, *others = (card for card in self.cards.values() if card is not example_card)
        feature = next(iter(state.data.take(slice(1)).raw.numeric.features), "x")
        first.show_text(
            "What the file should hold",
            "It needs one column per feature. Rows that share an id are replicates of one sample, "
            "and a column named “declared” holds the class that each one claims.",
            f"State errors in columns such as “{feature}_err”, or in the cell, as in 12.3 ± 0.2. "
            "Write a value below a detection limit as <0.05, and leave a missing value empty.",
        )
        for card in others:
            card.show_text("No samples yet")
        example = mark_limits(state.data.take(slice(3)).raw)[state.data.input_features]
        example_card.show_table("An example (download the CSV as a template)", example)

    def show_summary(
        self,
        state: AppState,
        sentence: str,
        note: str,
        script: str,
        record: BatchRecord,
        highlight: str = "",
    ) -> None:
        """Show the result, below a banner if the batch or its units make it doubtful."""
        warning = describe_doubts(state, record)
        if rejected := state.table.rejected_samples:
            note = f"The previous samples are still shown. {sentence}"
            self.summary.show_text(rejected.message, note, script, problem=True, warning=warning)
            return
        note = note if warning else f"{record.describe_batch()} {note}"
        self.summary.show_text(sentence, note, script, warning=warning, highlight=highlight)

    def show_results(
        self, name: str, title: str, record: BatchRecord, rows: np.ndarray, numbers: pd.DataFrame
    ) -> None:
        """Fill a card with the record's results at the positions `rows`; its CSV is `numbers`."""
        cells, severities = format_results(record, rows[:MAX_ROWS])
        self.cards[name].show_table(
            title,
            cells,
            numbers,
            severities=severities,
            column_help=COLUMN_MEANINGS,
            row_count=len(rows),
        )

    def _add_controls_upload(self, form: Form, state: AppState) -> None:
        if source := state.table.controls_source:
            remove = partial(self._remove_source, "controls_source")
            form.add_button("remove_controls", f"Remove {source.name}", "The controls.", remove)
        elif state.has_samples:
            help = "Samples of known class."
            form.add_upload("controls", "Upload controls…", help, self._open_controls)

    def _open_controls(self, source: DataSource) -> None:
        state = self.store.state
        state = state.with_table(replace(state.table, controls_source=source))
        _ = state.data_with_controls  # an unusable file raises InputError, and changes nothing
        self.store.update_table(controls_source=source)

    def _open_new_samples(self, source: DataSource) -> None:
        """Open an upload, and keep its coordinates, without which a result could not be located."""
        with suppress(InputError):  # `_open_samples` reports it
            reader = SampleChunks(
                cast(bytes, source.content.value), self.store.state.data, name=source.name
            )
            source = source.with_options(keep=reader.list_coordinates())
        self._open_samples(source)

    def _open_samples(self, source: DataSource) -> None:
        previous = self.store.state
        self._set_source("samples_source", source)
        try:
            _ = self.store.state.samples
        except InputError as error:
            self.store.state = previous
            self.store.update_table(rejected_samples=reject_file(source, error))

    def _remove_source(self, field: str) -> None:
        table = self.store.state.table
        if source := getattr(table, field):  # a second click finds none
            self.store.update_table(removed_sources=table.removed_sources | {field: source})
            self._set_source(field, None)

    def _set_source(self, field: str, source: DataSource | None) -> None:
        """Set the `TableState` field "samples_source" or "controls_source"."""
        self.store.update_table(**{field: source}, rejected_samples=None)
        if field == "samples_source" and self.store.state.table.draft.origin == "new":
            self.store.update_table(draft=SampleDraft())


def list_other_columns(state: AppState, with_features: bool = False) -> list[str]:
    """Return the ignored columns of the uploaded samples, and optionally their features."""
    with suppress(InputError):  # the draw reports it
        if state.table.samples_source and (reading := state.samples.reading):
            features = reading.get_columns("feature") if with_features else []
            return [*reading.get_columns("ignored"), *features][:MAX_MENU_COLUMNS]
        if state.has_samples and (extra := state.samples.extra_columns) is not None:
            return extra.columns.drop(MISSING_VALUES_COLUMN, errors="ignore").tolist()
    return []


def find_claim_column(state: AppState, *other_words: str) -> str:
    """Return the samples' first column whose name has a word of claims or `other_words`, or ""."""
    words = *CLAIM_WORDS, *other_words
    columns = (name for name in list_other_columns(state) if name.casefold() not in TRUTH_NAMES)
    return next((name for name in columns if any(word in name.casefold() for word in words)), "")


@cache_by(CONTROLS_KEY, *SAMPLES_KEY)
def list_sample_warnings(state: AppState) -> list[str]:
    return describe_shifted_features(state.data_with_controls, state.samples)


def describe_doubts(state: AppState, record: BatchRecord) -> str:
    """Return the record's `batch_warning`, or else the first warning on the samples, or ""."""
    return record.batch_warning or next(iter(list_sample_warnings(state)), "")


@cache_by("preprocessing", CONTROLS_KEY, *SAMPLES_KEY)
def check_samples(state: AppState) -> BatchCheck:
    return check_batch(state.data_with_controls, state.samples, state.preprocessing)


def record_classification(
    state: AppState,
    per_sample: bool = False,
    needs_mix: bool = False,
    progress: Progress = ignore_progress,
) -> Recorded:
    """Return the one `classify_samples` that Verdicts, Fractions, Selection and reports show."""
    if state.uses_uncertainty and not state.estimates_priors:  # it estimates its own mix if it can
        record = _classify_samples(state, per_sample, False, progress=progress)
        if record.value.mix or not needs_mix:
            return record
    has_mix = needs_mix or state.estimates_priors
    return _classify_samples(state, per_sample, has_mix, progress=progress)


@cache_by(*MODEL_KEY, max_size=2)
def _classify_samples(
    state: AppState, per_sample: bool, has_mix: bool, *, progress: Progress
) -> Recorded:
    typed_priors = state.priors if state.uses_uncertainty else None
    options = {
        "priors": ESTIMATE_PRIORS if state.estimates_priors else typed_priors,
        "per_sample": per_sample,
        "mix": state.record_mix(progress=progress) if has_mix else None,
    }
    return wc.classify_samples(
        state.recorded_base_model,
        state.recorded_samples,
        **{name: value for name, value in options.items() if value},
        error=omit_argument(state.assumed_error),  # the samples have it; the report states it
        progress=progress,
    ).assign_to("record")


def encode_report(record: BatchRecord) -> bytes:
    return build_report(record=record).encode()


def describe_replicates(results: pd.DataFrame) -> str:
    """Return a sentence, if the results combine replicates."""
    if "replicates_disagree" not in results:
        return ""
    count = results["replicates_disagree"].sum()
    return f"The replicates of {count:,} disagree." if count else "All replicates agree."
