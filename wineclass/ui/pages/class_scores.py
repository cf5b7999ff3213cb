"""One method's cross-validated scores for each class, and the features that it relies on."""

import pandas as pd

from wineclass.core.text import format_percent
from wineclass.preprocessing.channels import describe_axis
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import format_rates
from wineclass.ui.pages.method_choice import add_method_choice
from wineclass.ui.scripts import Recorded, format_script, record_import, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import BASE_MODEL_KEY, Progress, Settings
from wineclass.ui.view import NextStep, View

class_scores = record_import("wineclass.evaluation", "class_scores")


class ClassScoresView(View):
    page = "Compare"
    title = "Classes and features"
    grid = "roc importances 3fr \n classes classes 2fr / 1fr 1fr"

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Next, apply this method to your unknown samples.", "New samples")

    def add_controls(self, form: Form, state: AppState) -> None:
        add_method_choice(form, self.store)

    def draw(self, state: AppState, settings: Settings) -> None:
        probabilities = _predict_held_out(state, progress=self.checkpoint)
        curves = class_scores.compute_roc_curves(probabilities, state.recorded_data).value
        numbers = pd.concat(curves, names=["class", "point"])
        figure = figures.plot_roc_curves.spec(curves)
        self.cards["roc"].show_chart("ROC curves, each class against the rest", figure, numbers)
        recorded_scores = class_scores.compute_class_scores(probabilities, state.recorded_data)
        scores = recorded_scores.value
        table = format_rates(scores, "sensitivity", "specificity", "precision").round(3)
        title = "Five-fold cross-validation, with 95% intervals"
        self.cards["classes"].show_table(title, table.rename(columns={"auc": "AUC"}), scores)
        worst = scores["sensitivity"].idxmin()
        sentence = (
            f"{state.base_method.name} recognizes class {worst} least often, with a sensitivity "
            f"of {format_percent(scores.loc[worst, 'sensitivity'])}."
        )
        if scores.loc[worst, "sensitivity"] == 1:
            sentence = f"{state.base_method.name} recognizes every row of every class."
        note = "Sensitivity is also called recall or completeness, and precision is called purity."
        self.summary.show_text(sentence, note)

        recorded_ranking = _rank_features(state, progress=self.checkpoint)
        ranking = recorded_ranking.value
        figure = figures.plot_importances.spec(ranking)
        if "start" in ranking:  # the bands' names lack the unit that the headers may have
            header = state.data.numeric.features[0]
            figure["layout"]["xaxis"]["title"]["text"] = describe_axis(header)
        self.cards["importances"].show_chart("Held-out permutation importances", figure, ranking)
        if ranking["low"].iloc[0] > 0:
            sentence += f" It relies most on the {ranking.index.name} “{ranking.index[0]}”."
        script = format_script(recorded_scores.assign_to("scores"), recorded_ranking)
        self.summary.show_text(sentence, note, script)


@cache_by(*BASE_MODEL_KEY, max_size=4)
def _predict_held_out(state: AppState, *, progress: Progress) -> Recorded:
    return class_scores.predict_held_out(
        state.base_method, state.recorded_data, random_state=state.seed, progress=progress
    ).assign_to("probabilities")


@cache_by(*BASE_MODEL_KEY, max_size=4)
def _rank_features(state: AppState, *, progress: Progress) -> Recorded:
    return wc.rank_features(
        state.base_method, state.recorded_data, random_state=state.seed, progress=progress
    ).assign_to("ranking")
