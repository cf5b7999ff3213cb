"""The significance level and the assumed error, which several views and the model file share."""

from wineclass.ui.form import Form
from wineclass.ui.state import Store


def add_alpha_box(form: Form, store: Store) -> None:
    """Add the box of `TableState.alpha`."""
    alpha = store.state.table.alpha
    form.add_number(
        "alpha",
        "Significance level α",
        (min(alpha, 0.001), max(alpha, 0.5)),  # a model file may hold any level
        "The rate of false rejections.",
        alpha,
        step=0.001,
        slider=False,
        on_change=lambda alpha: store.update_table(alpha=alpha),
    )


def add_error_box(form: Form, store: Store) -> None:
    """Add the box of `TableState.error_percent`. A model file's own error allows no choice."""
    state, help = store.state, "Where none is stated."
    if state.saved_error is not None:
        text, reason = str(state.saved_error), f"As saved in {state.training.source.name}."
        form.add_choice(
            "saved_error", "Assumed error", {text: text}, help, text, disabled_reason=reason
        )
        return
    form.add_number(
        "error_percent",
        "Assumed error, %",
        (0, 1000),
        help,
        state.table.error_percent,
        step=0.5,
        slider=False,
        on_change=lambda percent: store.update_table(error_percent=percent),
    )
