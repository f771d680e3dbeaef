"""The worklist's length and age, read from the database at each scrape."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from app.records.access.keys import sites
from app.records.database import Database
from app.records.visits.worklist import backlog
from app.settings import Settings


@dataclass(eq=False)
class Backlog(Collector):
    database: Database
    settings: Settings

    def collect(self) -> Iterator[GaugeMetricFamily]:
        by = ("site", "recommendation")
        visits = GaugeMetricFamily("retina_backlog_visits", "Visits on the worklist", labels=by)
        age = GaugeMetricFamily("retina_backlog_age_seconds", "The oldest one's age", labels=by)
        with self.database.reading() as session:
            for site in sites(session):
                today = self.settings.today_at(site)
                for recommendation, (count, oldest) in backlog(session, site, today).items():
                    visits.add_metric((site, recommendation), count)
                    age.add_metric((site, recommendation), (today - oldest).total_seconds())
        yield from (visits, age)
