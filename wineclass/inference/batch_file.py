"""The one loop from a file of samples to a file of results, for classifying and verifying."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

from wineclass.core.parallel import run_tasks
from wineclass.data.controls import append_controls
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.inference.batch import MAX_RECORDED_ROWS, BatchRecord, ChunkResults
from wineclass.inference.controls import read_controls
from wineclass.inference.subsample import Subsample
from wineclass.io import SampleChunks, Source, read_samples
from wineclass.io.sources import File
from wineclass.io.writing import TableWriter
from wineclass.models.model import Progress

type ChunkTask = Callable[[Dataset], ChunkResults]


class Training(NamedTuple):
    """The training table with any controls at its end, those controls, and the notes on them."""

    data: Dataset
    controls: Dataset | None
    notes: list[str]


def load_controls(
    data: Dataset, source: Source | Dataset | None, reading: Mapping[str, Any]
) -> Training:
    """Add the controls to `data`. They are read with the samples' options, in `reading`."""
    if source is None:
        return Training(data, None, [])
    # These two options describe the file of samples alone.
    options = {key: value for key, value in reading.items() if key not in ("name", "sheet")}
    controls = read_controls(source, data, **options)
    training = append_controls(data, controls)
    notes = [training.step_notes[-1], *(f"Controls: {note}" for note in controls.notes)]
    return Training(training, controls, notes)


class BatchFile:
    """Samples in chunks, with the assumed errors of `settings`. Close it after use.

    The chunk `first` is read at once, so that a mismatch of columns is reported before any fit.
    `source` may be a Dataset. With the setting "per_sample", the whole file is one chunk.
    """

    def __init__(
        self,
        source: Source | Dataset,
        data: Dataset,
        settings: Mapping[str, Any],
        reading: Mapping[str, Any],
    ) -> None:
        self._source, self._data, self._settings, self._reading = source, data, settings, reading
        self.notes: list[str] = []  # complete after the last chunk
        self._chunks = self._read_chunks()
        self.first, self._first_fraction = next(self._chunks)
        self._checksum = (
            None if isinstance(source, Dataset) else File(source, None).start_checksum()
        )

    def close(self) -> None:
        self._chunks.close()

    def __iter__(self) -> Iterator[Dataset]:
        """Make a pass of its own, which reads the file again unless it is a single chunk."""
        if self._is_whole:
            return iter([self.first])
        return (samples for samples, _ in self._read_chunks())

    def write_results(
        self,
        task: ChunkTask,
        writer: TableWriter,
        record: BatchRecord,
        subsample: Subsample,
        progress: Progress,
        n_jobs: int = -1,
    ) -> None:
        """Write what `task` returns for each chunk, in order. Fill `record` and `subsample`."""
        fractions: list[float] = []  # of the file that was read, after each chunk

        def iter_chunks() -> Iterator[Dataset]:
            for samples, fraction in chain([(self.first, self._first_fraction)], self._chunks):
                subsample.add_chunk(samples)
                fractions.append(fraction)
                yield samples

        record.samples = self.first.take(slice(MAX_RECORDED_ROWS))
        # Parsing and the compiled kernels release the GIL, and threads need no copies or start-up.
        outputs = run_tasks(task, iter_chunks(), n_jobs, ordered=True, use_threads=True)
        with closing(outputs):
            for index, output in enumerate(outputs):
                writer.write(output.table, self.first.units)
                record.add_chunk(output)
                progress(fractions[index])
        record.checksum = self._checksum.result() if self._checksum else ""

    @property
    def _is_whole(self) -> bool:
        return isinstance(self._source, Dataset) or self._settings["per_sample"]

    def _read_chunks(self) -> Generator[tuple[Dataset, float]]:
        """Yield each chunk, and the fraction of the file that has been read."""
        source, error = self._source, self._settings["error"]
        if isinstance(source, Dataset):
            yield with_errors(source, error), 1.0
        elif self._is_whole:
            samples = read_samples(source, self._data, **self._reading)
            self.notes = samples.notes
            yield with_errors(samples, error), 1.0
        else:
            reader = SampleChunks(source, self._data, **self._reading)
            yield from ((with_errors(chunk, error), reader.progress) for chunk in reader)
            self.notes = reader.notes
