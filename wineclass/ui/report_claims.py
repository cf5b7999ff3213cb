"""The sections of a report that only a verification has."""

from wineclass.core.exceptions import InputError
from wineclass.evaluation.authenticity import (
    ClaimValidation,
    cross_validate_claims,
    get_stated_errors,
)
from wineclass.inference.batch import BatchRecord
from wineclass.inference.claims import MIN_SPECIMENS, ClaimVerifier
from wineclass.models.description import list_model_facts
from wineclass.ui import figures
from wineclass.ui.formatting import (
    ACCEPTANCE_PLOT_NOTE,
    format_validation_errors,
    format_validation_table,
)
from wineclass.ui.report_html import render_figure, render_paragraphs, render_section, render_table

CLAIM_COLUMN_MEANINGS = {
    "p-value": "The fraction of genuine samples that would fit the claim worse than this one does.",
    "blend not excluded": "How much of a known class could have gone unnoticed in an accepted "
    "sample: the upper end of a 95% interval. It is no evidence of adulteration.",
}


def list_verification_facts(record: BatchRecord, verifier: ClaimVerifier) -> dict[str, str]:
    """Return the facts that reproduce a verification, besides its input files."""
    model_facts = list_model_facts(record.model) if record.model else {}
    titles = "Model file", "SHA-256 of the model file", "Created", "Note", "Written with"
    return {title: model_facts.get(title, "") for title in titles} | {
        "Preprocessing": ", ".join(verifier.preprocessing) or "None",
        "Claim": str(record.settings.get("claim") or ""),
        "Significance level": f"{record.settings['alpha']:g}",
        "Seed": "0",
    }


def render_verification(
    record: BatchRecord, verifier: ClaimVerifier, validation: ClaimValidation | None
) -> str:
    """Return the sections that follow the table of results."""
    alpha, assumed_error = record.settings["alpha"], record.settings.get("error")
    plots = [
        render_figure(
            f"Claims of {label}",
            figures.plot_acceptance.spec(verifier, label, record.results, alpha),
            230,
        )
        for label, count in verifier.specimen_counts.items()
        if record.predicted[label] and count >= MIN_SPECIMENS
    ]
    section = render_section("Acceptance plots", render_paragraphs(ACCEPTANCE_PLOT_NOTE), *plots)
    try:
        classes, detection = validation or cross_validate_claims(
            verifier, alpha, error=assumed_error, samples=record.samples
        )
    except InputError as error:
        problem = f"The test cannot be cross-validated on this table. In a fold: {error.cause}"
        return section + render_section("Validation", render_paragraphs(problem))
    curve = figures.plot_detection.spec(detection, verifier.classes)
    return section + render_section(
        "Validation",
        render_paragraphs(
            "By cross-validation, with 95% intervals. Sensitivity is the rate at which genuine "
            "samples are accepted, and specificity the rate at which other classes are rejected. "
            "The detection limit is the lowest tested fraction from which 95% of simulated blends "
            "with another class are rejected. An empty cell was not measurable.",
            format_validation_errors(
                get_stated_errors(record.samples, assumed_error), assumed_error
            ),
            *(note for note in verifier.describe_small_classes(alpha) if note not in record.notes),
        ),
        render_table(format_validation_table(classes, detection)),
        render_figure("Detection of blends", curve, 240) if len(detection) else "",
    )
