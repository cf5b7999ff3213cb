"""The application state, and the part of it that is stored with each table."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, cast

from msgspec import Meta

from wineclass.core.exceptions import InputError
from wineclass.data.controls import append_controls
from wineclass.data.dataset import Dataset
from wineclass.data.splits import Split
from wineclass.models.methods import Method, add_preprocessing
from wineclass.models.model import DEFAULT_ALPHA, Model
from wineclass.models.model import Progress as Progress
from wineclass.ui.scripts import Recorded, wc
from wineclass.ui.state.caching import cache_by
from wineclass.ui.state.sources import DataSource
from wineclass.ui.state.training import TrainingTable

MAX_SEED = 2**31 - 1
STUDY_PERCENTS = {"validation_size": 11.2, "test_size": 22.5}  # the library's defaults, rounded
DEFAULT_METHOD = Method("uncertainty")
# The attributes that determine `recorded_base_model`, `samples` and `model`, for `cache_by`.
CONTROLS_KEY = "table.controls_source"
BASE_MODEL_KEY = "seed", "base_method", CONTROLS_KEY
SAMPLES_KEY = "table.samples_source", "table.error_percent"
MODEL_KEY = *BASE_MODEL_KEY, *SAMPLES_KEY, "method", "estimates_priors"

type Settings = dict[str, Any]  # the JSON value of each of a view's controls
type NonNegative = Annotated[float, Meta(ge=0)]


def ignore_progress(fraction: float) -> None:
    pass


@dataclass(frozen=True)
class RejectedFile:
    """An upload that could not be read, kept so that the user can change its options."""

    source: DataSource
    message: str
    label_candidates: tuple[str, ...] = ()
    lacks_label: bool = False  # it was read, and has no column of classes
    error_column: str = ""  # the column of errors whose unit was refused


@dataclass(frozen=True)
class SampleDraft:
    """The Uncertainty page's sample: a row, with the user's edits in the features' raw units."""

    origin: Literal["test", "typed", "new", "training"] = "test"
    index: Annotated[int, Meta(ge=0)] | None = None  # None selects a row between the classes
    is_combined: bool = False  # whether `index` counts the new samples with replicates combined
    error_size: NonNegative | None = None  # of the "All errors" slider, once it has been moved
    error_is_percent: bool = False
    values: dict[str, tuple[float | None, int, bool]] = field(default_factory=dict)
    errors: dict[str, NonNegative] = field(default_factory=dict)


@dataclass(frozen=True)
class TableState:
    """Everything that belongs to one table. A new field is saved and restored automatically."""

    training: TrainingTable
    samples_source: DataSource | None = None
    controls_source: DataSource | None = None
    rejected_samples: RejectedFile | None = None
    removed_sources: dict[str, DataSource] = field(default_factory=dict)  # by field name, for Undo
    error_percent: NonNegative = 0.0
    priors: dict[str, NonNegative] | None = None  # by str(class), default 1; None: class sizes
    estimate_priors: bool = False
    preprocessing: tuple[str, ...] = ()
    method: Method | None = None  # None: the model file's method, or else the default
    alpha: Annotated[float, Meta(gt=0, lt=1)] = DEFAULT_ALPHA
    pins: tuple[Method, ...] = ()
    draft: SampleDraft = field(default_factory=SampleDraft)
    settings: dict[str, Settings] = field(default_factory=dict)

    @classmethod
    def from_source(cls, source: DataSource) -> TableState:
        """Return the initial state, with the significance level of any model file."""
        return cls(
            TrainingTable(source), alpha=source.model.alpha if source.model else DEFAULT_ALPHA
        )

    def with_training(self, **changes: Any) -> TableState:
        """Return the state with a changed training table, without what no longer applies."""
        if changes.keys() & {"source", "unlabelled_class"}:  # the ids and classes may differ
            changes = {"decisions": ()} | changes
        old, training = self.training, replace(self.training, **changes)
        training.validate()
        table = replace(self, training=training)
        if (training.source, training.unlabelled_class, training.decisions) != (
            old.source,
            old.unlabelled_class,
            old.decisions,
        ):
            table = replace(table, draft=SampleDraft())
        if training.classes != old.classes:
            pins = tuple(pin for pin in self.pins if not _refers_to_class(pin))
            method = None if self.method and _refers_to_class(self.method) else self.method
            table = replace(table, priors=None, pins=pins, method=method)
        return table


@dataclass(frozen=True)
class AppState:
    """All that a visitor has chosen. Its methods return a new state or a cached result."""

    tables: Annotated[tuple[TableState, ...], Meta(min_length=1)]
    table_index: Annotated[int, Meta(ge=0)] = 0
    standard_split: bool = False
    validation_percent: Annotated[float, Meta(ge=0, le=100)] = STUDY_PERCENTS["validation_size"]
    test_percent: Annotated[float, Meta(ge=0, le=100)] = STUDY_PERCENTS["test_size"]
    seed: Annotated[int, Meta(ge=0, le=MAX_SEED)] = 0
    page: str = "Data"
    views: dict[str, str] = field(default_factory=dict)  # the selected view of each page
    settings: dict[str, Settings] = field(default_factory=dict)  # of views that use no table
    rejected_table: RejectedFile | None = None
    removed_table: TableState | None = None  # for Undo; the browser does not keep it

    @property
    def table(self) -> TableState:
        return self.tables[self.table_index]

    @property
    def training(self) -> TrainingTable:
        return self.table.training

    @property
    def data(self) -> Dataset:
        return self.training.data

    @property
    def recorded_data(self) -> Recorded:
        return self.training.recorded_data

    def with_table(self, table: TableState) -> AppState:
        """Return the state with `table` in place of the selected one."""
        index = self.table_index
        return replace(self, tables=(*self.tables[:index], table, *self.tables[index + 1 :]))

    @property
    def split_settings(self) -> tuple[bool, float, float]:
        """With `seed`, all that determines `split`."""
        return self.standard_split, self.validation_percent, self.test_percent

    def _get_split_options(self) -> dict[str, Any]:
        percents = {"validation_size": self.validation_percent, "test_size": self.test_percent}
        sizes = {key: round(p / 100, 6) for key, p in percents.items() if p != STUDY_PERCENTS[key]}
        return sizes if self.standard_split else {"random_state": self.seed, **sizes}

    @property
    @cache_by("split_settings", "seed", max_size=2)
    def recorded_split(self) -> Recorded:
        if not 0 < self.test_percent < 100 - self.validation_percent:
            raise InputError(
                f"{self.validation_percent:g}% validation rows and {self.test_percent:g}% test "
                "rows: the test percentage must be above 0, and the sum below 100."
            )
        split_rows = wc.standard_split if self.standard_split else wc.random_split
        split = split_rows(self.recorded_data, **self._get_split_options())
        if not len(split.value.test):
            raise InputError(
                "No rows are left to test on: the classes are too small for this test percentage."
            )
        return split.assign_to("split")

    @property
    def split(self) -> Split:
        return self.recorded_split.value

    @property
    def priors(self) -> dict[Any, float] | str | None:
        """The table's priors, as the classifier takes them."""
        if (typed := self.table.priors) is None:
            return None
        priors = {label: typed.get(str(label), 1.0) for label in self.data_with_controls.classes}
        return "uniform" if len(set(priors.values())) == 1 and any(priors.values()) else priors

    @property
    def estimates_priors(self) -> bool:
        return self.table.estimate_priors and self.has_samples and self.uses_uncertainty

    @property
    def loaded_model(self) -> Model | None:
        """The model file's model, which is used instead of a fit."""
        return None if self.table.method else self.training.source.model

    @property
    def preprocessing(self) -> tuple[str, ...]:
        model: Any = self.training.source.model
        return model.method.preprocessing if model else self.table.preprocessing

    @property
    def base_method(self) -> Method:
        """The method that classifies new samples, without the table's priors."""
        if model := self.loaded_model:
            return cast(Method, model.method)
        return add_preprocessing(self.table.method or DEFAULT_METHOD, self.preprocessing)

    @property
    def uses_uncertainty(self) -> bool:
        return self.base_method.family == DEFAULT_METHOD.family

    @property
    def method(self) -> Method:
        """`base_method` with any typed priors."""
        has_priors = self.uses_uncertainty and self.priors is not None
        return self.base_method.replace(priors=self.priors) if has_priors else self.base_method

    @property
    @cache_by(CONTROLS_KEY)
    def recorded_controls(self) -> Recorded | None:
        if source := self.table.controls_source:
            return source.read_with(wc.read_controls, self.recorded_data).assign_to("controls")
        return None

    @property
    def controls(self) -> Dataset | None:
        return self.recorded_controls.value if self.recorded_controls else None

    @property
    @cache_by(CONTROLS_KEY)
    def data_with_controls(self) -> Dataset:
        return self.data if self.controls is None else append_controls(self.data, self.controls)

    @property
    @cache_by(*BASE_MODEL_KEY, max_size=3)
    def recorded_base_model(self) -> Recorded:
        """The model with any controls, and without the table's priors."""
        model, controls = self._fit_model(), self.recorded_controls
        return model.with_controls(controls).assign_to("model") if controls else model

    @cache_by("seed", "base_method", max_size=3)
    def _fit_model(self) -> Recorded:
        if self.loaded_model:
            return cast(Recorded, self.training.source.recorded_model)
        model = wc.fit_model(self.base_method, self.recorded_data, random_state=self.seed)
        return model.assign_to("model")

    @property
    @cache_by(*MODEL_KEY, max_size=2)
    def recorded_model(self) -> Recorded:
        """The one model behind the verdicts, their explanations, the script and the report."""
        model = self.recorded_base_model
        if self.estimates_priors:
            return model.with_priors(self.record_mix().priors).assign_to("model")
        has_priors = self.method != self.base_method
        return model.with_priors(self.priors).assign_to("model") if has_priors else model

    @property
    def model(self) -> Model:
        return self.recorded_model.value

    def with_uncertainty(self) -> AppState:
        """Return the state with the uncertainty classifier as the method, unless it is already."""
        table = self.table if self.uses_uncertainty else replace(self.table, method=DEFAULT_METHOD)
        return self.with_table(table)

    @cache_by(*BASE_MODEL_KEY, *SAMPLES_KEY, max_size=2)
    def record_mix(self, *, progress: Progress = ignore_progress) -> Recorded:
        model, samples = self.recorded_base_model, self.recorded_samples
        return wc.estimate_class_mix(model, samples, progress=progress).assign_to("mix")

    @property
    def has_samples(self) -> bool:
        has_unlabelled = self.training.unlabelled_count > 0 and not self.training.unlabelled_class
        return self.table.samples_source is not None or has_unlabelled

    @property
    @cache_by(*SAMPLES_KEY)
    def recorded_samples(self) -> Recorded:
        """The uploaded samples, or else the unlabelled rows, with the assumed errors."""
        samples, error = self._read_samples(), self.assumed_error
        return wc.with_errors(samples, error).assign_to("samples") if error else samples

    @property
    def samples(self) -> Dataset:
        return self.recorded_samples.value

    @property
    def saved_error(self) -> str | float | None:
        """The assumed error of the model file, which replaces the table's."""
        model = self.training.source.model
        return model.error if model else None

    @property
    def assumed_error(self) -> str | float | None:
        if self.saved_error is not None:
            return self.saved_error
        return f"{self.table.error_percent:g}%" if self.table.error_percent else None

    @cache_by("table.samples_source")
    def _read_samples(self) -> Recorded:
        if source := self.table.samples_source:
            return source.read_samples(self.recorded_data).assign_to("samples")
        return self.training.recorded_dataset.unlabelled().assign_to("samples")


def _refers_to_class(method: Method) -> bool:
    settings = method.settings
    return settings.get("covariance_of") is not None or isinstance(settings.get("priors"), dict)
