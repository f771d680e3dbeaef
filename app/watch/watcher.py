"""Sends each export once it is completely written. The folder is only ever read."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from pathlib import Path

from app.client import Client, Receipt, Refused, Unavailable
from app.imaging.colour import NOT_A_RETINA
from app.imaging.decode import HEAD_BYTES, exif_times, is_dicom, is_image
from app.pipeline.folders import list_files
from app.screening.dating import clue, when_taken
from app.screening.refusal import Refusal
from app.watch.ledger import Ledger, Version
from app.watch.names import NamePattern

_IMAGE_SUFFIXES = {".dcm", ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}
_UNFINISHED_SUFFIXES = {".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload"}
_FINAL = (NOT_A_RETINA, "not_an_image", "several_pages")
"""No setting or correction changes these. A file refused otherwise is tried at the next start."""
_UNFINISHED = ("truncated_image", "empty_file")
_FIRST_PAUSE, _LONGEST_PAUSE, _DAY = 1.0, 30.0, 86_400.0
_MAX_BYTES = 2**30
"""The service has its own limit. This one guards the station's memory."""
_BACKLOG_SECONDS = 900
"""By then the patient has left the camera."""
_ROUND_SECONDS = 3.0
"""A backlog is sent in rounds, so that a new export need not wait for its end."""


@dataclass(frozen=True)
class Sent:
    file: Path
    receipt: Receipt


@dataclass(frozen=True)
class NotSent:
    file: Path
    reason: str
    waiting: bool = False
    """It will be tried again without anyone's help."""


@dataclass
class _Export:
    version: Version
    due: float | None
    """When to try it, on the monotonic clock. None once it has been refused."""
    pause: float = _FIRST_PAUSE


class Watcher:
    """Polls, since file-system events do not cross network shares."""

    def __init__(
        self, folder: Path, client: Client, pattern: NamePattern, ledger: Ledger, settle: float
    ) -> None:
        self.folder, self.client, self.pattern = folder, client, pattern
        self.ledger, self.settle = ledger, settle
        self.scan_seconds = 0.0
        self._exports: dict[Path, _Export] = {}

    @property
    def waiting(self) -> int:
        return sum(export.due is not None for export in self._exports.values())

    def look(self) -> Iterator[Sent | NotSent]:
        """Note what is new, and send what is due. Raises `Refused` if the key or URL is wrong."""
        before = time.monotonic()
        # A share can drop in the middle of a listing. What is known of it stands until it is back.
        with suppress(OSError):
            self._scan()
        started = time.monotonic()
        self.scan_seconds = started - before
        due = [item for item in self._exports.items() if (item[1].due or started) < started]
        # The newest first: that patient is still in the chair. Then those that have failed least.
        for name, export in sorted(due, key=lambda item: (item[1].pause, -item[1].version[1])):
            try:
                if outcome := self._send(name, export):
                    yield outcome
            except (Unavailable, OSError) as error:
                export.due = time.monotonic() + export.pause
                export.pause = min(2 * export.pause, _LONGEST_PAUSE)
                yield NotSent(name, getattr(error, "strerror", None) or str(error), waiting=True)
                if isinstance(error, Unavailable):
                    return
            if time.monotonic() - started > _ROUND_SECONDS:
                return

    def _scan(self) -> None:
        found = {}
        for file in list_files([self.folder]) if self.folder.is_dir() else []:
            name = file.relative_to(self.folder)
            if name.suffix.lower() in _UNFINISHED_SUFFIXES or name.name.upper() == "DICOMDIR":
                continue
            with suppress(OSError):
                if not self.ledger.has(name, version := _version(file)):
                    known = self._exports.get(name)
                    fresh = _Export(version, time.monotonic() + self.settle)
                    found[name] = known if known and known.version == version else fresh
        self._exports = found

    def _send(self, name: Path, export: _Export) -> Sent | NotSent | None:
        with (self.folder / name).open("rb") as file:
            content = file.read(HEAD_BYTES)
            if not is_image(content) and name.suffix.lower() not in _IMAGE_SUFFIXES:
                export.due = None
                return None
            if export.version[0] > _MAX_BYTES:
                export.due = None
                return NotSent(name, "The file is far too large to be a photograph.")
            content += file.read()
        if _version(self.folder / name) != export.version or len(content) != export.version[0]:
            return None
        try:
            receipt = self._screen(name, content, written=export.version[1] / 1e9)
        except (Refusal, Refused) as refusal:
            if isinstance(refusal, Refused) and refusal.status in (401, 403, 404, 405):
                raise
            export.due = None
            if refusal.code in _FINAL:
                self.ledger.add(name, export.version)
            later = " If it is still being written, it will be sent when it is finished."
            return NotSent(name, str(refusal) + (later if refusal.code in _UNFINISHED else ""))
        export.due = None
        self.ledger.add(name, export.version)
        return Sent(name, receipt)

    def _screen(self, name: Path, content: bytes, written: float) -> Receipt:
        """What a file says of itself is never overridden by its name."""
        image, bulk = (name.name, content), time.time() - written > _BACKLOG_SECONDS
        if is_dicom(content) or not is_image(content):
            return self.client.screen(image, bulk=bulk)
        named = self.pattern.read(name)
        moment = when_taken(None, exif_times(BytesIO(content)), name.name, clue(named.moment))
        return self.client.screen(
            image,
            eye_id=named.eye_id,
            patient_id=named.patient_id,
            laterality=named.laterality,
            captured_at=moment or self._when_written(written),
            bulk=bulk,
        )

    def _when_written(self, written: float) -> datetime:
        """Not the time of sending: an outage must not move an image to another day."""
        if written < self.ledger.first_started - _DAY:
            raise Refusal(
                "undated_file",
                "The file is from before this folder was watched, and neither it nor its name "
                "has a date. Put the date in its name, and {date} in --pattern.",
            )
        return datetime.fromtimestamp(written).astimezone()


def _version(file: Path) -> Version:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
