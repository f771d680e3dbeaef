"""The room that every door opens on."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager

from app.pipeline.backlog import Backlog
from app.pipeline.deliveries import Deliveries
from app.pipeline.examiner import Examined, Examiner
from app.pipeline.recorder import Filed, Recorder
from app.pipeline.submission import Receipt, Submission, Upload
from app.records.database import Database
from app.records.images.gallery import Gallery
from app.records.images.store import ImageStore
from app.records.images.stores import open_store
from app.screening.image import ImageResult, report_image
from app.screening.refusal import Refusal
from app.settings import Settings


class Service:
    def __init__(self, examiner: Examiner, database: Database, store: ImageStore) -> None:
        self.examiner, self.database, self.store = examiner, database, store
        self.settings, self.metrics = examiner.settings, examiner.metrics
        self.queue = examiner.queue
        self.recorder = Recorder(examiner, database, store)
        self.gallery = Gallery(store, examiner.turn_for)
        self.metrics.registry.register(Backlog(database, self.settings))
        self.metrics.registry.register(Deliveries(database, self.settings))

    @classmethod
    @contextmanager
    def open(cls, settings: Settings) -> Iterator["Service"]:
        with closing(Examiner(settings)) as examiner, closing(Database.open(settings)) as database:
            yield cls(examiner, database, open_store(settings))

    def screen(self, submission: Submission) -> Receipt:
        """Decode, gate and detect; record; report. Blocks until every image is on disk."""
        images, visits = [], {}
        with self._examining(submission) as examined:
            for upload, outcome in zip(submission.uploads, examined, strict=True):
                filed = self._record(submission, upload, outcome)
                self.metrics.count_image(filed.image, submission.site, submission.station)
                images.append(filed.image)
                if filed.visit:
                    visits[filed.visit.eye_id, filed.visit.visit.date] = filed.visit
        return Receipt(tuple(images), tuple(visits.values()))

    @contextmanager
    def _examining(self, submission: Submission) -> Iterator[Iterator[Examined | Refusal]]:
        try:
            with closing(self.examiner.examine_all(submission.uploads, submission.place)) as each:
                yield each
        except CancelledError:
            self.metrics.abandoned.inc()
            raise Refusal("malformed_request", "The sender hung up.") from None

    def _record(self, submission: Submission, upload: Upload, outcome: Examined | Refusal) -> Filed:
        if isinstance(outcome, Examined):
            try:
                with self.metrics.stage_seconds.labels("record").time():
                    return self.recorder.record(submission, upload, outcome)
            except Refusal as refusal:
                outcome = refusal
        result = ImageResult(None, upload.name, outcome)
        return Filed(report_image(result, self.examiner.rulebook, submission.site), None)
