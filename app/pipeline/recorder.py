"""Keeps an examined image: first its file, then its rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import TypeAlias, TypeVar

from sqlalchemy.exc import IntegrityError, SQLAlchemyError
from sqlalchemy.orm import Session

from app.imaging.colour import NOT_A_RETINA
from app.pipeline.examiner import Examined, Examiner
from app.pipeline.instances import as_on_record
from app.pipeline.submission import Place, Submission, Upload
from app.records.access.audit import Action, AuditRow
from app.records.appending import append
from app.records.clinical_tables import OpeningRow
from app.records.database import Database
from app.records.images.corrections import move_image
from app.records.images.filing import (
    Entry,
    Filing,
    Unscreened,
    claim_eye,
    file_image,
    file_repeat,
    set_original,
)
from app.records.images.originals import discard_unused
from app.records.images.pictures import find_picture
from app.records.images.store import ImageStore
from app.records.locks import lock
from app.records.tables import ImageRow
from app.records.visits.eyes import identify
from app.screening.assessment import Assessment
from app.screening.dates import visit_date
from app.screening.dating import when_taken
from app.screening.image import ImageReport, image_id_of
from app.screening.refusal import Refusal
from app.screening.report import Report, for_a_station
from app.screening.surroundings import Origin

Outcomes: TypeAlias = dict[str, Assessment | Refusal]
"""By image id."""
_T = TypeVar("_T")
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
        entry = as_on_record(self.examiner, self.database, self.store, entry, upload)
        # A first look, without the lock, so that no refused or repeated file is stored.
        with self.database.reading() as session:
            eye, _ = identify(session, entry.site, entry.identity)
            known = find_picture(session, entry, eye)
        replacing = known.sha256 if known else None
        kept = None if replacing and self.store.is_intact(replacing) else self._keep(upload)
        outcomes: Outcomes = {entry.image_id: examined.assessment}
        clashes, used = 0, None
        try:
            while True:
                try:
                    commit = partial(self._commit, entry, kept, replacing)
                    filed, used = self.rescreening(commit, outcomes, submission.place)
                    return filed
                except (IntegrityError, FileNotFoundError) as clash:
                    if (clashes := clashes + 1) == _MAX_CLASHES:
                        raise
                    if isinstance(clash, FileNotFoundError):
                        kept = self._keep(upload)
        finally:
            if kept and kept != used:
                self._discard(kept)

    def rescreening(
        self, commit: Callable[[Outcomes], _T], outcomes: Outcomes, place: Place | None = None
    ) -> _T:
        """Try a transaction until `outcomes` holds all that its visit's new bundle must screen."""
        while True:
            try:
                return commit(outcomes)
            except Unscreened as visit:
                outcomes |= screen_again(self.examiner, self.store, visit.originals, place)

    def _discard(self, sha256: str) -> None:
        """If this fails too, the next erasure finds the file."""
        with suppress(OSError, SQLAlchemyError), self.database.writing() as session:
            discard_unused(session, self.store, [sha256])

    def _keep(self, upload: Upload) -> str:
        with upload.open() as file:
            return self.store.put(file)

    def _entry(self, submission: Submission, upload: Upload, examined: Examined) -> Entry:
        identity = submission.identity
        if header := examined.facts.header:
            identity = header.identify(identity)
        taken = when_taken(submission.captured_at, examined.facts.times, upload.name)
        zone = self.examiner.settings.zone_of(submission.site)
        day, today = (visit_date(at, submission.received_at, zone) for at in (taken, None))
        imported = Origin.ARCHIVE if day < today else Origin.IMPORT
        return Entry(
            site=submission.site,
            station=submission.station,
            identity=identity,
            date=day,
            captured_at=taken,
            received_at=submission.received_at,
            file=upload.name[-255:],
            facts=examined.facts,
            image_id=image_id_of(submission.site, examined.facts.fingerprint),
            study=header if submission.to_pacs else None,
            origin=imported if submission.imported else Origin.UPLOAD,
            clinic=submission.clinic,
            photographer=submission.photographer or (header.operator if header else None),
        )

    def _commit(
        self,
        entry: Entry,
        kept: str | None,
        replacing: str | None,
        outcomes: Outcomes,
    ) -> tuple[Filed, str]:
        """Also gives the original's address. `kept` mends the file that it is `replacing`."""
        rulebook = self.examiner.rulebook
        with self.database.writing() as session:
            eye = claim_eye(session, entry.site, entry.identity)
            if (known := find_picture(session, entry, eye)) is None:
                if kept is None:
                    raise FileNotFoundError
                filing = file_image(session, entry, eye, kept, rulebook, outcomes)
            else:
                if kept and known.sha256 == replacing:
                    set_original(known, entry, kept)
                    discard_unused(session, self.store, {replacing} - {kept})
                refiled = known.withdrawn_at is not None
                if refiled:
                    day, why = entry.date if entry.captured_at else None, "Sent again for this eye."
                    move_image(
                        session, known, eye.identity, entry.station, why, rulebook, outcomes, day
                    )
                    known.file = entry.file
                    session.merge(OpeningRow(eye_pk=eye.id, viewer=entry.station))
                filing = replace(file_repeat(session, entry, known), duplicate=not refiled)
            if kept and filing.image.sha256 == kept:
                # An erasure may have taken the same file since it was stored. Now none can.
                lock(session, kept)
                if not self.store.has(kept):
                    raise FileNotFoundError
            _audit(session, entry, filing)
            visible = _may_be_told(filing.image, entry)
        self.examiner.metrics.count_disagreements(filing.before, filing.after)
        image = next(image for image in filing.after.images if image.image_id == entry.image_id)
        image = replace(image, file=entry.file, duplicate=filing.duplicate)
        visit = for_a_station(filing.after) if visible else None
        return Filed(image, visit), filing.image.sha256


def screen_again(
    examiner: Examiner, store: ImageStore, originals: dict[str, str], place: Place | None = None
) -> Outcomes:
    """Rule 6. It runs between transactions, so that no lock waits on a network."""
    uploads = [Upload(name, partial(store.open_intact, sha)) for name, sha in originals.items()]
    outcomes: Outcomes = {}
    for image_id, outcome in zip(originals, examiner.examine_all(uploads, place), strict=True):
        # Dropping an image that can no longer be read could turn a referral into an all clear.
        if isinstance(outcome, Refusal) and outcome.code != NOT_A_RETINA:
            raise Refusal(
                "rescreen_failed",
                "The models have changed, and an earlier image of this visit could not be "
                f"screened again ({outcome.code}). Send that one again, or tell the operator.",
            )
        outcomes[image_id] = outcome.assessment if isinstance(outcome, Examined) else outcome
    return outcomes


def _audit(session: Session, entry: Entry, filing: Filing) -> None:
    """In the image's own transaction, so that no image is on record without its sender."""
    what = f"{'a repeat of an' if filing.duplicate else 'an'} image of {filing.after.visit.date}"
    about = {"eye_id": filing.after.eye_id, "image_id": entry.image_id, "what": what}
    append(session, AuditRow, site=entry.site, who=entry.station, action=Action.SENT, **about)


def _may_be_told(image: ImageRow, entry: Entry) -> bool:
    """Sending an old picture again is no way to read its visit. A retry past midnight is fine."""
    retry = image.station == entry.station and entry.received_at - image.received_at < _RETRY_WINDOW
    return retry or image.visit.date == entry.date
