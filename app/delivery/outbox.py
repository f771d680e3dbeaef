"""The outbox's rounds, whatever the destination: what is due, retries, and numbered documents."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from threading import Event, Thread
from typing import ClassVar

from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session

from app.pipeline.failures import anonymous_traceback
from app.pipeline.service import Service
from app.records.access.audit import Action, AuditRow, add_entry
from app.records.results.outbox import Destination, OutboxRow, due
from app.records.tables import now

_POLL_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 60.0
_RETRY = timedelta(minutes=1)
"""After a failure with one document. The others do not wait for it."""


class Unreachable(Exception):
    """Nothing was sent, and no other document would get through either."""


class NotStored(Exception):
    """A document was not acknowledged, though it may have arrived. The message names no one."""


@dataclass(frozen=True)
class Outbox(ABC):
    """One site's documents for one destination."""

    service: Service
    site: str
    stop: Event
    destination: ClassVar[Destination]
    log: ClassVar[logging.Logger]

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
        """Bring every series up to date whose visit has been quiet for long enough."""
        while not self.stop.is_set():
            with self.service.database.turn(f"{self.destination} outbox of {self.site}") as ours:
                if not ours:
                    return
                more = self._collect()
                if row_id := self._next_due():
                    self._attempt(row_id)
                elif not more:
                    return

    def _collect(self) -> bool:
        """Mark what has become due, unless writers do. Whether there may be more to mark."""
        return False

    @abstractmethod
    def _bring_up_to_date(self, row_id: int) -> OutboxRow:
        """Gives the row as it was read."""

    def _next_due(self) -> int | None:
        waiting = due(self.site, self.destination, self.service.settings)
        rested = or_(OutboxRow.retry_at.is_(None), OutboxRow.retry_at <= now())
        with self.service.database.reading() as session:
            oldest = select(OutboxRow.id).where(waiting, rested).order_by(OutboxRow.changed_at)
            return session.scalar(oldest.limit(1))

    def _attempt(self, row_id: int) -> None:
        try:
            row = self._bring_up_to_date(row_id)
        except Unreachable as error:
            self._update({"id": row_id}, failure=str(error))
            raise
        except Exception as error:
            self._complain(error)
            failure = str(error) if isinstance(error, NotStored) else "an error; see the log"
            self._update({"id": row_id}, retry_at=now() + _RETRY, failure=failure)
        else:
            # If it has changed again meanwhile, it stays due.
            unchanged = {"id": row.id, "changed_at": row.changed_at}
            self._update(unchanged, changed_at=None, retry_at=None, failure=None)

    def _issue(self, last: OutboxRow, document: bytes, digest: str, **more: object) -> None:
        """On disk before it is sent, so that a retry sends the very same document."""
        issued = {"number": last.number + 1, "digest": digest, "unsent": document}
        if not self._update({"id": last.id, "number": last.number}, **issued, **more):
            raise NotStored("another process is sending this document")

    def _acknowledged(self, row: OutboxRow, number: int, what: str, eyes: Sequence[str]) -> None:
        with self.service.database.writing() as session:
            _change(session, {"id": row.id, "number": number}, unsent=None)
            for eye_id in eyes:
                entry = AuditRow(site=self.site, who="outbox", action=Action.EXPORTED)
                entry.eye_id, entry.what = eye_id, f"document {number} on {what}"
                add_entry(session, entry)
        self._count("sent")

    def _update(self, where: Mapping[str, object], **values: object) -> bool:
        with self.service.database.writing() as session:
            return _change(session, where, **values)

    def _count(self, outcome: str) -> None:
        self.service.metrics.count_delivery(self.destination, outcome)

    def _complain(self, error: Exception) -> None:
        self._count("failed")
        cause = error if isinstance(error, Unreachable | NotStored) else anonymous_traceback(error)
        self.log.warning("A report for site %s waits, and will be sent again: %s", self.site, cause)


@contextmanager
def sending(service: Service, kind: type[Outbox], sites: Sequence[str]) -> Iterator[None]:
    """A thread for each site, so that one dead destination holds up no other."""
    stop = Event()
    outboxes = (kind(service, site, stop) for site in sites)
    threads = [Thread(target=outbox.run, name="outbox", daemon=True) for outbox in outboxes]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _change(session: Session, where: Mapping[str, object], **values: object) -> bool:
    change = update(OutboxRow).filter_by(**where).values(**values).returning(OutboxRow.id)
    return session.scalar(change) is not None
