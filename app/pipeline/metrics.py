"""Prometheus metrics. No label takes a value that a sender chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from app.screening.image import ImageReport
from app.screening.report import Report

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 2, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.bundle = Info("retina_bundle", "The bundle being served", registry=self.registry)
        self.requests = self._counter("requests", "HTTP requests", "method", "route", "status")
        self.request_seconds = self._histogram("request", "Time to answer a request", "route")
        self.stage_seconds = self._histogram("stage", "Time in each stage of screening", "stage")
        self.images = self._counter("images", "New images, by the gate's outcome", "status")
        self.duplicates = self._counter("duplicates", "Pictures that were sent again")
        self.rejections = self._counter("rejections", "Rejected files", "code")
        self.causes = self._counter("ungradable_causes", "Causes of ungradable images", "cause")
        self.findings = self._counter("findings", "Findings on new images", "disease", "label")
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
        self.outbox_due = self._gauge("outbox_due", "Reports that a PACS is owed now", "site")

    def count_image(self, image: ImageReport) -> None:
        if image.duplicate:
            self.duplicates.inc()
            return
        self.images.labels(image.status).inc()
        if image.error:
            self.rejections.labels(image.error.code).inc()
        if image.quality and not image.quality.gradable:
            for cause in image.quality.causes or ("unknown",):
                self.causes.labels(cause).inc()
        for disease, finding in (image.findings or {}).items():
            self.findings.labels(disease, finding.label).inc()

    def count_disagreements(self, before: Report | None, after: Report) -> None:
        earlier = (before.consistency if before else None) or {}
        for disease, consistent in (after.consistency or {}).items():
            if not consistent and earlier.get(disease, True):
                self.inconsistent_eyes.labels(disease).inc()

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"retina_{name}", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"retina_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(
            f"retina_{name}_seconds", meaning, labels, buckets=_SECONDS, registry=self.registry
        )
