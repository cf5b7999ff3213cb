"""Spectrometers' binary files, read with the libraries of the extra ``formats``."""

import io
import logging
import tempfile
from pathlib import Path

from wineclass.core.exceptions import FileError
from wineclass.io.formats.base import import_optional
from wineclass.io.formats.spectrum import Spectrum, parse_quantity

# OPUS numbers the measurements of a sample in the suffix.
INSTRUMENT_SUFFIXES = (".spc", ".spa", *(f".{number}" for number in range(100)))
OPUS_SIGNATURE, SPA_SIGNATURE = b"\n\n\xfe\xfe", b"Spectral Data File"
SPC_VERSION = b"K"  # the second byte; older and big-endian files have M and L
# The results that OPUS can store, in order of preference, and last the sample's single channel.
OPUS_BLOCKS = ("a", "atr", "logr", "km", "t", "r", "ra", "pas", "e", "sm")
AXIS_UNITS = {"WN": "1/cm", "MI": "um", "XWAVEN": "1/cm", "XUMETR": "um", "XNMETR": "nm"}


def parse_instrument_file(content: bytes, name: str) -> list[Spectrum] | None:
    """Return the spectra in an OPUS, SPA or SPC file, or None for any other format."""
    if content.startswith(OPUS_SIGNATURE):
        return _parse_opus(content)
    if content.startswith(SPA_SIGNATURE):
        library = import_optional("spectrochempy_omnic", "a Thermo OMNIC")
        file = library.OMNICReader(content, suffix=".spa")
        return [Spectrum(file.x, file.data[0], file.x_units or "", parse_quantity(file.title))]
    if not name.lower().endswith(".spc"):
        return None
    if content[1:2] != SPC_VERSION:
        raise FileError("is an older or a vendor's own kind of SPC file; export it as text.")
    logging.getLogger("spc_io").setLevel(logging.ERROR)  # it warns of every file without a date
    file = import_optional("spc_io", "a Galactic SPC").SPC.from_bytes_io(io.BytesIO(content))
    x_unit, quantity = AXIS_UNITS.get(file.xtype, ""), parse_quantity(file.ytype)
    return [Spectrum(part.xarray, part.yarray, x_unit, quantity) for part in file]


def _parse_opus(content: bytes) -> list[Spectrum]:
    library = import_optional("brukeropus", "a Bruker OPUS")
    with tempfile.TemporaryDirectory() as directory:  # the library takes only a path
        (path := Path(directory, "spectrum.0")).write_bytes(content)
        file = library.read_opus(path)
    if (key := next((key for key in OPUS_BLOCKS if key in file.data_keys), None)) is None:
        raise FileError("is an OPUS file without a single spectrum; export one from OPUS.")
    block = getattr(file, key)
    quantity = "single channel" if key == "sm" else parse_quantity(key)
    return [Spectrum(block.x, block.y, AXIS_UNITS.get(block.dxu, ""), quantity)]
