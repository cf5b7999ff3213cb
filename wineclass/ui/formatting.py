"""Numbers and results as text."""

from typing import Any

import numpy as np
import pandas as pd

from wineclass.evaluation.scores import compute_accuracy_interval
from wineclass.uncertainty.conformal import MIN_SPECIMENS

VERDICT_MEANINGS = {
    "clear": "One class has a high enough probability.",
    "ambiguous": "No class has a high enough probability.",
    "none": "An outlier: the sample matches no class.",
}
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
RESIDUAL_NOTE = (
    "The shaded band is ±3 standard deviations. A large deviation from the sample's other values "
    "marks a feature that does not go with the rest."
)
RATE_TEMPLATE = "{:.1%} ({:.1%}–{:.1%})"
CLAIM_MEASURES = "score_distance", "orthogonal_distance", "distance_score", "adulterant_score"
FIRST_VERDICT_COLUMNS = (
    "adjusted_probability",
    "predicted",
    "verdict",
    "plausible",
    "replicates_disagree",
    "typicality",
)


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


def format_accuracy(confusion: pd.DataFrame) -> str:
    counts = confusion.to_numpy()
    correct, total = int(counts.trace()), int(counts.sum())
    low, high = compute_accuracy_interval(correct, total)
    digits = max(len(str(total)) - 3, 0)  # so that one error does not round to 100%
    interval = f"95% interval {100 * low:.{digits}f}–{high:.{digits}%}"
    accuracy = f"{correct / total:.{max(digits, 1) + (total > 1000)}%}"
    return f"{correct:,} of {total:,} test rows correct: {accuracy} ({interval})."


def format_score_table(table: pd.DataFrame, is_complete: bool = True) -> pd.DataFrame:
    """Return a Comparison's table with each score and its interval in one cell."""

    def format_scores(score: str, template: str = RATE_TEMPLATE) -> list[str]:
        template = template if is_complete else template.split()[0]  # too few folds for intervals
        return _format_intervals(table, score, template)

    is_worse = (
        table["tied_with_best"].map({True: "no", False: "yes"}).fillna("too few folds to tell")
    )
    columns = {
        "method": table["method"],
        "accuracy": format_scores("accuracy"),
        "balanced accuracy": format_scores("balanced_accuracy"),
        "log-loss": format_scores("log_loss", "{:.3f} ({:.2f}–{:.2f})"),
        "seconds per fold": table["seconds"].round(3),
        "significantly worse than the best": is_worse.where(
            table["accuracy"].notna() & is_complete, ""
        ),
    }
    return pd.DataFrame(columns | ({"problem": table["problem"]} if table["problem"].any() else {}))


def format_rates(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    """Return the table with each named rate and its `_low` and `_high` columns in one cell."""
    for name in names:
        cells = _format_intervals(table, name, RATE_TEMPLATE)
        table = table.assign(**{name: cells}).drop(columns=[f"{name}_low", f"{name}_high"])
    return table.rename(columns=lambda name: name.replace("_", " "))


def _format_intervals(table: pd.DataFrame, name: str, template: str) -> list[str]:
    numbers = table[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
    return ["" if np.isnan(row[0]) else template.format(*row) for row in numbers]


def format_suspect_table(suspects: pd.DataFrame) -> pd.DataFrame:
    """Return `Comparison.suspects` for reading."""
    reasons = suspects["reason"].mask(
        suspects["reason"] != "outlier", "fits " + suspects["predicted"].map(str)
    )
    table = suspects[["id", "label"]].astype(str).rename(columns={"id": "sample"})
    return table.assign(reason=reasons, misclassified=suspects["wrong_share"].map("{:.0%}".format))


def format_verdict_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Return the verdicts with three decimals, and the probabilities after any kept columns."""
    first = [name for name in FIRST_VERDICT_COLUMNS if name in verdicts]
    last = [name for name in verdicts if name.startswith("p_") or name == "missing_values"]
    last.sort(key="missing_values".__eq__)  # its lists of names can be long
    table = verdicts[[*first, *(kept := verdicts.columns.drop([*first, *last])), *last]]
    table = table.round(dict.fromkeys([*first, *last], 3)).astype({"predicted": str})
    for name in table[kept].select_dtypes(float):  # a coordinate needs more than four digits
        table[name] = table[name].map("{:.9g}".format, na_action="ignore").astype(object)
    return _drop_unused_missing_values(table)


def format_claim_table(results: pd.DataFrame) -> pd.DataFrame:
    """Return the results of `verify_claims` without the columns that only plots need."""
    table = results.drop(columns=results.columns.intersection(CLAIM_MEASURES))
    table.insert(1, "accepted", table.pop("accepted"))
    table.insert(2, "finding", table.pop("finding"))
    highs, deviations = table["fraction_high"], table.pop("deviation")
    sizes = deviations.map(
        lambda z: f"{z:+.1f}" if abs(z) < 1000 else f"{np.sign(z) * 1000:+.0f} or more"
    )
    table["deviating_feature"] += " (" + sizes.astype(str) + " SD)"
    is_named = table["plausible_adulterants"].to_numpy() == table["adulterant"].map(str).to_numpy()
    table["plausible_adulterants"] = table["plausible_adulterants"].mask(is_named)
    optional = table[["adulterant", "plausible_adulterants", "deviating_feature"]]
    table = table.drop(columns=optional.columns[optional.isna().all()])
    if (bounds := highs.where(table["accepted"])).notna().any():
        position = table.columns.get_loc("fraction") + 1
        table.insert(position, "blend not excluded", bounds.map("up to {:.0%}".format, "ignore"))
    table["p_value"] = table["p_value"].map(
        lambda p: "<0.0001" if p < 1e-4 else f"{p:.4f}", "ignore"
    )
    table = format_rates(_drop_unused_missing_values(table).astype({"claimed": str}), "fraction")
    table = table if "adulterant" in table else table.drop(columns="fraction")
    names = {
        "p value": "p-value",
        "adulterant": "likeliest adulterant",
        "deviating feature": "largest deviation",
    }
    return table.rename(columns=names | {"fraction": "its fraction (95% interval)"})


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


def _drop_unused_missing_values(table: pd.DataFrame) -> pd.DataFrame:
    is_unused = "missing_values" in table and not table["missing_values"].fillna("").any()
    return table.drop(columns="missing_values") if is_unused else table


def format_verdict(explanation: Any) -> str:
    predicted, runner_up = explanation.predicted, explanation.runner_up
    first, second = (
        format_probability(explanation.probabilities[c]) for c in (predicted, runner_up)
    )
    if explanation.verdict == "none":
        return f"Outlier: the sample matches no class. The nearest is class {predicted}."
    if explanation.verdict == "ambiguous":
        return f"Ambiguous: class {predicted} has {first}, and class {runner_up} has {second}."
    return f"Clear: class {predicted}, with a probability of {first}."


def format_advice(explanation: Any, values: pd.Series, training_values: pd.DataFrame) -> str:
    """Return the typicality, and what to check or measure next."""
    number = "under 0.001" if explanation.typicality < 0.001 else f"{explanation.typicality:.2g}"
    typicality = f"The typicality (p-value) is {number}."
    if explanation.slip is not None:
        return f"{typicality} {explanation.slip} is a suspect value: check it."
    if explanation.verdict == "none":
        out_of_range = _format_out_of_range(values, training_values)
        return f"{typicality} {out_of_range} The bars only show which class is nearest."
    if explanation.remeasure is None:
        return f"{typicality} No new measurement is likely to change the predicted class."
    gain = f"{explanation.gains.max():.2f} bits"
    return f"{typicality} Measuring {explanation.remeasure} precisely would help most ({gain})."


def _format_out_of_range(values: pd.Series, training_values: pd.DataFrame) -> str:
    low, high = training_values.min(), training_values.max()
    excess = np.maximum(low - values, values - high) / (high - low)
    phrases = [
        f"{name} is {values[name]:.3g} (training range: {low[name]:.3g} to {high[name]:.3g})"
        for name in excess[excess > 0].nlargest(2).index
    ]
    if not phrases:
        return "Each value is within the training range, but their combination is unusual."
    return f"{', '.join(phrases)}."
