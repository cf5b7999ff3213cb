"""The controls for a table's priors, which Uncertainty and New samples share."""

from typing import Any

from wineclass.core.text import format_percent, join_truncated
from wineclass.ui.figures.style import shorten_names
from wineclass.ui.form import Form
from wineclass.ui.state import Store
from wineclass.ui.widgets.controls import Priors


def add_prior_controls(form: Form, store: Store, can_estimate: bool = True) -> None:
    """Add the menu, which shows the priors in use. Only new samples can have estimated ones."""
    state = store.state.with_uncertainty()
    priors, classes = state.table.priors, state.data_with_controls.classes
    options: dict[bool | str, str] = {False: "the table's class sizes", True: "equal, or as typed"}
    helps = dict.fromkeys(options, "How common each class is.")
    own_priors = state.base_method.settings.get("priors")
    if state.loaded_model:
        options[False] = "as in the model file"
    elif own_priors is not None:
        options[False] = "as in the pinned method"
    if own_priors is not None:
        helps[False] = _format_priors(own_priors)
    if can_estimate and state.has_samples:
        options["estimate"], helps["estimate"] = "estimated", "From the new samples."
    form.add_choice(
        "has_priors",
        "Priors",
        options,
        helps,
        "estimate" if can_estimate and state.estimates_priors else priors is not None,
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


def _format_priors(priors: dict[Any, float] | str) -> str:
    if isinstance(priors, str):
        return "Equal for all classes."
    total = sum(priors.values()) or 1
    phrases = [f"{label}: {format_percent(prior / total, 0)}" for label, prior in priors.items()]
    return f"{join_truncated(phrases[:5], len(phrases))}."
