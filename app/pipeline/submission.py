"""What a door hands to the pipeline, and what it gets back."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from io import BytesIO
from typing import IO

from app.screening.dates import Moment
from app.screening.identity import Identity
from app.screening.image import ImageReport
from app.screening.report import Report


@dataclass(frozen=True)
class Upload:
    """A file that is read only when its turn comes, so that a request's files wait on disk."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def of_bytes(cls, name: str, content: bytes) -> "Upload":
        return cls.of_file(name, BytesIO(content))

    @classmethod
    def of_file(cls, name: str, file: IO[bytes]) -> "Upload":
        """The caller closes `file`."""
        return cls(printable(name), lambda: nullcontext(file))


class Priority(StrEnum):
    STATION = "station"
    """A photographer is waiting for the verdict."""
    BULK = "bulk"


@dataclass(eq=False)
class Place:
    """A request's place in the queue."""

    priority: Priority = Priority.STATION
    abandoned: bool = False


@dataclass(frozen=True)
class Submission:
    site: str
    station: str
    identity: Identity
    uploads: Sequence[Upload]
    captured_at: Moment | None = None
    received_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    place: Place = field(default_factory=Place)
    to_pacs: bool = True
    """Whether a DICOM file's study is owed reports."""
    imported: bool = False
    clinic: str | None = None
    photographer: str | None = None
    """If none is stated, a DICOM file's operator."""


@dataclass(frozen=True)
class Receipt:
    images: tuple[ImageReport, ...]
    """In upload order."""
    eyes: tuple[Report, ...]
    """The visits that were posted to."""


def printable(name: str) -> str:
    """Control characters steer terminals, and no database stores NUL or half a surrogate pair."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", name)
