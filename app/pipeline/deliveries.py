"""What waits in the outbox, read from the database at each scrape."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from app.records.database import Database
from app.records.results.outbox import Destination
from app.records.results.owed import count_due, count_held, destinations
from app.screening.findings import Urgency
from app.settings import Settings


@dataclass(eq=False)
class Deliveries(Collector):
    database: Database
    settings: Settings

    def collect(self) -> Iterator[GaugeMetricFamily]:
        by = ("site", "destination")
        pacs = GaugeMetricFamily("retina_outbox_due", "Reports that a PACS is owed", labels=by[:1])
        due = GaugeMetricFamily("retina_results_due", "What a record system is owed", labels=by)
        held = GaugeMetricFamily(
            "retina_results_held", "Signed referrals that may not be sent", labels=(*by, "urgency")
        )
        with self.database.reading() as session:
            for site, to in destinations(self.settings):
                waiting = count_due(session, site, to, self.settings)
                if to is Destination.PACS:
                    pacs.add_metric((site,), waiting)
                    continue
                due.add_metric((site, to), waiting)
                for urgency in Urgency:
                    held.add_metric((site, to, urgency), count_held(session, site, to, urgency))
        yield from (pacs, due, held)
