"""Controls: samples of known class that were measured with a new batch."""

from copy import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError
from wineclass.core.labels import match_class
from wineclass.core.text import format_count, format_names
from wineclass.data.concatenation import concatenate_rows
from wineclass.data.dataset import Dataset


def append_controls(data: Dataset, controls: Dataset) -> Dataset:
    """Return the training table `data` followed by `controls`, which alone have `is_control`.

    Earlier controls become ordinary training rows, since they belong to another batch.

    >>> data = append_controls(Dataset([[1.0]], ["Oil"]), Dataset([[2.0]], ["oil"]))
    >>> data.y.to_dict(), data.is_control.tolist()
    ({'0': 'Oil', 'control 0': 'Oil'}, [False, True])
    """
    if not isinstance(controls, Dataset):
        raise InputError(f"The controls must be a Dataset, got {type(controls).__name__}.")
    if controls.y is None and len(data.classes) == 1:
        controls = replace(controls, y=data.classes * len(controls))
    if controls.y is None or not len(labelled := controls.labelled()):
        raise InputError(f"{controls.name} has no labelled rows: a control needs a known class.")
    labels = _match_labels(data.classes, labelled.labels.tolist())
    note = _describe_controls(controls, labels, data.classes)
    controls = data.replay(labelled)

    ids = _join_distinct(data.X.index, controls.X.index).rename(data.X.index.name)
    joined = concatenate_rows([data, controls])
    is_control = np.arange(len(joined)) >= len(data)
    group_ids = weights = None
    if joined.group_ids is not None:
        groups = (t.X.index if t.group_ids is None else t.group_ids for t in (data, controls))
        group_ids = pd.Series(_join_distinct(*map(pd.Index, groups)), ids, name="group")
    if data.weights is not None:  # a control weighs as much as an average training row
        weights = np.r_[data.weights, np.full(len(controls), data.weights.mean())]
    all_labels = [*data.labels.tolist(), *labels]
    if len({isinstance(label, str) for label in all_labels}) > 1:  # classes must be sortable
        all_labels = list(map(str, all_labels))
    return replace(
        _set_ids(joined, ids),
        y=pd.Series(all_labels, ids, name=getattr(data.y, "name", None)),
        weights=weights,
        group_ids=group_ids,
        is_control=is_control,
        step_notes=(*data.step_notes, note),
    )


def get_control_mask(data: Dataset) -> NDArray[np.bool_]:
    """Return whether each row is a control."""
    return np.zeros(len(data), bool) if data.is_control is None else data.is_control.to_numpy()


def _match_labels(classes: list[Any], labels: list[Any]) -> list[Any]:
    """Return each label as the class that it spells, or as the first spelling of a new class."""
    classes, matched = list(classes), []
    for label in labels:
        if (index := match_class(classes, label)) is None:
            index = len(classes)
            classes.append(label)
        matched.append(classes[index])
    return matched


def _describe_controls(controls: Dataset, labels: list[Any], classes: list[Any]) -> str:
    checksum = f" (SHA-256 {controls.reading.sha256})" if controls.reading else ""
    note = f"Added {format_count(len(labels), 'control')} from {controls.name}{checksum}."
    if new_classes := [label for label in dict.fromkeys(labels) if label not in classes]:
        note += f" New classes: {format_names(new_classes)}."
    if unlabelled_count := len(controls) - len(labels):
        note += f" Left out: {format_count(unlabelled_count, 'row')} without a label."
    return note


def _join_distinct(ids: pd.Index, control_ids: pd.Index) -> pd.Index:
    """Return both indices in one. Shared ids would make replicates, so controls get a prefix."""
    texts, control_texts = ids.astype(str), control_ids.astype(str)
    if ids.dtype == control_ids.dtype and not control_texts.isin(texts).any():
        return ids.append(control_ids)
    while control_texts.dropna().isin(texts).any():
        control_texts = "control " + control_texts
    return texts.append(control_texts)


def _set_ids(data: Dataset, ids: pd.Index) -> Dataset:
    parts = {
        name: part.set_axis(ids)
        for name, part in vars(data).items()
        if isinstance(part, pd.DataFrame | pd.Series)
    }
    source = None if data.source is None else _set_ids(data.source, ids)
    return replace(data, **parts, source=source)
