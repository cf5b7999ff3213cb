"""The sentences that state a batch's decisions, on the command line, on a page and in a report."""

from collections import Counter
from typing import NamedTuple

from wineclass.core.text import format_count, quote_text
from wineclass.inference.batch import BatchRecord
from wineclass.inference.findings import ACCEPTED_FINDINGS, REJECTED_FINDINGS

MAX_NAMED_SAMPLES = 4  # more would not fit on one line of a page


class Decisions(NamedTuple):
    """The `counts` of ordinary results, and an `alert` on any outliers or rejected claims."""

    counts: str
    alert: str = ""

    def __str__(self) -> str:
        return f"{self.counts} {self.alert}".strip()


def describe_decisions(record: BatchRecord) -> Decisions:
    """Return how many of the record's output rows have each verdict or finding."""
    return _describe_findings(record) if record.verifier else _describe_verdicts(record)


def _describe_verdicts(record: BatchRecord) -> Decisions:
    verdicts, row_count = record.verdicts, record.row_count
    is_selection = record.selected_count == row_count < record.sample_count
    subject = format_count(row_count, "selected sample" if is_selection else "sample")
    subject += f" from {record.samples.name}" if record.samples else ""
    if not row_count:
        return Decisions(f"{subject}.")
    if not verdicts:  # this method has none
        [(label, count)] = record.predicted.most_common(1)
        return Decisions(f"{subject}: the most frequent prediction is class {label} ({count:,}).")
    counts = f"{subject}: {verdicts['clear']:,} clear and {verdicts['ambiguous']:,} ambiguous."
    if not (outlier_count := verdicts["none"]):
        return Decisions(f"{counts} None is an outlier.")
    alert = f"{outlier_count:,} are outliers that match no class"
    if outlier_count == 1:
        alert = "1 is an outlier that matches no class"
    names = ", ".join(name for name, _ in _list_named_rows(record, "verdict", ["none"]))
    return Decisions(counts, f"{alert}: {names}." if names else f"{alert}.")


def _describe_findings(record: BatchRecord) -> Decisions:
    findings, claims = record.verdicts, list(record.predicted)
    accepted_count = sum(findings[name] for name in ACCEPTED_FINDINGS)
    rejected = Counter({name: findings[name] for name in REJECTED_FINDINGS if findings[name]})
    tested_count = accepted_count + rejected.total()
    counts = f"Claimed class {claims[0]}: " if len(claims) == 1 else ""
    counts += f"{accepted_count:,} of {format_count(tested_count, 'claim')} accepted"
    if findings["few values"]:
        counts += f", {findings['few values']:,} on too few values to exclude a blend"
    if untested_count := record.row_count - tested_count:
        counts += f". Not tested: {format_count(untested_count, 'sample')}"
    phrases = [
        f"{name} ({finding})"
        for name, finding in _list_named_rows(record, "finding", list(rejected))
    ] or [f"{count:,} as “{finding}”" for finding, count in rejected.items()]
    alert = f"{rejected.total():,} rejected: {', '.join(phrases)}." if rejected else ""
    if len(rejected) == 1 and rejected.total() > MAX_NAMED_SAMPLES:
        alert = f"{rejected.total():,} rejected, all as “{next(iter(rejected))}”."
    return Decisions(f"{counts}.", alert)


def _list_named_rows(record: BatchRecord, column: str, values: list[str]) -> list[tuple[str, str]]:
    """Return the id and value of each row with one of `values`, if all of them can be named."""
    count = sum(record.verdicts[value] for value in values)
    if record.results is None or count > MAX_NAMED_SAMPLES:
        return []
    cells = record.results[column]
    rows = [(quote_text(name), cell) for name, cell in cells[cells.isin(values)].items()]
    return rows if len(rows) == count else []  # a record holds only the first rows of a file
