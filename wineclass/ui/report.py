"""The audit record of a comparison, a classification or a verification, as one HTML file."""

import hashlib
import inspect
import platform
from collections.abc import Mapping
from copy import replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.categories import mask_categories
from wineclass.core.exceptions import InputError
from wineclass.core.text import format_count, format_names, format_percent
from wineclass.data.controls import get_control_mask
from wineclass.data.dataset import Dataset
from wineclass.evaluation import study
from wineclass.evaluation.authenticity import (
    ClaimValidation,
)
from wineclass.evaluation.comparison import Comparison, score_model
from wineclass.inference.batch import MAX_RECORDED_ROWS, BatchRecord
from wineclass.inference.decisions import describe_decisions
from wineclass.inference.label_shift import format_estimate
from wineclass.models.description import list_model_facts
from wineclass.models.methods import Method
from wineclass.models.model import get_method_name
from wineclass.models.predictor import list_estimators
from wineclass.preprocessing.channels import describe_axis, get_channel_positions
from wineclass.preprocessing.registry import describe_steps
from wineclass.ui import figures
from wineclass.ui.figures.style import append_unit, build_axis, build_line, build_spec
from wineclass.ui.formatting import (
    FINDING_MEANINGS,
    format_fraction_table,
    format_limit,
    format_score_table,
    format_suspect_table,
    mark_limits,
)
from wineclass.ui.report_claims import (
    list_verification_facts,
    render_verification,
)
from wineclass.ui.report_html import (
    PAGE_WIDTH,
    render_document,
    render_facts,
    render_figure,
    render_headline,
    render_paragraphs,
    render_section,
    render_signature,
    render_table,
    render_title,
    render_warning,
)
from wineclass.ui.result_tables import (
    COLUMN_MEANINGS,
    DANGER,
    format_results,
    sort_by_severity,
)

PACKAGES = ["wineclass", "numpy", "scipy", "pandas", "scikit-learn"]
EXCERPT_ROWS = 40  # listed from a file that is too long for the record to hold all of its rows
MAX_LISTED_FEATURES = 60
LISTED_CHANNELS = 5


def build_report(
    comparison: Comparison | None = None,
    record: BatchRecord | None = None,
    validation: ClaimValidation | None = None,
) -> str:
    """Return a report that opens offline and prints on A4, as HTML.

    The decision comes first. A model without any known accuracy is cross-validated.

    Parameters
    ----------
    comparison : Comparison, default=None
        The result of `compare`.
    record : BatchRecord, default=None
        The result of `classify_file`, `verify_file` or `create_record`.
    validation : ClaimValidation, default=None
        The result of `cross_validate_claims` for the record's verifier, samples and assumed error,
        if it is already known.

    Returns
    -------
    str

    Examples
    --------
    >>> import wineclass as wc
    >>> comparison = wc.compare(wc.load_iris(), [wc.Method("neighbors")])
    >>> "<h1>Comparison of methods on iris</h1>" in build_report(comparison)
    True
    """
    if record is not None and (record.samples is None or record.results is None):
        raise InputError("The record holds no samples or no results.")
    if comparison is not None:
        data = comparison.plan.data
        title = f"Comparison of methods on {data.name}"
    elif record is not None:
        data, title = record.data, _format_title(record)
    else:
        raise InputError("A report needs a comparison or a record.")
    sections = [_render_comparison(comparison)] if comparison else []
    if record and comparison:
        sections += [render_title(_format_title(record))]
    if record:
        data = record.data
        sections += [
            _render_decision(record, _describe_accuracy(record, comparison)),
            _render_class_mix(record) if record.selection else "",
            _render_results(record),
            render_section("Notes on the samples", render_paragraphs(*record.notes)),
            "" if record.selection else _render_class_mix(record),
            render_verification(record, record.verifier, validation) if record.verifier else "",
            _render_measured_values(record),
        ]
    sections += [
        _render_study() if comparison and data.name == "wine" and not data.reading else "",
        _render_training_table(data),
        render_section("Inputs and settings", render_facts(_list_facts(data, record))),
        render_section("Reviewed and approved by", render_signature()),
    ]
    return render_document(title, "".join(sections))


def _format_title(record: BatchRecord) -> str:
    assert record.samples is not None
    if record.selection:
        return f"Selection of {record.selection.label} from {record.samples.name}"
    job = "Selection from" if record.selection_problem else "Classification of"
    return f"{'Verification of' if record.verifier else job} {record.samples.name}"


def _render_decision(record: BatchRecord, accuracy: str) -> str:
    """Return what the page's summary says: any doubt about the batch, and the decision."""
    decisions = describe_decisions(record)
    if selection := record.describe_selection():
        decision, details = render_headline(selection), [str(decisions)]
    else:
        decision, details = render_headline(*decisions), []
    details += ["" if record.batch_warning else record.describe_batch(), accuracy]
    warning = render_warning(record.batch_warning) if record.batch_warning else ""
    return decision + warning + render_paragraphs(" ".join(filter(None, details)))


def _describe_accuracy(record: BatchRecord, comparison: Comparison | None) -> str:
    """Return the method's one accuracy: for this batch if that is known, unless it is compared."""
    if record.verifier or not (model := record.model):
        return ""
    if comparison and get_method_name(model.method) in comparison.plan.methods:
        return ""
    if record.representativeness:
        return record.representativeness.describe_accuracy()
    scores = model.scores or score_model(model).scores
    if "accuracy" not in scores:
        return ""
    estimate = format_estimate(
        scores["accuracy"], (scores["accuracy_low"], scores["accuracy_high"])
    )
    return f"The accuracy in {scores['folds']:g}-fold cross-validation is {estimate}."


def _describe_estimator(estimator: Any) -> str:
    """Return each step's class with the parameters that differ from its defaults, as words."""
    phrases = []
    for step in list_estimators(estimator):
        defaults = inspect.signature(type(step)).parameters
        settings = [
            f"{name} {_describe_estimator(value) if hasattr(value, 'get_params') else value}"
            for name, value in step.get_params(deep=False).items()
            if name not in defaults or repr(value) != repr(defaults[name].default)
        ]
        phrases.append(type(step).__name__ + (f" with {', '.join(settings)}" if settings else ""))
    return ", then ".join(phrases)


def _list_facts(data: Dataset, record: BatchRecord | None) -> dict[str, str]:
    """Return what identifies the inputs and reproduces the results."""
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    facts = {
        "Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Versions": f"Python {platform.python_version()}, {versions}",
        "Training table": f"{data.name}, {format_count(len(data), 'row')}",
        "SHA-256 of the training table": _get_checksum(data),
        "Steps": " ".join(map(str, data.steps)),
        "Ignored columns": format_names(data.reading.get_columns("ignored"), 60)
        if data.reading
        else "",
    }
    if record is None or record.samples is None:
        return facts
    error, control_count = record.settings.get("error"), int(get_control_mask(data).sum())
    facts |= {
        "Samples": f"{record.samples.name}, {format_count(record.sample_count, 'row')}",
        "SHA-256 of the samples": record.checksum or _get_checksum(record.samples),
        "Controls": format_count(control_count, "row") if control_count else "",
        "Assumed error": "None" if error is None else f"{error}, for values that state none",
        "Replicates": "Combined into one result" if record.settings.get("per_sample") else "",
    }
    if record.verifier:
        facts |= list_verification_facts(record, record.verifier)
    elif model := record.model:
        model_facts = list_model_facts(replace(model, scores={}))  # the decision has the accuracy
        facts |= {title: text for title, text in model_facts.items() if title not in facts}
        omitted = (
            "Classes",
            "Required columns",
            "Decisions about rows",
            "Significance level of claims",
        )
        facts |= dict.fromkeys(omitted, "")
        if isinstance(model.method, Method):
            facts["Method"] = model.method.replace(preprocessing=None).name
            facts["Preprocessing"] = describe_steps(model.method.preprocessing) or "None"
        else:  # a Method's name states its settings, but an estimator's does not
            facts["Settings"] = _describe_estimator(model.method)
        if model.uses_errors:
            model = model if record.priors is None else model.with_priors(record.priors)
            pairs = zip(model.classes, model.classifier.priors_, strict=True)
            facts["Priors"] = ", ".join(
                f"{label} {format_percent(prior)}" for label, prior in pairs
            )
            if record.settings.get("priors") == "estimate":
                facts["Priors"] += " (estimated from the samples)"
    return facts


def _get_checksum(data: Dataset) -> str:
    if data.reading:
        return data.reading.sha256
    as_text = pd.concat([mark_limits(data.raw), data.y], axis=1).to_csv(lineterminator="\n")
    return f"{hashlib.sha256(as_text.encode()).hexdigest()} (of the values and labels as CSV)"


def _order_rows(record: BatchRecord) -> np.ndarray:
    """Return the positions of the results to list: first any selected, or else any flagged ones."""
    results = record.results
    assert results is not None
    rows = sort_by_severity(record)
    if record.selection and "selected" in results:
        rows = np.argsort(~results["selected"].to_numpy(bool), kind="stable")
    is_whole = record.row_count <= min(len(results), MAX_RECORDED_ROWS)
    return rows[: None if is_whole else EXCERPT_ROWS]


def _render_results(record: BatchRecord) -> str:
    """Return the table of the page, with the rows that need attention first."""
    cells, severities = format_results(record, rows := _order_rows(record))
    order = "Selected samples come first." if record.selection else ""
    if DANGER in severities and not order:
        order = "Rejected claims come first." if record.verifier else "Outliers come first."
    footer = f"An excerpt: {len(rows):,} of {record.row_count:,} rows."

    meanings = {name: text for name, text in COLUMN_MEANINGS.items() if name in cells}
    if record.verifier:
        meanings |= {name: text for name, text in FINDING_MEANINGS.items() if record.verdicts[name]}
    counts = ", ".join(f"{label} {count:,}" for label, count in record.predicted.most_common())
    kind = "claimed class" if record.verifier else "predicted class"
    kind += ", without the outliers" if record.verdicts["none"] else ""
    return render_section(
        "Results",
        render_paragraphs(f"Rows by {kind}: {counts or 'none'}. {order}".strip()),
        render_table(cells, severities),
        render_paragraphs(footer if len(rows) < record.row_count else ""),
        render_facts(meanings),
    )


def _render_class_mix(record: BatchRecord) -> str:
    if not (mix := record.mix):
        return ""
    fractions = figures.plot_class_fractions.spec(mix.fractions, mix.predicted_fractions)
    section = render_section(
        "Class fractions",
        render_paragraphs(
            "Estimated for all samples, with 95% intervals that allow for any drift."
        ),
        render_table(format_fraction_table(mix.fractions, mix.classes)),
        render_figure("", fractions, 80 + 24 * len(mix.classes)),
    )
    if not (selection := record.selection):
        return section
    purity = record.settings.get("purity")
    curve = figures.plot_purity_curve.spec(selection.curve, selection.threshold, purity)
    target = f"The target purity is {100 * purity:g}%." if purity else ""
    return (
        render_section("Selection", render_paragraphs(target), render_figure("", curve, 240))
        + section
    )


def _render_measured_values(record: BatchRecord) -> str:
    assert record.samples is not None
    assert record.results is not None
    raw = record.samples.raw.select(record.data.input_features)
    footer = ""
    if record.sample_count > min(len(raw), MAX_RECORDED_ROWS):
        # The excerpt starts with the samples that the table of results lists.
        is_listed = raw.X.index.isin(record.results.index[_order_rows(record)])
        raw = raw.take(np.argsort(~is_listed, kind="stable")[:EXCERPT_ROWS])
        footer = render_paragraphs(f"An excerpt: {len(raw):,} of {record.sample_count:,} rows.")
    X = raw.X
    figure = ""
    if (positions := get_channel_positions(raw.numeric.features)) is not None:
        spectra = X[raw.numeric.features].head(EXCERPT_ROWS).to_numpy()
        curves = [
            build_line(positions, spectrum, "", mode="lines", line={"width": 0.7})
            for spectrum in spectra
        ]
        caption = "Spectra"
        if len(curves) < record.sample_count:
            caption = f"{len(curves)} of the spectra"
        xaxis = build_axis(describe_axis(raw.numeric.features[0]))
        figure = render_figure(caption, build_spec(curves, xaxis=xaxis), 230)
    features, note = _select_features(raw)
    values, errors, limits, _ = raw.take(slice(len(X))).select(features).measurements
    cells = np.vectorize(_format_measurement, [object])(
        values, np.nan if errors is None else errors, 0 if limits is None else limits
    )
    table = pd.DataFrame(cells, X.index.rename(X.index.name or "sample"), features)
    if record.settings.get("per_sample") and raw.group_ids is not None:
        table.insert(0, raw.group_ids.name, raw.group_ids.array[: len(X)], allow_duplicates=True)
    return render_section(
        "Measured values",
        render_paragraphs(f"As read. ± is one standard deviation, stated or assumed. {note}"),
        figure,
        render_table(_append_units(table, raw.units)),
        footer,
    )


def _format_measurement(value: float | str, error: float, limit: int) -> str:
    if isinstance(value, str):  # a level
        return value
    if np.isnan(value):
        return "missing"
    if limit:
        return format_limit(value, limit)
    return f"{value:.7g}" if np.isnan(error) else f"{value:.7g}\N{NO-BREAK SPACE}±{error:.2g}"


def _select_features(data: Dataset) -> tuple[list[str], str]:
    """Return the features to list, and a sentence if those are not all."""
    features = data.features
    if len(features) <= MAX_LISTED_FEATURES:
        return features, ""
    count = MAX_LISTED_FEATURES if get_channel_positions(features) is None else LISTED_CHANNELS
    listed = [features[index] for index in np.linspace(0, len(features) - 1, count).astype(int)]
    return listed, f"The table lists {count} evenly spaced columns of {len(features):,}."


def _append_units(table: pd.DataFrame, units: Mapping[str, str]) -> pd.DataFrame:
    return table.rename(columns=lambda name: append_unit(name, units))


def _render_comparison(comparison: Comparison) -> str:
    table, suspects = comparison.table, comparison.suspects
    folds = "Stratified cross-validation: {folds} folds, repeats {repeats}, seed {seed}."
    methods = {
        name: _describe_estimator(method)
        for name, method in comparison.plan.methods.items()
        if not isinstance(method, Method)
    }
    # The chart shows the significance, and with that column the table is wider than the page.
    omitted = ["seconds per fold", "significantly worse than the best"]
    matrices = [
        render_figure(name, figures.confusion_matrix.spec(counts), *_get_matrix_size(counts))
        for name, counts in comparison.confusions.items()
    ]
    return "".join(
        [
            render_headline(comparison.summary),
            render_section(
                "Comparison",
                render_paragraphs(folds.format(**comparison.settings), *comparison.notes),
                render_figure("", figures.score_intervals.spec(table), 80 + 24 * len(table)),
                render_table(format_score_table(table).drop(columns=omitted)),
                render_facts(methods),
            ),
            render_section(
                "Confusion matrices",
                render_paragraphs("From the first repeat, in which every row is tested once."),
                *matrices,
            ),
            render_section(
                "Suspect rows",
                render_table(format_suspect_table(suspects)) if len(suspects) else "",
            ),
        ]
    )


def _get_matrix_size(counts: pd.DataFrame) -> tuple[int, int]:
    if len(counts) <= 5:
        return 220, PAGE_WIDTH // 2 - 4
    return min(160 + 26 * len(counts), 720), PAGE_WIDTH


def _render_study() -> str:
    return render_section(
        "Hart and Seah's study, repeated",
        render_paragraphs(
            *study.CAVEATS, "One nearest neighbor on the study's standard split: accuracy in %."
        ),
        render_table(study.neighbor_table()),
        render_paragraphs(
            "K-means: the published accuracy, and our median and range over 100 seeds."
        ),
        render_table(study.kmeans_table()),
    )


def _render_training_table(data: Dataset) -> str:
    features, note = _select_features(data)
    X = _append_units(data.values[features], data.units)
    summary = mask_categories(X).agg(["mean", "std", "min", "max"]).T.assign(missing=X.isna().sum())
    if levels := data.categories.levels:
        summary["levels"] = [format_names(levels.get(name, ())) for name in features]
    limit_note = "" if data.values.equals(data.X) else "An upper limit counts as half its value."
    counts = pd.Series(data.labels).value_counts().sort_index()
    sizes = f"{len(data):,} labelled rows and {format_count(len(data.features), 'feature')}."
    return render_section(
        "Training table",
        render_paragraphs(f"{sizes} {note}", *data.notes, limit_note),
        render_table(counts.rename_axis("class").to_frame("rows")),
        render_table(summary.rename_axis("feature")),
    )
