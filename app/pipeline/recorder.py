"""Keeps an examined image: first its file, then its rows."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.imaging.colour import NOT_A_RETINA
from app.pipeline.examiner import Examined, Examiner
from app.pipeline.submission import Place, Submission, Upload
from app.records.audit import Action, AuditRow
from app.records.database import Database, lock
from app.records.filing import Entry, Filing, Unscreened, file_image, find_duplicate
from app.records.store import ImageStore
from app.records.tables import ImageRow
from app.screening.assessment import Assessment
from app.screening.dates import visit_date
from app.screening.image import ImageReport
from app.screening.refusal import Refusal
from app.screening.report import Report

_RETRY_WINDOW = timedelta(days=1)
_MAX_CLASHES = 5
"""A first image can lose a race to make the bundle's, the eye's and the picture's row."""


@dataclass(frozen=True)
class Filed:
    image: ImageReport
    visit: Report | None
    """None where the sender may not be told of the visit."""


@dataclass(frozen=True)
class Recorder:
    examiner: Examiner
    database: Database
    store: ImageStore

    def record(self, submission: Submission, upload: Upload, examined: Examined) -> Filed:
        """Raises `Refusal` if the image has no eye or date, or contradicts the record."""
        entry = self._entry(submission, upload, examined)
        # A first look, without the lock, so that no refused or repeated file is stored.
        with self.database.reading() as session:
            duplicate = find_duplicate(session, entry)
            sha256 = duplicate.sha256 if duplicate else None
        sha256 = sha256 or self._keep(upload)
        outcomes: dict[str, Assessment | Refusal] = {entry.image_id: examined.assessment}
        clashes = 0
        while True:
            try:
                return self._commit(entry, sha256, outcomes)
            except Unscreened as visit:
                outcomes |= screen_again(
                    self.examiner, self.store, visit.originals, submission.place
                )
            except (IntegrityError, FileNotFoundError) as clash:
                if (clashes := clashes + 1) == _MAX_CLASHES:
                    raise
                if isinstance(clash, FileNotFoundError):
                    sha256 = self._keep(upload)

    def _keep(self, upload: Upload) -> str:
        with upload.open() as file:
            return self.store.put(file)

    def _entry(self, submission: Submission, upload: Upload, examined: Examined) -> Entry:
        identity, stated, in_file = submission.identity, submission.captured_at, None
        if header := examined.facts.header:
            identity = header.identify(identity)
        if not stated:
            in_file = header.taken_at() if header else examined.facts.taken_at
        zone = self.examiner.settings.zone_of(submission.site)
        return Entry(
            site=submission.site,
            station=submission.station,
            identity=identity,
            date=visit_date(stated, in_file, submission.received_at, zone),
            captured_at=stated or in_file,
            received_at=submission.received_at,
            file=upload.name[-255:],
            facts=examined.facts,
        )

    def _commit(
        self, entry: Entry, sha256: str, outcomes: dict[str, Assessment | Refusal]
    ) -> Filed:
        with self.database.writing() as session:
            filing = file_image(session, entry, sha256, self.examiner.protocol, outcomes)
            if not filing.duplicate:
                # An erasure may have taken the same file since it was stored. Now none can.
                lock(session, sha256)
                if not self.store.has(sha256):
                    raise FileNotFoundError
            _audit(session, entry, filing)
            visible = _may_be_told(filing.image, entry)
        self.examiner.metrics.count_disagreements(filing.before, filing.after)
        image = next(image for image in filing.after.images if image.image_id == entry.image_id)
        image = replace(image, file=entry.file, duplicate=filing.duplicate)
        # A clinician's note may speak of earlier visits.
        return Filed(image, replace(filing.after, review=None) if visible else None)


def screen_again(
    examiner: Examiner, store: ImageStore, originals: dict[str, str], place: Place | None = None
) -> dict[str, Assessment | Refusal]:
    """Rule 6. It runs between transactions, so that no lock waits on a network."""
    uploads = [Upload(name, partial(store.open, sha)) for name, sha in originals.items()]
    outcomes: dict[str, Assessment | Refusal] = {}
    for image_id, outcome in zip(originals, examiner.examine_all(uploads, place), strict=True):
        # Dropping an image that can no longer be read could turn a referral into an all clear.
        if isinstance(outcome, Refusal) and outcome.code != NOT_A_RETINA:
            raise Refusal(
                "rescreen_failed",
                "The models have changed, and an earlier image of this visit could not be "
                f"screened again ({outcome.code}). Tell the service's operator.",
            )
        outcomes[image_id] = outcome.assessment if isinstance(outcome, Examined) else outcome
    return outcomes


def _audit(session: Session, entry: Entry, filing: Filing) -> None:
    """In the image's own transaction, so that no image is on record without its sender."""
    what = f"{'a repeat of an' if filing.duplicate else 'an'} image of {filing.after.visit.date}"
    row = AuditRow(site=entry.site, who=entry.station, action=Action.SENT, what=what)
    row.eye_id, row.image_id = filing.after.eye_id, entry.image_id
    session.add(row)


def _may_be_told(image: ImageRow, entry: Entry) -> bool:
    """Sending an old picture again is no way to read its visit. A retry past midnight is fine."""
    retry = image.station == entry.station and entry.received_at - image.received_at < _RETRY_WINDOW
    return retry or image.visit.date == entry.date
