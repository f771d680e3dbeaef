"""The elements of a DICOM file, read within bounds and without its pixels."""

import logging
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import IO, BinaryIO, cast

from pydicom import Dataset, config
from pydicom.filereader import data_element_offset_to_value, read_partial
from pydicom.multival import MultiValue
from pydicom.uid import UID

from app.screening.header import KEYWORDS, STUDY_KEYWORDS, Header
from app.screening.refusal import Refusal

# pydicom's complaints quote the values, and those name patients.
config.settings.reading_validation_mode = config.IGNORE
config.settings.writing_validation_mode = config.IGNORE
logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module="pydicom")

_DIRECTORY_RECORDS = 0x0004_1220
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
    return _read_until(file, lambda tag, *_: tag >= _LAST_DESCRIPTIVE or tag == _DIRECTORY_RECORDS)


def find_pixels(content: bytes) -> tuple[memoryview, str | None]:
    """The pixel data, up to the file's end if it is encapsulated, and its VR if it states one."""
    seen: list[tuple[int, str | None, int]] = []

    def reached(tag: int, vr: str | None, length: int) -> bool:
        seen[:] = [(tag, vr, length)]
        return tag >= _PIXEL_DATA

    _read_until(file := BytesIO(content), reached)
    tag, vr, length = seen[0]
    if tag != _PIXEL_DATA:
        raise ValueError("no pixel data")
    start = file.tell() + data_element_offset_to_value(vr is None, vr)
    return memoryview(content)[start : start + length], vr


def header_of(dataset: Dataset) -> Header:
    # Before the text, as pydicom drops an element's bytes when it decodes them.
    written = {keyword: _bytes(dataset, keyword) for keyword in STUDY_KEYWORDS}
    text = {keyword: _text(dataset, keyword) for keyword in KEYWORDS if keyword in dataset}
    return Header.of(text, written)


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


def _read_until(file: IO[bytes], stop: Callable[[int, str | None, int], bool]) -> Dataset:
    return read_partial(cast(BinaryIO, _Bounded(file)), stop_when=stop, force=True)


def _bytes(dataset: Dataset, keyword: str) -> bytes:
    value = getattr(dataset.get_item(keyword), "value", None)
    return value if isinstance(value, bytes) else b""


def _text(dataset: Dataset, keyword: str) -> str:
    if getattr(dataset.get_item(keyword), "length", 0) > _MAX_TEXT_BYTES:
        raise ValueError("a value is far longer than its kind allows")
    value = dataset[keyword].value
    values = value if isinstance(value, MultiValue) else [value or ""]
    return "\\".join(map(str, values)).strip("\0 ")
