"""The methods that Compare ranks, and the menu that chooses one of them for new samples."""

from functools import cache

from wineclass.core.text import format_count
from wineclass.evaluation.comparison import default_methods
from wineclass.models.methods import Method
from wineclass.ui.form import Form
from wineclass.ui.state import AppState, Store
from wineclass.ui.state.application import DEFAULT_METHOD


@cache
def _list_default_methods() -> dict[str, Method]:
    return {method.name: method for method in default_methods()}


def list_methods(state: AppState) -> dict[str, Method]:
    """Return the default methods and the pinned ones, by name."""
    defaults = _list_default_methods()
    pins = {get_pin_name(pin): pin.replace(preprocessing=None) for pin in state.table.pins}
    return defaults | pins | defaults


def get_pin_name(pin: Method) -> str:
    """Return the name without preprocessing, which the table's own steps replace."""
    return pin.replace(preprocessing=None).name


def add_method_choice(form: Form, store: Store) -> None:
    """Add the menu of `TableState.method`. A model file allows no choice."""
    state = store.state
    selected = state.base_method if state.loaded_model else state.table.method or DEFAULT_METHOD
    if "priors" in selected.settings and (state.priors is not None or state.estimates_priors):
        selected = selected.replace(priors=None)  # the Priors menu has replaced them
    methods = list_methods(state) | {selected.name: selected}  # its pin may have been removed

    step_count = len(state.preprocessing)

    def select_method(name: str) -> None:
        store.update_table(method=methods[name])
        if "priors" in methods[name].settings:
            store.update_table(priors=None, estimate_priors=False)

    form.add_choice(
        "method",
        "Method",
        {name: name for name in methods},
        f"After {format_count(step_count, 'preprocessing step')}." if step_count else "",
        selected.name,
        disabled_reason=f"As saved in {state.training.source.name}." if state.loaded_model else "",
        on_change=select_method,
    )
