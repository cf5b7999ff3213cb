"""Reading a file of controls."""

from copy import replace
from typing import Any

from wineclass.core.exceptions import InputError
from wineclass.core.labels import match_class
from wineclass.data.dataset import Dataset
from wineclass.io import Source, read_samples
from wineclass.models.model import Model


def read_controls(source: Source | Dataset, reference: Dataset | Model, **options: Any) -> Dataset:
    """Read samples of known class, for `Model.with_controls`.

    Their classes are in the column that is named like the training table's label, or else in the
    only other column that names its classes. A training table of one class needs neither.

    Parameters
    ----------
    source : str, PathLike, bytes or Dataset
        The file. A Dataset is returned as it is.
    reference : Dataset or Model
        The training table, or a model that was fitted to it.
    **options
        The options of `read_samples`.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> import wineclass as wc
    >>> training = wc.Dataset({"Fe": [1.0, 2.0]}, ["red", "white"])
    >>> wc.read_controls(b"id,Fe,color\\nA,1.2,red\\nB,2.1,white", training).y.tolist()
    ['red', 'white']
    """
    if isinstance(source, Dataset):
        return source
    data = reference.data if isinstance(reference, Model) else reference
    options.pop("keep", None)
    samples = read_samples(source, data, **options)
    assert samples.reading is not None
    controls = read_samples(source, data, keep=samples.reading.get_columns("ignored"), **options)
    assert controls.extra_columns is not None
    columns = controls.extra_columns.replace("", None)
    label_name = str(getattr(data.y, "name", None) or "class")
    names = [name for name in columns if name.casefold() == label_name.casefold()] or [
        name
        for name, cells in columns.items()
        if any(match_class(data.classes, cell) is not None for cell in cells.dropna().unique())
    ]
    if len(names) == 1:
        return replace(controls, y=columns[names[0]], extra_columns=None)
    if len(data.classes) == 1:
        return replace(controls, y=data.classes * len(controls), extra_columns=None)
    raise InputError(f"{controls.name} needs a column “{label_name}” with each control's class.")
