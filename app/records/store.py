"""Original files, each under its SHA-256."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from mimetypes import guess_extension
from pathlib import Path
from typing import IO

from app.imaging.decode import DICOM


class ImageStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._partials = folder / "partial"

    def put(self, file: IO[bytes]) -> str:
        """Return the file's address, once it would survive a power cut."""
        digest = hashlib.sha256()
        file.seek(0)
        while chunk := file.read(2**20):
            digest.update(chunk)
        path = self._path(digest.hexdigest())
        path.parent.mkdir(parents=True, exist_ok=True)
        self._partials.mkdir(exist_ok=True)
        file.seek(0)
        with writing_durably(path, self._partials) as copy:
            shutil.copyfileobj(file, copy, 2**20)
        # Another thread may have made these folders a moment ago, and not yet synced them.
        for folder in path.parents[1:4]:
            _sync(folder)
        return path.name

    def open(self, sha256: str) -> IO[bytes]:
        return self._path(sha256).open("rb")

    def sweep(self) -> None:
        """Delete the half-written files that a crash left. None of them was acknowledged."""
        for partial in self._partials.glob("*.partial"):
            partial.unlink(missing_ok=True)

    def _path(self, sha256: str) -> Path:
        return self.folder / sha256[:2] / sha256[2:4] / sha256


def file_name(image_id: str, media_type: str) -> str:
    """For an original that leaves the store. The sender's own name for it may name the patient."""
    extension = ".dcm" if media_type == DICOM else guess_extension(media_type)
    return image_id + (extension or "")


@contextmanager
def writing_durably(path: Path, scratch: Path | None = None) -> Iterator[IO[bytes]]:
    """Write a file that only its owner can read. It appears whole or not at all."""
    descriptor, partial = tempfile.mkstemp(dir=scratch or path.parent, suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
    _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
