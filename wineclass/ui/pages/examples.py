"""The controls that open a tutorial's training table and its batches of samples."""

from functools import partial

from wineclass.ui.form import Form
from wineclass.ui.state import DataSource, SampleDraft, Store

# By tutorial: its button, the button's help, and the view of New samples that does its job.
TUTORIALS = {
    "oils": ("Try the oil spectra", "Is each bottle what its label says?", "Claims"),
    "catalogue": ("Try the sky catalogue", "Select quasars at a stated purity.", "Selection"),
}
BATCHES = {  # the subsets that are loaded as the samples and as the controls
    "the samples": ("samples", None),
    "a drifted batch": ("drifted", None),
    "that batch, with controls": ("drifted", "controls"),
}


def add_tutorial_buttons(form: Form, store: Store) -> None:
    """Add a button for each tutorial, which shows the result for its samples."""
    for index, table in enumerate(store.state.tables):
        if name := table.training.source.tutorial:
            label, help, _ = TUTORIALS[name]
            form.add_button(f"try_{name}", label, help, partial(_open_tutorial, store, index, name))


def add_example_batch_controls(form: Form, store: Store) -> None:
    """Add the tutorials' buttons while an example has no samples, and then a menu of batches."""
    table, source = store.state.table, store.state.training.source
    if not table.samples_source:
        if source.content.id.startswith("example "):
            add_tutorial_buttons(form, store)
    elif source.tutorial and not table.samples_source.is_file:
        loaded = [
            batch and batch.name.removeprefix(f"{source.tutorial} ")
            for batch in (table.samples_source, table.controls_source)
        ]
        selected = next((key for key, pair in BATCHES.items() if list(pair) == loaded), "")
        options = ({} if selected else {"": "choose…"}) | {key: key for key in BATCHES}
        load_batch = partial(_load_batch, store, source.tutorial)
        form.add_choice("batch", "Example batch", options, "", selected, on_change=load_batch)


def _open_tutorial(store: Store, table_index: int, name: str) -> None:
    store.update(table_index=table_index, rejected_table=None)
    if not store.state.table.samples_source:  # the user's own samples are not replaced
        _load_batch(store, name, next(iter(BATCHES)))
    store.open_page("New samples", TUTORIALS[name][-1])


def _load_batch(store: Store, name: str, batch: str) -> None:
    samples, controls = BATCHES[batch]
    store.update_table(
        samples_source=DataSource.from_example(name, samples),
        controls_source=DataSource.from_example(name, controls) if controls else None,
        rejected_samples=None,
        draft=SampleDraft(),
    )
