"""Screening files and folders, with no records."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import IO

from app.pipeline.examiner import Examined, Examiner
from app.pipeline.submission import Upload, printable
from app.screening.image import ImageReport, ImageResult, image_id_of, report_image
from app.screening.refusal import Refusal

_CLUTTER = ("thumbs.db", "desktop.ini")


def list_files(paths: Iterable[Path], *, closed_folders: bool = False) -> list[Path]:
    """Each file named, and all in each folder named but what a file browser hides.

    With `closed_folders`, also each link or folder that was not entered, so that it can be named.
    """
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        for file in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if hidden or file.name.lower() in _CLUTTER:
                continue
            if file.is_file() or (closed_folders and _is_closed(file)):
                files.append(file)
    return files


def screen_files(examiner: Examiner, files: Sequence[Path], site: str) -> Iterator[ImageReport]:
    """One report for each file, in order, under the site's thresholds."""
    uploads, seen = [file_upload(file) for file in files], set()
    for upload, outcome in zip(uploads, examiner.examine_all(uploads), strict=True):
        if not isinstance(outcome, Examined):
            yield report_image(ImageResult(None, upload.name, outcome), examiner.protocol, site)
            continue
        image_id = image_id_of(site, outcome.facts.fingerprint)
        result = ImageResult(image_id, upload.name, outcome.assessment)
        yield replace(report_image(result, examiner.protocol, site), duplicate=image_id in seen)
        seen.add(image_id)


def file_upload(path: Path) -> Upload:
    def open_or_refuse() -> IO[bytes]:
        with refusing_unreadable():
            return _Source(path.open("rb", buffering=0))

    return Upload(printable(str(path)), open_or_refuse)


class _Source(BufferedReader):
    """A bad sector, or a share that drops, is the fault of one file and not of the service."""

    def read(self, size: int | None = -1, /) -> bytes:
        with refusing_unreadable():
            return super().read(size)


@contextmanager
def refusing_unreadable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal("unreadable_file", f"Cannot read the file: {error.strerror}.") from error


def _is_closed(folder: Path) -> bool:
    return folder.is_symlink() or not os.access(folder, os.R_OK | os.X_OK)
