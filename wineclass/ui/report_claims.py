"""The sections of a report that only a verification has."""

import numpy as np

from wineclass.core.exceptions import InputError
from wineclass.evaluation.authenticity import (
    ClaimValidation,
    cross_validate_claims,
    describe_known_claims,
    get_stated_errors,
    score_known_claims,
)
from wineclass.inference.batch import BatchRecord
from wineclass.inference.claims import ClaimVerifier
from wineclass.models.description import list_model_facts
from wineclass.preprocessing.registry import describe_step
from wineclass.ui import figures
from wineclass.ui.formatting import (
    ACCEPTANCE_NOTE,
    RESIDUAL_NOTE,
    format_rates,
    format_validation_errors,
    format_validation_table,
)
from wineclass.ui.report_html import (
    PAGE_WIDTH,
    render_figure,
    render_paragraphs,
    render_section,
    render_table,
)

MAX_RESIDUAL_PLOTS = 8


def list_verification_facts(record: BatchRecord, verifier: ClaimVerifier) -> dict[str, str]:
    """Return the facts that reproduce a verification, besides its input files."""
    model_facts = list_model_facts(record.model) if record.model else {}
    titles = "Model file", "SHA-256 of the model file", "Created", "Note", "Written with"
    return {title: model_facts.get(title, "") for title in titles} | {
        "Preprocessing": ", then ".join(map(describe_step, verifier.preprocessing)) or "None",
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
        for label in verifier.list_testable(record.predicted)
    ]
    section = render_section("Acceptance plots", render_paragraphs(ACCEPTANCE_NOTE), *plots)
    section += _render_residuals(record, verifier) + _render_known_claims(record)
    if len(suspects := verifier.suspects.drop(columns="position")):
        table = suspects.rename_axis("id").rename(columns={"likelier_class": "likelier class"})
        section += render_section("Suspect training rows", render_table(table))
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
            *(note for note in verifier.list_notes(alpha) if note not in record.notes),
        ),
        render_table(format_validation_table(classes, detection)),
        render_figure("Detection of blends", curve, 240) if len(detection) else "",
    )


def _render_residuals(record: BatchRecord, verifier: ClaimVerifier) -> str:
    """Return a plot for each of the first rejected samples."""
    results, samples = record.results, record.result_samples
    if results is None or samples is None:
        return ""
    rows = np.flatnonzero(results["deviating_feature"].head(len(samples)).notna())
    plots = []
    for row in rows[:MAX_RESIDUAL_PLOTS]:
        claimed, finding = results.iloc[row][["claimed", "finding"]]
        figure = figures.plot_residuals.spec(
            verifier.compute_residuals(samples.take([row]), claimed)
        )
        caption = f"{results.index[row]}, claimed as {claimed}: {finding}"
        plots.append(render_figure(caption, figure, 230, PAGE_WIDTH // 2 - 4))
    excerpt = f"The first {len(plots)} rejected samples." if len(plots) < len(rows) else ""
    parts = [render_paragraphs(RESIDUAL_NOTE, excerpt), *plots] if plots else []
    return render_section("Why samples were rejected", *parts)


def _render_known_claims(record: BatchRecord) -> str:
    scores = score_known_claims(record)
    table = (
        "" if scores is None else render_table(format_rates(scores, "sensitivity", "specificity"))
    )
    title = "Measured sensitivity and specificity"
    return render_section(title, render_paragraphs(describe_known_claims(record)), table)
