"""The controls for a table's priors, which Uncertainty and New samples share."""

from wineclass.ui.figures.style import shorten_names
from wineclass.ui.form import Form
from wineclass.ui.state import Store
from wineclass.ui.widgets.controls import Priors


def add_prior_controls(form: Form, store: Store) -> None:
    state = store.state
    priors, classes = state.table.priors, state.data_with_controls.classes
    options: dict[bool | str, str] = {
        False: "as in the model file" if state.loaded_model else "the table's class sizes",
        True: "equal, or as typed",
    }
    if state.has_samples:
        options["estimate"] = "estimated"
    helps = dict.fromkeys(options, "How common each class is among the samples.")
    form.add_choice(
        "has_priors",
        "Priors",
        options,
        helps | {"estimate": "From the new samples, and for them only."},
        "estimate" if state.table.estimate_priors else priors is not None,
        on_change=lambda choice: store.update_table(
            priors={} if choice is True else None, estimate_priors=choice == "estimate"
        ),
    )
    if priors is not None:
        form.add_field(
            Priors,
            "priors",
            "",
            "Only their ratios matter.",
            lambda typed: store.update_table(priors=typed),
            names=list(shorten_names(map(str, classes), 12).items()),
            value={name: priors.get(name, 1.0) for name in map(str, classes)},
        )
