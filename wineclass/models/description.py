"""The facts that identify a model, for `wineclass inspect`, the pages and the report."""

import numpy as np

from wineclass.core.text import format_count, format_names, format_percent, replace_unprintable
from wineclass.data.controls import get_control_mask
from wineclass.models.model import Model, get_method_name

SCORE_TITLES = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy"}


def list_model_facts(model: Model) -> dict[str, str]:
    """Return a title and a text for each fact that applies to this model."""
    data, scores, provenance = model.data, model.scores, dict(model.provenance)
    counts = zip(*np.unique(data.labels, return_counts=True), strict=True)
    control_count = int(get_control_mask(data).sum())
    facts = {
        "Model file": provenance.pop("file", ""),
        "SHA-256 of the model file": provenance.pop("sha256", ""),
        "Created": provenance.pop("created", ""),
        "Note": provenance.pop("note", ""),
        "Written with": ", ".join(f"{name} {version}" for name, version in provenance.items()),
        "Method": get_method_name(model.method),
        "Seed": str(model.random_state),
        "Training table": f"{data.name}, {len(data):,} rows",
        "SHA-256 of the training table": data.reading.sha256 if data.reading else "",
        "Classes": ", ".join(f"{label} ({count:,} rows)" for label, count in counts),
        "Required columns": format_names(data.input_features, 20),
        "Steps": " ".join(map(str, data.steps)),
        "Decisions about rows": " ".join(data.review.describe_decisions()),
        "Controls": format_count(control_count, "row") if control_count else "",
        "Significance level of claims": f"{model.alpha:g}",
        "Assumed error": ""
        if model.error is None
        else f"{model.error}, for values that state none",
    }
    for name, title in SCORE_TITLES.items():
        if {name, f"{name}_low", f"{name}_high", "folds"} <= scores.keys():
            score, low, high = (format_percent(scores[name + end]) for end in ("", "_low", "_high"))
            facts[title] = (
                f"{score} (95% interval {low} to {high}, "
                f"by {scores['folds']:g}-fold cross-validation)"
            )
    facts["Log-loss"] = f"{scores['log_loss']:.3f}" if "log_loss" in scores else ""
    return {title: text for title, text in facts.items() if text}


def describe_model(model: Model) -> str:
    """Return the model's facts as lines of text."""
    facts = list_model_facts(model).items()
    return "\n".join(replace_unprintable(f"{title}: {text}") for title, text in facts)
