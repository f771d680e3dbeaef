"""Sends each visit's report to the PACS, and sends another whenever it changes."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO

from pydantic_core import to_json
from pydicom import Dataset, uid
from pynetdicom.association import Association
from pynetdicom.presentation import build_context
from pynetdicom.status import code_to_category

from app.delivery.outbox import NotStored, Outbox, Unreachable
from app.dicom import storage
from app.dicom.document import encapsulate, notice, reopen
from app.dicom.entity import application_entity
from app.exchange import wording
from app.exchange.pdf import report_pdf
from app.records.results.outbox import Destination, OutboxRow, same_patient, sources_of
from app.records.tables import BundleRow, now
from app.records.visits.reports import eye_report, site_visit, visit_report
from app.screening.identity import Identity
from app.screening.report import Report, Visit, report_visit
from app.screening.review import State


class PacsOutbox(Outbox):
    destination, log = Destination.PACS, storage.log

    def _bring_up_to_date(self, row_id: int) -> OutboxRow:
        with self.service.database.reading() as session:
            row = session.get_one(OutboxRow, row_id)
            unsent, visit = row.unsent, site_visit(session, self.site, row.visit_id)
            report = eye_report(session, self.site, visit.eye.eye_id, visit.date)
            report = report or visit_report(session, visit)
            if row.header and row.header.patient and not same_patient(row.header, visit.eye):
                # The study's images have left the eye, and it has since become another person's.
                whose = Identity(report.eye_id, row.header.patient.id, row.header.side())
                rulebook = session.get_one(BundleRow, visit.bundle_id).rulebook
                report = report_visit(Visit(self.site, whose, visit.date, 1, rulebook, []))
        # A study that was told nothing has nothing to withdraw.
        news = _digest(report) != row.digest and bool(report.images or row.number)
        if news or unsent:
            # Connecting first means that no number is spent while the PACS is down.
            with self._association() as pacs:
                document = self._next(row, report) if news else reopen(unsent or b"", row)
                self._send(pacs, document, row, report)
        return row

    def _next(self, last: OutboxRow, report: Report) -> Dataset:
        service, number = self.service, last.number + 1
        zone = service.settings.zone_of(self.site)
        with service.database.reading() as session:
            pdf = report_pdf(
                session, service.gallery, self.site, zone, report, notice(report, number)
            )
            sources = sources_of(session, site_visit(session, self.site, last.visit_id))
        headers = [source.header for source in sources if source.study_uid == last.study_uid]
        document = encapsulate(pdf, report, last, headers, now().astimezone(zone))
        document.save_as(file := BytesIO(), enforce_file_format=True)
        uids = {"series_uid": document.SeriesInstanceUID, "instance_uid": document.SOPInstanceUID}
        self._issue(last, file.getvalue(), _digest(report), **uids)
        return document

    def _send(self, pacs: Association, document: Dataset, row: OutboxRow, report: Report) -> None:
        status = pacs.send_c_store(document).get("Status")
        if status is None or code_to_category(status) not in ("Success", "Warning"):
            raise NotStored("no answer" if status is None else f"status 0x{status:04X}")
        what = f"{report.visit.date}, to study {row.study_uid} in the PACS"
        self._acknowledged(row, int(document.InstanceNumber), what, [report.eye_id])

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


def _digest(report: Report) -> str:
    standing = report.state is not State.EMPTY
    # The other eye's progress is news only where the document speaks of it.
    report = report if wording.fellow_eye(report) else replace(report, fellow_eye=None)
    return hashlib.sha256(to_json(report)).hexdigest() if standing else "withdrawn"
