"""Screening an archive into the records."""

import datetime
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from app.archive.listing import Listed, Refused, version
from app.pipeline.examiner import Examined, Examiner
from app.pipeline.files import file_upload
from app.pipeline.service import Service
from app.pipeline.submission import Submission, Upload
from app.records.images.imports import imported, note_import
from app.screening.dating import when_taken
from app.screening.identity import Identity
from app.screening.image import ImageReport
from app.screening.refusal import Refusal

Examine: TypeAlias = Callable[[Examiner, Sequence[Path]], Iterable[Examined | Refusal]]
"""Gives an outcome for each file, in order."""
SENDER = "import"


def examine_here(examiner: Examiner, files: Sequence[Path]) -> Iterable[Examined | Refusal]:
    return examiner.examine_all(map(file_upload, files))


@dataclass(frozen=True)
class Import:
    service: Service
    site: str
    date: datetime.date | None = None
    """For files that have none."""
    to_pacs: bool = False

    def remaining(self, files: Sequence[Listed]) -> list[Listed]:
        digests = [file.digest(self.site) for file in files]
        done = imported(self.service.database, digests)
        return [file for file, digest in zip(files, digests, strict=True) if digest not in done]

    def run(self, files: Sequence[Listed], examine: Examine) -> Iterator[ImageReport | Refused]:
        """In the order given, since of two copies of a picture the first decides its visit."""
        outcomes = examine(self.service.examiner, [file.path for file in files]) if files else ()
        for file, outcome in zip(files, outcomes, strict=True):
            try:
                if isinstance(outcome, Refusal):
                    raise outcome
                yield self._record(file, outcome)
            except Refusal as refusal:
                yield Refused.of(file.path, refusal)

    def _record(self, file: Listed, examined: Examined) -> ImageReport:
        with file_upload(file.path).open() as original:
            upload = Upload.of_bytes(file.path.name, original.read(file.version[0]))
        if version(file.path) != file.version:
            raise Refusal("file_changed", "The file changed during the import. Import it again.")
        submission = self._submission(file, examined, upload)
        image = self.service.recorder.record(submission, upload, examined).image
        note_import(self.service.database, file.digest(self.site), image.image_id or "")
        return image

    def _submission(self, file: Listed, examined: Examined, upload: Upload) -> Submission:
        # A DICOM header overrides a name, and must agree with a table.
        identity = Identity() if examined.facts.header and file.by_name else file.identity
        sided = replace(identity, eye_id=None)
        if sided.patient_id and sided.laterality and sided.resolve() == identity.eye_id:
            # A table's reader makes that id, and the site may have its own for the eye.
            identity = sided
        moment = when_taken(file.stated, examined.facts.times, file.path.name, file.named)
        if not (moment := moment or self.date):
            raise Refusal(
                "undated_file",
                "Nothing says when this was taken. Give --date, a --pattern with {date}, "
                "or a table with a date column.",
            )
        return Submission(
            self.site, SENDER, identity, [upload], moment, to_pacs=self.to_pacs, imported=True
        )
