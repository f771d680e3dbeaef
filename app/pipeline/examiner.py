"""The part of screening that needs no records: decode, gate, detect."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Lock

from app.imaging.decode import FileFacts, declared_pixels, read
from app.imaging.picture import Picture
from app.inference.bundle import SHIPPED, Bundle
from app.inference.networks import Networks
from app.pipeline.cpu import cpu_quota
from app.pipeline.metrics import Metrics
from app.pipeline.submission import Upload
from app.screening.assessment import Assessment
from app.screening.protocol import Protocol
from app.screening.refusal import Refusal
from app.settings import Settings

MAX_WORKERS = 4
"""Each worker holds an image in memory. Further cores go to the networks' own threads."""
_LARGE_BYTES, _LARGE_PIXELS = 32 * 2**20, 20_000_000
"""Files past either size are decoded one at a time."""


@dataclass(frozen=True)
class Examined:
    facts: FileFacts
    assessment: Assessment


class Examiner:
    def __init__(self, settings: Settings) -> None:
        bundle = Bundle.open(settings.models or SHIPPED)
        manifest, threads = bundle.manifest, settings.threads or cpu_quota()
        self.settings = settings
        self.networks = Networks(bundle, threads, settings.device)
        self.protocol = Protocol(
            bundle.id, manifest.weights_id, manifest.diseases, manifest.validations
        )
        self.metrics = Metrics()
        self.metrics.bundle.info({"id": bundle.id, "provider": self.networks.provider})
        self.warm = False
        self._workers = min(threads, MAX_WORKERS)
        self._pool = ThreadPoolExecutor(self._workers, thread_name_prefix="examiner")
        self._large_file = Lock()

    def examine(self, upload: Upload) -> Examined | Refusal:
        timed = self.metrics.stage_seconds.labels
        try:
            with timed("decode").time():
                picture, facts = self._decode(upload)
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

    def examine_all(self, uploads: Iterable[Upload]) -> Iterator[Examined | Refusal]:
        """On the pool, in order, and a few at a time, so that a long request starves no other."""
        running: deque[Future[Examined | Refusal]] = deque()
        try:
            for upload in uploads:
                running.append(self._pool.submit(self.examine, upload))
                if len(running) > self._workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for abandoned in running:
                abandoned.cancel()

    def warm_up(self) -> None:
        self.networks.warm_up()
        self.warm = True

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _decode(self, upload: Upload) -> tuple[Picture, FileFacts]:
        with upload.open() as file:
            size = file.seek(0, os.SEEK_END)
            if size > self.settings.max_image_bytes:
                raise Refusal(
                    "file_too_large",
                    f"The file is too large: the limit is {self.settings.max_image_mb:g} MB.",
                )
            file.seek(0)
            large = size > _LARGE_BYTES or declared_pixels(file) > _LARGE_PIXELS
            with self._large_file if large else nullcontext():
                file.seek(0)
                return read(file.read(), self.settings.max_pixels)
