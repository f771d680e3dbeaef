"""The line for the cores: bounded, and with stations ahead of bulk work."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Any, TypeVar

from app.pipeline.metrics import Metrics
from app.pipeline.submission import Place, Priority
from app.screening.refusal import Refusal

T = TypeVar("T")

STATION_TURNS = 8
"""While both wait, bulk work gets one turn after this many, so that a PACS does not time out."""


@dataclass(frozen=True)
class _Job:
    place: Place
    run: Callable[[], Any]
    answer: Future[Any]
    since: float


class WorkQueue:
    def __init__(self, workers: int, max_requests: int, metrics: Metrics) -> None:
        self.workers, self._max_requests, self._metrics = workers, max_requests, metrics
        self.running = 0
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="examiner")
        self._lock = Lock()
        self._waiting: dict[Priority, deque[_Job]] = {priority: deque() for priority in Priority}
        self._admitted: Counter[Priority] = Counter()
        self._overtakings = 0
        metrics.queue_limit.set(max_requests)
        self._publish()

    @property
    def load(self) -> int:
        """Images at work or waiting."""
        return self.running + sum(map(len, self._waiting.values()))

    @contextmanager
    def admit(self, priority: Priority) -> Iterator[Place]:
        """A place for one request. Each priority has its own, so bulk work locks out no station."""
        with self._changing():
            if self._admitted[priority] >= self._max_requests:
                self._metrics.turned_away.labels(priority).inc()
                raise Refusal("busy", "The service is busy. Send it again shortly.")
            self._admitted[priority] += 1
        try:
            yield Place(priority)
        finally:
            with self._changing():
                self._admitted[priority] -= 1

    def submit(self, place: Place, run: Callable[[], T]) -> Future[T]:
        job = _Job(place, run, Future(), time.perf_counter())
        with self._changing():
            if place.abandoned:
                job.answer.cancel()
                return job.answer
            self._waiting[place.priority].append(job)
        # The pool only counts turns. Whose turn it is, is decided when a worker is free.
        self._pool.submit(self._take_turn)
        return job.answer

    def abandon(self, place: Place) -> None:
        """The sender has gone: cancel its jobs that have not started, and any that it adds."""
        with self._changing():
            place.abandoned, line = True, self._waiting[place.priority]
            for job in [job for job in line if job.place is place]:
                line.remove(job)
                job.answer.cancel()

    def close(self) -> None:
        self._pool.shutdown()

    def _take_turn(self) -> None:
        with self._changing():
            job = self._next()
            if job is None or not job.answer.set_running_or_notify_cancel():
                return
            self.running += 1
        self._metrics.stage_seconds.labels("queue").observe(time.perf_counter() - job.since)
        try:
            job.answer.set_result(job.run())
        except Exception as error:
            job.answer.set_exception(error)
        finally:
            with self._changing():
                self.running -= 1

    def _next(self) -> _Job | None:
        stations, bulk = self._waiting[Priority.STATION], self._waiting[Priority.BULK]
        if stations and not (bulk and self._overtakings == STATION_TURNS):
            self._overtakings = self._overtakings + 1 if bulk else 0
            return stations.popleft()
        self._overtakings = 0
        return bulk.popleft() if bulk else None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self._publish()

    def _publish(self) -> None:
        self._metrics.images_at_work.set(self.running)
        for priority, line in self._waiting.items():
            self._metrics.queue_depth.labels(priority).set(len(line))
            self._metrics.queue_requests.labels(priority).set(self._admitted[priority])
