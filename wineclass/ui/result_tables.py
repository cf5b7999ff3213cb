"""Verdicts and claims as tables for reading, which the pages and the report share.

Output files keep the library's columns. These tables put the decision first and its reason in
words beside it.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wineclass.core.text import format_percent
from wineclass.inference.batch import BatchRecord
from wineclass.inference.findings import NOT_TESTED, REJECTED_FINDINGS, STATISTIC_COLUMNS
from wineclass.inference.replicates import combine_replicates
from wineclass.io.values.extras import MISSING_VALUES_COLUMN
from wineclass.ui.figures.claims import LARGE_RESIDUAL
from wineclass.ui.formatting import (
    VERDICT_NAMES,
    format_ambiguity,
    format_p_value,
    format_probability,
)

WARNING, DANGER = "warning", "danger"  # the severities of rows
COLUMN_MEANINGS = {
    "verdict": "Clear: one class is probable enough. Ambiguous: none is. Outlier: the sample "
    "matches no class; output files write “none”, with the nearest class as “predicted”.",
    "probability": "Of the class beside it, if the sample belongs to one of the known classes. "
    "Output files have the probability of every class.",
    "remark": "Why a verdict is not clear. A class is “not excluded” if it is in the 95% conformal "
    "set, which output files call “plausible”.",
    "typicality": "A p-value: the fraction of held-out training samples that lie farther from "
    "their class than this sample does.",
    "selected": "Whether the sample passes the threshold of the selection.",
    "adjusted probability": "The selected class's probability at the samples' class mix, to which "
    "the threshold applies.",
    "finding": "What explains the sample best. A fraction has its 95% interval. For an accepted "
    "sample it is how much could have gone unnoticed, and no evidence of adulteration.",
    "p-value": "The fraction of genuine samples that would fit the claim worse than this one does.",
    "largest deviation": "The value that goes least with the sample's other values, in standard "
    "deviations (SD), if it is 3 or more.",
    "replicates": "The number of rows that are combined. They disagree if they get different "
    "decisions separately.",
}
_REPLICATE_COLUMNS = ["replicate_count", "replicates_disagree"]
_VERDICT_COLUMNS = ["predicted", "verdict", "typicality", "plausible"]
_SELECTION_COLUMNS = ["selected", "adjusted_probability"]


class ResultTable(NamedTuple):
    """Cells of text, and the severity of each row: "", `WARNING` or `DANGER`."""

    cells: pd.DataFrame
    severities: list[str]


def format_results(record: BatchRecord, rows: np.ndarray) -> ResultTable:
    """Return the rows of `record.results` at these positions."""
    assert record.results is not None
    results = record.results.iloc[rows]
    if record.verifier:
        columns, used = _format_claims(results), ["claimed", "accepted", "finding"]
        used += [name for name in STATISTIC_COLUMNS if name in results]
    else:
        columns, used = _format_verdicts(record, results, rows)
    if _is_selection(record):
        columns, used = _format_selection(results, columns), used + _SELECTION_COLUMNS
    if "replicate_count" in results:
        pairs = results[_REPLICATE_COLUMNS].itertuples(index=False)
        columns["replicates"] = [f"{n}, disagree" if differ else str(n) for n, differ in pairs]
    cells = pd.DataFrame(columns, results.index.rename(results.index.name or "sample"))
    kept = _format_kept_columns(results.drop(columns=used + _REPLICATE_COLUMNS, errors="ignore"))
    cells = pd.concat([cells, kept.set_axis(cells.index)], axis=1)
    return ResultTable(cells, get_severities(record)[rows].tolist())


def get_severities(record: BatchRecord) -> np.ndarray:
    """Return the severity of each row of `record.results`."""
    results = record.results
    assert results is not None
    is_danger = is_warning = np.zeros(len(results), bool)
    if record.verifier:
        is_danger = results["finding"].isin(REJECTED_FINDINGS).to_numpy()
        is_warning = (results["finding"] != "consistent").to_numpy()
    elif record.verdicts:
        is_danger, is_warning = (results["verdict"].to_numpy() == v for v in ("none", "ambiguous"))
        is_warning &= not _is_selection(record)  # its threshold decides, and not the verdict
    if "replicates_disagree" in results:
        is_warning = is_warning | results["replicates_disagree"].to_numpy(bool)
    return np.select([is_danger, is_warning], [DANGER, WARNING], "")


def sort_by_severity(record: BatchRecord) -> np.ndarray:
    """Return the positions of `record.results`, with the rows that need attention first."""
    ranks = pd.Index([DANGER, WARNING, ""]).get_indexer(get_severities(record))
    return np.argsort(ranks, kind="stable")


def _is_selection(record: BatchRecord) -> bool:
    has_columns = record.results is not None and "adjusted_probability" in record.results
    return has_columns and bool(record.selection or record.selection_problem)


def _format_verdicts(
    record: BatchRecord, results: pd.DataFrame, rows: np.ndarray
) -> tuple[dict[str, Any], list[str]]:
    """Return the columns of a classification, and the names of those of `results` that it used."""
    assert record.model is not None
    classes, columns = record.model.classes, dict[str, Any]()
    names = [f"p_{label}" for label in classes]
    used = [*(_VERDICT_COLUMNS if record.verdicts else ["predicted"]), *names]
    is_outlier = np.zeros(len(results), bool)
    if record.verdicts:
        columns["verdict"] = results["verdict"].map(VERDICT_NAMES).array
        is_outlier = results["verdict"].to_numpy() == "none"
    columns["class"] = np.where(is_outlier, "", results["predicted"].map(str).to_numpy())
    if names[0] in results:
        indices = pd.Index(classes).get_indexer(results["predicted"])
        own = results[names].to_numpy()[np.arange(len(results)), indices]
        columns["probability"] = np.where(is_outlier, "", list(map(format_probability, own)))
    if record.verdicts:
        columns["remark"] = _list_remarks(record, results, results[names].to_numpy(), rows)
        columns["typicality"] = list(map(format_p_value, results["typicality"]))
    return columns, used


def _format_selection(results: pd.DataFrame, columns: dict[str, Any]) -> dict[str, Any]:
    """Return `columns` with the adjusted probability, which decides, in place of the model's."""
    adjusted = list(map(format_probability, results["adjusted_probability"]))
    first, names = {"adjusted probability": adjusted}, ["typicality"]
    if not results["selected"].all():
        first, names = (
            {"selected": results["selected"].tolist()} | first,
            ["verdict", "class", *names],
        )
    return first | {name: columns[name] for name in names if name in columns}


def _list_remarks(
    record: BatchRecord, results: pd.DataFrame, probabilities: np.ndarray, rows: np.ndarray
) -> list[str]:
    assert record.model is not None
    model = record.model if record.priors is None else record.model.with_priors(record.priors)
    is_unreadable, remarks = _find_unreadable_rows(record), []
    verdicts = results[["verdict", "predicted", "plausible"]].itertuples(index=False)
    for row, values, (verdict, label, plausible) in zip(rows, probabilities, verdicts, strict=True):
        if verdict == "none":
            remarks.append(f"matches no class; the nearest is {label}")
        elif verdict == "ambiguous":
            remarks.append(format_ambiguity(values, model.classifier, row in is_unreadable))
        elif plausible == str(label):
            remarks.append("")
        else:
            others = f"|{plausible}|".replace(f"|{label}|", "|").strip("|").replace("|", ", ")
            remarks.append(f"unlikely, but not excluded: {others}")
    return remarks


def _find_unreadable_rows(record: BatchRecord) -> set[int]:
    """Return the positions in `record.results` of the samples with an unreadable cell."""
    samples = record.samples
    if samples is None or samples.has_unreadable_cells is None or record.results is None:
        return set()
    if record.settings.get("per_sample"):
        samples = combine_replicates(samples)
    ids = samples.X.index[np.asarray(samples.has_unreadable_cells)]
    return set(np.flatnonzero(record.results.index.isin(ids)).tolist())


def _format_claims(results: pd.DataFrame) -> dict[str, Any]:
    is_rejected = results["finding"].isin(REJECTED_FINDINGS)
    columns = {
        "claimed": results["claimed"].map(str, na_action="ignore").array,
        "decision": np.select(
            [results["accepted"], is_rejected], ["accepted", "rejected"], "not tested"
        ),
        "finding": list(map(_format_finding, results.itertuples())),
        "p-value": list(map(format_p_value, results["p_value"])),
    }
    if (results["deviation"].abs() >= LARGE_RESIDUAL).any():  # a smaller one is noise
        columns["largest deviation"] = [
            f"{feature} ({_format_deviation(deviation)} SD)"
            if abs(deviation) >= LARGE_RESIDUAL
            else ""
            for feature, deviation in results[["deviating_feature", "deviation"]].to_numpy()
        ]
    return columns


def _format_deviation(deviation: float) -> str:
    if abs(deviation) < 1000:
        return f"{deviation:+.1f}"
    return f"{np.sign(deviation) * 1000:+.0f} or more"


def _format_finding(row: Any) -> str:
    """Return the finding of a row of `verify_claims`, with its adulterant and fraction."""
    low, fraction, high = (
        format_percent(value, 0) for value in (row.fraction_low, row.fraction, row.fraction_high)
    )
    plausible = "" if pd.isna(row.plausible_adulterants) else row.plausible_adulterants
    others = [name for name in plausible.split("|") if name not in ("", str(row.adulterant))]
    alternatives = f"; {' or '.join(others)} would fit too" if others else ""
    match row.finding:
        case "blend":
            return f"blend with {fraction} {row.adulterant} ({low}–{high}){alternatives}"
        case "other class":
            return f"other class: {row.adulterant}{alternatives}"
        case "outlier":
            return "outlier: matches no class or blend"
        case "few values":
            return "few values: a blend is not excluded"
        case "consistent" if pd.notna(row.fraction_high):
            return f"consistent; could hide a blend of up to {high}"
    return str(row.finding).removeprefix(NOT_TESTED)


def _format_kept_columns(kept: pd.DataFrame) -> pd.DataFrame:
    """Return the columns with the list of missing values last, and only if it has any entry."""
    kept = kept.copy()
    for name in kept.select_dtypes(float):  # a coordinate needs more than four digits
        kept[name] = kept[name].map("{:.9g}".format, na_action="ignore").astype(object)
    if MISSING_VALUES_COLUMN in kept and (missing := kept.pop(MISSING_VALUES_COLUMN)).any():
        kept["missing values"] = missing.array
    return kept
