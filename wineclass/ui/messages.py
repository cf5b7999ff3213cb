"""Exceptions as messages for a page, which names its own controls."""

from wineclass.core.exceptions import InputError, Option

# The control that sets each parameter of the library. A hint about any other is omitted.
CONTROLS = {
    "label": "the Label menu",
    "delimiter": "the Delimiter menu",
    "decimal": "the Decimal menu",
    "header": "the Header row menu",
    "transpose": "the Samples menu",
    "sheet": "the Sheet box",
    "encoding": "the Encoding box",
    "text_features": "the checkbox “Use text columns”",
    "roles": "the column's role on Your table",
    "group": "the role “group” on Your table",
    "error_columns": "the error column's row on Your table",
    "coverage_factor": "the Stated errors menu",
    "priors": "the Priors menu",
    "scaling": "the Scaling menu",
    "error": "the Assumed error box",
    "purity": "the target purity",
    "keep": "the Kept columns menu",
}


def format_error(error: Exception) -> str:
    """Return the user's mistake in the page's terms, or a notice of any other exception."""
    if isinstance(error, InputError):
        return error.format_message(_format_control)
    return f"An unexpected error occurred in wineclass ({type(error).__name__}: {error})."


def _format_control(option: Option) -> str | None:
    if option.parameter == "roles" and option.value is not None:
        return f"the role “{option.value}” on Your table"
    return CONTROLS.get(option.parameter)
