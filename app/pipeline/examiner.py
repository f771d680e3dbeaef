"""The part of screening that needs no records: decode, gate, detect."""

import logging
import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from threading import Lock

from app.imaging.decode import FileFacts, declared_pixels, read
from app.imaging.picture import Picture
from app.inference.bundle import SHIPPED, Bundle
from app.inference.networks import Networks
from app.pipeline.cpu import usable_cores
from app.pipeline.failures import anonymous_traceback
from app.pipeline.metrics import Metrics
from app.pipeline.queue import WorkQueue
from app.pipeline.submission import Place, Upload
from app.screening.assessment import Assessment
from app.screening.refusal import Refusal
from app.screening.rulebook import Rulebook
from app.settings import Settings

log = logging.getLogger("retina.examiner")

_LARGE_BYTES, _LARGE_PIXELS = 32 * 2**20, 20_000_000
"""Files past either size are decoded one at a time."""


@dataclass(frozen=True)
class Examined:
    facts: FileFacts
    assessment: Assessment


class Examiner:
    def __init__(self, settings: Settings) -> None:
        bundle = Bundle.open(settings.models or SHIPPED)
        manifest, threads = bundle.manifest, settings.threads or usable_cores()
        self.settings = settings
        self.threads = threads
        self.networks = Networks(bundle, threads, settings.device, self.crowded)
        self.rulebook = Rulebook(
            bundle.id, manifest.weights_id, manifest.diseases, manifest.validations
        )
        self.metrics = Metrics()
        self.metrics.bundle.info({"id": bundle.id, "provider": self.networks.provider})
        for disease, score in manifest.reference.items():
            self.metrics.reference_score.labels(disease).set(score)
        self.warm = False
        # On a GPU, a batch fills only if as many images are at work.
        workers = max(threads, self.networks.batch_size)
        self.queue = WorkQueue(workers, settings.max_queue, self.metrics)
        self._large_file = Lock()

    def examine(self, upload: Upload) -> Examined | Refusal:
        timed = self.metrics.stage_seconds.labels
        try:
            with timed("decode").time():
                picture, facts = self.decode(upload)
            with timed("gate").time():
                assessment = self.networks.gate(picture)
            if assessment.quality.gradable:
                with timed("detect").time():
                    assessment = self.networks.detect(picture, assessment)
            return Examined(facts, assessment)
        except Refusal as refusal:
            # A copy: the raised one's traceback would keep the file and its pixels alive.
            return Refusal(refusal.code, refusal.message)
        except ArithmeticError:
            return Refusal("no_result", "The models gave no usable result. Take another image.")
        except OSError:
            raise
        except Exception as error:
            log.error("An image could not be examined:\n%s", anonymous_traceback(error))
            return Refusal("internal_error", "The service failed on this image. Send it again.")

    def examine_all(
        self, uploads: Iterable[Upload], place: Place | None = None
    ) -> Generator[Examined | Refusal, None, None]:
        """In order, and a few at a time, so that a long request starves no other.

        Raises `CancelledError` once the place is abandoned.
        """
        place = place or Place()
        jobs: deque[Future[Examined | Refusal]] = deque()
        try:
            for upload in uploads:
                # The context carries the request's id to the log.
                job = partial(copy_context().run, self.examine, upload)
                jobs.append(self.queue.submit(place, job))
                if len(jobs) > self.queue.workers:
                    yield jobs.popleft().result()
            while jobs:
                yield jobs.popleft().result()
        finally:
            # Those that have started are reading files that the caller is about to close.
            wait([job for job in jobs if not job.cancel()])

    def crowded(self) -> bool:
        """Whether there are too many images for each to have two cores."""
        return 2 * self.queue.load > self.threads

    def warm_up(self) -> None:
        self.networks.warm_up()
        self.warm = True

    def close(self) -> None:
        self.queue.close()

    def turn_for(self, pixels: int, size: int = 0) -> AbstractContextManager[object]:
        """Hold it while decoding or drawing, so that memory has one large image at a time."""
        return self._large_file if size > _LARGE_BYTES or pixels > _LARGE_PIXELS else nullcontext()

    def decode(self, upload: Upload) -> tuple[Picture, FileFacts]:
        with upload.open() as file:
            size = file.seek(0, os.SEEK_END)
            if size > self.settings.max_image_bytes:
                raise Refusal(
                    "file_too_large",
                    f"The file is too large: the limit is {self.settings.max_image_mb:g} MB.",
                )
            file.seek(0)
            with self.turn_for(declared_pixels(file), size):
                file.seek(0)
                return read(file.read(), self.settings.max_pixels)
