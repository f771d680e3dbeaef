"""Uploads with the records in PostgreSQL and the originals in S3, both on this machine."""

import statistics
from dataclasses import astuple
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.servers import ours
from benchmarks.side_by_side import OURS, Rounds, take_turns
from tests.servers import postgres_server, seaweed_server


def store_rows(files: list[Path], rounds: Rounds, work: Path) -> list[list[str]]:
    """PostgreSQL syncs each commit. SeaweedFS does not sync, and no network lies between."""
    rows = [["records, originals", "images a second", "median ms, one client", "server CPU ms"]]
    with (
        TemporaryDirectory(dir=work) as folder,
        postgres_server(durable=True) as postgres,
        seaweed_server(Path(folder).resolve()) as seaweed,
    ):
        for originals, records in product(("folder", "S3"), ("SQLite", "PostgreSQL")):
            settings = {}
            if records == "PostgreSQL":
                settings["RETINA_DATABASE_URL"] = postgres.new_database()
            if originals == "S3":
                bucket = {f"RETINA_{k.upper()}": v for k, v in seaweed.new_bucket().items()}
                settings |= bucket | seaweed.environment
            with ours(work, settings=settings) as server:
                start = server.cpu_seconds()
                speed = take_turns({OURS: [server] * 2}, files, rounds)[OURS]
                cpu = (server.cpu_seconds() - start) / rounds.files
            rate, ms = map(statistics.median, astuple(speed))
            rows.append(
                [f"{records}, {originals}", f"{rate:.1f}", f"{ms:.0f}", f"{1000 * cpu:.0f}"]
            )
    return rows
