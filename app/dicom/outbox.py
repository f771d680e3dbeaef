"""Sends each visit's report to the PACS, and sends another whenever it changes."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from io import BytesIO
from threading import Event, Thread

from pydantic_core import to_json
from pydicom import Dataset, uid
from pynetdicom.association import Association
from pynetdicom.presentation import build_context
from pynetdicom.status import code_to_category
from sqlalchemy import func, or_, select, update
from sqlalchemy.orm import Session

from app.dicom.document import encapsulate, notice, reopen
from app.dicom.entity import application_entity
from app.dicom.storage import log
from app.exchange import wording
from app.exchange.pdf import report_pdf
from app.pipeline.failures import anonymous_traceback
from app.pipeline.service import Service
from app.records.audit import Action, AuditRow, add_entry
from app.records.outbox import OutboxRow, sources_of
from app.records.reports import eye_report, site_visit, visit_report
from app.records.tables import now
from app.screening.report import Report
from app.screening.review import State

_POLL_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 60.0
_RETRY = timedelta(minutes=1)
"""After a failure with one document. The others do not wait for it."""


class Unreachable(Exception):
    """The PACS is down, or takes no Encapsulated PDF from this service."""


class NotStored(Exception):
    """The PACS did not acknowledge a document. The message names no one."""


@contextmanager
def sending(service: Service) -> Iterator[None]:
    """A thread for each site, so that one dead PACS holds up no other."""
    stop = Event()
    threads = [
        Thread(target=Outbox(service, site, stop).run, name="outbox", daemon=True)
        for site in service.settings.pacs
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@dataclass(frozen=True)
class Outbox:
    service: Service
    site: str
    stop: Event

    def run(self) -> None:
        pause = 0.0
        while not self.stop.wait(pause):
            try:
                self.send_due()
                pause = _POLL_SECONDS
            except Exception as error:
                self._complain(error)
                pause = min(2 * max(pause, _POLL_SECONDS), _LONGEST_PAUSE_SECONDS)

    def send_due(self) -> None:
        """Bring every study up to date whose visit has been quiet for long enough."""
        while not self.stop.is_set():
            with self.service.database.turn(f"outbox of {self.site}") as ours:
                if not ((row_id := self._next_due()) and ours):
                    return
                self._attempt(row_id)

    def _attempt(self, row_id: int) -> None:
        try:
            self._bring_up_to_date(row_id)
        except Unreachable:
            raise
        except Exception as error:
            self._complain(error)
            with self.service.database.writing() as session:
                _change(session, {"id": row_id}, retry_at=now() + _RETRY)

    def _next_due(self) -> int | None:
        quiet_since = now() - timedelta(seconds=self.service.settings.pacs_quiet_seconds)
        due = (OutboxRow.site == self.site, OutboxRow.changed_at <= quiet_since)
        rested = or_(OutboxRow.retry_at.is_(None), OutboxRow.retry_at <= now())
        with self.service.database.reading() as session:
            overdue = session.scalar(select(func.count()).where(*due)) or 0
            self.service.metrics.outbox_due.labels(self.site).set(overdue)
            oldest = select(OutboxRow.id).where(*due, rested).order_by(OutboxRow.changed_at)
            return session.scalar(oldest.limit(1))

    def _bring_up_to_date(self, row_id: int) -> None:
        with self.service.database.reading() as session:
            row = session.get_one(OutboxRow, row_id)
            unsent, visit = row.unsent, site_visit(session, self.site, row.visit_id)
            report = eye_report(session, self.site, visit.eye.eye_id, visit.date)
            report = report or visit_report(session, visit)
        # A study that was told nothing has nothing to withdraw.
        news = _digest(report) != row.digest and bool(report.images or row.number)
        if news or unsent:
            # Connecting first means that no number is spent while the PACS is down.
            with self._association() as pacs:
                document = self._issue(row, report) if news else reopen(unsent or b"", row)
                self._send(pacs, document, row, report)
        with self.service.database.writing() as session:
            # If it has changed again meanwhile, it stays due.
            unchanged = {"id": row.id, "changed_at": row.changed_at}
            _change(session, unchanged, changed_at=None, retry_at=None)

    def _issue(self, last: OutboxRow, report: Report) -> Dataset:
        """On disk before it is sent, so that a retry sends the very same instance."""
        service, number = self.service, last.number + 1
        with service.database.reading() as session:
            pdf = report_pdf(session, service.store, self.site, report, notice(report, number))
            sources = sources_of(session, site_visit(session, self.site, last.visit_id))
        headers = [source.header for source in sources if source.study_uid == last.study_uid]
        made_at = now().astimezone(service.settings.zone_of(self.site))
        document = encapsulate(pdf, report, last, headers, made_at)
        document.save_as(file := BytesIO(), enforce_file_format=True)
        uids = {"series_uid": document.SeriesInstanceUID, "instance_uid": document.SOPInstanceUID}
        issued = {"number": number, "digest": _digest(report), "unsent": file.getvalue()}
        with service.database.writing() as session:
            same = {"id": last.id, "number": last.number}
            if not _change(session, same, **issued, **uids):
                raise NotStored("another process is sending this document")
        return document

    def _send(self, pacs: Association, document: Dataset, row: OutboxRow, report: Report) -> None:
        status = pacs.send_c_store(document).get("Status")
        if status is None or code_to_category(status) not in ("Success", "Warning"):
            raise NotStored("no answer" if status is None else f"status 0x{status:04X}")
        number = int(document.InstanceNumber)
        what = f"document {number} on {report.visit.date}, to study {row.study_uid} in the PACS"
        with self.service.database.writing() as session:
            _change(session, {"id": row.id, "number": number}, unsent=None)
            entry = AuditRow(site=self.site, who="outbox", action=Action.EXPORTED, what=what)
            entry.eye_id = report.eye_id
            add_entry(session, entry)
        self.service.metrics.outbox_attempts.labels("sent").inc()

    @contextmanager
    def _association(self) -> Iterator[Association]:
        pacs = self.service.settings.pacs[self.site]
        syntaxes = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
        contexts = [build_context(uid.EncapsulatedPDFStorage, list(syntaxes))]
        entity = application_entity(self.service.settings)
        try:
            association = entity.associate(pacs.host, pacs.port, contexts, pacs.ae_title)
        except OSError as error:
            raise Unreachable(f"{pacs.host}: {error.strerror}") from None
        if not association.is_established:
            raise Unreachable(
                f"{pacs.ae_title} at {pacs.host}:{pacs.port} "
                + (
                    "rejected the association"
                    if association.is_rejected
                    else "is down, or takes no PDF"
                )
            )
        try:
            yield association
        finally:
            association.release()

    def _complain(self, error: Exception) -> None:
        self.service.metrics.outbox_attempts.labels("failed").inc()
        cause = error if isinstance(error, Unreachable | NotStored) else anonymous_traceback(error)
        log.warning("A report for site %s waits, and will be sent again: %s", self.site, cause)


def _digest(report: Report) -> str:
    standing = report.state is not State.EMPTY
    # The other eye's progress is news only where the document speaks of it.
    report = report if wording.fellow_eye(report) else replace(report, fellow_eye=None)
    return hashlib.sha256(to_json(report)).hexdigest() if standing else "withdrawn"


def _change(session: Session, where: Mapping[str, object], **values: object) -> bool:
    change = update(OutboxRow).filter_by(**where).values(**values).returning(OutboxRow.id)
    return session.scalar(change) is not None
