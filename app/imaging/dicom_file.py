"""The elements of a DICOM file, read within bounds and without its pixels."""

import logging
import os
import warnings
from contextlib import suppress
from typing import IO, BinaryIO, cast

from pydicom import Dataset, config
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.uid import UID

from app.screening.header import KEYWORDS, Header
from app.screening.refusal import Refusal

# pydicom's complaints quote the values, and those name patients.
config.settings.reading_validation_mode = config.IGNORE
config.settings.writing_validation_mode = config.IGNORE
logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module="pydicom")

_PIXEL_DATA = 0x7FE0_0010
_LAST_DESCRIPTIVE = 0x0028_FFFF
_MAX_READS = 30_000
"""Each element costs one to three. A camera's header has a few hundred elements."""
_MAX_TEXT_BYTES = 1024


class _Bounded:
    """pydicom makes an object of every item, and inflates a deflated file whole."""

    def __init__(self, file: IO[bytes]) -> None:
        self.seek, self.tell = file.seek, file.tell
        self._read, self._reads = file.read, 0
        self._size = file.seek(0, os.SEEK_END)
        file.seek(0)

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            raise unsupported("Deflated Explicit VR Little Endian")
        self._reads += 1
        if self._reads > _MAX_READS:
            raise Refusal("file_too_large", "The DICOM header has too many elements.")
        # A file on disk sets aside as much memory as is asked of it.
        return self._read(min(size, self._size))


def read_description(file: IO[bytes]) -> Dataset:
    """The patient, the study and the pixels' layout. What grows with the frames comes later."""
    return _read_until(file, _LAST_DESCRIPTIVE)


def find_pixels(content: memoryview, file: IO[bytes]) -> memoryview:
    """From the start of the pixel data to its end or, if it is encapsulated, to the file's."""
    implicit, little_endian = _read_until(file, _PIXEL_DATA).original_encoding
    start = file.tell() + (8 if implicit else 12)
    length = int.from_bytes(content[start - 4 : start], "little" if little_endian else "big")
    return content[start : start + length]


def header_of(dataset: Dataset) -> Header:
    return Header({keyword: _text(dataset, keyword) for keyword in KEYWORDS if keyword in dataset})


def read_header(file: IO[bytes]) -> Header:
    """An empty one if the file is not DICOM, or is damaged."""
    with suppress(Exception):
        return header_of(read_description(file))
    return Header({})


def unsupported(encoding: str) -> Refusal:
    name = UID(encoding).name[:80]
    return Refusal(
        "unsupported_encoding",
        f"DICOM pixels stored as {name!r} cannot be read. Send JPEG or uncompressed DICOM.",
    )


def _read_until(file: IO[bytes], end: int) -> Dataset:
    bounded = cast(BinaryIO, _Bounded(file))
    return read_partial(bounded, stop_when=lambda tag, _vr, _length: tag >= end, force=True)


def _text(dataset: Dataset, keyword: str) -> str:
    if getattr(dataset.get_item(keyword), "length", 0) > _MAX_TEXT_BYTES:
        raise ValueError("a value is far longer than its kind allows")
    value = dataset[keyword].value
    values = value if isinstance(value, MultiValue) else [value or ""]
    return "\\".join(map(str, values)).strip("\0 ")
