"""Verifying the claims in a file of samples."""

import os
from collections.abc import Callable, Sequence
from copy import replace
from typing import Any

from wineclass.core.exceptions import InputError, Option
from wineclass.core.labels import match_class
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.inference.batch import (
    BatchRecord,
    Reference,
    create_record,
    get_authentic_rows,
    list_input_paths,
    load_reference,
)
from wineclass.inference.claims import ClaimVerifier, check_alpha, fit_verifier
from wineclass.inference.replicates import verify_specimens
from wineclass.io import Source, read_samples
from wineclass.io.writing import open_table_writer


def verify_file(
    reference: Reference,
    samples: Source,
    output: str | os.PathLike[str],
    claim: Any = None,
    *,
    alpha: float = 0.05,
    preprocessing: Sequence[str] = (),
    error: str | float | None = None,
    per_sample: bool = False,
    on_complete: Callable[[BatchRecord], object] = lambda record: None,
    **reading: Any,
) -> BatchRecord:
    """Write the table of `verify_claims` for a file. It appears only once it is complete.

    Parameters
    ----------
    reference : Dataset, Model, str, PathLike or bytes
        The authentic samples or a fitted model, or the file of either. A table without labels
        is one class.
    samples : str, PathLike or bytes
        The file to verify.
    output : str or PathLike
        The file to write. Its suffix chooses the format.
    claim : str or label, default=None
        The column of `samples` that holds the claims, or the class that every sample claims.
        It may be omitted if the reference has a single class.
    alpha : float, default=0.05
        The probability of rejecting a genuine sample.
    preprocessing : sequence of str, default=()
        Steps such as ``"snv"``, if `reference` is a table. A model has its own.
    error : str or float, default=None
        The error of values that state none, as for `with_errors`.
    per_sample : bool, default=False
        Whether to combine replicates into one output row.
    on_complete : callable
        Called with the record before `output` is replaced. If it raises, `output` is unchanged.
    **reading
        The options of `read_samples`, such as `keep`.

    Returns
    -------
    BatchRecord

    Examples
    --------
    >>> import tempfile
    >>> import wineclass as wc
    >>> iris = wc.load_iris()
    >>> content = iris.X.iloc[[0, 1, 120]].to_csv().encode()
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     record = wc.verify_file(iris, content, f"{directory}/out.csv", "setosa")
    >>> record.results["accepted"].tolist()
    [True, True, False]
    """
    check_alpha(alpha)
    known, model = load_reference(reference)
    if model and preprocessing:
        raise InputError("A fitted model has its own preprocessing, which cannot be changed.")
    if "auto" in preprocessing:
        raise InputError(
            "The search for preprocessing needs a classifier: fit a model file with auto, and "
            "verify with that file."
        )
    data = get_authentic_rows(known)
    with open_table_writer(output, list_input_paths(known, reference, samples)) as writer:
        table, claimed = read_claims(samples, data, claim, **reading)
        table = with_errors(table, error)
        verifier = fit_verifier(model) if model else ClaimVerifier(data, preprocessing)
        verify = verify_specimens if per_sample else ClaimVerifier.verify
        results = verify(verifier, table, claimed, alpha)
        writer.write(results, table.units)
        settings = {"claim": claim, "alpha": alpha, "error": error, "per_sample": per_sample}
        record = create_record(
            data, table, results, settings=settings, model=model, verifier=verifier
        )
        on_complete(record)
    return record


def read_claims(source: Source, data: Dataset, claim: Any, **reading: Any) -> tuple[Dataset, Any]:
    """Return the samples and their claims. `claim` names a column of the file, or a class."""
    if claim is None and len(data.classes) != 1:
        hint = "Name the column of claims, or the claimed class, with {option}."
        raise InputError(f"{data.name} has several classes.", hint=hint, option=Option("claim"))
    samples = read_samples(source, data, **reading)
    if claim is None:
        return samples, data.classes[0]
    key = str(claim).strip().casefold()
    names = samples.reading.roles if samples.reading else ()
    columns = [name for name in names if name.casefold() == key]
    is_class = match_class(data.classes, claim) is not None
    if columns and is_class:
        raise InputError(f"“{claim}” is both a column and a class: rename the column.")
    if is_class:
        return samples, claim
    if not columns:
        raise InputError(
            f"“{claim}” is neither a column of {samples.name} nor a class of {data.name}."
        )
    column, keep = claim if claim in columns else columns[0], reading.pop("keep", None) or ()
    samples = read_samples(source, data, keep=list(dict.fromkeys([*keep, column])), **reading)
    extra = samples.extra_columns
    assert extra is not None
    return replace(samples, extra_columns=extra.drop(columns=column)), extra[column]
