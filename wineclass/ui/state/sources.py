"""Where a table or a file of samples comes from, and the options that it is read with."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

from msgspec import to_builtins

from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.data.examples import EXAMPLES
from wineclass.data.reading import ErrorColumn
from wineclass.data.tutorials import EXAMPLE_FILES
from wineclass.models.model import Model
from wineclass.models.storage import is_model_path
from wineclass.ui.scripts import (
    Recorded,
    omit_argument,
    record_file,
    record_variable,
    wc,
)

AUTO_DETECT: tuple[Any, ...] = (None, "", {}, [], ())


class Content:
    """Uploaded bytes, a path, or a Dataset with the `origin` that a script has for it.

    A serialized state holds only the `id`, so a browser can never name a path.
    """

    def __init__(
        self, id: str, value: bytes | str | Dataset, origin: Recorded | None = None
    ) -> None:
        self.id, self.value, self.origin = id, value, origin


@dataclass(frozen=True)
class DataSource:
    """A named `Content` with the options of `read_table` or `read_samples`, as JSON values."""

    name: str
    content: Content
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def from_example(cls, name: str, subset: str | None = None) -> DataSource:
        """Return an example's training table, or one of its other subsets in `EXAMPLE_FILES`."""
        load = getattr(wc, EXAMPLES[name].__name__)
        data = load(subset) if subset else load().assign_to("data")
        return cls(data.value.name, Content(f"example {data.value.name}", data.value, data))

    @classmethod
    def from_dataset(cls, data: Dataset) -> DataSource:
        header = "# `data` is the Dataset that you passed to the dashboard."
        origin = record_variable(data, "data", header)
        return cls(data.name, Content(f"dataset {data.name}", data, origin))

    @classmethod
    def from_path(cls, file: str, name: str, **options: Any) -> DataSource:
        content = Content(hashlib.sha256(file.encode()).hexdigest(), file)
        return cls(name, content).with_options(**options)

    @property
    def tutorial(self) -> str | None:
        """The key of `EXAMPLE_FILES`, if this is the training table of a tutorial."""
        return next((name for name in EXAMPLE_FILES if self.content.id == f"example {name}"), None)

    @property
    def is_file(self) -> bool:
        """Whether it is a file that takes reading options: neither a Dataset nor a model file."""
        return not isinstance(self.content.value, Dataset) and not is_model_path(self.name)

    @cached_property
    def recorded_model(self) -> Recorded | None:
        """The content's fitted model, if it is a model file."""
        if isinstance(self.content.value, Dataset) or self.is_file:
            return None
        if self.options:
            raise InputError(f"{self.name} is a model file, which takes no reading options.")
        return self.read_with(wc.load_model).assign_to("model")

    @cached_property
    def recorded_table(self) -> Recorded:
        """The content, read as a training table."""
        if isinstance(self.content.value, Dataset):
            return cast(Recorded, self.content.origin)
        model = self.recorded_model
        return (model.data if model else self.read_with(wc.read_table)).assign_to("data")

    @property
    def model(self) -> Model | None:
        return self.recorded_model.value if self.recorded_model else None

    @property
    def table(self) -> Dataset:
        return self.recorded_table.value

    def with_options(self, **changes: Any) -> DataSource:
        """Return a copy with these options. An empty value restores auto-detection."""
        # Sorted, so that equal sources give the same script.
        options = to_builtins(self.options | changes, order="deterministic").items()
        return replace(self, options={k: v for k, v in options if v not in AUTO_DETECT})

    def with_error_column(self, column: str, **changes: Any) -> DataSource:
        """Return a copy with these fields of the column's `ErrorColumn`. None is auto-detect."""
        settings = dict(self.options.get("error_columns", {}))
        setting = settings.pop(column, {}) | changes
        if any(value is not None for value in setting.values()):
            settings[column] = setting
        return self.with_options(error_columns=settings)

    def read_with(self, read: Recorded, *arguments: Any) -> Recorded:
        """Return ``read(file, *arguments)``, with the reading options."""
        file = self.content.origin or record_file(self.content.value, self.name)
        return read(file, *arguments, name=omit_argument(self.name), **self._get_arguments())

    def read_samples(self, training_data: Recorded) -> Recorded:
        if isinstance(samples := self.content.value, Dataset):
            header = "# `unknown` is the Dataset of samples that you passed to the dashboard."
            origin = self.content.origin or record_variable(samples, "unknown", header)
            return training_data.replay(origin)
        return self.read_with(wc.read_samples, training_data)

    def _get_arguments(self) -> dict[str, Any]:
        settings = self.options.get("error_columns", {}).items()
        columns = {name: ErrorColumn(**setting) for name, setting in settings}
        return self.options | ({"error_columns": columns} if columns else {})


def load_example_batches() -> dict[str, Content]:
    """Return the tutorials' samples and controls by id, since a browser stores only uploads."""
    subsets = [(name, subset) for name, files in EXAMPLE_FILES.items() for subset in files]
    sources = [DataSource.from_example(*pair) for pair in subsets if pair[1] != "training"]
    return {source.content.id: source.content for source in sources}
