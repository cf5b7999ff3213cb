"""Features that are computed from the table's columns, such as colors and ratios."""

from copy import replace
from functools import partial
from typing import Any, Literal

import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.core.text import format_count, format_names
from wineclass.data.expressions import (
    build_adjacent_expressions,
    parse_definition,
    parse_expression,
    quote_name,
)
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import format_cell, mark_limits
from wineclass.ui.messages import format_error
from wineclass.ui.scripts import format_script
from wineclass.ui.state import AppState, TrainingTable
from wineclass.ui.state.application import Settings
from wineclass.ui.view import NextStep, View

PREVIEW_ROWS = 50
MAX_SHORTCUT_FEATURES = 50  # the error covariances grow with the square of this
SYNTAX_HELP = (
    "Write NAME = EXPRESSION with + − * / ^, parentheses, log10, log, exp, sqrt and abs. Put a "
    "column name that has spaces or symbols between backticks, as in `flux g`."
)


class DerivedFeaturesView(View):
    page = "Your table"
    title = "Derived features"
    grid = "derived plot 1fr \n preview plot 1fr / 1fr 1fr"
    min_classes = 1
    needs_numbers = True

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Next, look at the features that you have chosen.", "Data")

    def add_controls(self, form: Form, state: AppState) -> None:
        if state.training.source.model:
            raise InputError("A model file has its own features, which cannot be changed.")
        inputs = _list_shortcut_inputs(state.training)
        example = f"ratio = {' / '.join(map(quote_name, inputs[:2]))}"
        form.add_text(
            "definition", "New feature", "Press Enter for a preview.", placeholder=example
        )
        form.add_button("add", "Add the feature", "", self._add_definition)
        if 2 <= len(inputs) <= MAX_SHORTCUT_FEATURES:
            help = "Each feature in use minus the next, as in u − g."
            form.add_button(
                "colors", "Add adjacent colors", help, partial(self._add_pairs, "color")
            )
            help = "Each feature in use divided by the next."
            form.add_button(
                "ratios", "Add adjacent ratios", help, partial(self._add_pairs, "ratio")
            )
        if state.training.derived_features:
            help = "Samples still need the columns that these are computed from."
            form.add_button("only_derived", "Use only derived ones", help, self._drop_inputs)

    def draw(self, state: AppState, settings: Settings) -> None:
        training, problem = state.training, ""
        table, definitions = training.extended_table.numeric, dict(training.derived_features)
        rows = pd.DataFrame(definitions.items(), columns=["feature", "expression"])
        if definitions:
            self.cards["derived"].show_table("Derived features", rows.assign(remove=False), rows)
        else:
            self.cards["derived"].show_text("No derived features yet", SYNTAX_HELP)
        sentence = f"{table.name} has {format_count(len(definitions), 'derived feature')}."
        names = list(definitions)
        if text := settings["definition"].strip():
            try:
                name, expression = parse_definition(text)
                table = training.extended_table.derive({name: expression}).numeric
            except InputError as error:
                problem = format_error(error)
            else:
                names.append(name)
                missing_count = table.X[name].isna().sum()
                sentence = (
                    f"Preview: “{name}” ranges from {table.X[name].min():.4g} to "
                    f"{table.X[name].max():.4g}, and is missing in "
                    f"{format_count(missing_count, 'row')}. Add it to use it."
                )
        shown = table.take(slice(PREVIEW_ROWS)).select(names[::-1] or table.features[:10])
        preview = mark_limits(shown)
        if shown.errors is not None:
            preview = preview.map(format_cell)
            preview += shown.errors.map(lambda e: f" ± {e:.2g}" if e > 0 else "").to_numpy()
        self.cards["preview"].show_table("The first rows", preview)
        axes = list(dict.fromkeys([*names[::-1], *training.ranked_features, *table.features]))[:2]
        x, y = axes[-1], axes[0]
        rows_with_class = table.labelled(training.unlabelled_class)
        data = replace(rows_with_class, y=training.recorded_labelled_rows.value.labels)
        self.cards["plot"].show_chart(f"{y} against {x}", figures.feature_pair.spec(data, x, y))
        note = f"In use: {format_names(state.data.features, 12)}. Errors carry their correlations."
        script = format_script(state.recorded_data.X)
        self.summary.show_text(
            problem or sentence, SYNTAX_HELP if problem else note, script, bool(problem)
        )

    def edit_derived(self, row: int, **_: Any) -> None:
        training = self.store.state.training
        name = self.cards["derived"].numbers["feature"].iloc[row]  # as drawn, which may lag
        derived = tuple(pair for pair in training.derived_features if pair[0] != name)
        for other, expression in derived:
            if name in parse_expression(expression).columns:
                raise InputError(f"“{other}” is computed from “{name}”: remove it first.")
        dropped = tuple(other for other in training.dropped_features if other != name)
        self.store.update_training(
            derived_features=derived,
            dropped_features=() if training.dataset.features == [name] else dropped,
            logged_features=tuple(other for other in training.logged_features if other != name),
        )

    def _add_definition(self) -> None:
        name, expression = parse_definition(self.form.values["definition"])
        if duplicate := self._find_duplicate(expression):
            raise InputError(f"The feature “{duplicate}” already has this expression.")
        self._add_features({name: expression})
        self.update_settings(definition="")

    def _add_pairs(self, kind: Literal["color", "ratio"]) -> None:
        inputs = _list_shortcut_inputs(self.store.state.training)
        pairs = build_adjacent_expressions(inputs, kind).items()
        self._add_features({name: text for name, text in pairs if not self._find_duplicate(text)})

    def _find_duplicate(self, expression: str) -> str | None:
        parsed, derived = parse_expression(expression), self.store.state.training.derived_features
        return next((name for name, text in derived if parse_expression(text) == parsed), None)

    def _add_features(self, expressions: dict[str, str]) -> None:
        training = self.store.state.training
        training.extended_table.derive(expressions)  # refuses a name that exists
        definitions = dict(training.derived_features) | expressions
        self.store.update_training(derived_features=tuple(definitions.items()))

    def _drop_inputs(self) -> None:
        features = self.store.state.training.source.table.numeric.features
        self.store.update_training(dropped_features=tuple(features))


def _list_shortcut_inputs(training: TrainingTable) -> list[str]:
    features = training.source.table.numeric.features
    return [name for name in features if name not in training.dropped_features] or features
