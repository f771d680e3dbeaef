"""Screening files and folders, with no records."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import IO

from app.pipeline.examiner import Examined, Examiner
from app.pipeline.submission import Upload, printable
from app.screening.image import ImageReport, ImageResult, image_id_of, report_image
from app.screening.refusal import Refusal


def screen_files(examiner: Examiner, files: Sequence[Path], site: str) -> Iterator[ImageReport]:
    """One report for each file, in order, under the site's thresholds."""
    uploads, seen = [file_upload(file) for file in files], set()
    for upload, outcome in zip(uploads, examiner.examine_all(uploads), strict=True):
        if not isinstance(outcome, Examined):
            yield report_image(ImageResult(None, upload.name, outcome), examiner.rulebook, site)
            continue
        image_id = image_id_of(site, outcome.facts.fingerprint)
        result = ImageResult(image_id, upload.name, outcome.assessment)
        yield replace(report_image(result, examiner.rulebook, site), duplicate=image_id in seen)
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
