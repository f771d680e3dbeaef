"""The outbox of a record system, which gets one result for each patient's day."""

import hashlib
from abc import abstractmethod
from dataclasses import replace
from datetime import UTC, datetime

from app.delivery.outbox import Outbox, Unreachable
from app.exchange.codes import Envelope, result_id
from app.records.results.changes import changed_visits, number_changes
from app.records.results.dispatches import Owed, mark_due, owed, place_in_feed, plan_marks
from app.records.results.outbox import OutboxRow
from app.records.tables import now
from app.screening.dispatch import Dispatch, History
from app.settings import RecordSystem

_PAGE = 100
_NO_TIME = datetime(2000, 1, 1, tzinfo=UTC)


class ResultsOutbox(Outbox):
    """It learns of changes from the feed, so that no upload or review pays for a destination."""

    @property
    @abstractmethod
    def system(self) -> RecordSystem: ...

    @abstractmethod
    def _write(self, dispatch: Dispatch, envelope: Envelope) -> bytes: ...

    @abstractmethod
    def _send(self, document: bytes) -> None:
        """Returns once it is acknowledged."""

    def _collect(self) -> bool:
        database, site = self.service.database, self.site
        number_changes(database, site, _PAGE)
        with database.reading() as session:
            place = place_in_feed(session, site, self.destination, self.system)
            if not (visits := changed_visits(session, site, place.position, _PAGE)):
                return False
            marks = plan_marks(session, visits, self.destination, self.system)
        place.position = visits[-1].change_number or 0
        with database.writing() as session:
            mark_due(session, marks)
            session.merge(place)
        return True

    def _attempt(self, row_id: int) -> None:
        try:
            super()._attempt(row_id)
        except Unreachable:
            # What waits is counted while the destination is down too.
            while not self.stop.is_set() and self._collect():
                pass
            raise

    def _bring_up_to_date(self, row_id: int) -> OutboxRow:
        with self.service.database.reading() as session:
            row = session.get_one(OutboxRow, row_id)
            unsent, due = row.unsent, owed(session, row, History(self.system.history))
        if due.held is not row.held:
            self._update({"id": row.id}, held=due.held)
        if due.dispatch:
            self._deliver(row, unsent, due, due.dispatch)
        return row

    def _deliver(self, row: OutboxRow, unsent: bytes | None, due: Owed, dispatch: Dispatch) -> None:
        identifier = row.series_uid or result_id(self.site, dispatch.patient, dispatch.date)
        blank = Envelope(self.site, identifier, 1, due.accessions, _NO_TIME, UTC)
        digest = hashlib.sha256(self._write(dispatch, blank)).hexdigest()
        number, document = row.number, unsent
        if digest != row.digest:
            zone = self.service.settings.zone_of(self.site)
            number += 1
            envelope = replace(blank, number=number, made_at=now().astimezone(zone), zone=zone)
            document = self._write(dispatch, envelope)
            self._issue(row, document, digest, series_uid=identifier, patient=dispatch.patient)
        if document is None:
            return
        try:
            self._send(document)
        except Unreachable:
            # No number is spent while the destination is down: its first message is no correction.
            self._update({"id": row.id}, number=row.number, digest=row.digest, unsent=unsent)
            raise
        what = f"{dispatch.date}, to the record system by {self.destination.upper()}"
        self._acknowledged(row, number, what, due.eye_ids)
