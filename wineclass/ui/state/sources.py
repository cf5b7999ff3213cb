"""Where a table or a file of samples comes from, and the options that it is read with."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from msgspec import to_builtins

from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.data.examples import EXAMPLES
from wineclass.data.reading import ErrorColumn
from wineclass.inference.controls import read_controls
from wineclass.io import read_samples, read_table
from wineclass.models.model import Model
from wineclass.models.storage import is_model_path, load_model
from wineclass.ui.scripts import format_call

AUTO_DETECT: tuple[Any, ...] = (None, "", {}, [], ())


class Content:
    """Uploaded bytes, a path, or a Dataset with the `code` that loads it.

    A serialized state holds only the `id`, so a browser can never name a path.
    """

    def __init__(self, id: str, value: bytes | str | Dataset, code: str = "") -> None:
        self.id, self.value, self.code = id, value, code


@dataclass(frozen=True)
class DataSource:
    """A named `Content` with the options of `read_table` or `read_samples`, as JSON values."""

    name: str
    content: Content
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def from_example(cls, name: str) -> DataSource:
        load = EXAMPLES[name]
        return cls(name, Content(f"example {name}", load(), f"data = wc.{load.__name__}()"))

    @classmethod
    def from_dataset(cls, data: Dataset) -> DataSource:
        code = "# `data` is the Dataset that you passed to the dashboard."
        return cls(data.name, Content(f"dataset {data.name}", data, code))

    @classmethod
    def from_path(cls, file: str, name: str, **options: Any) -> DataSource:
        content = Content(hashlib.sha256(file.encode()).hexdigest(), file)
        return cls(name, content).with_options(**options)

    @property
    def is_file(self) -> bool:
        """Whether it is a file that takes reading options: neither a Dataset nor a model file."""
        return not isinstance(self.content.value, Dataset) and not is_model_path(self.name)

    @cached_property
    def model(self) -> Model | None:
        """The content's fitted model, if it is a model file."""
        if isinstance(value := self.content.value, Dataset) or self.is_file:
            return None
        if self.options:
            raise InputError(f"{self.name} is a model file, which takes no reading options.")
        return load_model(value, self.name)

    @cached_property
    def table(self) -> Dataset:
        """The content, read as a training table."""
        if isinstance(value := self.content.value, Dataset):
            return value
        if self.model:
            return self.model.data
        return read_table(value, name=self.name, **self._get_arguments())

    def with_options(self, **changes: Any) -> DataSource:
        """Return a copy with these options. An empty value restores auto-detection."""
        options = (self.options | to_builtins(changes)).items()
        return replace(self, options={k: v for k, v in options if v not in AUTO_DETECT})

    def read_samples(self, training_data: Dataset) -> Dataset:
        if isinstance(value := self.content.value, Dataset):
            return training_data.replay(value)
        return read_samples(value, training_data, name=self.name, **self._get_arguments())

    def read_controls(self, training_data: Dataset) -> Dataset:
        return read_controls(
            self.content.value, training_data, name=self.name, **self._get_arguments()
        )

    def format_controls_code(self) -> str:
        call = format_call("wc.read_controls", repr(self.name), "data", **self.options)
        return f"controls = {call}"

    def format_table_code(self) -> str:
        if self.model:
            return f"model = wc.load_model({self.name!r})\ndata = model.data"
        call = format_call("wc.read_table", repr(self.name), **self._get_arguments())
        imports = "from wineclass.data.reading import ErrorColumn\n\n" * (
            "error_columns" in self.options
        )
        return self.content.code or f"{imports}data = {call}"

    def format_samples_code(self) -> str:
        call = format_call("wc.read_samples", repr(self.name), "data", **self.options)
        return f"samples = {call}"

    def _get_arguments(self) -> dict[str, Any]:
        settings = self.options.get("error_columns", {}).items()
        columns = {name: ErrorColumn(**setting) for name, setting in settings}
        return self.options | ({"error_columns": columns} if columns else {})
