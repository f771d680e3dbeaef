"""Screening files and folders, with no records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from app.pipeline.examiner import Examined, Examiner
from app.pipeline.submission import Upload, printable
from app.screening.image import ImageReport, ImageResult, image_id_of, report_image
from app.screening.refusal import Refusal

_CLUTTER = ("thumbs.db", "desktop.ini")


def list_files(paths: Iterable[Path]) -> list[Path]:
    """Each file named, and all in each folder named but what a file browser hides."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        for file in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if file.is_file() and not hidden and file.name.lower() not in _CLUTTER:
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
        try:
            return path.open("rb")
        except OSError as error:
            raise Refusal("unreadable_file", f"Cannot read the file: {error.strerror}.") from error

    return Upload(printable(str(path)), open_or_refuse)
