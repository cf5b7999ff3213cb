import io

import numpy as np
import pandas as pd
import pytest

import wineclass as wc


@pytest.fixture
def oils():
    """A clean table of 24 samples: an id, a label and three features."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Sample ID": [f"{row:04d}" for row in range(3, 75, 3)],
            "Origin": ["Côte d'Azur", "Puglia", "West Liguria"] * 8,
            "Oleic acid": rng.normal(75, 3, 24).round(2),
            "Iron": rng.normal(0, 2, 24).round(4),
            "Sterols": rng.normal(1800, 300, 24).round(1),
        }
    )


@pytest.fixture
def read():
    """Read text, bytes or a frame as an upload."""

    def read(content, *arguments, name="t.csv", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        content = content.encode() if isinstance(content, str) else content
        return wc.read_table(content, *arguments, name=name, **options)

    return read


@pytest.fixture
def workbook():
    """The bytes of a workbook with these sheets, each a list of rows."""

    def workbook(change=lambda book: None, **sheets):
        book = pytest.importorskip("openpyxl").Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(file := io.BytesIO())
        return file.getvalue()

    return workbook


@pytest.fixture
def small_chunks(monkeypatch):
    """Split text into chunks of about 500 characters."""
    monkeypatch.setattr("wineclass.io.formats.text.PART_CHARACTERS", 500)
    monkeypatch.setattr("wineclass.io.samples.CHUNK_CELLS", 10)
