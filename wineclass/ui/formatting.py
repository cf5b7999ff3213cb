"""Numbers and results as text."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import entropy

from wineclass.core.categories import replace_columns
from wineclass.core.text import format_names, format_percent
from wineclass.data.dataset import Dataset
from wineclass.evaluation.scores import compute_accuracy_interval
from wineclass.uncertainty.verdicts.conformal import MIN_SPECIMENS

UNKNOWN_NAME = "no class (outliers)"
VERDICT_NAMES = {"clear": "clear", "ambiguous": "ambiguous", "none": "outlier"}
FINDING_MEANINGS = {
    "consistent": "Accepted: there is no evidence against the claim. This does not prove purity.",
    "few values": "Accepted, but values are missing, and the rest are too few to exclude a blend.",
    "blend": "Rejected: a blend with a known class explains the sample.",
    "other class": "Rejected: the sample is best explained as entirely another known class.",
    "replicates differ": "Rejected: the replicates differ more than their scatter allows, so they "
    "may not all be of one sample.",
    "outlier": "Rejected: no blend with a known class explains the sample.",
    "no data": "The sample has no measured value, and is not tested.",
    "not tested: no claim": "The sample's claim is empty.",
    "not tested: unknown class": "The claim is not a class of the training table.",
    "not tested: small class": f"The claimed class has fewer than {MIN_SPECIMENS} specimens.",
    "not tested: unreadable value": "A cell cannot be read, or is over an unstated range.",
    "not tested: conflicting claims": "The sample's replicates claim different classes.",
}
OUTLIER_SENTENCE = "Outlier: the sample matches no class."
GAIN_HELP = "The doubt is the entropy of the class. The expected information gain is {:.2f} bits."
ACCEPTANCE_NOTE = "A claim is rejected if it lies above or to the right of the limit."
RESIDUAL_NOTE = (
    "The shaded band is ±3 standard deviations. A large deviation from the sample's other values "
    "marks a feature that does not go with the rest."
)
# Probabilities whose odds are within this factor of the priors' owe nothing to the measurements.
MAX_UNINFORMATIVE_RATIO = 1.25

type Formatter = Callable[[float], str]


def format_cell(value: Any) -> str:
    if isinstance(value, float):
        if np.isnan(value):
            return ""
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None or value is pd.NA else str(value)


def format_cells(table: pd.DataFrame, unformatted_types: tuple[type, ...] = ()) -> list[list[Any]]:
    """Return the rows as text. A column of rounded fractions gets three decimals."""
    columns: list[list[Any]] = []
    for _, column in table.items():
        is_fraction = column.dtype.kind == "f" and column.between(0, 1).all()
        if is_fraction and column.round(3).equals(column):
            columns.append([f"{cell:.3f}" for cell in column])
        else:
            cells = column.tolist()
            columns.append(
                [c if isinstance(c, unformatted_types) else format_cell(c) for c in cells]
            )
    return [list(row) for row in zip(*columns, strict=True)]


def format_limit(value: float, limit: int) -> str:
    """Return an upper (`limit` -1) or lower (+1) limit as the reader parses it, such as <0.05."""
    return f"{'<' if limit < 0 else '>'}{value:.7g}"


def mark_limits(data: Dataset) -> pd.DataFrame:
    """Return `data.X` with each limit as text, for a table that is shown or written."""
    if data.limits is None:
        return data.X
    columns = {
        name: [
            format_limit(value, limit) if limit and pd.notna(value) else value
            for value, limit in zip(data.X[name], limits, strict=True)
        ]
        for name, limits in data.limits.items()
        if limits.any()
    }
    return replace_columns(data.X, columns)


def select_first_rows(table: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Return the first rows, with the index as a column if it has a name."""
    head = table.head(row_count)
    return head if head.index.name is None else head.reset_index(allow_duplicates=True)


def format_probability(probability: float) -> str:
    """Return a percentage that is never rounded to 0% or 100%."""
    if probability > 0.999:
        return "over 99.9%"
    if probability < 0.001:
        return "under 0.1%"
    return f"{probability:.0%}" if 0.095 <= probability <= 0.99 else f"{probability:.1%}"


def format_p_value(p_value: float) -> str:
    if np.isnan(p_value):
        return ""
    return "<0.0001" if p_value < 1e-4 else f"{p_value:.{4 if p_value < 0.1 else 2}f}"


def format_accuracy(confusion: pd.DataFrame) -> str:
    counts = confusion.to_numpy()
    correct, total = int(counts.trace()), int(counts.sum())
    low, high = compute_accuracy_interval(correct, total)
    digits = max(len(str(total)) - 3, 0)  # so that one error does not round to 100%
    interval = f"95% interval {format_percent(low, digits)[:-1]}–{format_percent(high, digits)}"
    accuracy = format_percent(correct / total, max(digits, 1) + (total > 1000))
    return f"{correct:,} of {total:,} test rows correct: {accuracy} ({interval})."


def format_score_table(table: pd.DataFrame, is_complete: bool = True) -> pd.DataFrame:
    """Return a Comparison's table with each score and its interval in one cell."""

    def format_scores(score: str, format_number: Formatter = format_percent) -> list[str]:
        if is_complete:
            return _format_intervals(table, score, format_number)
        # There are too few folds for intervals.
        return ["" if np.isnan(value) else format_number(value) for value in table[score]]

    is_worse = (
        table["tied_with_best"].map({True: "no", False: "yes"}).fillna("too few folds to tell")
    )
    columns = {
        "method": table["method"],
        "accuracy": format_scores("accuracy"),
        "balanced accuracy": format_scores("balanced_accuracy"),
        "log-loss": format_scores("log_loss", "{:.3f}".format),
        "seconds per fold": table["seconds"].round(3),
        "significantly worse than the best": is_worse.where(
            table["accuracy"].notna() & is_complete, ""
        ),
    }
    return pd.DataFrame(columns | ({"problem": table["problem"]} if table["problem"].any() else {}))


def format_rates(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    """Return the table with each named rate and its `_low` and `_high` columns in one cell."""
    for name in names:
        cells = _format_intervals(table, name, format_percent)
        table = table.assign(**{name: cells}).drop(columns=[f"{name}_low", f"{name}_high"])
    return table.rename(columns=lambda name: name.replace("_", " "))


def _format_intervals(table: pd.DataFrame, name: str, format_number: Formatter) -> list[str]:
    numbers = table[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
    return [
        "" if np.isnan(row[0]) else "{} ({}–{})".format(*map(format_number, row)) for row in numbers
    ]


def format_fraction_table(fractions: pd.DataFrame, classes: list[Any]) -> pd.DataFrame:
    """Return the `fractions` of a class mix. A row that is none of `classes` holds the outliers."""
    renamed = fractions.rename(columns={"low": "fraction_low", "high": "fraction_high"})
    names = [label if label in classes else UNKNOWN_NAME for label in fractions.index]
    return format_rates(renamed, "fraction").set_axis(pd.Index(names, object, name="class"))


def format_suspect_table(suspects: pd.DataFrame) -> pd.DataFrame:
    """Return `Comparison.suspects` for reading."""
    reasons = suspects["reason"].mask(
        suspects["reason"] != "outlier", "fits " + suspects["predicted"].map(str)
    )
    table = suspects[["id", "label"]].astype(str).rename(columns={"id": "sample"})
    return table.assign(reason=reasons, misclassified=suspects["wrong_share"].map("{:.0%}".format))


def format_validation_table(classes: pd.DataFrame, detection: pd.DataFrame) -> pd.DataFrame:
    """Return the `classes` of `cross_validate_claims`. A class without blends has no limit."""
    table = format_rates(classes, "sensitivity", "specificity")
    limits = classes["detection_limit"].map(lambda f: f"{f:.0%}" if f >= 0 else "not reached")
    table["detection limit"] = limits.where(classes.index.isin(detection["claimed"]), "")
    return table


def format_validation_errors(stated_errors: pd.Series, error: str | float | None) -> str:
    """Return a sentence on the errors that `cross_validate_claims` simulates, if any."""
    sources = ["the samples' median stated errors"] if len(stated_errors) else []
    sources += [f"the assumed error of {error}"] if error else []
    return f"Held-out samples get {' or else '.join(sources)}, with that noise." if sources else ""


def format_ambiguity(
    probabilities: np.ndarray,
    classifier: Any,
    is_unreadable: bool = False,
    runner_up_prefix: str = "could also be",
) -> str:
    """Return why the classifier's verdict on these probabilities of each class is not "clear"."""
    second, first = np.argsort(probabilities)[-2:]
    if is_unreadable:
        return "a cell could not be read"
    is_possible = classifier.priors_ > 0
    ratios = probabilities[is_possible] / classifier.priors_[is_possible]
    if ratios.max() < MAX_UNINFORMATIVE_RATIO * ratios.min():
        return "the values hardly favor any class, so this is about the prior"
    if probabilities[first] < classifier.clear_from:
        runner_up = f"{classifier.classes_[second]} ({format_probability(probabilities[second])})"
        return f"{runner_up_prefix} {runner_up}"
    return "held-out predictions like this were wrong too often"


def format_verdict(explanation: Any, classifier: Any, is_unreadable: bool = False) -> str:
    """Return one sample's verdict with its probability and, unless it is clear, its reason."""
    predicted, probabilities = explanation.predicted, explanation.probabilities
    if explanation.verdict == "none":
        return f"{OUTLIER_SENTENCE} The nearest is class {predicted}."
    probability = format_probability(probabilities[predicted])
    if explanation.verdict == "clear":
        return f"Clear: class {predicted}, with a probability of {probability}."
    reason = format_ambiguity(
        probabilities.to_numpy(), classifier, is_unreadable, "it could also be class"
    )
    return f"Ambiguous: class {predicted} has {probability}, but {reason}."


def format_alternatives(explanation: Any) -> str:
    """Return what the plausible classes add to the verdict, which may be nothing."""
    if explanation.verdict == "none":
        return ""
    named = [explanation.predicted]
    if explanation.verdict == "clear" and explanation.plausible == named:
        return "These values would be unusual for any other class."
    named += [explanation.runner_up] if explanation.verdict == "ambiguous" else []
    if not (others := [label for label in explanation.plausible if label not in named]):
        return ""
    return f"Less likely, but not excluded by the values alone: {format_names(others)}."


class Advice(NamedTuple):
    """Sentences on one sample, and a tooltip that defines any term in them."""

    text: str
    tooltip: str = ""


def format_advice(explanation: Any, sample: Dataset, training_values: pd.DataFrame) -> Advice:
    """Return the typicality, and what to check or measure next."""
    typicality = f"The typicality (p-value) is {format_p_value(explanation.typicality)}."
    if explanation.slip is not None:
        return Advice(f"{typicality} {explanation.slip} is a suspect value: check it.")
    if explanation.verdict == "none":
        return Advice(f"{typicality} {_format_out_of_range(sample, training_values)}")
    if explanation.remeasure is None:
        return Advice(f"{typicality} No new measurement is likely to change the predicted class.")
    # The gain is the expected fall in the entropy of the class. It is only approximate.
    fraction = min(explanation.gains.max() / entropy(explanation.probabilities, base=2), 0.99)
    return Advice(
        f"{typicality} Measuring {explanation.remeasure} precisely would help most: it would "
        f"remove about {fraction:.0%} of the doubt.",
        GAIN_HELP.format(explanation.gains.max()),
    )


def _format_out_of_range(sample: Dataset, training_values: pd.DataFrame) -> str:
    values, low, high = sample.X.iloc[0], training_values.min(), training_values.max()
    limits = pd.Series(0, values.index) if sample.limits is None else sample.limits.iloc[0]
    # A value below an upper limit may be in the range, however high that limit is.
    below, above = (low - values).where(limits <= 0, 0), (values - high).where(limits >= 0, 0)
    excess = np.maximum(below, above) / (high - low)
    phrases = []
    for name in excess[excess > 0].nlargest(2).index:
        value = format_limit(values[name], limits[name]) if limits[name] else f"{values[name]:.3g}"
        phrases.append(f"{name} is {value} (training range: {low[name]:.3g} to {high[name]:.3g})")
    if not phrases:
        return "Each value is within the training range, but their combination is unusual."
    return f"{', '.join(phrases)}."
