"""Routes and pages over HTTP, as the number of stored images grows.

The rows are synthetic, and no image files are written. The database is a temporary SQLite one, or
an empty one that RETINA_DATABASE_URL names.
"""

import datetime as dt
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import numpy as np
from sqlalchemy import select

from app.records.database import Database
from app.records.tables import BundleRow, EyeRow, now
from app.records.visits.figures import Grouping
from app.screening.recommendation import Recommendation
from app.settings import Settings
from benchmarks.servers import RETINA_SCREEN, Server, ours
from benchmarks.synthetic_records import (
    BUSY_ROOM,
    IMAGES_AN_EYE,
    MANY_IMAGES,
    MANY_VISITS,
    QUIET_ROOM,
    VISITS_AN_EYE,
    eye_id_of,
    fill,
    screen_sample,
)

SIZES = (100_000, 1_000_000)
_LONG_RECORD = f"{MANY_VISITS} visits of {MANY_IMAGES} images"

Request = Callable[[], float]
"""Makes one, and gives the seconds that it took."""


def measure(
    work: Path, sizes: Sequence[int] = SIZES, models: Path | None = None, requests: int = 40
) -> dict[int, dict[str, float]]:
    """For each number of images, the p95 in milliseconds of each kind of request."""
    figures, eyes = {}, 0
    with TemporaryDirectory(dir=work) as folder:
        settings = Settings(data_dir=Path(folder), models=models)
        rulebook, sample = screen_sample(settings)
        with closing(Database.open(settings)) as database:
            with database.writing() as session:
                if session.scalar(select(EyeRow.id).limit(1)):
                    raise SystemExit("RETINA_DATABASE_URL names a database that is in use.")
                session.add(BundleRow(id=rulebook.bundle_id, rulebook=rulebook))
            for size in sorted(sizes):
                new_eyes = range(eyes, eyes := max(1, size // IMAGES_AN_EYE))
                fill(database, new_eyes, rulebook, sample)
                # Else each request's audit entry waits for the disk to finish with the filling.
                os.sync()
                with ours(work, models, settings.data_dir) as server:
                    figures[size] = time_requests(server, eyes, requests)
    return figures


def time_requests(server: Server, eyes: int, requests: int) -> dict[str, float]:
    return {
        name: _p95([request() for _ in range(requests + 1)])
        for name, request in each_request(server, eyes)
    }


def each_request(server: Server, eyes: int) -> Iterator[tuple[str, Request]]:
    """What follows a colon in a name is one of several ways to ask."""
    for name, path_of in _paths(eyes):
        yield name, lambda path_of=path_of: server.get(path_of())
    # A page's first reader also numbers its changes, which is a write.
    for name in ("feed: a new page", "feed: a page read before"):
        yield name, _follow_feed(server).__next__
    grader = _key(server, "grader", "grader")
    yield "grading queue", partial(server.get, "/v1/grading", grader)
    yield "grading page", partial(server.get, "/grading", grader)
    yield "saving a blind grade", partial(_grade, server, grader)
    yield "skipping a case", partial(_skip, server, grader)
    quiet, busy = (_key(server, room, "station") for room in (QUIET_ROOM, BUSY_ROOM))
    yield "captures, of 4 images", partial(server.get, "/v1/captures", quiet)
    yield "captures, of 1000 images", partial(server.get, "/v1/captures", busy)
    yield "correcting a capture", _correct(server, quiet).__next__
    image = server.web.get("/v1/eyes/P3-L/report").json()["images"][0]["image_id"]
    yield "a move's destination", partial(server.get, f"/v1/images/{image}/destination?eye_id=P0-L")
    yield "reviewing a patient", partial(_review, server, "P3")
    yield f"reviewing a patient, {_LONG_RECORD}", partial(_review, server, "P0")


def _paths(eyes: int) -> Iterator[tuple[str, Callable[[], str]]]:
    dice, today = random.Random(0), now().date()

    def patient() -> str:
        return eye_id_of(dice.randrange(2, eyes - 1))[:-2]

    def day() -> dt.date:
        return today - dt.timedelta(dice.randrange(60, VISITS_AN_EYE * 365))

    for name, path in {
        "eye's report": "/v1/eyes/{}-L/report",
        "patient's report": "/v1/patients/{}/report",
        "patient's FHIR": "/v1/patients/{}/report.fhir",
        "patient's PDF without its pictures": "/v1/patients/{}/report.pdf",
        "patient's page": "/eyes/{}-L",
    }.items():
        yield name, lambda path=path: path.format(patient())
        yield f"{name}, {_LONG_RECORD}", partial(path.format, "P0")
    filters = {
        "open": dict,
        "reviewed": lambda: {"show": "reviewed"},
        "all": lambda: {"show": "all"},
        "one recommendation": lambda: {"recommendation": dice.choice(list(Recommendation))},
        "from a date": lambda: {"show": "all", "since": day()},
        "one day": lambda: {"show": "all", **dict.fromkeys(("since", "until"), day())},
        "no match": lambda: {"show": "all", "until": "1970-01-02"},
        "a deep page": lambda: {"after": f"25_{day()}_0"},
        "a whole id": lambda: {"search": f"{patient()}-L"},
        "the start of an id": lambda: {"search": patient()[:2]},
        "one clinic": lambda: {"clinic": "clinic 1"},
        "a clinic with no visits": lambda: {"show": "all", "clinic": "new"},
    }
    for door, path in {
        "worklist": "/v1/worklist",
        "worklist by patient": "/v1/worklist/patients",
        "worklist page": "/worklist",
    }.items():
        for name, query in filters.items():
            yield f"{door}: {name}", lambda p=path, q=query: f"{p}?{urlencode(q())}"
    year = urlencode({"since": today - dt.timedelta(365), "until": today})
    for by in Grouping:
        yield f"a year's figures: by {by}", partial(str, f"/v1/figures?{year}&by={by}")
    yield "a year's figures: as CSV", partial(str, f"/v1/figures.csv?{year}")
    for by in (Grouping.MONTH, Grouping.PHOTOGRAPHER):
        yield f"figures page: by {by}", partial(str, f"/figures?{year}&by={by}")


def _key(server: Server, name: str, role: str) -> dict[str, str]:
    command = [RETINA_SCREEN, "keys", "create", name, "--role", role]
    key = subprocess.check_output(command, env=server.environment, text=True).strip()
    return {"Authorization": f"Bearer {key}"}


def _follow_feed(server: Server) -> Iterator[float]:
    cursor = ""
    while True:
        start = time.perf_counter()
        answer = server.web.get("/v1/changes", params={"after": cursor}).raise_for_status()
        yield time.perf_counter() - start
        cursor = answer.json()["next"]


def _all_clear(diseases: Sequence[str], images: Sequence[dict[str, Any]]) -> dict[str, object]:
    gradable = {image["image_id"]: True for image in images}
    return {"findings": dict.fromkeys(diseases, "absent"), "gradable": gradable}


def _grade(server: Server, key: dict[str, str]) -> float:
    case = server.web.get("/v1/grading", headers=key).json()["case"]
    grade = _all_clear(case["diseases"], case["images"])
    return server.timed("POST", f"/v1/grading/{case['case_id']}", headers=key, json=grade)


def _skip(server: Server, key: dict[str, str]) -> float:
    case = server.web.get("/v1/grading", headers=key).json()["case"]
    return server.timed("POST", f"/v1/grading/{case['case_id']}/skip", headers=key, json={})


def _correct(server: Server, key: dict[str, str]) -> Iterator[float]:
    image = server.web.get("/v1/captures", headers=key).json()["images"][0]
    for patient in cycle(sorted(("P1", "P2"), key=image["patient_id"].__eq__)):
        right = {"patient_id": patient, "laterality": image["laterality"]}
        yield server.timed(
            "POST", f"/v1/captures/{image['image_id']}/move", headers=key, json=right
        )


def _review(server: Server, patient: str) -> float:
    found = server.web.get(f"/v1/patients/{patient}/report").json()
    eyes = {
        eye["eye_id"]: _all_clear(
            [*eye["scope"]["assessed"], *eye["scope"]["not_assessed"]], eye["images"]
        )
        | {"recommendation": "refer", "replaces": eye["review"]["number"] if eye["review"] else 0}
        for eye in found["eyes"].values()
    }
    body = {"date": found["date"], "eyes": eyes}
    return server.timed("POST", f"/v1/patients/{patient}/reviews", json=body)


def _p95(seconds: Sequence[float]) -> float:
    """In milliseconds, without the first request, which compiles its queries and its template."""
    return round(float(np.percentile(seconds[1:], 95)) * 1000, 1)


def record_rows(figures: dict[int, dict[str, float]]) -> list[list[str]]:
    """Of each kind of request, the one that is slowest in the larger database."""
    few, many = figures.values()
    rows = [
        ["p95 in ms, with this many images stored", *(f"{size:,}" for size in figures), "ratio"]
    ]
    for kind in dict.fromkeys(name.partition(":")[0] for name in many):
        name = max((name for name in many if name.partition(":")[0] == kind), key=many.__getitem__)
        rows.append([name, f"{few[name]}", f"{many[name]}", f"{many[name] / few[name]:.1f}"])
    return rows
