"""Prometheus metrics. No label takes a value that a sender chose."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    Summary,
)

from app.pipeline.submission import Priority
from app.screening.findings import Label
from app.screening.image import ImageReport
from app.screening.report import Report

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 2, 5, 10, 30)
MAX_STATIONS = 500
"""A station is a key's name or a listed AE title. Any more are counted as `other`."""


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._stations: set[tuple[str, str]] = set()
        station = ("site", "station")
        self.bundle = Info("retina_bundle", "The bundle being served", registry=self.registry)
        self.requests = self._counter("requests", "HTTP requests", "method", "route", "status")
        self.request_seconds = self._histogram("request", "Time to answer a request", "route")
        self.stage_seconds = self._histogram("stage", "Time in each stage of screening", "stage")
        self.images = self._counter(
            "images", "New images, by the gate's outcome", *station, "status"
        )
        self.duplicates = self._counter("duplicates", "Pictures that were sent again")
        self.rejections = self._counter("rejections", "Rejected files", "code")
        self.causes = self._counter(
            "ungradable_causes", "Causes of ungradable images", *station, "cause"
        )
        self.findings = self._counter("findings", "Findings on new images", "disease", "label")
        self.scores = Summary(
            "retina_score", "Findings' probabilities", ("disease", "camera"), registry=self.registry
        )
        self.reference_score = self._gauge(
            "reference_score", "The mean probability on the bundle's reference images", "disease"
        )
        self.compared_eyes = self._counter("compared_eyes", "Visits that came to two voting images")
        self.inconsistent_eyes = self._counter(
            "inconsistent_eyes", "Visits whose images came to disagree", "disease"
        )
        self.queue_depth = self._gauge("queue_depth", "Images in line for a core", "priority")
        self.images_at_work = self._gauge("images_at_work", "Images being examined")
        self.queue_requests = self._gauge("queue_requests", "Uploads in hand", "priority")
        self.queue_limit = self._gauge("queue_limit", "The most uploads in hand, of each priority")
        self.turned_away = self._counter("turned_away", "Uploads that met a full queue", "priority")
        self.abandoned = self._counter("abandoned", "Uploads dropped as their sender had gone")
        self.outbox_attempts = self._counter("outbox_attempts", "Sends to a PACS", "outcome")
        self.result_attempts = self._counter(
            "result_attempts", "Sends to a record system", "destination", "outcome"
        )
        # Prometheus sees no increase in a counter that is born at 1.
        for priority in Priority:
            self.turned_away.labels(priority)

    def count_image(self, image: ImageReport, site: str, station: str) -> None:
        if image.duplicate:
            self.duplicates.inc()
            return
        if len(self._stations) < MAX_STATIONS:
            self._stations.add((site, station))
        sender = (site, station) if (site, station) in self._stations else ("other", "other")
        self.images.labels(*sender, image.status).inc()
        if image.error:
            self.rejections.labels(image.error.code).inc()
        if image.quality and not image.quality.gradable:
            for cause in image.quality.causes or ("unknown",):
                self.causes.labels(*sender, cause).inc()
        for disease, finding in (image.findings or {}).items():
            # A label that is never given must read 0, or a positive rate of none raises no alert.
            for label in Label:
                self.findings.labels(disease, label).inc(label == finding.label)
            self.scores.labels(disease, image.camera or "unknown").observe(finding.probability)

    def count_disagreements(self, before: Report | None, after: Report) -> None:
        earlier = (before.consistency if before else None) or {}
        if after.consistency and not earlier:
            self.compared_eyes.inc()
        for disease, consistent in (after.consistency or {}).items():
            if not consistent and earlier.get(disease, True):
                self.inconsistent_eyes.labels(disease).inc()

    def count_delivery(self, destination: str, outcome: str) -> None:
        if destination == "pacs":
            self.outbox_attempts.labels(outcome).inc()
        else:
            self.result_attempts.labels(destination, outcome).inc()

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"retina_{name}", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"retina_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(
            f"retina_{name}_seconds", meaning, labels, buckets=_SECONDS, registry=self.registry
        )
