"""Original files, each under its SHA-256."""

import hashlib
import os
import re
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from mimetypes import guess_extension
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from app.imaging.decode import DICOM
from app.screening.refusal import Refusal

IMAGES = "images"
ADDRESS = re.compile("[0-9a-f]{64}")


class ImageStore(ABC):
    """Every failure is an `OSError`, and a missing file is a `FileNotFoundError`."""

    def put(self, file: IO[bytes]) -> str:
        """Return the file's address, once it would survive a power cut."""
        self._write(address := _address_of(file), file)
        return address

    def is_intact(self, sha256: str) -> bool:
        """Neither missing nor altered."""
        with suppress(Refusal), self.open_intact(sha256):
            return True
        return False

    def read(self, sha256: str) -> bytes:
        """The file's content, or a refusal: no part of a damaged one is shown or graded."""
        with self.open_intact(sha256) as file:
            return file.read()

    def open_intact(self, sha256: str) -> IO[bytes]:
        """As `read`, with none of it in memory."""
        with suppress(FileNotFoundError), ExitStack() as on_failure:
            if _address_of(file := on_failure.enter_context(self.open(sha256))) == sha256:
                on_failure.pop_all()
                return file
        raise Refusal(
            "original_lost",
            "The stored original is missing or damaged. Send the picture again to mend it, "
            "or have the operator take it from a backup.",
        )

    @abstractmethod
    def addresses(self) -> Iterator[str]:
        """Of every file. They come in sorted runs, and one may come twice."""

    @abstractmethod
    def open(self, sha256: str) -> IO[bytes]: ...

    @abstractmethod
    def has(self, sha256: str) -> bool: ...

    @abstractmethod
    def delete(self, sha256: str) -> None:
        """A file that is not there is no error."""

    @abstractmethod
    def sweep(self) -> None:
        """Delete the half-written files that a crash left. None of them was acknowledged."""

    @abstractmethod
    def _write(self, sha256: str, file: IO[bytes]) -> None: ...


def _address_of(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    file.seek(0)
    while chunk := file.read(2**20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


def place_of(sha256: str) -> str:
    """The same in a folder and in a bucket, so that any copying tool moves one to the other."""
    return f"{sha256[:2]}/{sha256[2:4]}/{sha256}"


class FolderStore(ImageStore):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._partials = folder / "partial"

    def open(self, sha256: str) -> IO[bytes]:
        return self._path(sha256).open("rb")

    def has(self, sha256: str) -> bool:
        return self._path(sha256).is_file()

    def delete(self, sha256: str) -> None:
        with suppress(FileNotFoundError):
            self._path(sha256).unlink()
            sync(self._path(sha256).parent)

    def addresses(self) -> Iterator[str]:
        for folder in sorted(self.folder.glob("??/")):
            names = (path.name for path in folder.glob("??/*"))
            yield from sorted(filter(ADDRESS.fullmatch, names))

    def sweep(self) -> None:
        for partial in {path.with_suffix(".partial") for path in self._partials.glob("*")}:
            # One that is locked is being written by another process, such as an import.
            with suppress(Timeout), _owning(partial, patience=0):
                pass

    def _write(self, sha256: str, file: IO[bytes]) -> None:
        path = self._path(sha256)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._partials.mkdir(exist_ok=True)
        with writing_durably(path, self._partials) as copy:
            shutil.copyfileobj(file, copy, 2**20)
        # Another thread may have made these folders a moment ago, and not yet synced them.
        for folder in path.parents[1:4]:
            sync(folder)

    def _path(self, sha256: str) -> Path:
        return self.folder / place_of(sha256)


def file_name(image_id: str, media_type: str) -> str:
    """For an original that leaves the store. The sender's own name for it may name the patient."""
    extension = ".dcm" if media_type == DICOM else guess_extension(media_type)
    return image_id + (extension or "")


@contextmanager
def writing_durably(path: Path, scratch: Path | None = None) -> Iterator[IO[bytes]]:
    """Write a file that only its owner can read. It appears whole or not at all."""
    partial = (scratch or path.parent) / f"{secrets.token_hex(16)}.partial"
    with _owning(partial):
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    sync(path.parent)


@contextmanager
def _owning(partial: Path, patience: float = -1) -> Iterator[None]:
    """Deletes what is left of it. The lock is another file, as Windows renames no open one."""
    lock = partial.with_suffix(".lock")
    with FileLock(lock, timeout=patience):
        try:
            yield
        finally:
            partial.unlink(missing_ok=True)
            with suppress(OSError):
                lock.unlink()


def sync(path: Path) -> None:
    # Windows opens no folder, and syncs only what is open for writing.
    if (folder := path.is_dir()) and os.name == "nt":
        return
    descriptor = os.open(path, os.O_RDONLY if folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
